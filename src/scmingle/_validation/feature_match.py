"""Detect spurious feature matches, such as those between peaks on hg19 and on hg38.

With ``r`` and ``q`` the summed counts of the reference and the query on the ``n`` shared features, there are two tests:

1. ``corr(sqrt(r), sqrt(q))`` is significantly positive. Under the null its magnitude is about ``1 / sqrt(n)``.
2. In most genomic windows, ``sum(sqrt(r[i] * q[j]) * overlap(i, j))`` is larger than with the query shifted.

A subsample of the reference with the query's total depth is the positive control for each test. If the control fails,
as it does with a few shallow cells or with uniformly accessible features, the test has no power and raises no error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from .._backend import sum_groups
from .._backend.modality import Features, Modality, transform_counts
from .._genome.intervals import normalize_contig_names
from .._genome.overlap_null import compute_overlap_with_null
from .._reference.feature_alignment import AlignedData, ModalityPair, align_features, pair_modalities
from .._reference.feature_map import FeatureMap
from .._reference.summary import ModalitySummary, ReferenceSummary
from .._runtime.reporting import format_values


@dataclass(frozen=True)
class FeatureMatchParameters:
    """Thresholds of the tests for a spurious feature match."""

    min_control_z_score: float = 10.0
    """A correlation test has power if the control exceeds this many null standard deviations. Origin: set by hand."""
    min_correlation_ratio: float = 0.2
    """The fraction of the control's correlation that the query must reach. Origin: set by hand."""
    features_per_window: int = 50
    """The number of reference features in a genomic window, within the next two bounds. Origin: set by hand."""
    min_windows: int = 8
    """The minimum number of genomic windows. Origin: set by hand."""
    max_windows: int = 64
    """The maximum number of genomic windows. Origin: set by hand."""
    peak_pseudocount: float = 0.1
    """Added to each peak's sum, since a called peak is evidence even without counts. Origin: set by hand."""
    min_concordance: float = 0.8
    """The fraction of windows in which the query's overlap must exceed the null. Origin: set by hand."""
    min_control_concordance: float = 0.95
    """The overlap test has power if the control reaches this fraction. Origin: set by hand."""


_DEFAULT_PARAMETERS = FeatureMatchParameters()


class _Track(NamedTuple):
    """One summed count for each genomic feature."""

    features: Features
    sums: np.ndarray


class _ProfileComparison(NamedTuple):
    """The correlations of the query and of the control with the reference's pseudobulk profiles."""

    control_sums: np.ndarray
    profiles: np.ndarray
    """Reference features x (1 + types): the whole reference without the control, and then each type."""
    query_correlations: np.ndarray
    """One for each profile."""
    control_correlation: float
    """With the first profile."""


def align_validated_features(summary: ReferenceSummary, query: Sequence[Modality]) -> AlignedData:
    """Align the features of a reference and a query. Raise ``ValueError`` if they match only spuriously."""
    return align_features(summary, pair_validated_modalities(summary, query))


def pair_validated_modalities(summary: ReferenceSummary, query: Sequence[Modality]) -> list[ModalityPair]:
    """Map the features of each pair of modalities. Raise ``ValueError`` if they match only spuriously."""
    pairs = pair_modalities(summary, query)
    for reference, modality, feature_map in pairs:
        if not feature_map.needs_validation:
            continue
        if summary.is_bulk:  # Binarized bulk samples are nearly constant.
            counts = reference.sampled_counts
            sums = sum_groups(counts, summary.sampled_types, len(summary.classes))
        else:
            counts = transform_counts(reference.sampled_counts, reference.is_binary)
            sums = reference.sums
        _validate_feature_match(reference._replace(sums=sums, sampled_counts=counts), modality, feature_map)
    return pairs


