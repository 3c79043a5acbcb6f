"""Read BED files and chromosome sizes."""

import pandas as pd

from .tables import CHROM_HEADERS, TableLayout, detect_layout, read_columns, validate_rows
from .text import FilePath

# BioMart's coordinates are 1-based.
_ONE_BASED_HEADERS = ("gene start (bp)", "start_position", "transcript start (bp)", "transcript_start")
START_HEADERS = ("start", "chromStart", "chr_start", "txStart", *_ONE_BASED_HEADERS)
END_HEADERS = (
    "end",
    "chromEnd",
    "chr_end",
    "txEnd",
    "gene end (bp)",
    "end_position",
    "stop",
    "transcript end (bp)",
    "transcript_end",
)


def read_bed(path: FilePath) -> pd.DataFrame:
    """Read ``chrom``, ``start`` and ``end`` from the first three columns, unless a header names others."""
    return read_intervals(detect_layout(path, min_fields=3))


def read_intervals(
    layout: TableLayout, default_indices: tuple[int, int, int] = (0, 1, 2), **text_indices: int
) -> pd.DataFrame:
    """Read ``chrom``, ``start`` and ``end``, and a nullable text column for each of ``text_indices``."""
    matches = [layout.find_column(*names) for names in (CHROM_HEADERS, START_HEADERS, END_HEADERS)]
    header_indices = [index for index in matches if index is not None]
    chrom_index, start_index, end_index = header_indices if len(header_indices) == 3 else default_indices
    columns = {"chrom": (chrom_index, str), "start": (start_index, int), "end": (end_index, int)}
    columns |= {name: (index, str) for name, index in text_indices.items()}
    table = read_columns(layout, columns, nullable=list(text_indices))
    if start_index == layout.find_column(*_ONE_BASED_HEADERS):
        table["start"] -= 1
    is_total = table["chrom"].isin(["Total", "TOTAL", "total"])
    validate_rows(layout.path, is_total, "this is a spreadsheet's total row, not an interval. Remove it.")
    validate_rows(layout.path, table["start"] < 0, "the start is negative.")
    validate_rows(layout.path, table["end"] < table["start"], "the interval ends before it starts.")
    return table


def read_chrom_sizes(path: FilePath) -> pd.DataFrame:
    """Read ``chrom`` and ``size`` from a ``chrom.sizes`` file or a FASTA index."""
    table = read_columns(detect_layout(path, min_fields=2), {"chrom": (0, str), "size": (1, int)})
    validate_rows(path, table["size"] <= 0, "the second column is not a positive chromosome length.")
    table = table.drop_duplicates()
    validate_rows(path, table["chrom"].duplicated(), "this chromosome has a different length on an earlier line.")
    return table
