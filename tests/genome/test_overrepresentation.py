import numpy as np
from scipy.stats import hypergeom

from scmingle._stats.enrichment import adjust_p_values, compute_hypergeometric_log_p


def test_hypergeometric_p_values_match_scipy_for_small_counts():
    hits, n_draws, set_sizes = np.meshgrid(np.arange(15), np.arange(13), np.arange(13))
    actual = np.exp(compute_hypergeometric_log_p(hits, n_draws, set_sizes, 12))
    np.testing.assert_allclose(actual, hypergeom.sf(hits - 1, 12, set_sizes, n_draws))


def test_hypergeometric_log_p_matches_scipy_in_extreme_tail():
    hits = np.array([1, 80, 100, 101, 130, 400, 1900])
    actual = compute_hypergeometric_log_p(hits, 2000, 10_000, 200_000)
    np.testing.assert_allclose(actual, hypergeom.logsf(hits - 1, 200_000, 10_000, 2000), rtol=1e-7, atol=1e-8)


def test_p_values_are_adjusted_per_row():
    adjusted = adjust_p_values([[0.01, 0.04, 0.03], [0.5, 0.001, 0.9]])
    np.testing.assert_allclose(adjusted, [[0.03, 0.04, 0.04], [0.75, 0.003, 0.9]])
