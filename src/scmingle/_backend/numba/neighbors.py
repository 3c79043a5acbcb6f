"""Nearest-neighbour kernels that need no n x n distance matrix: brute-force search and an NN-descent step."""

import numpy as np

from ..._runtime.threads import map_in_threads
from .distances import POINTS_PER_TILE, fill_squared_distances, pad_axes, tile_points
from .jit import jit, jit_helper

_OPERATIONS_PER_TASK = 200_000_000
_MIN_QUERY_BATCH_SIZE = 16
_MAX_QUERY_BATCH_SIZE = 512


def find_nearest_neighbors(
    queries: np.ndarray, points: np.ndarray, k: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and squared distances of each query's ``k`` nearest points, in order of distance.

    Both arrays have shape ``(n_queries, min(k, n_points))``. Ties go to the lower index. A query that occurs in
    ``points`` is not excluded from its neighbours.
    """
    queries = pad_axes(queries)
    tiles, n_points = tile_points(points)
    indices = np.zeros((len(queries), min(k, n_points)), np.int32)
    squared_distances = np.full(indices.shape, np.inf, np.float32)
    batch_size = int(np.clip(_OPERATIONS_PER_TASK // tiles.size, _MIN_QUERY_BATCH_SIZE, _MAX_QUERY_BATCH_SIZE))

    def search_batch(start: int) -> None:
        rows = slice(start, start + batch_size)
        _search_tiles(queries[rows], tiles, n_points, indices[rows], squared_distances[rows])

    list(map_in_threads(search_batch, range(0, len(queries), batch_size), n_jobs))
    return indices, squared_distances


@jit
def _search_tiles(
    queries: np.ndarray, tiles: np.ndarray, n_points: int, indices: np.ndarray, squared_distances: np.ndarray
) -> None:
    last_rank = indices.shape[1] - 1
    tile_distances = np.empty(tiles.shape[2], np.float32)
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        start = tile_index * POINTS_PER_TILE
        for query in range(len(queries)):
            fill_squared_distances(queries, query, tile, tile_distances)
            threshold = squared_distances[query, last_rank]
            for i in range(min(POINTS_PER_TILE, n_points - start)):
                distance = tile_distances[i]
                if distance < threshold:
                    _insert_neighbor(indices, squared_distances, query, start + i, distance)
                    threshold = squared_distances[query, last_rank]


@jit
def run_nn_descent_step(
    points: np.ndarray, adjacency: np.ndarray, indices: np.ndarray, squared_distances: np.ndarray, queries: np.ndarray
) -> None:
    """Update the rows ``queries`` of ``indices`` and ``squared_distances`` with their second-order neighbours.

    ``points`` comes from ``pad_axes``. ``adjacency`` is a copy of the leading columns of ``indices``, so that the
    result does not depend on the order in which threads update the rows.
    """
    max_candidates = adjacency.shape[1] ** 2
    candidates = np.empty(max_candidates, np.uint32)
    candidate_distances = np.empty(max_candidates, np.float32)
    tile = np.empty((points.shape[1], max_candidates), np.float32)
    # visit_marks[point] == query + 1 if the point has already been compared with this query.
    visit_marks = np.zeros(len(points), np.int32)
    for query in queries:
        for neighbor in indices[query]:
            visit_marks[neighbor] = query + 1
        n_candidates = 0
        for neighbor in adjacency[query]:
            for candidate in adjacency[neighbor]:
                # The count advances only for an unvisited candidate. A branch here would often be mispredicted.
                candidates[n_candidates] = candidate
                n_candidates += visit_marks[candidate] != query + 1
                visit_marks[candidate] = query + 1
        for axis in range(len(tile)):
            for i in range(n_candidates):
                tile[axis, i] = points[candidates[i], axis]
        fill_squared_distances(points, query, tile, candidate_distances[:n_candidates])
        for i in range(n_candidates):
            if candidate_distances[i] < squared_distances[query, -1]:
                _insert_neighbor(indices, squared_distances, query, candidates[i], candidate_distances[i])


@jit_helper
def _insert_neighbor(indices: np.ndarray, distances: np.ndarray, query: int, point: int, distance: float) -> None:
    """Insert ``point`` into the sorted neighbours of ``query``, and discard the farthest."""
    rank = indices.shape[1] - 1
    while rank > 0 and distances[query, rank - 1] > distance:
        distances[query, rank] = distances[query, rank - 1]
        indices[query, rank] = indices[query, rank - 1]
        rank -= 1
    distances[query, rank] = distance
    indices[query, rank] = point
