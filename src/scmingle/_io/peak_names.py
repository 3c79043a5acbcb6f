"""Parse genomic coordinates from feature names or ``var`` columns."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from .._runtime.reporting import format_values

_COORDINATE = r"[-:_ \t](\d{1,15}|\d(?:\.\d+)?e\+0\d)"  # R writes 100000 as 1e+05
# A contig name may contain separators, so the last two numbers are the coordinates. Other lines match without groups.
_PEAK_NAME = re.compile(rf"^(?:[ \t]*(\S+?){_COORDINATE}{_COORDINATE}[ \t]*|.*)$", re.MULTILINE | re.ASCII)
# Some gene names match the pattern, such as IGHV4-30-4. Their last number is below this.
_MIN_PEAK_END = 100
_COORDINATE_HEADERS = (
    ("chrom", "chr", "chromosome", "seqnames", "seqname"),
    ("start", "chromstart", "chrom_start"),
    ("end", "chromend", "chrom_end", "stop"),
)


def is_peak_name(names: object) -> np.ndarray:
    return _parse_names(tuple(np.asarray(names, dtype=object).tolist()))[0].copy()


@lru_cache(maxsize=4)
def _parse_names(names: tuple[object, ...]) -> tuple[np.ndarray, ...]:
    """Return the mask of peak names, and the contig, start and end of each name that matches the pattern.

    The result is cached because one public call parses the same names several times.
    """
    # split returns four fields for each name and, unlike findall, allocates no tuples.
    fields = _PEAK_NAME.split("\n".join([str(name).replace("\n", " ") for name in names])) if names else []
    contigs = np.array(fields[1::4], object)
    is_peak = contigs.astype(bool)
    contigs = contigs[is_peak]
    starts = np.fromiter(map(float, filter(None, fields[2::4])), float).astype(np.int64)
    ends = np.fromiter(map(float, filter(None, fields[3::4])), float).astype(np.int64)
    if not is_peak.all():
        has_colon = np.array([":" in str(names[index]) for index in np.flatnonzero(is_peak)], bool)
        is_peak[is_peak] = (ends >= _MIN_PEAK_END) | has_colon
    return is_peak, contigs, starts, ends


def _build_intervals(contigs: object, starts: object, ends: object) -> pd.DataFrame | None:
    """Return a table of intervals, or ``None`` if one ends before it starts."""
    starts = np.asarray(starts, np.int64)
    ends = np.asarray(ends, np.int64)
    if (ends < starts).any():
        return None
    return pd.DataFrame({"chrom": pd.Series(contigs, dtype=object, copy=True), "start": starts, "end": ends})


def find_coordinate_columns(var: pd.DataFrame) -> list[str] | None:
    """Return the columns of ``var`` for the contig, start and end, or ``None`` unless it has all three."""
    columns = {str(column).lower(): str(column) for column in var.columns}
    matches = [next((columns[name] for name in names if name in columns), "") for names in _COORDINATE_HEADERS]
    return matches if all(matches) else None


def find_coordinates(var: pd.DataFrame) -> pd.DataFrame | None:
    """Return ``chrom``, ``start`` and ``end`` with a positional index, from the feature names or else from columns."""
    is_peak, *coordinates = _parse_names(tuple(np.asarray(var.index, dtype=object).tolist()))
    intervals = _build_intervals(*coordinates) if len(is_peak) and is_peak.all() else None
    columns = find_coordinate_columns(var)
    if intervals is not None or columns is None:
        return intervals
    starts, ends = (pd.to_numeric(var[column].astype(object), errors="coerce") for column in columns[1:])
    if starts.isna().any() or ends.isna().any():
        return None
    if "width" in var and (var["width"] == ends - starts + 1).all():  # R's GRanges are 1-based
        starts = starts - 1
    return _build_intervals(np.asarray(var[columns[0]], dtype=str).astype(object), starts, ends)


def require_coordinates(var: pd.DataFrame) -> pd.DataFrame:
    """Return the result of ``find_coordinates``, or raise ``ValueError`` if there is none."""
    coordinates = find_coordinates(var)
    if coordinates is None:
        invalid_names = var.index[~is_peak_name(var.index)]
        examples = format_values(invalid_names if len(invalid_names) else var.index, 3)
        raise ValueError(
            f"Peak coordinates are needed, but features are named {examples}. "
            "Name peaks like 'chr1:100-600', or add the columns 'chrom', 'start' and 'end' to var."
        )
    return coordinates


def format_peak_names(coordinates: pd.DataFrame) -> pd.Index:
    """Format intervals as ``chrom:start-end``."""
    columns = (coordinates[column].tolist() for column in ("chrom", "start", "end"))
    return pd.Index([f"{chrom}:{start}-{end}" for chrom, start, end in zip(*columns, strict=True)], dtype=object)
