"""Clustering without ``n_clusters``: over-cluster the cells, then merge the subclusters that are not distinct.

k-medoids produces clusters of similar variance, so it splits large cell types and merges small ones.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from .._runtime.threads import limit_blas_threads
from .._stats.groups import compute_group_means, sample_rows_stratified
from .._stats.kmeans import run_bisecting_kmeans, run_lloyd_iterations
from .distinctness import ClusteringInput, ClusterStatistics
from .parameters import DEFAULT_CLUSTERING_PARAMETERS, ClusteringParameters

MERGE_THRESHOLD = 0.5
"""The value of the stored ``distinctness`` curve below which clusters are merged. It only sets the curve's scale."""

_PREDICTION_BATCH_SIZE = 20_000
_RELATIVE_COVARIANCE_RIDGE = 1e-6


@limit_blas_threads()
def find_clusters(
    cells: ClusteringInput,
    resolution: float,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: ClusteringParameters = DEFAULT_CLUSTERING_PARAMETERS,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each cell's cluster label, and a table of the minimum ``distinctness`` at each ``n_clusters``."""
    sample = cells.select_cells(_sample_cells(cells.theta, rng, parameters))
    # n cell types span n - 1 principal components.
    n_subclusters = parameters.subclusters_per_cluster * (len(cells.noise_variances) + 1)
    labels = _find_subclusters(sample.points, sample.theta, n_subclusters, n_jobs, parameters)
    labels, initial_curve = _merge_subclusters(labels, sample, parameters)

    # Some subclusters are distinct only because of their k-means boundaries, so merge again after refining those.
    labels = _refine_with_gaussian_mixture(sample.points, labels, sample.points, parameters)
    labels, refined_curve = _merge_subclusters(labels, sample, parameters)

    if resolution != 1:
        n_clusters = max(round((labels.max() + 1) * resolution**parameters.resolution_exponent), 1)
        if resolution > 1:
            n_subclusters = max(n_subclusters, parameters.subclusters_per_cluster * n_clusters)
            labels = _find_subclusters(sample.points, sample.theta, n_subclusters, n_jobs, parameters)
        labels, _ = _merge_subclusters(labels, sample, parameters, n_clusters)

    curve = pd.DataFrame({"distinctness": initial_curve | refined_curve}, dtype=float)
    curve = curve.rename_axis("n_clusters").reset_index().astype({"n_clusters": int})
    return _refine_with_gaussian_mixture(sample.points, labels, cells.points, parameters), curve


def _sample_cells(theta: np.ndarray, rng: np.random.Generator, parameters: ClusteringParameters) -> np.ndarray:
    """Return the sorted indices of a sample and of each topic's top cells, as a sample underrepresents rare topics."""
    rows = sample_rows_stratified(len(theta), parameters.automatic_sample_size, rng)
    if len(rows) == len(theta):
        return rows
    n_top_cells = parameters.n_top_cells_per_topic
    return np.union1d(rows, [np.argpartition(-proportions, n_top_cells)[:n_top_cells] for proportions in theta.T])


def _find_subclusters(
    points: np.ndarray, theta: np.ndarray, n_subclusters: int, n_jobs: int | None, parameters: ClusteringParameters
) -> np.ndarray:
    """Over-cluster by bisecting k-means, with an additional subcluster for each topic that dominates none."""
    n_subclusters = min(n_subclusters, len(points) // parameters.min_cells_per_subcluster)
    if n_subclusters < 2 or not np.ptp(points, axis=0).any():
        return np.zeros(len(points), int)
    labels = run_bisecting_kmeans(points, n_subclusters, parameters.n_lloyd_iterations, n_jobs)
    dominant_topics = (theta / theta.max(axis=0)).argmax(axis=1)
    is_represented = np.isin(dominant_topics, pd.crosstab(labels, dominant_topics).idxmax(axis=1))
    labels = np.where(is_represented, labels, n_subclusters + dominant_topics)
    return _renumber_labels(run_lloyd_iterations(points, labels, parameters.n_lloyd_iterations, n_jobs))


def _merge_subclusters(
    labels: np.ndarray, cells: ClusteringInput, parameters: ClusteringParameters, n_clusters: int | None = None
) -> tuple[np.ndarray, dict[int, float]]:
    """Merge the least distinct pair until one cluster remains.

    Return the labels at ``n_clusters`` or, by default, at the first step where all pairs are distinct; and the
    minimum distinctness at each number of clusters.
    """
    statistics = ClusterStatistics(labels, cells, parameters)
    n_subclusters = labels.max() + 1
    distinctness = np.array([statistics.compute_distinctness(cluster) for cluster in range(n_subclusters)])
    assignment = np.arange(n_subclusters)  # the current cluster of each subcluster
    selected_assignment = None
    curve = {}
    for n_remaining in range(n_subclusters, 1, -1):
        target, source = divmod(int(distinctness.argmin()), n_subclusters)
        curve[n_remaining] = MERGE_THRESHOLD * distinctness[target, source]
        should_stop = curve[n_remaining] >= MERGE_THRESHOLD if n_clusters is None else n_remaining <= n_clusters
        if selected_assignment is None and should_stop:
            selected_assignment = assignment.copy()
        assignment[assignment == source] = target
        statistics.merge_clusters(target, source)
        distinctness[source] = distinctness[:, source] = np.inf
        distinctness[target] = distinctness[:, target] = statistics.compute_distinctness(target)
    return _renumber_labels(assignment if selected_assignment is None else selected_assignment)[labels], curve


def _refine_with_gaussian_mixture(
    points: np.ndarray, labels: np.ndarray, queries: np.ndarray, parameters: ClusteringParameters
) -> np.ndarray:
    """Fit a tied-covariance Gaussian mixture to ``points``, initialized from ``labels``, and label ``queries``.

    Unlike k-means, the mixture accounts for axes of high within-cluster variance, such as depth or the cell cycle.
    """
    if not labels.any():
        return np.zeros(len(queries), int)
    mixture = _fit_gaussian_mixture(points.astype(np.float64), labels, parameters.n_mixture_iterations)
    # A zero weight excludes an undersized component. The sizes are fractional, hence the margin of one cell.
    sizes = mixture.weights_ * len(points)
    mixture.weights_[sizes < min(parameters.min_cluster_size - 1, sizes.max())] = 0
    batches = np.array_split(queries, -(-len(queries) // _PREDICTION_BATCH_SIZE))
    with np.errstate(divide="ignore"):
        return _renumber_labels(np.concatenate([mixture.predict(batch.astype(np.float64)) for batch in batches]))


def _fit_gaussian_mixture(points: np.ndarray, labels: np.ndarray, n_iterations: int) -> GaussianMixture:
    sizes = np.bincount(labels)
    means = compute_group_means(points, labels, len(sizes))
    residuals = points - means[labels]
    ridge = _RELATIVE_COVARIANCE_RIDGE * np.mean(points**2)
    precision = np.linalg.inv(residuals.T @ residuals / len(points) + ridge * np.eye(points.shape[1]))
    mixture = GaussianMixture(
        len(sizes),
        covariance_type="tied",
        tol=0,
        reg_covar=ridge,
        max_iter=n_iterations,
        weights_init=sizes / len(points),
        means_init=means,
        precisions_init=(precision + precision.T) / 2,
    )
    # The number of iterations is fixed, so convergence is not expected.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(points)


def _renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Map the labels to consecutive integers from 0, preserving their order."""
    return np.unique(labels, return_inverse=True)[1]
