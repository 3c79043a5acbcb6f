"""Assign each peak to the group in which it is most accessible, if the enrichment is significant and replicable."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import betainc, ndtr

from .._backend import transpose_matmul
from .._backend.csr import replace_values
from .._backend.modality import Modality, transform_counts
from .._runtime.threads import limit_blas_threads
from .._stats.enrichment import adjust_p_values
from .accessibility import ObservedExpectedCounts, compute_log_probability_of_maximum, shrink_fold_changes
from .parameters import DEFAULT_SPECIFICITY_PARAMETERS, SpecificityParameters

DEFAULT_N_PEAKS = 2000
_MAX_VALUES_PER_BATCH = 4_000_000
_EPSILON = 1e-9
_MIN_LOG_SCORE = -80  # the exponential is still positive in float32
_TIE_BREAK_WEIGHT = 1e-6


class GroupedCounts(NamedTuple):
    """The transformed counts of one study, summed by group."""

    sums: np.ndarray
    """Features x groups."""
    n_cells: np.ndarray
    """The number of cells in each group, which may be fractional."""


def aggregate_by_group(modality: Modality, memberships: np.ndarray) -> tuple[GroupedCounts, np.ndarray]:
    """Sum the transformed counts ``x``, weighted by cells x groups ``memberships``.

    Also return each feature's dispersion as a compound Poisson variable, ``sum(x^2) / sum(x)``, which is 1 for peaks.
    """
    sums = transpose_matmul(modality.blocks, memberships, partial(transform_counts, binary=modality.is_binary))
    dispersions = np.ones(len(sums))
    if not modality.is_binary:
        cell_weights = memberships.sum(axis=1, keepdims=True)
        squared_sums = transpose_matmul(modality.blocks, cell_weights, _square_transformed_counts)[:, 0]
        dispersions = np.maximum(squared_sums / np.maximum(sums.sum(axis=1), _EPSILON), 1)
    return GroupedCounts(sums, memberships.sum(axis=0, dtype=float)), dispersions


def _square_transformed_counts(counts: sp.csr_matrix) -> sp.csr_matrix:
    return replace_values(counts, transform_counts(counts, binary=False).data ** 2)


@limit_blas_threads()
def score_specificity(
    studies: Sequence[GroupedCounts],
    dispersions: np.ndarray,
    parameters: SpecificityParameters = DEFAULT_SPECIFICITY_PARAMETERS,
) -> sp.csc_matrix:
    """Return features x groups: the probability that the group is the most accessible, for specific features only.

    The first study is the query. Expected counts are computed within each study, so that a batch effect between
    studies is not mistaken for a difference between groups.
    """
    n_features, n_groups = studies[0].sums.shape
    study_totals = [study.sums.sum(axis=1, dtype=float) for study in studies]
    feature_totals = sum(study_totals)
    # A study without counts of a feature may not have measured it, so its cells are not counted for that feature.
    n_measured_cells = sum(
        study.n_cells.sum() * (totals > 0) for study, totals in zip(studies, study_totals, strict=True)
    )
    # variance / mean = E[x^2] / E[x] - E[x]: below 1 for a peak that is accessible in most cells, and above 1 for a
    # gene with transcriptional bursts. Sums are divided by it, and then treated as Poisson counts.
    variance_ratios = np.maximum(
        dispersions - feature_totals / np.maximum(n_measured_cells, _EPSILON),
        parameters.min_dispersion_fraction * dispersions,
    )
    tested_features = np.flatnonzero(feature_totals >= parameters.min_count * variance_ratios)
    study_depths = [study.sums.sum(axis=0, dtype=float) for study in studies]
    group_sizes = np.maximum(sum(study.n_cells for study in studies), _EPSILON)
    replicate_fractions = np.minimum(parameters.min_replicate_cells / group_sizes, 1)

    best_groups = np.zeros(n_features, int)
    scores = np.zeros(n_features)
    p_values = np.ones(n_features)
    n_batches = math.ceil(len(tested_features) * n_groups / _MAX_VALUES_PER_BATCH)
    for batch_index in range(n_batches):
        rows = tested_features[batch_index::n_batches]
        study_counts = [
            ObservedExpectedCounts.from_sums(study.sums[rows].T / variance_ratios[rows], depths, study.n_cells)
            for study, depths in zip(studies, study_depths, strict=True)
        ]
        best_groups[rows], scores[rows], p_values[rows] = _assign_peaks(study_counts, replicate_fractions, parameters)

    for group in np.unique(best_groups[tested_features]):
        is_in_group = best_groups[tested_features] == group
        q_values = adjust_p_values(np.where(is_in_group, p_values[tested_features], 1))
        scores[tested_features[is_in_group & (q_values > parameters.false_discovery_rate)]] = 0
    specific_features = np.flatnonzero(scores)
    entries = (specific_features, best_groups[specific_features])
    return sp.csc_matrix((scores[specific_features], entries), (n_features, n_groups))


def _assign_peaks(
    study_counts: Sequence[ObservedExpectedCounts], replicate_fractions: np.ndarray, parameters: SpecificityParameters
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each peak's most accessible group, its score (0 if the enrichment is not replicable), and its p-value.

    ``replicate_fractions`` is the minimum size of a replicate sample, as a fraction of each group's pooled cells.
    """
    query_counts = study_counts[0]
    pooled_counts = ObservedExpectedCounts(*np.sum(study_counts, axis=0))
    posterior = shrink_fold_changes(pooled_counts, parameters)
    log_probabilities = compute_log_probability_of_maximum(pooled_counts, posterior, parameters)
    best_groups = log_probabilities.argmax(axis=0)

    # From here on, each peak is evaluated in its best group only.
    best_entries = (best_groups, np.arange(len(best_groups)))
    pooled = ObservedExpectedCounts(*(array[best_entries] for array in pooled_counts))
    query = ObservedExpectedCounts(*(array[best_entries] for array in query_counts))
    peak_totals = pooled_counts.observed.sum(axis=0)
    fold_changes = posterior.mean[best_entries]

    # One-sided binomial test, with the mid-p correction.
    null_proportions = np.clip(pooled.max_expected / peak_totals, _EPSILON, 1 - _EPSILON)
    p_values = betainc(pooled.observed + 0.5, np.maximum(peak_totals - pooled.observed, 0) + 0.5, null_proportions)

    replicate_expected = np.maximum(
        query_counts.expected_by_depth, pooled_counts.expected_by_depth * replicate_fractions[:, None]
    )
    binomial_factors = np.maximum(1 - pooled.expected_by_depth / peak_totals, 0.01)
    standard_errors = np.sqrt(
        posterior.compute_predictive_variance(replicate_expected)[best_entries] * binomial_factors
    )
    z_scores = (fold_changes - pooled.max_expected / pooled.expected_by_depth) / standard_errors
    is_replicable = ndtr(z_scores) >= parameters.min_replication_probability

    # The reference supports a peak only if the query shows part of the enrichment, or has too few counts to test it.
    predicted = np.maximum(query.expected_by_depth * pooled.observed / pooled.expected_by_depth, query.max_expected)
    effect_fraction = parameters.min_query_effect_fraction
    is_concordant = query.observed + 0.5 >= (1 - effect_fraction) * query.max_expected + effect_fraction * predicted

    # Ties between peaks with a probability of 1 are broken by the fold change.
    scores = np.exp(np.maximum(log_probabilities[best_entries], _MIN_LOG_SCORE) - _TIE_BREAK_WEIGHT / fold_changes)
    return best_groups, scores * (is_replicable & is_concordant & (pooled.observed >= parameters.min_count)), p_values


def select_top_peaks(scores: sp.spmatrix, peak_names: pd.Index, group_names: np.ndarray, n_peaks: int) -> pd.DataFrame:
    """Return a table of each group's ``n_peaks`` highest non-zero ``scores``, which are features x groups."""
    entries = scores.tocoo(copy=True)
    entries.eliminate_zeros()
    order = np.lexsort([entries.row, -entries.data, entries.col])
    ranks = np.arange(len(order)) - np.searchsorted(entries.col[order], entries.col[order]) + 1
    selected = order[ranks <= n_peaks]
    columns = {
        "cell_type": pd.Categorical.from_codes(entries.col[selected], pd.Index(group_names, dtype=object)),
        "peak": pd.Series(np.asarray(peak_names[entries.row[selected]], dtype=object), dtype=object),
        "score": entries.data[selected],
        "rank": ranks[ranks <= n_peaks],
    }
    return pd.DataFrame(columns)
