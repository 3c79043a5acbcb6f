"""Sums of sparse rows by group."""

import numpy as np
import scipy.sparse as sp

from ..csr import get_csr_arrays
from .jit import jit


def sum_groups(matrix: sp.csr_matrix, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the features x groups sums of the rows of ``matrix``. Rows whose group is -1 are skipped."""
    sums = np.zeros((n_groups, matrix.shape[1]))
    groups = groups.astype(np.int32)
    row_order = np.argsort(groups, kind="stable")  # One group's sums then stay in the cache.
    _add_rows(*get_csr_arrays(matrix), groups, row_order, sums)
    return sums.T


@jit
def _add_rows(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    row_order: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in row_order:
        if groups[row] >= 0:
            group_sums = sums[groups[row]]
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                group_sums[indices[entry]] += data[entry]
