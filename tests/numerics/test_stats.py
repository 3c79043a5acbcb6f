"""The shared numerical routines, against NumPy, scipy and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from scmingle._stats.eigenvectors import compute_leading_eigenvectors
from scmingle._stats.groups import compute_group_means
from scmingle._stats.kmeans import run_bisecting_kmeans, run_lloyd_iterations
from scmingle._stats.marchenko_pastur import compute_heteroscedastic_edge, compute_spectrum_edges
from scmingle._stats.medians import compute_geometric_median, compute_size_weighted_median, compute_weighted_median


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_group_means_match_weighted_averages(rng):
    points = rng.normal(size=(40, 9))
    groups = rng.integers(-1, 3, 40)
    weights = rng.random(40)
    means = compute_group_means(points, groups, 4, weights)
    for group in range(3):
        expected = np.average(points[groups == group], axis=0, weights=weights[groups == group])
        np.testing.assert_allclose(means[group], expected, rtol=1e-5)
    assert not means[3].any()


@pytest.mark.parametrize(("n_cells", "rank"), [(400, 60), (400, 10), (40, 60)])
def test_eigenvectors_match_dense_solver(rng, n_cells, rank):
    factors = rng.normal(size=(n_cells, rank)) * 0.85 ** np.arange(rank)
    similarity = (factors @ factors.T).astype(np.float32)
    values, vectors = compute_leading_eigenvectors(lambda block: similarity @ block, n_cells, 32, 3, rng)
    exact_values, exact_vectors = np.linalg.eigh(similarity.astype(float))
    np.testing.assert_allclose(values[:10], exact_values[::-1][:10], rtol=1e-3)
    np.testing.assert_allclose(np.abs((vectors[:, :10] * exact_vectors[:, ::-1][:, :10]).sum(axis=0)), 1, atol=1e-3)


def test_lloyd_iterations_match_scikit_learn(rng):
    points = rng.normal(size=(300, 4)).astype(np.float32)
    initial_labels = np.digitize(points[:, 0], [-0.5, 0.5])
    centroids = np.array([points[initial_labels == label].mean(axis=0) for label in range(3)])
    expected = KMeans(3, init=centroids, n_init=1, tol=0).fit_predict(points)
    np.testing.assert_array_equal(run_lloyd_iterations(points, initial_labels, 60, 1), expected)


def test_bisecting_kmeans_recovers_separated_clusters(rng):
    labels = np.repeat(np.arange(5), [200, 100, 50, 20, 10])
    points = (20 * np.eye(5)[labels] + rng.normal(size=(len(labels), 5))).astype(np.float32)
    assert adjusted_rand_score(labels, run_bisecting_kmeans(points, 5, 3, 1)) == 1


def test_weighted_median_equals_median_of_repeated_values(rng):
    values = rng.normal(size=51)
    repeats = 2 * rng.integers(0, 4, 51) + 1
    assert compute_weighted_median(values, repeats) == np.median(np.repeat(values, repeats))


def test_size_weighted_median_ignores_near_empty_rows():
    assert compute_size_weighted_median(np.array([1] * 500 + [900, 1000, 1100])) == 1000
    assert compute_size_weighted_median(np.zeros(3)) == 0


def test_geometric_median_minimizes_weighted_distances(rng):
    points = rng.exponential(size=(30, 3))
    weights = rng.random(30)
    expected = minimize(lambda center: weights @ np.linalg.norm(points - center, axis=1), np.zeros(3)).x
    median, coefficients = compute_geometric_median(points, weights, 100, 1e-9)
    np.testing.assert_allclose(median, expected, atol=1e-4)
    np.testing.assert_allclose(coefficients @ points, median)


def test_spectrum_edges_match_eigenvalues_of_white_noise(rng):
    noise = rng.normal(size=(1600, 400))
    eigenvalues = np.linalg.eigvalsh(noise.T @ noise / len(noise))
    np.testing.assert_allclose(compute_spectrum_edges(400 / 1600), eigenvalues[[0, -1]], rtol=0.05)


def test_heteroscedastic_edge_matches_largest_eigenvalue_of_noise(rng):
    variances = rng.uniform(0.2, 2, 900)
    noise = rng.normal(size=(400, 900)) * np.sqrt(variances)
    largest_eigenvalue = np.linalg.eigvalsh(noise @ noise.T)[-1]
    assert compute_heteroscedastic_edge(variances, 400) == pytest.approx(largest_eigenvalue, rel=0.05)
