"""Initialize each topic from a cluster of cells.

EM from a random initialization converges to a poor local optimum that varies with the seed. This one is deterministic.
"""

import numpy as np
from scipy.spatial.distance import cdist

from .._stats.kmeans import run_bisecting_kmeans
from .model import InitialParameters
from .parameters import TopicParameters
from .sample import CellSample, sum_block_by_group

_MIN_PROPORTION = 1e-6


def initialize_topics(
    sample: CellSample, pca_scores: np.ndarray, n_topics: int, is_sparse: bool, parameters: TopicParameters
) -> tuple[np.ndarray, InitialParameters]:
    """Return the initial ``theta`` and topics: overcluster ``pca_scores``, then merge clusters with similar counts.

    In sparse data, pseudobulk profiles differ mostly by sampling noise, so there is no overclustering.
    """
    n_clusters = n_topics if is_sparse else parameters.initial_clusters_per_topic * n_topics
    labels = run_bisecting_kmeans(pca_scores, n_clusters, parameters.initial_kmeans_iterations, sample.n_jobs)
    background = sample.gene_frequencies[:, None]
    cluster_totals = sample.blocks.map_reduce(sum_block_by_group, n_clusters, by_row=[labels]) + background
    topic_indices = _merge_by_ward_linkage(cluster_totals, n_topics)
    membership = np.eye(n_topics, dtype=np.float32)[topic_indices]  # (n_clusters, n_topics)
    topic_totals = cluster_totals @ membership  # (n_genes, n_topics)
    one_hot = membership[labels]  # (n_cells, n_topics)
    cell_fractions = one_hot.mean(axis=0)

    smoothing = parameters.initial_smoothing
    beta = (1 - smoothing) * topic_totals / topic_totals.sum(axis=0) + smoothing * background
    theta = (1 - smoothing) * one_hot + smoothing * cell_fractions + _MIN_PROPORTION
    is_rare = (cell_fractions > 0) & (cell_fractions * n_topics < parameters.max_rare_relative_size)
    return theta, InitialParameters(beta, sample.estimate_batch_effects(parameters), is_rare)


def _merge_by_ward_linkage(totals: np.ndarray, n_clusters: int) -> np.ndarray:
    """Merge the columns of ``totals`` into ``n_clusters`` clusters, and return each column's label.

    Ward's criterion on square-root frequencies, weighted by total counts, approximates the loss in log-likelihood.
    """
    weights = totals.sum(axis=0)
    labels = np.arange(totals.shape[1])
    sqrt_frequencies = np.sqrt((totals / weights).astype(np.float32))
    # Factorizing the Gram matrix preserves the distances, in at most one dimension per column.
    eigenvalues, eigenvectors = np.linalg.eigh((sqrt_frequencies.T @ sqrt_frequencies).astype(np.float64))
    centroids = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    squared_distances = cdist(centroids, centroids, "sqeuclidean")
    while len(active := np.unique(labels)) > n_clusters:
        costs = squared_distances[np.ix_(active, active)] / np.add.outer(1 / weights[active], 1 / weights[active])
        np.fill_diagonal(costs, np.inf)
        pair = active[list(np.unravel_index(costs.argmin(), costs.shape))]
        target, source = pair
        centroids[target] = np.average(centroids[pair], axis=0, weights=weights[pair])
        weights[target] = weights[pair].sum()
        squared_distances[target] = cdist(centroids[[target]], centroids, "sqeuclidean")[0]
        squared_distances[:, target] = squared_distances[target]
        labels[labels == source] = target
    return np.unique(labels, return_inverse=True)[1]
