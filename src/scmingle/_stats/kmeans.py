"""k-means whose result does not depend on the number of threads, unlike that of scikit-learn's ``KMeans``."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import kmeans_plusplus

from .._backend import find_nearest_neighbors
from .groups import compute_group_means


def run_lloyd_iterations(points: np.ndarray, labels: np.ndarray, n_iterations: int, n_jobs: int | None) -> np.ndarray:
    """Reassign each point to the nearest cluster mean ``n_iterations`` times, and return the labels.

    Empty clusters are dropped before each iteration, which renumbers the others.
    """
    for _ in range(n_iterations):
        labels = np.unique(labels, return_inverse=True)[1]
        centroids = compute_group_means(points, labels, int(labels.max()) + 1)
        labels = find_nearest_neighbors(points, centroids, 1, n_jobs)[0].ravel()
    return labels


def init_kmeans_plusplus(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of ``n_clusters`` distinct rows, selected by greedy k-means++."""
    n_trials = 2 + int(2 * np.log(n_clusters))
    _, indices = kmeans_plusplus(points, n_clusters, random_state=int(rng.integers(2**31)), n_local_trials=n_trials)
    # scikit-learn repeats an index when all remaining points are duplicates of selected ones.
    return pd.unique(np.concatenate([indices, np.arange(n_clusters)]))[:n_clusters]


class _Split(NamedTuple):
    """A cluster's row indices in two halves, and the decrease in the sum of squared distances from splitting it."""

    gain: float
    left: np.ndarray
    right: np.ndarray


def run_bisecting_kmeans(points: np.ndarray, n_clusters: int, n_iterations: int, n_jobs: int | None) -> np.ndarray:
    """Return each point's cluster label, with a deterministic initialization.

    The cluster with the largest gain is split until there are ``n_clusters``. Lloyd's iterations follow.
    """
    splits = [_split_on_principal_axis(points, np.arange(len(points)))]
    while len(splits) < min(n_clusters, len(points)):
        best = splits.pop(int(np.argmax([split.gain for split in splits])))
        splits += [_split_on_principal_axis(points, rows) for rows in (best.left, best.right)]
    labels = np.empty(len(points), np.int32)
    for label, split in enumerate(splits):
        labels[split.left] = labels[split.right] = label
    return run_lloyd_iterations(points, labels, n_iterations, n_jobs) if points.any() else labels


def _split_on_principal_axis(points: np.ndarray, rows: np.ndarray) -> _Split:
    """Split ``rows`` at the threshold on their first principal axis that maximizes the between-cluster variance."""
    if len(rows) < 2 or not points.shape[1]:
        return _Split(len(rows) - 2, rows[::2], rows[1::2])
    centered = points[rows] - points[rows].mean(axis=0)
    projections = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
    order = np.argsort(projections, kind="stable")
    left_sizes = np.arange(1, len(rows))
    # gain = (sum of the left projections)^2 * n / (n_left * n_right)
    gains = np.cumsum(projections[order], dtype=np.float64)[:-1] ** 2 * len(rows) / left_sizes / left_sizes[::-1]
    n_left = gains.argmax() + 1
    return _Split(gains.max(), rows[order[:n_left]], rows[order[n_left:]])
