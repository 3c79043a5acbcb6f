"""Construction and slicing of CSR matrices without copies."""

import numpy as np
import scipy.sparse as sp


def make_csr_unchecked(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int) -> sp.csr_matrix:
    """Wrap CSR arrays as a matrix, without the validation and copies of scipy's constructor."""
    matrix = sp.csr_matrix((len(indptr) - 1, n_columns), dtype=data.dtype)
    matrix.data = data
    matrix.indices = indices
    matrix.indptr = indptr.astype(indices.dtype, copy=False)
    return matrix


def slice_rows(matrix: sp.csr_matrix, start: int, stop: int) -> sp.csr_matrix:
    """Return ``matrix[start:stop]`` as a view of the values and column indices of ``matrix``."""
    entries = slice(matrix.indptr[start], matrix.indptr[stop])
    indptr = matrix.indptr[start : stop + 1] - entries.start
    return make_csr_unchecked(matrix.data[entries], matrix.indices[entries], indptr, matrix.shape[1])


def replace_values(matrix: sp.csr_matrix, values: np.ndarray) -> sp.csr_matrix:
    """Return a float32 matrix with the sparsity pattern of ``matrix`` and these stored values."""
    return make_csr_unchecked(values.astype(np.float32, copy=False), matrix.indices, matrix.indptr, matrix.shape[1])


def scale_columns(matrix: sp.csr_matrix, factors: np.ndarray) -> sp.csr_matrix:
    return replace_values(matrix, matrix.data * factors.take(matrix.indices))


def sum_rows(matrix: sp.csr_matrix) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[1], np.float32)


def get_csr_arrays(matrix: sp.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``data``, ``indices`` and ``indptr`` for a kernel. Unsigned indices avoid numba's wraparound check."""
    return matrix.data, matrix.indices.view(np.uint32), matrix.indptr


def build_column_map(targets: np.ndarray, n_columns: int) -> sp.csr_matrix:
    """Return the matrix that maps feature ``i`` to column ``targets[i]``, or drops it where that is -1."""
    sources = np.flatnonzero(targets >= 0)
    return sp.csr_matrix((np.ones(len(sources), np.float32), (sources, targets[sources])), (len(targets), n_columns))


def build_subset_map(mask: np.ndarray) -> sp.csr_matrix:
    """Return the matrix that selects the features in the boolean ``mask``, in their original order."""
    return build_column_map(np.where(mask, np.cumsum(mask) - 1, -1), int(mask.sum()))


def build_neighbor_matrix(neighbors: np.ndarray, n_points: int, values: np.ndarray | None = None) -> sp.csr_matrix:
    """Return a queries x points matrix with ``values``, or ones, at the queries x k indices in ``neighbors``."""
    data = np.ones(neighbors.size, np.float32) if values is None else values.ravel()
    indptr = np.arange(len(neighbors) + 1) * neighbors.shape[1]
    return sp.csr_matrix((data, neighbors.flatten(), indptr), (len(neighbors), n_points))
