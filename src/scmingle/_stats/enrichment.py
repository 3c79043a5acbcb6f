"""Vectorized enrichment tests, and the Benjamini-Hochberg adjustment."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammaln
from scipy.stats import false_discovery_control

_TERMS_PER_CONVERGENCE_CHECK = 8


def compute_hypergeometric_log_p(
    hits: ArrayLike, n_drawn: ArrayLike, set_size: ArrayLike, n_total: ArrayLike
) -> np.ndarray:
    """Return the log probability that at least ``hits`` of ``n_drawn`` items out of ``n_total`` are in the set.

    The arguments are broadcast. The logarithm still ranks sets whose p-values underflow.

    >>> float(np.exp(compute_hypergeometric_log_p(2, 2, 3, 4)).round(6))
    0.5
    """
    arrays = np.broadcast_arrays(*(np.asarray(values, np.float64) for values in (hits, n_drawn, set_size, n_total)))
    k, draws, successes, population = (array.ravel() for array in arrays)
    # The terms decrease away from the mean. Below the mean, sum the upper tail of the set's complement instead.
    is_below_mean = k * population <= draws * successes
    log_p = _compute_log_upper_tail(
        np.where(is_below_mean, draws - k + 1, k),
        draws,
        np.where(is_below_mean, population - successes, successes),
        population,
    )
    log_p[is_below_mean] = np.log1p(-np.exp(log_p[is_below_mean]))
    return log_p.reshape(arrays[0].shape)


def _compute_log_upper_tail(
    k: np.ndarray, draws: np.ndarray, successes: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """Sum ``P(X >= k)`` by the ratio of consecutive terms, which is much faster than ``scipy.stats.hypergeom``."""
    log_tail = np.full(len(k), -np.inf)
    active = np.flatnonzero(k <= np.minimum(draws, successes))
    k, draws, successes, population = (array[active] for array in (k, draws, successes, population))
    log_tail[active] = (
        _compute_log_binomial(successes, k)
        + _compute_log_binomial(population - successes, draws - k)
        - _compute_log_binomial(population, draws)
    )
    # Both are relative to P(X = k).
    term = np.ones(len(k))
    tail = np.ones(len(k))
    while len(active):
        for _ in range(_TERMS_PER_CONVERGENCE_CHECK):
            term *= (successes - k) * (draws - k) / ((k + 1) * (population - successes - draws + k + 1))
            tail += term
            k += 1
        is_active = term > 1e-16 * tail
        log_tail[active[~is_active]] += np.log(tail[~is_active])
        active = active[is_active]
        k, draws, successes, population, term, tail = (
            array[is_active] for array in (k, draws, successes, population, term, tail)
        )
    return log_tail


def _compute_log_binomial(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def adjust_p_values(p_values: ArrayLike, axis: int = -1) -> np.ndarray:
    """Apply the Benjamini-Hochberg adjustment to each family of tests along ``axis``."""
    values = np.asarray(p_values, np.float64)
    return values.copy() if values.size <= 1 else false_discovery_control(values, axis=axis)


def compute_set_sum_log_p(values: np.ndarray, membership: sp.csr_matrix) -> np.ndarray:
    """Return sets x columns: the log p-value of each set's sum of ``values``, against random sets of equal size.

    The null is a gamma distribution with the sum's mean, variance and skewness. A normal null is anticonservative for
    small sets.
    """
    set_sizes = np.diff(membership.indptr)[:, None]
    z_scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)
    skewness = np.maximum((z_scores**3).mean(axis=0), 0.01)
    gamma_shape = 4 * set_sizes / skewness**2
    gamma_statistic = gamma_shape + membership @ z_scores * np.sqrt(gamma_shape / set_sizes)
    return np.log(np.maximum(gammaincc(gamma_shape, np.maximum(gamma_statistic, 0)), 1e-300))
