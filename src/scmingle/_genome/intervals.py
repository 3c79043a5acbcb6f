"""Operations on tables of half-open intervals, with the columns ``chrom``, ``start`` and ``end``.

Contig names are compared exactly, so normalize them first. Row indices are positional.
"""

import re

import numpy as np
import pandas as pd

_CONTIG_PATTERN = re.compile(r"(?:((?:GRC[HMZ]|MM)\d\d?|HG(?:18|19|38))[-_]+)?(?:CHR)?(.*)", re.DOTALL)


def get_contig_keys(names: object) -> np.ndarray:
    """Normalize contig names: ``chr1``, ``Chr1``, ``1`` and ``GRCh38-chr1`` have one key, as do ``chrM`` and ``MT``."""
    codes, unique_names = pd.factorize(np.asarray(names, dtype=object))
    parsed_names = [_CONTIG_PATTERN.findall(str(name).upper())[0] for name in unique_names]
    # In a mixed-species matrix, the assembly prefix distinguishes the contigs.
    has_multiple_assemblies = len({assembly for assembly, _ in parsed_names if assembly}) > 1
    keys = []
    for assembly, contig in parsed_names:
        key = "M" if contig == "MT" else contig
        keys.append(f"{assembly}_{key}" if has_multiple_assemblies else key)
    return np.array(keys, dtype=object)[codes]


def normalize_contig_names(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with the contig keys in ``chrom``, for comparison with any other normalized table."""
    return table.assign(chrom=pd.Series(get_contig_keys(table["chrom"]), table.index, dtype=object))


def get_widths(intervals: pd.DataFrame) -> np.ndarray:
    return (intervals["end"] - intervals["start"]).to_numpy()


def compute_midpoints(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the single-base interval at ``floor((start + end) / 2)`` for each interval."""
    midpoints = (intervals["start"] + intervals["end"]) // 2
    return pd.DataFrame({"chrom": intervals["chrom"], "start": midpoints, "end": midpoints + 1})


def expand_intervals(intervals: pd.DataFrame, margin: int) -> pd.DataFrame:
    """Extend each interval by ``margin`` bases at both ends, without clipping to the contig."""
    return intervals.assign(start=intervals["start"] - margin, end=intervals["end"] + margin)


def shift_intervals(intervals: pd.DataFrame, offset: int) -> pd.DataFrame:
    """Add ``offset`` to each start and end, without clipping to the contig."""
    return intervals.assign(start=intervals["start"] + offset, end=intervals["end"] + offset)


def find_overlaps(left: pd.DataFrame, right: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row in ``left``, the row in ``right`` and the overlap length of each overlapping pair.

    Pairs are sorted by their row in ``left``, then in ``right``.

    >>> left = pd.DataFrame({"chrom": ["1", "2"], "start": [0, 0], "end": [10, 10]})
    >>> right = pd.DataFrame({"chrom": ["2", "1"], "start": [7, 10], "end": [20, 20]})
    >>> [column.tolist() for column in find_overlaps(left, right)]
    [[1], [0], [3]]
    """
    # bioframe imports matplotlib, which the topic workflow does not need.
    from bioframe.core.arrops import overlap_intervals

    (left_starts, left_ends), (right_starts, right_ends) = to_linear_coordinates(left, right)
    left_rows, right_rows = overlap_intervals(left_starts, left_ends, right_starts, right_ends, sort=True)
    lengths = np.minimum(left_ends[left_rows], right_ends[right_rows])
    lengths -= np.maximum(left_starts[left_rows], right_starts[right_rows])
    is_overlap = lengths > 0
    return left_rows[is_overlap], right_rows[is_overlap], lengths[is_overlap]


def merge_overlapping(intervals: pd.DataFrame, max_gap: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Merge intervals that overlap or are at most ``max_gap`` bases apart.

    Return the merged intervals, with contigs in order of first appearance, and each input row's index among them.
    """
    from bioframe.core.arrops import merge_intervals

    ((starts, ends),) = to_linear_coordinates(intervals, margin=max_gap)
    merged_indices = merge_intervals(starts, ends, max_gap)[0]
    merged = intervals.groupby(merged_indices).agg({"chrom": "first", "start": "min", "end": "max"})
    return merged, merged_indices


def to_linear_coordinates(*tables: pd.DataFrame, margin: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each table's starts and ends on one axis that concatenates the contigs, more than ``margin`` apart."""
    factorized = [pd.factorize(table["chrom"]) for table in tables]
    contig_names = np.concatenate([np.asarray(names, dtype=object) for _, names in factorized])
    contigs = pd.Index(contig_names, dtype=object).unique()
    bounds = [(table["start"].to_numpy(np.int64), table["end"].to_numpy(np.int64)) for table in tables]
    span = max(ends.max(initial=0) for _, ends in bounds) - min(starts.min(initial=0) for starts, _ in bounds)
    stride = span + abs(margin) + 2
    offsets = [contigs.get_indexer(names)[codes] * stride for codes, names in factorized]
    return [(starts + offset, ends + offset) for (starts, ends), offset in zip(bounds, offsets, strict=True)]


def is_tiled(peaks: pd.DataFrame) -> bool:
    """Return whether the starts are on a regular grid whose step is at least the median width."""
    return bool(np.gcd.reduce(np.diff(peaks["start"])) >= np.median(get_widths(peaks)))
