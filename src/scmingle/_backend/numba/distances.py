"""Euclidean distances between float32 points.

The distances are sums of squared differences, so identical points are exactly 0 apart. The faster expansion
``|x|^2 + |y|^2 - 2 x.y`` does not guarantee that.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.threads import map_in_threads
from .jit import jit, jit_helper

POINTS_PER_TILE = 256
_AXES_PER_STEP = 4
_DISTANCES_PER_TASK = 1_000_000


class TiledPoints(NamedTuple):
    """Points in the cache-blocked layout that ``fill_squared_distances`` reads."""

    tiles: np.ndarray
    """Shape ``(n_tiles, n_padded_axes, POINTS_PER_TILE)``. The last tile is padded with zeros."""
    n_points: int


def pad_axes(points: np.ndarray) -> np.ndarray:
    """Return a C-contiguous float32 copy of ``points``, with zero columns up to a multiple of ``_AXES_PER_STEP``."""
    n_points, n_axes = points.shape
    padded = np.zeros((n_points, n_axes + -n_axes % _AXES_PER_STEP), np.float32)
    padded[:, :n_axes] = points
    return padded


def tile_points(points: np.ndarray) -> TiledPoints:
    """Copy the rows of ``points`` into the columns of consecutive tiles."""
    n_points, n_axes = points.shape
    n_tiles = -(-n_points // POINTS_PER_TILE)
    tiles = np.zeros((n_tiles, n_axes + -n_axes % _AXES_PER_STEP, POINTS_PER_TILE), np.float32)
    n_full_tiles, n_remaining = divmod(n_points, POINTS_PER_TILE)
    full_tiles = points[: n_points - n_remaining].reshape(n_full_tiles, POINTS_PER_TILE, n_axes)
    tiles[:n_full_tiles, :n_axes] = full_tiles.transpose(0, 2, 1)
    tiles[n_full_tiles:, :n_axes, :n_remaining] = points[n_points - n_remaining :].T
    return TiledPoints(tiles, n_points)


def compute_distance_matrix(queries: np.ndarray, points: TiledPoints, n_jobs: int | None = 1) -> np.ndarray:
    """Return the Euclidean distances, with shape ``(n_queries, n_points)``."""
    queries = pad_axes(queries)
    distances = np.empty((len(queries), points.n_points), np.float32)
    batch_size = max(1, _DISTANCES_PER_TASK // points.n_points)

    def fill_batch(start: int) -> None:
        rows = slice(start, start + batch_size)
        _fill_distance_matrix(queries[rows], points.tiles, distances[rows])

    list(map_in_threads(fill_batch, range(0, len(queries), batch_size), n_jobs))
    return distances


@jit
def _fill_distance_matrix(queries: np.ndarray, tiles: np.ndarray, distances: np.ndarray) -> None:
    squared_distances = np.empty(tiles.shape[2], np.float32)
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        start = tile_index * POINTS_PER_TILE
        for query in range(len(queries)):
            fill_squared_distances(queries, query, tile, squared_distances)
            output = distances[query, start : start + POINTS_PER_TILE]
            for i in range(len(output)):
                output[i] = np.sqrt(squared_distances[i])


@jit_helper
def fill_squared_distances(queries: np.ndarray, query: int, tile: np.ndarray, output: np.ndarray) -> None:
    """Set ``output[i] = |queries[query] - tile[:, i]|^2`` for each ``i < len(output)``. The axes must be padded."""
    # Indexing, unlike slicing, needs no reference counting in numba.
    for i in range(len(output)):
        output[i] = 0
    # The inner loop is vectorized over points. Unrolling four axes reduces the loads and stores of `output`.
    for axis in range(0, len(tile), _AXES_PER_STEP):
        x0 = queries[query, axis]
        x1 = queries[query, axis + 1]
        x2 = queries[query, axis + 2]
        x3 = queries[query, axis + 3]
        for i in range(len(output)):
            delta0 = x0 - tile[axis, i]
            delta1 = x1 - tile[axis + 1, i]
            delta2 = x2 - tile[axis + 2, i]
            delta3 = x3 - tile[axis + 3, i]
            output[i] += delta0 * delta0 + delta1 * delta1 + delta2 * delta2 + delta3 * delta3
