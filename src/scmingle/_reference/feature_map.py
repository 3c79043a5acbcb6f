"""Map the features of a query and a reference to shared features, by name or by position."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._backend.csr import build_column_map, build_subset_map
from .._backend.modality import Features
from .._genome.intervals import find_overlaps, get_widths, is_tiled, normalize_contig_names
from .._genome.names import make_no_match_error, match_names
from .._runtime.reporting import format_values
from .parameters import FeatureMapParameters

_NAME_SAMPLE_SIZE = 50


@dataclass(frozen=True)
class FeatureMap:
    """Linear maps to the shared ``features``: each data set's counts become ``counts @ weights``.

    A reference feature without a weight is treated as unobserved in the query, not as inaccessible.
    """

    features: Features
    reference_weights: sp.csr_matrix
    """Reference features x shared features."""
    query_weights: sp.csr_matrix
    """Query features x shared features."""
    needs_validation: bool
    """Whether unrelated data sets, or different assemblies, could produce this map."""

    @property
    def reference_coverage(self) -> float:
        """The fraction of the reference's features that are mapped."""
        return float((self.reference_weights.getnnz(axis=1) > 0).mean())

    @property
    def query_coverage(self) -> float:
        """The fraction of the query's features that are mapped."""
        return float((self.query_weights.getnnz(axis=1) > 0).mean())


def build_feature_map(reference: Features, query: Features, parameters: FeatureMapParameters) -> FeatureMap:
    """Map features by position if both data sets have coordinates, and by name otherwise."""
    if reference.coordinates is not None and query.coordinates is not None:
        return _map_by_position(reference, query, parameters)
    return _map_by_name(reference, query, parameters)


def _map_by_name(reference: Features, query: Features, parameters: FeatureMapParameters) -> FeatureMap:
    reference_indices = match_names(query.names, reference.names)
    n_matched = int((reference_indices >= 0).sum())
    if n_matched < parameters.min_name_match_fraction * min(len(reference), len(query)):
        if reference.kind != query.kind:
            raise ValueError(
                f"The reference holds {reference.kind}, but the query's features are named "
                f"{format_values(query.names, 3)}. Both data sets need the same kind of feature, with cells as rows."
            )
        raise make_no_match_error(query.names, reference.names, n_matched, "the reference's")
    features, reference_weights, query_weights = _build_shared_features(reference, reference_indices)
    return FeatureMap(features, reference_weights, query_weights, _are_row_numbers(features.names))


def _are_row_numbers(names: pd.Index) -> bool:
    """Return whether names consist of one prefix and a number, like ``peak_17``. Unrelated files share such names."""
    sampled_names = names[:: max(1, len(names) // _NAME_SAMPLE_SIZE)]
    prefixes = sampled_names.str.extract(r"^(\D*)\d{1,8}$")[0]
    return bool(prefixes.notna().all() and prefixes.nunique() == 1)


def _map_by_position(reference: Features, query: Features, parameters: FeatureMapParameters) -> FeatureMap:
    """Map each interval of the finer feature set to the interval of the coarser set that it overlaps best."""
    reference_intervals = normalize_contig_names(reference.coordinates)
    query_intervals = normalize_contig_names(query.coordinates)
    min_overlap = parameters.min_overlap_fraction
    if np.median(get_widths(query_intervals)) > parameters.max_width_ratio * np.median(get_widths(reference_intervals)):
        query_indices, n_identical = _find_best_overlaps(reference_intervals, query_intervals, min_overlap)
        features, query_weights, reference_weights = _build_shared_features(query, query_indices)
    else:
        reference_indices, n_identical = _find_best_overlaps(query_intervals, reference_intervals, min_overlap)
        features, reference_weights, query_weights = _build_shared_features(reference, reference_indices)
    if len(features) < min(parameters.min_overlapping_peaks, len(reference) / 2, len(query) / 2):
        raise ValueError(
            f"Only {len(features)} peaks overlap the reference's. The query's contigs are "
            f"{_format_contigs(query.coordinates)}, and the reference's {_format_contigs(reference.coordinates)}. "
            "If the data sets are on different assemblies or species, use pp.liftover."
        )
    # Identical coordinates prove a common assembly for called peaks, but not for tiles, which coincide on any.
    needs_validation = is_tiled(reference_intervals) or n_identical < parameters.min_identical_fraction * len(features)
    return FeatureMap(features, reference_weights, query_weights, needs_validation)


def _format_contigs(coordinates: pd.DataFrame) -> str:
    return format_values(coordinates["chrom"].unique(), 3)


def _find_best_overlaps(fine: pd.DataFrame, coarse: pd.DataFrame, min_overlap: float) -> tuple[np.ndarray, int]:
    """Find the coarse interval with the highest Jaccard index for each fine interval.

    Return its index, or -1 if no overlap reaches the fraction ``min_overlap`` of the shorter interval, and the number
    of pairs with identical coordinates.
    """
    if fine.equals(coarse):
        return np.arange(len(fine)), len(fine)
    fine_rows, coarse_rows, overlap_lengths = find_overlaps(fine, coarse)
    fine_widths = get_widths(fine)[fine_rows]
    coarse_widths = get_widths(coarse)[coarse_rows]
    jaccard = overlap_lengths / np.maximum(fine_widths + coarse_widths - overlap_lengths, 1)
    is_sufficient = overlap_lengths >= min_overlap * np.minimum(fine_widths, coarse_widths)
    pair_order = np.lexsort([-jaccard, fine_rows])
    pair_order = pair_order[is_sufficient[pair_order]]
    best_pairs = pair_order[np.unique(fine_rows[pair_order], return_index=True)[1]]
    coarse_indices = np.full(len(fine), -1)
    coarse_indices[fine_rows[best_pairs]] = coarse_rows[best_pairs]
    return coarse_indices, int((jaccard[best_pairs] == 1).sum())


def _build_shared_features(
    coarse: Features, coarse_indices: np.ndarray
) -> tuple[Features, sp.csr_matrix, sp.csr_matrix]:
    """Return the coarse features that occur in ``coarse_indices``, and the coarse and the fine set's maps to them.

    ``coarse_indices`` has one entry for each fine feature, which is -1 if that feature has no match.
    """
    is_matched = np.bincount(coarse_indices[coarse_indices >= 0], minlength=len(coarse)) > 0
    coordinates = None if coarse.coordinates is None else coarse.coordinates[is_matched].reset_index(drop=True)
    coarse_weights = build_subset_map(is_matched)
    fine_weights = build_column_map(coarse_indices, len(coarse)) @ coarse_weights
    return Features(coarse.names[is_matched], coarse.kind, coordinates), coarse_weights, fine_weights
