"""The k-nearest-neighbour graph of cells, in the format of ``scanpy.pp.neighbors``."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import find_nearest_neighbors
from .._backend.numba.distances import pad_axes
from .._backend.numba.neighbors import run_nn_descent_step
from .._runtime.reporting import track_progress
from .._runtime.threads import map_in_threads
from .._stats.groups import get_group_indices, sample_rows_stratified
from .parameters import DEFAULT_CLUSTERING_PARAMETERS, ClusteringParameters

MAX_NEIGHBORS = 500
_NN_DESCENT_BATCH_SIZE = 5000
_BISECTION_ITERATIONS = 20
# UMAP also bounds its bandwidth from below, at 1 / 1000 of the mean distance.
_MAX_DECAY_RATE = 1000


class NeighborGraph(NamedTuple):
    """The matrices that scanpy stores in ``obsp``, and the ``params`` that its tools read from ``uns``."""

    distances: sp.csr_matrix
    connectivities: sp.csr_matrix
    params: dict[str, Any]


def build_neighbor_graph(
    points: np.ndarray,
    n_neighbors: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: ClusteringParameters = DEFAULT_CLUSTERING_PARAMETERS,
) -> NeighborGraph:
    """Connect each point to its nearest neighbours. As in scanpy, ``n_neighbors`` includes the point itself."""
    n_points = len(points)
    if n_points < 2:
        raise ValueError(f"A neighbour graph requires at least 2 cells with topic proportions; got {n_points}.")
    n_neighbors = min(n_neighbors, n_points)
    if n_points <= parameters.max_exact_search_cells:
        indices, squared_distances = find_nearest_neighbors(points, points, n_neighbors, n_jobs)
    else:
        indices, squared_distances = _find_approximate_neighbors(points, n_neighbors, rng, n_jobs, parameters)

    is_self = indices == np.arange(n_points)[:, None]
    # A point with many duplicates can be absent from its row. Its farthest neighbour is dropped instead.
    is_self[~is_self.any(axis=1), -1] = True
    distances = np.sqrt(squared_distances[~is_self]).reshape(n_points, -1)

    def build_matrix(values: np.ndarray) -> sp.csr_matrix:
        indptr = np.arange(n_points + 1) * (n_neighbors - 1)
        return sp.csr_matrix((values.ravel(), indices[~is_self], indptr), (n_points, n_points))

    weights = build_matrix(_compute_umap_weights(distances))
    connectivities = weights + weights.T - weights.multiply(weights.T)  # the fuzzy union of both directions
    params = {"n_neighbors": n_neighbors, "method": "umap", "metric": "euclidean"}
    return NeighborGraph(build_matrix(distances), connectivities, params)


def _find_approximate_neighbors(
    points: np.ndarray, k: int, rng: np.random.Generator, n_jobs: int | None, parameters: ClusteringParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Search an inverted index of sampled pivots, which bounds the cost for each point, then run NN-descent.

    Return the indices and the squared distances, with shape ``(n_points, k)``.
    """
    n_points = len(points)
    n_pivots = -(-n_points // parameters.cells_per_pivot)
    pivots = points[sample_rows_stratified(n_points, n_pivots, rng)]
    nearest_pivots, _ = find_nearest_neighbors(points, pivots, parameters.pivots_per_cell, n_jobs)
    queries_by_pivot = get_group_indices(nearest_pivots[:, 0], n_pivots)
    candidates_by_pivot = get_group_indices(nearest_pivots, n_pivots)
    indices = np.empty((n_points, k), np.int32)
    squared_distances = np.empty((n_points, k), np.float32)

    def search_pivot(pivot: int) -> None:
        queries = queries_by_pivot[pivot]
        candidates = candidates_by_pivot[pivot]
        if len(candidates) < k:
            candidates = np.union1d(candidates, find_nearest_neighbors(pivots[[pivot]], points, k, 1)[0])
        local_indices, squared_distances[queries] = find_nearest_neighbors(points[queries], points[candidates], k, 1)
        indices[queries] = candidates[local_indices]

    list(track_progress(map_in_threads(search_pivot, range(n_pivots), n_jobs), "Finding neighbours", n_pivots))

    # Most false negatives are second-order neighbours. The queries are ordered by pivot for cache locality.
    batches = np.array_split(np.concatenate(queries_by_pivot), max(n_points // _NN_DESCENT_BATCH_SIZE, 1))
    padded_points = pad_axes(points)
    for _ in range(parameters.n_nn_descent_iterations):
        adjacency = indices[:, : parameters.n_nn_descent_neighbors].copy()
        update_batch = partial(run_nn_descent_step, padded_points, adjacency, indices, squared_distances)
        list(map_in_threads(update_batch, batches, n_jobs))
    return indices, squared_distances


def _compute_umap_weights(distances: np.ndarray) -> np.ndarray:
    """Return UMAP's directed edge weights for sorted ``distances`` with shape ``(n_points, n_neighbors - 1)``.

    ``w_ij = exp(-rate_i * max(d_ij - rho_i, 0) / mean_j(d_ij))``, where ``rho_i`` is the smallest positive distance.
    Bisection finds the ``rate_i`` at which ``sum_j w_ij = log2(n_neighbors)``.
    """
    # umap-learn's fuzzy_simplicial_set returns the same weights. It is not used because it compiles for about 7 s on
    # its first call, where the whole graph of 10,000 cells takes 0.2 s. Its kernels also use parallel=True, which
    # ignores n_jobs and crashes beside torch on Apple Silicon.
    rho = np.where(distances > 0, distances, distances[:, -1:]).min(axis=1, keepdims=True)
    scaled_distances = np.maximum(distances - rho, 0) / np.maximum(distances.mean(axis=1, keepdims=True), 1e-30)
    target_sum = np.log2(distances.shape[1] + 1)
    log_rates = np.zeros((len(distances), 1), np.float32)
    step = np.log(_MAX_DECAY_RATE)
    for _ in range(_BISECTION_ITERATIONS):
        step /= 2
        exceeds_target = np.exp(-scaled_distances * np.exp(log_rates)).sum(axis=1, keepdims=True) > target_sum
        log_rates += np.where(exceeds_target, step, -step)
    return np.exp(-scaled_distances * np.exp(log_rates))
