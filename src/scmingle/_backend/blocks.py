"""Count matrices as a re-readable sequence of CSR row blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.reporting import track_progress
from .._runtime.threads import map_in_threads
from .csr import slice_rows
from .numba.remap import remap_columns

_MIN_BLOCK_NNZ = 250_000
_MAX_BLOCK_NNZ = 4_000_000
_TARGET_N_BLOCKS = 4
_MAX_BLOCKS_WITHOUT_PROGRESS_BAR = 16
# The fixed cost of a row, in units of the cost of one stored value.
_ROW_OVERHEAD = 16


class Block(NamedTuple):
    """Consecutive rows from index ``start``: float32 values, sorted int32 indices and no stored zeros."""

    start: int
    counts: sp.csr_matrix


Kernel = Callable[..., Any]


def compute_block_edges(indptr: np.ndarray) -> np.ndarray:
    """Return the row offsets of blocks of about equal cost. They do not depend on the number of threads."""
    cumulative_cost = np.asarray(indptr, np.int64) + _ROW_OVERHEAD * np.arange(len(indptr))
    total_cost = int(cumulative_cost[-1])
    n_blocks = 1
    while n_blocks < _TARGET_N_BLOCKS and total_cost >= 2 * n_blocks * _MIN_BLOCK_NNZ:
        n_blocks *= 2
    if total_cost > n_blocks * _MAX_BLOCK_NNZ:
        n_blocks *= -(-total_cost // (n_blocks * _MAX_BLOCK_NNZ))
    return np.unique(np.searchsorted(cumulative_cost, np.linspace(0, total_cost, n_blocks + 1)))


def combine_block_results(results: Iterable[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Combine the ``(row results, sums)`` pairs of consecutive blocks: concatenate the first, and add the second."""
    row_results = []
    total = None
    for block_rows, block_sums in results:
        row_results.append(block_rows)
        total = _accumulate_sums(total, block_sums)
    return _concatenate_rows(row_results), total


def _accumulate_sums(total: Any, block_sums: Any) -> Any:
    """Add a number, an array or a tuple of them to the running total, in place."""
    if total is None:
        return block_sums
    if isinstance(total, tuple):
        return tuple(_accumulate_sums(left, right) for left, right in zip(total, block_sums, strict=True))
    total += block_sums
    return total


def _concatenate_rows(row_results: Sequence[Any]) -> Any:
    """Concatenate arrays, sparse matrices or tuples of them along the first axis."""
    first = row_results[0]
    if first is None or len(row_results) == 1:
        return first
    if isinstance(first, tuple):
        return tuple(_concatenate_rows(field) for field in zip(*row_results, strict=True))
    return sp.vstack(row_results, format="csr") if sp.issparse(first) else np.concatenate(row_results)


class RowBlocks(ABC):
    """A cells x features matrix that applies kernels block by block.

    A kernel is a module-level function, called as ``kernel(block, *by_row, *shared)``, where each ``by_row`` array is
    sliced to the block's rows. It may run in another process, so it must not modify or alias its arguments. Sums are
    accumulated in block order, which makes them independent of ``n_jobs``.
    """

    edges: np.ndarray
    n_features: int

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.edges[-1]), self.n_features

    @abstractmethod
    def map_and_reduce(self, kernel: Kernel, *shared: Any, by_row: Sequence[np.ndarray] = ()) -> tuple[Any, Any]:
        """Apply a kernel that returns ``(row results, sums)``; concatenate the first, and add the second."""

    @abstractmethod
    def map_features(self, mapping: sp.csr_matrix) -> RowBlocks:
        """Return the blocks of ``counts @ mapping``."""

    def map(self, kernel: Kernel, *shared: Any, by_row: Sequence[np.ndarray] = ()) -> Any:
        """Apply a kernel that returns row results, and concatenate them."""
        return self.map_and_reduce(_MapKernel(kernel), *shared, by_row=by_row)[0]

    def map_reduce(self, kernel: Kernel, *shared: Any, by_row: Sequence[np.ndarray] = ()) -> Any:
        """Apply a kernel that returns sums, and add them."""
        return self.map_and_reduce(_ReduceKernel(kernel), *shared, by_row=by_row)[1]

    def take(self, rows: np.ndarray) -> sp.csr_matrix:
        """Load the rows with these increasing indices into memory."""
        row_mask = np.zeros(self.shape[0], bool)
        row_mask[rows] = True
        return self.map(_select_rows, by_row=[row_mask])


@dataclass(frozen=True)
class _MapKernel:
    kernel: Kernel

    def __call__(self, *args: Any) -> tuple[Any, None]:
        return self.kernel(*args), None


@dataclass(frozen=True)
class _ReduceKernel:
    kernel: Kernel

    def __call__(self, *args: Any) -> tuple[None, Any]:
        return None, self.kernel(*args)


def _select_rows(block: Block, row_mask: np.ndarray) -> sp.csr_matrix:
    return block.counts[row_mask]


class LocalBlocks(RowBlocks):
    """Blocks that are read and processed by the thread pool of this process."""

    n_jobs: int | None

    @abstractmethod
    def read_block(self, index: int) -> Block:
        """Return the block with this index."""

    def map_and_reduce(self, kernel: Kernel, *shared: Any, by_row: Sequence[np.ndarray] = ()) -> tuple[Any, Any]:
        def process_block(index: int) -> tuple[Any, Any]:
            rows = slice(*self.edges[index : index + 2])
            return kernel(self.read_block(index), *(values[rows] for values in by_row), *shared)

        n_blocks = len(self.edges) - 1
        results: Iterable[tuple[Any, Any]] = map_in_threads(process_block, range(n_blocks), self.n_jobs)
        if n_blocks > _MAX_BLOCKS_WITHOUT_PROGRESS_BAR:
            results = track_progress(results, "Processing row blocks", n_blocks)
        return combine_block_results(results)


class MemoryBlocks(LocalBlocks):
    """Blocks of an in-memory matrix that already has the format of ``Block.counts``, such as a result of ``take``."""

    def __init__(self, counts: sp.csr_matrix, n_jobs: int | None = None) -> None:
        self.edges = compute_block_edges(counts.indptr)
        self.n_features = counts.shape[1]
        self.n_jobs = n_jobs
        self._blocks = [Block(int(start), slice_rows(counts, start, stop)) for start, stop in pairwise(self.edges)]

    def read_block(self, index: int) -> Block:
        return self._blocks[index]

    def map_features(self, mapping: sp.csr_matrix) -> RowBlocks:
        return MemoryBlocks(self.map(_remap_block, mapping), self.n_jobs)


def _remap_block(block: Block, mapping: sp.csr_matrix) -> sp.csr_matrix:
    return remap_columns(block.counts, mapping)
