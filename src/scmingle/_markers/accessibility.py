"""Each group's fold change in accessibility at each peak, and the probability that it is the most accessible group."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from .parameters import DEFAULT_SPECIFICITY_PARAMETERS, SpecificityParameters

_EPSILON = 1e-6


class ObservedExpectedCounts(NamedTuple):
    """Observed counts and their expectations under the null of equal groups, each as groups x peaks.

    All three arrays are additive across studies.
    """

    observed: np.ndarray
    expected_by_depth: np.ndarray
    """Proportional to each group's total count."""
    expected_by_cells: np.ndarray
    """Proportional to each group's number of cells. Plots show per-cell rates, so a specific peak must exceed both."""

    @classmethod
    def from_sums(cls, sums: np.ndarray, depths: np.ndarray, n_cells: np.ndarray) -> ObservedExpectedCounts:
        """Compute the expectations from groups x peaks ``sums``, and each group's total count and number of cells."""
        peak_totals = sums.sum(axis=0, dtype=float)
        return cls(sums, _compute_expected_counts(depths, peak_totals), _compute_expected_counts(n_cells, peak_totals))

    @property
    def max_expected(self) -> np.ndarray:
        return np.maximum(self.expected_by_depth, self.expected_by_cells)


def _compute_expected_counts(group_sizes: np.ndarray, peak_totals: np.ndarray) -> np.ndarray:
    return np.outer(group_sizes / max(group_sizes.sum(), _EPSILON), peak_totals) + _EPSILON


class FoldChangePosterior(NamedTuple):
    """The posterior mean and variance of the ratio of observed to expected counts, as groups x peaks."""

    mean: np.ndarray
    variance: np.ndarray

    def compute_predictive_variance(self, expected_counts: np.ndarray) -> np.ndarray:
        """Add the Poisson variance of the fold change in a replicate sample with ``expected_counts``."""
        return self.variance + self.mean / np.maximum(expected_counts, _EPSILON)


def shrink_fold_changes(
    counts: ObservedExpectedCounts, parameters: SpecificityParameters = DEFAULT_SPECIFICITY_PARAMETERS
) -> FoldChangePosterior:
    """Return the gamma-Poisson posterior of the fold changes.

    With a prior of shape ``a`` and mean ``m``, the posterior mean is ``(observed + a) / (expected + a / m)``.
    """
    prior_means = _estimate_prior_fold_changes(counts.observed, counts.expected_by_depth)
    prior_means = np.maximum(prior_means, parameters.min_prior_fold_change)
    posterior_rates = counts.expected_by_depth + parameters.prior_count / prior_means
    posterior_means = (counts.observed + parameters.prior_count) / posterior_rates
    return FoldChangePosterior(posterior_means, posterior_means / posterior_rates)


def _estimate_prior_fold_changes(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Shrink each group's fold change at a peak towards those of correlated groups, by empirical Bayes.

    The Pearson residuals of a peak with total count ``n`` have the covariance ``null_covariance + sqrt(n) * C`` across
    groups. ``C`` (groups x groups) is estimated from all peaks. Along each of its eigenvectors, the residual is
    multiplied by ``v / (1 + v)``, with ``v = eigenvalue * sqrt(n)``.
    """
    proportions = expected.sum(axis=1, keepdims=True) / expected.sum()  # groups x 1
    peak_weights = np.sqrt(observed.sum(axis=0) + 0.5)
    standard_deviations = np.sqrt(expected + 0.5 * proportions)
    residuals = (observed - expected) / standard_deviations  # groups x peaks
    null_covariance = np.eye(len(proportions)) - np.sqrt(proportions * proportions.T)
    signal_covariance = (residuals @ residuals.T - len(peak_weights) * null_covariance) / peak_weights.sum()
    eigenvalues, eigenvectors = np.linalg.eigh(signal_covariance)
    signal_variances = np.maximum(eigenvalues, 0)[:, None] * peak_weights  # eigenvectors x peaks
    shrunken_residuals = eigenvectors @ (signal_variances / (1 + signal_variances) * (eigenvectors.T @ residuals))
    return 1 + shrunken_residuals / standard_deviations


def compute_log_probability_of_maximum(
    counts: ObservedExpectedCounts,
    posterior: FoldChangePosterior,
    parameters: SpecificityParameters = DEFAULT_SPECIFICITY_PARAMETERS,
) -> np.ndarray:
    """Approximate the log-probability that each group is the most accessible in a replicate sample of the same size.

    The result, groups x peaks, is a weighted sum of the comparisons per cell and per unit of depth.
    """
    variances = posterior.compute_predictive_variance(counts.expected_by_depth)
    relative_depths = counts.expected_by_depth / counts.expected_by_cells
    per_cell = _compare_with_competitors(posterior.mean * relative_depths, variances * relative_depths**2, parameters)
    depth_normalized = _compare_with_competitors(posterior.mean, variances, parameters)
    return per_cell + parameters.depth_normalized_weight * depth_normalized


def _compare_with_competitors(
    rates: np.ndarray, variances: np.ndarray, parameters: SpecificityParameters
) -> np.ndarray:
    """Return ``min(log p) + weight * sum(log p)`` over the groups with the highest rates. Arrays are groups x peaks.

    Against one competitor, ``p = Phi((rate - competitor's rate) / sqrt(variance + competitor's variance))``.
    """
    min_log_probability = np.zeros_like(rates)
    sum_log_probability = np.zeros_like(rates)
    peak_indices = np.arange(rates.shape[1])
    for competitors in np.argsort(-rates, axis=0, kind="stable")[: parameters.n_competitors]:
        differences = rates - rates[competitors, peak_indices]
        log_probability = log_ndtr(differences / np.sqrt(variances + variances[competitors, peak_indices]))
        log_probability[competitors, peak_indices] = 0  # a group is not compared with itself
        min_log_probability = np.minimum(min_log_probability, log_probability)
        sum_log_probability += log_probability
    return min_log_probability + parameters.competitor_sum_weight * sum_log_probability
