"""Products of sparse counts with dense matrices. They are three times as fast as scipy's, and release the GIL."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ..._runtime.threads import get_thread_count, map_in_threads
from ..blocks import Block, MemoryBlocks, RowBlocks
from ..csr import get_csr_arrays
from .jit import jit
from .simd import LANES, allocate_aligned_zeros, broadcast, is_padded, load, pad_columns, prefetch, store

Transform = Callable[[sp.csr_matrix], sp.csr_matrix] | None

# The dense matrix is processed in tiles that fit in the L2 cache, unless a row would have too few values in each.
_TILE_BYTES = 2**17
_MIN_ROW_NNZ_PER_TILE = 24
# Adding a signed literal to an unsigned index would make it a float.
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)


def matmul(blocks: RowBlocks, by_feature: np.ndarray, transform: Transform = None) -> np.ndarray:
    """Return ``counts @ by_feature``, or ``transform(counts) @ by_feature``."""
    padded = by_feature if is_padded(by_feature) else pad_columns(by_feature)
    return blocks.map(_matmul_block, padded, transform)[:, : by_feature.shape[1]]


def transpose_matmul(blocks: RowBlocks, by_cell: np.ndarray, transform: Transform = None) -> np.ndarray:
    """Return ``counts.T @ by_cell``, or ``transform(counts).T @ by_cell``."""
    n_columns = by_cell.shape[1]
    if not isinstance(blocks, MemoryBlocks) or transform:
        return blocks.map_reduce(_transpose_matmul_block, transform, by_row=[by_cell])[:, :n_columns]

    # With all rows in memory, the threads partition the features and write to one output array.
    out = allocate_aligned_zeros(blocks.n_features, n_columns)
    padded = pad_columns(by_cell)
    n_blocks = len(blocks.edges) - 1

    def multiply_features(feature_range: tuple[int, int]) -> None:
        for start, counts in map(blocks.read_block, range(n_blocks)):
            _multiply_in_tiles(counts, feature_range, out, padded[start : start + counts.shape[0]], is_transposed=True)

    n_ranges = min(get_thread_count(blocks.n_jobs), n_blocks)
    edges = (np.arange(n_ranges + 1) * len(out) // n_ranges).tolist()
    list(map_in_threads(multiply_features, list(pairwise(edges)), blocks.n_jobs))
    return out[:, :n_columns]


def _matmul_block(block: Block, by_feature: np.ndarray, transform: Transform) -> np.ndarray:
    counts = transform(block.counts) if transform else block.counts
    out = allocate_aligned_zeros(counts.shape[0], by_feature.shape[1])
    _multiply_in_tiles(counts, (0, len(by_feature)), by_feature, out, is_transposed=False)
    return out


def _transpose_matmul_block(block: Block, by_cell: np.ndarray, transform: Transform) -> np.ndarray:
    counts = transform(block.counts) if transform else block.counts
    out = allocate_aligned_zeros(counts.shape[1], by_cell.shape[1])
    _multiply_in_tiles(counts, (0, len(out)), out, pad_columns(by_cell), is_transposed=True)
    return out


def _multiply_in_tiles(
    counts: sp.csr_matrix,
    feature_range: tuple[int, int],
    by_feature: np.ndarray,
    by_cell: np.ndarray,
    is_transposed: bool,
) -> None:
    max_tiles = counts.nnz // (_MIN_ROW_NNZ_PER_TILE * counts.shape[0] + 1)
    n_tiles = max(min(by_feature.nbytes // _TILE_BYTES, max_tiles), 1)
    tile_edges = np.append(np.arange(*feature_range, len(by_feature) // n_tiles + 1), feature_range[1])
    cursors = counts.indptr[:-1].astype(np.uint64)
    _multiply_tiles(*get_csr_arrays(counts), tile_edges, cursors, by_feature, by_cell, is_transposed)


@jit
def _multiply_tiles(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    tile_edges: np.ndarray,
    cursors: np.ndarray,
    by_feature: np.ndarray,
    by_cell: np.ndarray,
    is_transposed: bool,
) -> None:
    """Add ``counts @ by_feature`` to ``by_cell``, or ``counts.T @ by_cell`` to ``by_feature``.

    ``cursors`` holds each row's next unprocessed entry. Iteration 0 only advances them to ``tile_edges[0]``.
    """
    for tile in range(len(tile_edges)):
        for cell in range(len(cursors)):
            start = stop = cursors[cell]
            prefetch_start = cursors[min(cell + 2, len(cursors) - 1)]
            for entry in range(prefetch_start, prefetch_start + np.uint64(96), np.uint64(16)):
                prefetch(data, entry)
                prefetch(indices, entry)

            row_stop = np.uint64(indptr[cell + 1])
            search_width = row_stop - start
            while tile == 0 and search_width > 8:  # Binary search, followed by the linear scan below.
                search_width >>= _ONE
                stop += search_width * np.uint64(indices[stop + search_width] < tile_edges[0])
            stop = row_stop if tile_edges[tile] == len(by_feature) else stop
            while stop < row_stop and indices[stop] < tile_edges[tile]:
                stop += _ONE
            cursors[cell] = stop

            for column in range(0, by_feature.shape[1] if tile else 0, LANES):
                cell_vector = load(by_cell, cell, column)
                if is_transposed:
                    for entry in range(start, stop):
                        feature = indices[entry]
                        store(
                            by_feature, feature, column, load(by_feature, feature, column) + data[entry] * cell_vector
                        )
                    continue
                # Four independent accumulators hide the latency of the additions.
                sum_0 = cell_vector
                sum_1 = sum_2 = sum_3 = broadcast(0)
                unrolled_stop = stop - (stop - start) % np.uint64(4)
                for entry in range(start, unrolled_stop, np.uint64(4)):
                    sum_0 += data[entry] * load(by_feature, indices[entry], column)
                    sum_1 += data[entry + _ONE] * load(by_feature, indices[entry + _ONE], column)
                    sum_2 += data[entry + _TWO] * load(by_feature, indices[entry + _TWO], column)
                    sum_3 += data[entry + _THREE] * load(by_feature, indices[entry + _THREE], column)
                for entry in range(unrolled_stop, stop):
                    sum_0 += data[entry] * load(by_feature, indices[entry], column)
                store(by_cell, cell, column, (sum_0 + sum_1) + (sum_2 + sum_3))