def _validate_feature_match(
    reference: ModalitySummary,
    query: Modality,
    feature_map: FeatureMap,
    parameters: FeatureMatchParameters = _DEFAULT_PARAMETERS,
) -> None:
    """Raise ``ValueError`` if the query fails the correlation test or the overlap test while the control passes.

    ``reference.sampled_counts`` must be on the same scale as ``reference.sums``.
    """
    query_sums = query.compute_statistics().sums[:, 0]
    control_sums, profiles, query_correlations, control_correlation = _compare_profiles(
        reference, feature_map.reference_weights, feature_map.query_weights.T @ query_sums, query_sums.sum()
    )
    has_power = control_correlation * np.sqrt(len(feature_map.features)) > parameters.min_control_z_score
    if has_power and query_correlations.max() < parameters.min_correlation_ratio * control_correlation:
        raise _make_spurious_match_error(
            feature_map,
            f"the summed counts have a correlation of {query_correlations[0]:.2f}, whereas a subsample of the "
            f"reference reaches {control_correlation:.2f}",
        )
    if feature_map.features.coordinates is None:
        return
    best_profile = _Track(reference.features, profiles[:, query_correlations.argmax()])
    concordance = _compute_concordance(best_profile, _Track(query.features, query_sums), parameters)
    if concordance >= parameters.min_concordance:
        return
    control_concordance = _compute_concordance(
        _Track(reference.features, profiles[:, 0]), _Track(reference.features, control_sums), parameters
    )
    if control_concordance >= parameters.min_control_concordance:
        raise _make_spurious_match_error(
            feature_map, f"their overlap exceeds that of shifted features in only {concordance:.0%} of genomic windows"
        )


def _compare_profiles(
    reference: ModalitySummary, reference_weights: sp.spmatrix, query_sums: np.ndarray, query_depth: float
) -> _ProfileComparison:
    """Compute the correlations on the shared features, which ``query_sums`` is already on."""
    control_sums = _sum_control_cells(reference, query_depth)
    non_control_sums = np.maximum(reference.sums.sum(axis=1) - control_sums, 0)
    # A query of one type may correlate with that type, but not with the whole reference.
    profiles = np.column_stack([non_control_sums, reference.sums])
    shared_profiles = reference_weights.T @ profiles
    query_correlations = _compute_sqrt_correlations(shared_profiles, query_sums)
    control_correlation = _compute_sqrt_correlations(shared_profiles[:, :1], reference_weights.T @ control_sums)[0]
    return _ProfileComparison(control_sums, profiles, query_correlations, control_correlation)


def _sum_control_cells(reference: ModalitySummary, target_depth: float) -> np.ndarray:
    """Sum evenly spaced cells of the reference's sample, at most every second one, to about ``target_depth``."""
    counts = reference.sampled_counts
    stride = int(np.clip(counts.data.sum(dtype=float) / max(target_depth, 1), 2, counts.shape[0]))
    return np.asarray(counts[::stride].sum(axis=0), float).ravel()


def _compute_sqrt_correlations(profiles: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return ``corr(sqrt(profiles[:, j]), sqrt(sums))`` for each column ``j``, or 0 if either is constant."""
    return (_standardize_columns(np.sqrt(sums)[:, None]).T @ _standardize_columns(np.sqrt(profiles)))[0]


def _standardize_columns(matrix: np.ndarray) -> np.ndarray:
    return normalize(matrix - matrix.mean(axis=0), axis=0, copy=False)


def _compute_concordance(reference: _Track, query: _Track, parameters: FeatureMatchParameters) -> float:
    """Return the fraction of genomic windows in which the tracks overlap more than with the query shifted.

    Two assemblies have identical coordinates in a few regions, which alone would pass a genome-wide test.
    """
    reference_intervals = normalize_contig_names(reference.features.coordinates)
    query_intervals = normalize_contig_names(query.features.coordinates)
    reference_weights = np.sqrt(reference.sums + parameters.peak_pseudocount)
    query_weights = np.sqrt(query.sums + parameters.peak_pseudocount)
    n_features = len(reference_intervals)
    n_windows = np.clip(n_features // parameters.features_per_window, parameters.min_windows, parameters.max_windows)
    window_indices = np.arange(n_features) * n_windows // n_features
    observed_overlaps, null_overlaps = compute_overlap_with_null(reference_intervals, query_intervals, query_weights)
    observed_scores = np.bincount(window_indices, reference_weights * observed_overlaps)
    null_scores = np.bincount(window_indices, reference_weights * null_overlaps)
    is_informative = ~np.isclose(observed_scores, null_scores, rtol=1e-9)
    return float((observed_scores > null_scores)[is_informative].sum() / max(is_informative.sum(), 1))


def _make_spurious_match_error(feature_map: FeatureMap, test_result: str) -> ValueError:
    features = feature_map.features
    if features.coordinates is not None:
        advice = (
            "Either the data sets are on different assemblies, such as hg19 and hg38 (convert one with pp.liftover), "
            "or they are from unrelated tissues, and another reference is needed."
        )
    else:
        advice = (
            f"Names such as {format_values(features.names[:1])} are probably row numbers of unrelated files. "
            "Name the features by gene or by coordinates, and use pp.liftover if the assemblies differ."
        )
    return ValueError(
        f"{len(features)} features match the reference's, but the match is spurious: {test_result}. {advice}"
    )
