"""Detect assembly mismatches by comparing the overlap of two interval sets with its expectation under a null.

The null shifts one set along the genome. The shift is large enough to remove true overlaps, and small enough to
preserve the local density of genes and peaks.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .intervals import (
    compute_midpoints,
    expand_intervals,
    find_overlaps,
    get_widths,
    merge_overlapping,
    shift_intervals,
)
from .parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters


def compute_overlap_with_null(
    intervals: pd.DataFrame,
    weighted_intervals: pd.DataFrame,
    weights: np.ndarray,
    shifts: Sequence[float] = (-1, 1),
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the total weight that overlaps each of ``intervals``, and its mean over shifts of ``weighted_intervals``.

    A pair contributes ``weight * overlap_length / min(widths)``. ``shifts`` are multiples of the shift unit, which is
    at least ``parameters.min_null_shift``.
    """
    widths = get_widths(intervals)
    weighted_widths = get_widths(weighted_intervals)
    median_width = max(np.median(widths), np.median(weighted_widths))
    shift_unit = max(parameters.min_null_shift, parameters.null_shift_per_width * median_width)

    def sum_overlapping_weights(offset: int) -> np.ndarray:
        rows, weighted_rows, overlap_lengths = find_overlaps(intervals, shift_intervals(weighted_intervals, offset))
        overlap_fractions = overlap_lengths / np.minimum(widths[rows], weighted_widths[weighted_rows])
        return np.bincount(rows, weights[weighted_rows] * overlap_fractions, len(intervals))

    null_overlaps = [sum_overlapping_weights(int(shift_unit * shift)) for shift in shifts]
    return sum_overlapping_weights(0), np.mean(null_overlaps, axis=0)


def detect_null_site_overlap(
    peaks: pd.DataFrame, sites: pd.DataFrame, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> tuple[int, int] | None:
    """Return the observed and the expected number of site starts in or near peaks, if the two are similar.

    Return ``None`` if the sites are enriched or depleted, or if the test is inconclusive.
    """
    if np.median(get_widths(peaks)) > parameters.max_median_peak_width:
        return None
    expanded_peaks, _ = merge_overlapping(expand_intervals(peaks, parameters.site_margin))
    points = sites.assign(end=sites["start"] + 1)
    overlaps, null_overlaps = compute_overlap_with_null(
        expanded_peaks, points, np.ones(len(points)), parameters.site_null_shifts, parameters
    )
    observed = overlaps.sum()
    expected = null_overlaps.sum()
    # A small expected count has no power, and tiles cover most sites on any assembly.
    if not parameters.min_null_overlap_count <= expected <= parameters.max_null_overlap_fraction * len(sites):
        return None
    # Removing most promoter peaks can leave the null's overlap at the sites, but then their flanks have more.
    flank_offsets = (-parameters.site_flank_distance, parameters.site_flank_distance)
    flank_overlaps = [
        len(find_overlaps(expanded_peaks, shift_intervals(points, offset))[0]) for offset in flank_offsets
    ]
    lower_bound = parameters.min_null_ratio * max(expected, np.mean(flank_overlaps))
    upper_bound = parameters.max_null_ratio * expected - 2 * np.sqrt(observed)  # Two Poisson standard deviations.
    return (int(observed), round(expected)) if lower_bound < observed < upper_bound else None


def is_null_peak_overlap(
    peaks: pd.DataFrame, other_peaks: pd.DataFrame, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> bool:
    """Return whether two peak sets overlap as under the null; on one assembly, even unrelated tissues exceed that."""
    return detect_null_site_overlap(peaks, compute_midpoints(other_peaks), parameters) is not None


def detect_null_tile_coverage(
    tiles: pd.DataFrame,
    counts: np.ndarray,
    sites: pd.DataFrame,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> float | None:
    """Return the ratio of the tile counts at the site starts to those at shifted positions, if it shows no enrichment.

    Return ``None`` if the sites are enriched, or if the test is inconclusive.
    """
    if np.median(get_widths(tiles)) > parameters.max_median_tile_width:
        return None
    points = sites.assign(end=sites["start"] + 1)
    observed, expected = compute_overlap_with_null(points, tiles, counts, parameters=parameters)
    if np.count_nonzero(expected) < parameters.min_null_overlap_count:
        return None
    ratio = float(observed.sum() / expected.sum())
    return ratio if ratio < parameters.max_null_ratio else None
