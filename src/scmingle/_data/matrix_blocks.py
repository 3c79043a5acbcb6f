"""Row blocks of an in-memory or backed matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend.blocks import Block, LocalBlocks, RowBlocks, compute_block_edges
from .matrices import MAX_CACHED_NNZ, BlockPreprocessor, read_row_range


class MatrixBlocks(LocalBlocks):
    """Blocks of a dense or CSR matrix, in memory or backed by h5ad or zarr."""

    def __init__(self, matrix: Any, preprocessor: BlockPreprocessor, indptr: np.ndarray, n_jobs: int | None) -> None:
        self.edges = compute_block_edges(indptr)
        self.n_features = preprocessor.mapping.shape[1]
        self.n_jobs = n_jobs
        self._matrix = matrix
        self._preprocessor = preprocessor
        self._indptr = indptr
        self._cache: dict[int, Block] = {}

    def read_block(self, index: int) -> Block:
        if index in self._cache:
            return self._cache[index]
        start, stop = map(int, self.edges[index : index + 2])
        block = self._preprocessor(read_row_range(self._matrix, start, stop), start)
        if self._indptr[-1] <= MAX_CACHED_NNZ:
            self._cache[index] = block
        return block

    def map_features(self, mapping: sp.csr_matrix) -> RowBlocks:
        return MatrixBlocks(self._matrix, self._preprocessor.compose_mapping(mapping), self._indptr, self.n_jobs)


def compute_indptr(matrix: Any) -> np.ndarray:
    """Return the CSR index pointer of a row-major matrix. Every value of a backed dense matrix counts as stored."""
    if sp.issparse(matrix):
        return matrix.indptr
    if hasattr(matrix, "group"):
        return matrix.group["indptr"][...]
    if isinstance(matrix, np.ndarray):
        return np.concatenate([[0], np.cumsum([np.count_nonzero(row != 0) for row in np.asarray(matrix)])])
    return np.arange(matrix.shape[0] + 1) * matrix.shape[1]
