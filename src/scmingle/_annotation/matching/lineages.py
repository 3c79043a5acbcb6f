"""Merge the query's clusters into lineages, which become the novel groups."""

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..._backend import sum_groups
from ..._backend.csr import sum_rows
from ..parameters import AnnotationParameters
from ..similarity import compute_feature_weights, compute_self_similarity
from .pseudobulk import compute_log_cosine_distances


def cluster_lineages(
    counts: sp.csr_matrix, cluster_labels: np.ndarray, kernel_weights: np.ndarray, parameters: AnnotationParameters
) -> np.ndarray:
    """Return each cluster's lineage label, from 1, given the transformed ``counts`` of the cells.

    The distance is ``-log(cosine)`` between kernel-smoothed pseudobulks under the cell similarity. Clusters are merged
    by average linkage on its lower confidence bound.
    """
    n_clusters = len(kernel_weights)
    if n_clusters < 2:
        return np.ones(n_clusters, np.int32)
    sums = sum_groups(counts, cluster_labels, n_clusters).astype(np.float32)
    frequencies = sums.sum(axis=1) / sums.sum()
    feature_weights = compute_feature_weights(frequencies, parameters.pseudobulk_pseudocount_fraction)
    self_similarity = np.bincount(cluster_labels, compute_self_similarity(counts, feature_weights), n_clusters)
    squared_depths = np.bincount(cluster_labels, sum_rows(counts).astype(float) ** 2, n_clusters)
    depths = sums.sum(axis=0, dtype=float)

    # Both matrices are sums over pairs of distinct cells, so that their ratio does not depend on depth or size.
    sums *= np.sqrt(feature_weights)[:, None]
    similarities = kernel_weights @ (sums.T @ sums - np.diag(self_similarity)) @ kernel_weights.T
    depth_products = kernel_weights @ (np.outer(depths, depths) - np.diag(squared_depths)) @ kernel_weights.T
    inner_products = similarities / np.maximum(depth_products, 1e-9)
    distances = compute_log_cosine_distances(inner_products, np.maximum(inner_products.diagonal(), 1e-30))

    # The standard deviation of two cells' similarity under the null, per unit of self-similarity.
    noise_scale = np.linalg.norm(feature_weights * frequencies) / (feature_weights * frequencies).sum()
    noise_ratios = kernel_weights**2 @ self_similarity / np.maximum(similarities.diagonal(), 1e-30)
    errors = noise_scale * noise_ratios / np.sqrt(2)
    lower_bounds = np.maximum(distances - 2 * (errors + errors[:, None]), 0)
    dendrogram = linkage(squareform(lower_bounds, checks=False), "average")
    return fcluster(dendrogram, parameters.min_lineage_distance, "distance")
