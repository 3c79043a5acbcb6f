"""The merge criterion: two clusters are distinct if their separation exceeds the noise and they have marker genes."""

from typing import NamedTuple

import numpy as np

from .._stats.groups import compute_group_means
from .._stats.medians import compute_size_weighted_median
from .parameters import ClusteringParameters

# Undersized clusters are merged first. A factor above 0 preserves their order, so each joins the most similar cluster.
_UNDERSIZED_CLUSTER_FACTOR = 1e-3
_MIN_GENES_PER_MARKER = 10


class ClusteringInput(NamedTuple):
    """The embedding of the cells, and their topic model."""

    points: np.ndarray
    """Shape ``(n_cells, n_axes)``."""
    noise_variances: np.ndarray
    """The variance of each axis of ``points`` under the null; zeros if unknown."""
    theta: np.ndarray
    """Topic proportions, with shape ``(n_cells, n_topics)``."""
    beta: np.ndarray
    """Gene probabilities, with shape ``(n_genes, n_topics)``."""
    features_per_cell: float
    """The typical number of detected features in a cell."""
    batches: np.ndarray
    """Each cell's non-negative batch code."""

    def select_cells(self, rows: np.ndarray) -> ClusteringInput:
        return self._replace(points=self.points[rows], theta=self.theta[rows], batches=self.batches[rows])


class ClusterStatistics:
    """The sufficient statistics of each cluster, updated as clusters are merged."""

    def __init__(self, labels: np.ndarray, cells: ClusteringInput, parameters: ClusteringParameters) -> None:
        self._parameters = parameters
        self._noise_variances = cells.noise_variances
        self._features_per_cell = cells.features_per_cell
        self._sizes = np.bincount(labels)
        n_clusters = len(self._sizes)

        points = cells.points.astype(np.float64)
        self._centroids = compute_group_means(points, labels, n_clusters)
        self._mean_squared_norms = compute_group_means(points**2, labels, n_clusters).sum(axis=1)
        self._batch_fractions = np.zeros((n_clusters, cells.batches.max() + 1))
        np.add.at(self._batch_fractions, (labels, cells.batches), 1 / self._sizes[labels])

        genes = np.argsort(-cells.beta.max(axis=1), kind="stable")[: parameters.n_candidate_genes]
        abundances = cells.beta @ cells.theta.mean(axis=0)
        pseudocount = parameters.pseudocount_factor * compute_size_weighted_median(abundances)
        # (n_clusters, n_candidate_genes)
        self._profiles = compute_group_means(cells.theta, labels, n_clusters) @ cells.beta[genes].T + pseudocount

        # Fold changes are larger in some tissues (pancreas) than in others (blood), so they are normalized by their
        # mean over all pairs of cells from different clusters.
        contrasts = np.array([self._compute_marker_contrasts(cluster) for cluster in range(n_clusters)])
        n_cell_pairs = len(labels) ** 2 - self._sizes @ self._sizes
        mean_contrast = self._sizes @ contrasts @ self._sizes / max(n_cell_pairs, 1)
        self._baseline_contrast = max(mean_contrast, np.log(parameters.min_baseline_fold_change))

    def merge_clusters(self, target: int, source: int) -> None:
        """Add the cells of ``source`` to ``target``, which leaves ``source`` empty."""
        pair = [target, source]
        for means in (self._centroids, self._mean_squared_norms, self._profiles, self._batch_fractions):
            means[target] = np.average(means[pair], axis=0, weights=self._sizes[pair])
        self._sizes[target] += self._sizes[source]
        self._sizes[source] = 0

    def compute_distinctness(self, cluster: int) -> np.ndarray:
        """Return ``min(separation / min_separation, marker_score / min_marker_score)`` against each cluster.

        A pair is distinct if the value is at least 1. It is infinite for ``cluster`` itself and for empty clusters.
        """
        parameters = self._parameters
        squared_differences = (self._centroids - self._centroids[cluster]) ** 2  # (n_clusters, n_axes)
        squared_distances = squared_differences.sum(axis=1)
        # separation = |d| / (the standard deviation of the noise along d) = |d|^2 / sqrt(sum_j d_j^2 variance_j)
        separations = squared_distances / np.sqrt(np.maximum(squared_differences @ self._noise_variances, 1e-100))
        marker_scores = self._compute_marker_scores(cluster, squared_distances)

        distinctness = np.minimum(separations / parameters.min_separation, marker_scores / parameters.min_marker_score)
        is_undersized = np.minimum(self._sizes, self._sizes[cluster]) < parameters.min_cluster_size
        distinctness[is_undersized] *= _UNDERSIZED_CLUSTER_FACTOR
        distinctness[self._sizes == 0] = np.inf
        distinctness[cluster] = np.inf
        return distinctness

    def _compute_marker_scores(self, cluster: int, squared_distances: np.ndarray) -> np.ndarray:
        """Return the marker contrast against each cluster, weighted by distance, support and batch overlap."""
        parameters = self._parameters
        total_variances = np.maximum(self._mean_squared_norms - (self._centroids**2).sum(axis=1), 1e-30)
        standardized_distances = np.sqrt(2 * squared_distances / (total_variances + total_variances[cluster]))
        # With many features, any small group of cells differs in some of them, from a cell state or from noise. The
        # support is therefore the effective sample size for each detected feature.
        effective_sizes = self._sizes * self._sizes[cluster] / (self._sizes + self._sizes[cluster])
        support = np.clip(effective_sizes / self._features_per_cell, parameters.min_support, parameters.max_support)
        scores = (
            self._compute_marker_contrasts(cluster)
            / self._baseline_contrast
            * standardized_distances**parameters.distance_exponent
            * support**parameters.support_exponent
        )
        # A residual batch effect also produces marker genes. The penalty is proportional to the total variation
        # distance between the batch compositions.
        batch_distances = np.abs(self._batch_fractions - self._batch_fractions[cluster]).sum(axis=1) / 2
        scores *= 1 - parameters.max_batch_penalty * batch_distances
        return scores

    def _compute_marker_contrasts(self, cluster: int) -> np.ndarray:
        """Return the geometric mean of the top up- and downregulated log fold changes against each cluster."""
        log_fold_changes = np.sort(np.log(self._profiles[cluster] / self._profiles), axis=1)
        n_markers = min(self._parameters.n_markers, -(-log_fold_changes.shape[1] // _MIN_GENES_PER_MARKER))
        upregulation = log_fold_changes[:, -n_markers:].mean(axis=1)
        downregulation = -log_fold_changes[:, :n_markers].mean(axis=1)
        return np.sqrt(np.maximum(upregulation, 0) * np.maximum(downregulation, 0))
