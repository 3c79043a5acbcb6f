"""The product of CSR rows with a sparse feature map, in canonical format.

scipy's product followed by a sort takes nine times as long, and every pass over a backed file runs this product.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numba.extending import intrinsic

from ..csr import make_csr_unchecked
from .jit import jit

_Arrays = tuple[np.ndarray, ...]


def remap_columns(matrix: sp.csr_matrix, mapping: sp.csr_matrix) -> sp.csr_matrix:
    """Return ``matrix @ mapping`` as float32, with sorted indices, duplicates summed and stored zeros dropped."""
    n_features, n_columns = mapping.shape
    data = _require_contiguous(matrix.data, np.float32)
    indices = _require_contiguous(matrix.indices, np.int32)
    indptr = _require_contiguous(matrix.indptr, np.int32)
    if indices.view(np.uint32).max(initial=0) >= max(n_features, 1):
        raise ValueError(f"The sparse matrix is corrupt: it has column indices outside its {n_features} columns.")

    # The kernel reads one element past the end of the map if the last feature is dropped.
    map_arrays = (
        np.append(mapping.data, 0).astype(np.float32),
        np.append(mapping.indices, 0).astype(np.int32),
        _require_contiguous(mapping.indptr, np.int32),
    )
    fan_out = np.diff(mapping.indptr)
    capacity = len(data) if fan_out.max(initial=0) <= 1 else int(fan_out[indices].sum())
    row_buffer = np.empty(capacity + 1, np.float32), np.empty(capacity + 1, np.uint32)
    bitmap = np.zeros(n_columns // 64 + 1, np.uint64), np.zeros(n_columns // 64 + 1, np.uint64)
    out_data = np.empty(capacity, np.float32)
    out_indices = np.empty(capacity, np.int32)
    out_indptr = np.zeros(len(indptr), np.int32)
    nnz = _remap_rows((data, indices, indptr), map_arrays, row_buffer, bitmap, (out_data, out_indices, out_indptr))
    return make_csr_unchecked(out_data[:nnz], out_indices[:nnz], out_indptr, n_columns)


def _require_contiguous(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Return a writable, C-contiguous base-class array, so that the kernel is compiled for one signature only."""
    return np.require(array, dtype, ["C", "W", "E"])


def _define_popcount(_typing_context: Any, word_type: Any) -> Any:
    return word_type(word_type), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_define_popcount)


@jit
def _remap_rows(matrix: _Arrays, mapping: _Arrays, row_buffer: _Arrays, bitmap: _Arrays, out: _Arrays) -> int:
    """Write ``matrix @ mapping`` to ``out``, and return its number of stored values.

    The offset of a column within its row is its rank in a bitmap of the row's columns, which needs no sort and no
    branches. Indices are unsigned to avoid numba's wraparound check.
    """
    data, indices, indptr = matrix
    map_data, map_indices, map_indptr = mapping
    values, columns = row_buffer
    words, word_ranks = bitmap
    out_data, out_indices, out_indptr = out
    one = np.uint64(1)
    word_shift = np.uint64(6)
    bit_mask = np.uint64(63)
    nnz = np.uint64(0)
    for row in range(len(indptr) - 1):
        n_buffered = np.uint64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            feature = np.uint64(indices[entry])
            map_entry = np.uint64(map_indptr[feature])
            map_stop = np.uint64(map_indptr[feature + one])
            while True:
                values[n_buffered] = data[entry] * map_data[map_entry]
                columns[n_buffered] = map_indices[map_entry]
                n_buffered += np.uint64((map_entry < map_stop) & (data[entry] != 0))
                map_entry += one
                if map_entry >= map_stop:
                    break

        for index in range(n_buffered):
            words[columns[index] >> word_shift] |= one << (columns[index] & bit_mask)
        row_start = nnz
        for word in range(len(words)):
            word_ranks[word] = nnz
            nnz += _popcount(words[word])

        for offset in range(row_start, nnz):
            out_data[offset] = 0
        for index in range(n_buffered):
            column = columns[index]
            lower_bits = words[column >> word_shift] & ((one << (column & bit_mask)) - one)
            offset = word_ranks[column >> word_shift] + _popcount(lower_bits)
            out_data[offset] += values[index]
            out_indices[offset] = column
        for word in range(len(words)):
            words[word] = 0
        out_indptr[row + 1] = nnz
    return int(nnz)
