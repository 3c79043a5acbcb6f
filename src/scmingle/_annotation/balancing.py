"""Class balancing: large types are subsampled, and small ones are oversampled with masked copies."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend.csr import make_csr_unchecked
from .._backend.numba.jit import jit

# The 64-bit linear congruential generator of Knuth's MMIX.
_LCG_MULTIPLIER = np.uint64(6364136223846793005)
_LCG_INCREMENT = np.uint64(1442695040888963407)


class BalancedSample(NamedTuple):
    """The row indices of the unmodified cells, and the source row of each masked copy."""

    original_rows: np.ndarray
    copied_rows: np.ndarray

    @property
    def source_rows(self) -> np.ndarray:
        return np.concatenate([self.original_rows, self.copied_rows])


def sample_balanced_rows(labels: np.ndarray, cells_per_type: int, rng: np.random.Generator) -> BalancedSample:
    """Sample ``cells_per_type`` rows of each type. Cells with label -1 are excluded."""
    sampled_rows = []
    copied_rows = []
    for label in np.unique(labels[labels >= 0]):
        rows = rng.permutation(np.flatnonzero(labels == label))
        sampled_rows.append(rows[:cells_per_type])
        copied_rows.append(np.resize(rows, max(0, cells_per_type - len(rows))))
    return BalancedSample(np.sort(np.concatenate(sampled_rows)), np.concatenate(copied_rows))


def make_masked_copies(
    counts: sp.csr_matrix, source_rows: np.ndarray, mask_rate: float, rng: np.random.Generator
) -> sp.csr_matrix:
    """Copy ``source_rows``, and set a random fraction ``mask_rate`` of each copy's non-zeros to zero."""
    source_starts = counts.indptr[source_rows].astype(np.int64)
    source_nnz = np.diff(counts.indptr)[source_rows].astype(np.int64)
    copy_nnz = np.maximum(source_nnz - np.rint(mask_rate * source_nnz).astype(np.int64), source_nnz > 0)
    indptr = np.concatenate([[0], np.cumsum(copy_nnz)])
    entries = _sample_entries(source_starts, source_nnz, indptr, rng.integers(2**63))
    return make_csr_unchecked(counts.data[entries], counts.indices[entries], indptr, counts.shape[1])


@jit
def _sample_entries(source_starts: np.ndarray, source_nnz: np.ndarray, indptr: np.ndarray, seed: int) -> np.ndarray:
    """Sample ``diff(indptr)`` entries of each row in one ordered pass, by Knuth's selection sampling."""
    entries = np.empty(indptr[-1] + 1, np.int64)
    state = np.uint64(seed)
    for row in range(len(source_starts)):
        write_index = indptr[row]
        for offset in range(source_nnz[row]):
            state = state * _LCG_MULTIPLIER + _LCG_INCREMENT
            n_remaining = np.uint64(source_nnz[row] - offset)
            random_index = np.int64((state >> np.uint64(32)) * n_remaining >> np.uint64(32))
            entries[write_index] = source_starts[row] + offset
            write_index += random_index < indptr[row + 1] - write_index
    return entries[:-1]
