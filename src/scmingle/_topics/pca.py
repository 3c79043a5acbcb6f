"""PCA of the square-root gene frequencies, and the number of significant components.

Euclidean distances between square-root frequencies are proportional to Hellinger distances. The components initialize
the topics and, because PCA has no local optima, also define the cluster boundaries.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth

from .._backend import matmul, sum_groups, transpose_matmul
from .._backend.blocks import Block, MemoryBlocks, RowBlocks
from .._backend.csr import get_csr_arrays, replace_values
from .._backend.numba.jit import jit
from .._stats.eigenvectors import compute_leading_eigenvectors
from .._stats.groups import compute_group_means
from .._stats.marchenko_pastur import compute_heteroscedastic_edge
from .model import apply_gene_weights
from .parameters import TopicParameters
from .sample import CellSample

_MIN_VARIANCE = 1e-20


class PCAModel(NamedTuple):
    """The scores of the sampled cells, and the transform for other cells."""

    scores: np.ndarray
    """Shape ``(n_cells, n_components)``. Components near the noise edge are shrunk."""
    noise_variances: np.ndarray
    """The upper bound on each component's variance under the null."""
    loadings: np.ndarray
    """Shape ``(n_genes, n_components)``."""
    batch_offsets: np.ndarray
    """Shape ``(n_batches, n_components)``."""
    gene_scales: np.ndarray
    """Shape ``(n_batches, n_genes)``: the factors on the square-root counts."""
    mean: np.ndarray
    """The mean cell, scaled so that the median of its dot products with the cells is 1."""
    min_similarity_to_mean: float

    def transform_cells(
        self, blocks: RowBlocks, batches: np.ndarray, gene_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the scores of cells that were not in the sample."""
        axes = np.column_stack([self.mean, self.loadings])
        projections = blocks.map(_project_block, gene_weights, self.gene_scales, axes, by_row=[batches])
        scores = projections[:, 1:] - self.batch_offsets[batches]
        return _correct_for_depth(scores, projections[:, :1], self.min_similarity_to_mean)

    def append_cells(self, cells: CellSample) -> PCAModel:
        return self._replace(scores=np.vstack([self.scores, self.transform_cells(cells.blocks, cells.batches)]))

    def add_group_axes(self, sample: CellSample, groups: list[np.ndarray], noise_variance: float) -> PCAModel:
        """Add a component for each group of cells whose centered mean is mostly orthogonal to the current ones."""
        if not groups:
            return self
        features = _normalize_sqrt_counts(sample.counts, sample.batches, self.gene_scales)
        group_means = np.column_stack([features[cells].mean(axis=0).A1 for cells in groups])
        directions = group_means - features.mean(axis=0).A.T  # (n_genes, n_groups)
        basis = orth(np.column_stack([self.mean, self.loadings]))
        residuals = directions - basis @ (basis.T @ directions)
        needs_axis = (residuals**2).sum(axis=0) > (directions**2).sum(axis=0) / 2
        if not needs_axis.any():
            return self
        loadings = orth(residuals[:, needs_axis]).astype(np.float32)
        scores = matmul(MemoryBlocks(features, sample.n_jobs), loadings)
        batch_offsets = compute_group_means(scores, sample.batches, sample.n_batches)
        return self._replace(
            scores=np.hstack([self.scores, scores - batch_offsets[sample.batches]]),
            noise_variances=np.append(self.noise_variances, np.full(loadings.shape[1], noise_variance)),
            loadings=np.hstack([self.loadings, loadings]),
            batch_offsets=np.hstack([self.batch_offsets, batch_offsets]),
        )


class PCAResult(NamedTuple):
    """The output of ``fit_sqrt_pca``."""

    model: PCAModel
    """The significant components."""
    noise_variance: float
    """The variance of the first component under the null."""
    all_scores: np.ndarray
    """The scores on all computed components, without shrinkage."""

    @property
    def n_significant(self) -> int:
        return len(self.model.noise_variances)


def fit_sqrt_pca(
    sample: CellSample,
    n_components: int,
    rng: np.random.Generator,
    parameters: TopicParameters,
    n_iterations: int | None = None,
) -> PCAResult:
    """Compute up to ``n_components`` components. Those near the noise edge need more ``n_iterations`` to converge."""
    n_cells, n_genes = sample.counts.shape
    # The variance of square-root counts is constant for abundant genes and lower for rare ones. This scaling removes
    # most of the difference.
    expected_frequencies = sample.estimate_batch_effects(parameters).T * (sample.gene_frequencies + 1 / n_genes)
    gene_scales = np.ascontiguousarray(expected_frequencies**-0.5, np.float32)
    features = _normalize_sqrt_counts(sample.counts, sample.batches, gene_scales)
    blocks = MemoryBlocks(features, sample.n_jobs)
    batch_means = sum_groups(features, sample.batches, sample.n_batches) / np.maximum(sample.batch_sizes, 1)
    mean = batch_means @ sample.batch_sizes / n_cells

    def center_by_batch(values: np.ndarray) -> np.ndarray:
        return values - compute_group_means(values, sample.batches, sample.n_batches)[sample.batches]

    is_small_panel = n_genes < parameters.min_features_for_noise_edge
    if is_small_panel:
        depth_axes = np.zeros((n_genes, 0), np.float32)
    else:
        depth_axes = _compute_depth_axes(blocks, sample, mean, parameters.depth_polynomial_degree)
    projections = matmul(blocks, np.column_stack([mean, depth_axes]))
    similarity_to_mean = projections[:, :1]
    depth_scores = center_by_batch(projections[:, 1:])
    # The diagonal of the Gram matrix is mostly noise, and would create a component for each low-depth cell.
    diagonal = 1 - 2 * similarity_to_mean + mean @ mean - (depth_scores**2).sum(axis=1, keepdims=True)
    diagonal = diagonal.astype(np.float32)
    diagonal *= not is_small_panel

    def multiply_by_gram_matrix(vectors: np.ndarray) -> np.ndarray:
        # C @ (X @ X.T - D @ D.T - diag(diagonal)) @ C @ vectors, for centering C, features X and depth scores D
        vectors = center_by_batch(vectors)
        products = matmul(blocks, transpose_matmul(blocks, vectors))
        return center_by_batch(products - depth_scores @ (depth_scores.T @ vectors) - diagonal * vectors)

    eigenvalues, eigenvectors = compute_leading_eigenvectors(
        multiply_by_gram_matrix, n_cells, n_components, n_iterations or parameters.eigensolver_iterations, rng
    )
    gene_vectors = transpose_matmul(blocks, eigenvectors)  # (n_genes, n_components)
    gene_vectors -= depth_axes @ (depth_axes.T @ gene_vectors)
    edge = 0.0
    if not is_small_panel:
        sums_of_squares = sum_groups(replace_values(features, features.data**2), np.zeros(n_cells, int), 1)[:, 0]
        sums_of_squares -= batch_means**2 @ sample.batch_sizes
        edge = _estimate_noise_edge(
            sums_of_squares / n_cells, gene_vectors**2 / n_cells, eigenvalues, n_cells, parameters.noise_edge_iterations
        )

    is_significant = eigenvalues > edge
    significant_eigenvalues = eigenvalues[is_significant]
    shrinkage = (1 - (edge / significant_eigenvalues) ** 2) ** 0.25
    singular_values = np.sqrt(significant_eigenvalues) * shrinkage
    loadings = (gene_vectors[:, is_significant] * (singular_values / significant_eigenvalues)).astype(np.float32)
    median_similarity = np.median(similarity_to_mean)
    scores = eigenvectors[:, is_significant] * singular_values
    model = PCAModel(
        scores=_correct_for_depth(scores, similarity_to_mean / median_similarity, parameters.min_similarity_to_mean),
        noise_variances=edge / n_cells * shrinkage**2,
        loadings=loadings,
        batch_offsets=(batch_means.T @ loadings).astype(np.float32),
        gene_scales=gene_scales,
        mean=mean / median_similarity,
        min_similarity_to_mean=parameters.min_similarity_to_mean,
    )
    return PCAResult(model, edge / n_cells, eigenvectors * np.sqrt(eigenvalues))


def _normalize_sqrt_counts(counts: sp.csr_matrix, batches: np.ndarray, gene_scales: np.ndarray) -> sp.csr_matrix:
    """Return ``sqrt(counts) * gene_scales[batches]`` with L2-normalized rows."""
    return replace_values(counts, _compute_normalized_values(*get_csr_arrays(counts), batches, gene_scales))


@jit
def _compute_normalized_values(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, batches: np.ndarray, gene_scales: np.ndarray
) -> np.ndarray:
    values = np.sqrt(data)
    for cell in range(len(batches)):
        entries = range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1]))
        scales = gene_scales[batches[cell]]
        squared_norm = np.float32(0)
        for entry in entries:
            values[entry] *= scales[indices[entry]]
            squared_norm += values[entry] ** 2
        for entry in entries:
            values[entry] /= np.sqrt(squared_norm)
    return values


def _correct_for_depth(scores: np.ndarray, similarity_to_mean: np.ndarray, min_similarity: float) -> np.ndarray:
    """Rescale low-depth cells, whose low similarity to all cells and to the mean biases their scores towards zero."""
    return scores / np.sqrt(np.maximum(similarity_to_mean, min_similarity))


def _project_block(
    block: Block, batches: np.ndarray, gene_weights: np.ndarray | None, gene_scales: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    features = _normalize_sqrt_counts(apply_gene_weights(block, gene_weights).counts, batches, gene_scales)
    return matmul(MemoryBlocks(features, 1), axes)


def _compute_depth_axes(blocks: RowBlocks, sample: CellSample, mean: np.ndarray, degree: int) -> np.ndarray:
    """Return an orthonormal basis for the two effects of depth: along the mean, and from abundant to rare genes.

    Regressing out depth would also remove the differences between cell types of unequal depth.
    """
    log_depths = np.log(sample.depths)
    slopes = transpose_matmul(blocks, (log_depths - log_depths.mean())[:, None])
    log_frequencies = np.log(sample.gene_frequencies)
    polynomial_basis = orth(mean[:, None] * np.vander(log_frequencies - log_frequencies.mean(), degree + 1))
    smoothed_slopes = polynomial_basis @ (polynomial_basis.T @ slopes)
    return orth(np.column_stack([mean, smoothed_slopes])).astype(np.float32)


def _estimate_noise_edge(
    variances: np.ndarray, explained_variances: np.ndarray, eigenvalues: np.ndarray, n_cells: int, n_iterations: int
) -> float:
    """Return the Marchenko-Pastur edge of the Gram matrix without its diagonal, for genes with these ``variances``.

    ``explained_variances`` has shape ``(n_genes, n_components)``. The variance that a component explains in excess of
    the edge is signal, so each iteration subtracts it and estimates the edge again.
    """
    edge = np.inf
    for _ in range(n_iterations):
        signal_fractions = np.maximum(1 - edge / eigenvalues, 0).astype(np.float32)
        noise_variances = np.maximum(variances - explained_variances @ signal_fractions, _MIN_VARIANCE)
        edge = compute_heteroscedastic_edge(noise_variances, n_cells) - noise_variances.sum()
    return float(edge)
