"""Read marker lists and gene sets from a mapping, a GMT file or a table."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from .._runtime.reporting import format_values, warn
from .._validation.parse_errors import make_parse_error
from .set_tables import (
    MISSING_GENE_TOKENS,
    SetColumns,
    SetRecords,
    format_cell,
    is_long_header,
    parse_gene_list,
    parse_set_table,
    require_no_filters,
)
from .text import FilePath, normalize_unicode, open_text, read_rows

type GeneSets = Mapping[Any, Any] | pd.DataFrame | FilePath

_DATE = re.compile(r"\d\d?[-. ]+[A-Za-z]{3}|(Mar|Sep|Oct|Dec)-\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T][\d:]+)?")
# The second field of a GMT line, in the forms that cannot be a gene symbol.
_GMT_DESCRIPTION = re.compile(r"(?i)|na|.*[ :].*")


def read_gene_sets(
    source: GeneSets,
    *,
    columns: SetColumns = None,
    species: str | None = None,
    tissue: str | Sequence[str] | None = None,
    genes: pd.Index | None = None,
) -> dict[str, list[str]]:
    """Return the unique genes of each set, in the order of ``source``. Empty sets are dropped.

    For a table, ``columns`` names the set and gene columns, and ``species`` and ``tissue`` select rows. ``genes``, the
    gene names of the data, distinguishes a wide table with two columns from a long one.

    >>> read_gene_sets(pd.DataFrame({"cell type": ["B", "T", "B"], "gene": ["CD19", "CD3D, CD3E", "MS4A1"]}))
    {'B': ['CD19', 'MS4A1'], 'T': ['CD3D', 'CD3E']}
    """
    filters = {name: value for name, value in {"species": species, "tissue": tissue}.items() if value is not None}
    source_name = str(source) if isinstance(source, str | PathLike) else f"The {type(source).__name__} of gene sets"
    if isinstance(source, pd.DataFrame):
        table = source.reset_index() if source.index.name and source.index.name not in source else source
        cells = [list(table.columns), *table.astype(object).to_numpy().tolist()]
        records = parse_set_table(cells, columns, filters, genes, source_name)
    elif isinstance(source, Mapping | pd.Series):
        require_no_filters(filters, source_name)
        records = [(format_cell(name), 0, parse_gene_list(members)) for name, members in source.items()]
    elif not isinstance(source, str | PathLike):
        raise TypeError(f"Gene sets must be a dict, a DataFrame or a file path; got {type(source).__name__}.")
    elif columns is None and (rows := _read_gmt_rows(source)):
        require_no_filters(filters, source_name)
        # Enrichr appends ",weight" to each gene.
        records = [
            (row[0], line_number, [gene.partition(",")[0].strip() for gene in row[2:]])
            for line_number, row in rows.items()
        ]
    else:
        records = parse_set_table(read_rows(source), columns, filters, genes, source_name)
    return _merge_records(records, source_name)


def _merge_records(records: SetRecords, source_name: str) -> dict[str, list[str]]:
    """Merge the records of each set, and drop missing values and dates. Line number 0 denotes a mapping."""
    merged: dict[str, dict[str, None]] = {}
    for name, _, genes in records:
        merged.setdefault(name, {}).update(dict.fromkeys(genes))
    dates = set(filter(_DATE.fullmatch, set().union(*merged.values())))
    if dates:
        locations = [
            f"{gene} ({name}, line {line_number})" if line_number else f"{gene} ({name})"
            for name, line_number, genes in records
            for gene in genes
            if gene in dates
        ]
        warn(
            f"{source_name} contains dates, to which spreadsheets convert genes such as SEPT7. "
            f"These were dropped: {format_values(locations)}."
        )
    excluded = dates | MISSING_GENE_TOKENS
    gene_sets = {name: [gene for gene in genes if gene not in excluded] for name, genes in merged.items()}
    if not any(gene_sets.values()):
        raise ValueError(f"{source_name} contains no genes.")
    return {name: genes for name, genes in gene_sets.items() if genes}


def read_descriptions(source: GeneSets) -> dict[str, str]:
    """Return the descriptions in a GMT file, such as the names of GO terms; none if most are URLs or duplicates."""
    rows = _read_gmt_rows(source).values() if isinstance(source, str | PathLike) else []
    descriptions = {row[0]: row[1] for row in rows if row[1] and not re.match(r"http|GO:|na$", row[1])}
    return descriptions if len(set(descriptions.values())) > max(1, len(rows) / 2) else {}


def _read_gmt_rows(path: FilePath) -> dict[int, list[str]]:
    """Return the fields of a GMT file by line number, or an empty dict for another format. GMT has no quoting."""
    suffixes = {suffix.lower() for suffix in Path(path).suffixes}
    if not suffixes & {".gmt", ".txt"}:
        return {}
    with open_text(path) as handle:
        rows = {
            line_number: [field.strip(' \n"') for field in normalize_unicode(line).split("\t")]
            for line_number, line in enumerate(handle, 1)
            if line.strip() and not line.startswith("#")
        }
    if ".gmt" not in suffixes:  # Enrichr's libraries are named *.txt
        return rows if _is_gmt(list(rows.values())) else {}
    for line_number, row in rows.items():
        if len(row) < 2 or not row[0]:
            message = "a GMT line must have a name, a description and then genes, separated by tabs."
            raise make_parse_error(path, line_number, message)
    return rows


def _is_gmt(rows: list[list[str]]) -> bool:
    has_gmt_fields = all(any(row[2:]) and _GMT_DESCRIPTION.fullmatch(row[1]) for row in rows)
    return bool(rows) and has_gmt_fields and not is_long_header(rows[0])
