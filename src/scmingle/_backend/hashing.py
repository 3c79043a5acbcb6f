"""Content hashes of cells and results. Saved files contain these hashes, so the functions must not change."""

import hashlib
from typing import Any

import numpy as np
import scipy.sparse as sp

from .numba.jit import jit, jit_helper


def hash_rows(matrix: sp.csr_matrix, binary: bool) -> np.ndarray:
    """Hash each row's column indices and, unless ``binary``, its values. An empty row has the hash 0."""
    return _hash_rows(matrix.data, matrix.indices, matrix.indptr, binary)


@jit_helper
def hash_entry(column: int, value: float, binary: bool) -> np.uint64:
    count = np.uint64(0) if binary else np.uint64(value)
    product = (np.uint64(column + 1) + (count << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@jit
def _hash_rows(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, binary: bool) -> np.ndarray:
    hashes = np.zeros(len(indptr) - 1, np.int64)
    for row in range(len(hashes)):
        row_hash = np.uint64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            row_hash += hash_entry(indices[entry], data[entry], binary)
        hashes[row] = row_hash
    return hashes


def compute_fingerprint(*arrays: Any) -> str:
    """Return a 64-bit hexadecimal digest of the contents of ``arrays``."""
    digest = hashlib.blake2b(digest_size=8)
    for array in map(np.asarray, arrays):
        digest.update("\0".join(map(str, array.flat)).encode() if array.dtype.kind in "OU" else array.tobytes())
    return digest.hexdigest()
