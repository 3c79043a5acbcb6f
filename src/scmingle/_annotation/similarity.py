"""The similarity between cells that all stages of the default recipe use, and its leading eigenvectors.

For two cells with transformed counts ``x`` and ``y``, it is ``sum(w * x * y)``. ``w`` is the inverse of each feature's
total, which weights a feature by its information. A cell's self-similarity is nearly all noise, and is always excluded.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import matmul, transpose_matmul
from .._backend.blocks import MemoryBlocks
from .._backend.csr import get_csr_arrays
from .._backend.numba.jit import jit
from .._stats.eigenvectors import compute_leading_eigenvectors
from .._stats.medians import compute_size_weighted_median


def has_sufficient_depth(nnz_per_cell: np.ndarray, min_depth_fraction: float) -> np.ndarray:
    return nnz_per_cell >= min_depth_fraction * compute_size_weighted_median(nnz_per_cell)


def compute_feature_weights(totals: np.ndarray, pseudocount_fraction: float) -> np.ndarray:
    """Return ``w = 1 / (totals + pseudocount)``. The pseudocount prevents the rarest features from dominating."""
    pseudocount = pseudocount_fraction * compute_size_weighted_median(totals)
    return (1 / (totals + pseudocount + 1e-9)).astype(np.float32)


def compute_self_similarity(counts: sp.csr_matrix, feature_weights: np.ndarray) -> np.ndarray:
    self_similarity = np.empty(counts.shape[0], np.float32)
    _sum_weighted_squares(*get_csr_arrays(counts), feature_weights, self_similarity)
    return self_similarity


@jit
def _sum_weighted_squares(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        total = np.float32(0)
        for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            total += data[entry] * data[entry] * weights[indices[entry]]
        out[row] = total


class SpectralComponents(NamedTuple):
    """The leading eigenpairs of the similarity. A new cell's coordinates are proportional to ``x @ loadings``."""

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    """Cells x components."""
    loadings: np.ndarray
    """Features x components."""


def compute_spectral_components(
    blocks: MemoryBlocks,
    feature_weights: np.ndarray,
    self_similarity: np.ndarray,
    cell_scales: np.ndarray,
    n_components: int,
    n_iterations: int,
    rng: np.random.Generator,
) -> SpectralComponents:
    """Decompose ``S (X diag(feature_weights) X^T - diag(self_similarity)) S``, where ``S = diag(cell_scales)``."""
    diagonal = self_similarity[:, None]
    scales = cell_scales[:, None].astype(np.float32)

    def compute_loadings(vectors: np.ndarray) -> np.ndarray:
        loadings = transpose_matmul(blocks, scales * vectors)
        loadings *= feature_weights[:, None]
        return loadings

    def apply_similarity(vectors: np.ndarray) -> np.ndarray:
        return scales * (matmul(blocks, compute_loadings(vectors)) - diagonal * scales * vectors)

    eigenvalues, eigenvectors = compute_leading_eigenvectors(
        apply_similarity, len(scales), n_components, n_iterations, rng
    )
    return SpectralComponents(eigenvalues, eigenvectors, compute_loadings(eigenvectors / eigenvalues))
