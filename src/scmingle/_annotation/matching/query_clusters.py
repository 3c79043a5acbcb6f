"""A spectral embedding of the query, and a fine k-means clustering in it.

Both use all of the query's features and nothing of the reference, so a batch effect between the two cannot bias them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from ..._backend import find_nearest_neighbors, matmul
from ..._backend.blocks import Block, MemoryBlocks, RowBlocks
from ..._backend.csr import replace_values
from ..._backend.modality import transform_counts
from ..._stats.duplicates import compute_minhash_signatures, find_duplicates
from ..._stats.groups import compute_group_means
from ..._stats.kmeans import run_bisecting_kmeans
from ..._stats.marchenko_pastur import compute_spectrum_edges
from ..parameters import AnnotationParameters
from ..similarity import (
    compute_feature_weights,
    compute_self_similarity,
    compute_spectral_components,
    has_sufficient_depth,
)
from .lineages import cluster_lineages

# A small constant coordinate makes the embedding of every cell with counts non-zero, even if all components are noise.
_CONSTANT_COORDINATE = 1e-12
_N_LLOYD_ITERATIONS = 5


class QueryClusters(NamedTuple):
    """Clusters of the sampled query cells on the unit sphere, where half a squared distance is 1 - cosine."""

    embedding: np.ndarray
    is_fit_cell: np.ndarray
    """False for shallow and duplicate cells, which are embedded by ``transform`` like unsampled cells."""
    centroids: np.ndarray
    labels: np.ndarray
    """Each sampled cell's cluster, or -1 if it lacks this modality."""
    kernel_weights: np.ndarray
    """Clusters x clusters: ``exp(-|a - b|^2 / (2 * bandwidth))`` for centroids ``a`` and ``b``."""
    lineages: np.ndarray
    """Each cluster's lineage label, from 1."""
    loadings: np.ndarray
    """Features x dimensions."""
    is_binary: bool

    @classmethod
    def fit(
        cls,
        counts: sp.csr_matrix,
        is_binary: bool,
        rng: np.random.Generator,
        n_jobs: int | None,
        parameters: AnnotationParameters,
    ) -> QueryClusters:
        n_cells = counts.shape[0]
        representatives = find_duplicates(compute_minhash_signatures(Block(0, counts), is_binary))
        is_deep = has_sufficient_depth(np.diff(counts.indptr), parameters.min_depth_fraction)
        is_fit_cell = (representatives == np.arange(n_cells)) & is_deep
        fit_counts = transform_counts(counts if is_fit_cell.all() else counts[is_fit_cell], is_binary)
        n_fit_cells = fit_counts.shape[0]
        totals = fit_counts.T @ np.ones(n_fit_cells, np.float32)
        feature_weights = compute_feature_weights(totals, parameters.cluster_pseudocount_fraction)
        self_similarity = compute_self_similarity(fit_counts, feature_weights)
        components = compute_spectral_components(
            MemoryBlocks(fit_counts, n_jobs),
            feature_weights,
            self_similarity,
            self_similarity**-0.5,
            parameters.n_cluster_components,
            parameters.n_cluster_solver_iterations,
            rng,
        )

        # In the spiked covariance model, noise inflates every eigenvalue, and explains all of those below its edge.
        noise_edge = _compute_noise_edge(fit_counts, feature_weights, self_similarity)
        signal_eigenvalues = np.sqrt(np.maximum(components.eigenvalues**2 - np.square(noise_edge), 0))
        is_signal = signal_eigenvalues > 0

        def scale_components(matrix: np.ndarray) -> np.ndarray:
            scaled = matrix[:, is_signal] * np.sqrt(signal_eigenvalues[is_signal])
            return np.pad(scaled, ((0, 0), (0, 1)), constant_values=_CONSTANT_COORDINATE).astype(np.float32)

        loadings = scale_components(components.loadings)
        fit_embedding = _normalize_rows(scale_components(components.eigenvectors))
        embedding = np.empty((n_cells, loadings.shape[1]), np.float32)
        embedding[is_fit_cell] = fit_embedding
        if not is_fit_cell.all():
            embedding[~is_fit_cell] = _embed_counts(MemoryBlocks(counts[~is_fit_cell], n_jobs), loadings, is_binary)

        # With sqrt(n_cells) clusters, both their number and their size grow with the query.
        fit_labels = run_bisecting_kmeans(fit_embedding, int(np.sqrt(n_fit_cells)), _N_LLOYD_ITERATIONS, n_jobs)
        fit_labels = np.unique(fit_labels, return_inverse=True)[1]
        centroids = compute_group_means(fit_embedding, fit_labels, int(fit_labels.max()) + 1)
        labels = _assign_clusters(embedding, centroids, n_jobs)
        labels[is_fit_cell] = fit_labels
        squared_distances = cdist(centroids, centroids, "sqeuclidean")
        kernel_weights = np.exp(-squared_distances / (2 * parameters.cluster_kernel_bandwidth))
        lineages = cluster_lineages(fit_counts, fit_labels, kernel_weights, parameters)
        return cls(embedding, is_fit_cell, centroids, labels, kernel_weights, lineages, loadings, is_binary)

    @property
    def fit_labels(self) -> np.ndarray:
        """``labels``, with -1 for the cells that were not used in the fit."""
        return np.where(self.is_fit_cell, self.labels, -1)

    def transform(self, blocks: RowBlocks) -> np.ndarray:
        """Embed the counts of cells that were not used in the fit."""
        return _embed_counts(blocks, self.loadings, self.is_binary)

    def predict(self, embedding: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return each cell's cluster label, or -1 for a cell that lacks this modality."""
        return _assign_clusters(embedding, self.centroids, n_jobs)


def _assign_clusters(embedding: np.ndarray, centroids: np.ndarray, n_jobs: int | None) -> np.ndarray:
    indices, _ = find_nearest_neighbors(embedding, centroids, 1, n_jobs)
    return np.where(embedding.any(axis=1), indices.ravel(), -1)


def _embed_counts(blocks: RowBlocks, loadings: np.ndarray, is_binary: bool) -> np.ndarray:
    return _normalize_rows(matmul(blocks, loadings, partial(transform_counts, binary=is_binary)))


def _normalize_rows(embedding: np.ndarray) -> np.ndarray:
    # In float32, scikit-learn would treat a norm as small as _CONSTANT_COORDINATE as zero.
    return normalize(embedding.astype(np.float64), copy=False).astype(np.float32)


def _compute_noise_edge(counts: sp.csr_matrix, feature_weights: np.ndarray, self_similarity: np.ndarray) -> float:
    """Return the largest eigenvalue of the cells' cosine matrix, without its unit diagonal, under the null.

    The effective aspect ratio is the mean, over cells, of the summed variance of a cell's cosines with all others.
    """
    squared_counts = replace_values(counts, counts.data**2)
    feature_variances = (feature_weights * (squared_counts.T @ (1 / self_similarity))).astype(float)
    diagonal_terms = compute_self_similarity(squared_counts, feature_weights**2) / self_similarity**2
    aspect_ratio = max((feature_variances**2).sum() - diagonal_terms.sum(), 0) / len(self_similarity)
    _, upper_edge = compute_spectrum_edges(aspect_ratio)
    return upper_edge - 1
