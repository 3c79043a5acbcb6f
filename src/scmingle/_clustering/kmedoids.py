"""k-medoids with memory use that is linear in the number of cells."""

from typing import NamedTuple

import numpy as np

from .._backend import find_nearest_neighbors
from .._backend.numba.distances import compute_distance_matrix, tile_points
from .._runtime.threads import limit_blas_threads, map_in_threads
from .._stats.groups import get_group_indices, sample_rows_stratified
from .._stats.kmeans import init_kmeans_plusplus
from .._stats.medians import compute_geometric_median
from .pam import compute_min_loss_changes, find_two_nearest_medoids, run_fasterpam
from .parameters import DEFAULT_CLUSTERING_PARAMETERS, ClusteringParameters

_SCREENING_BATCH_SIZE = 256
_MEDOID_CANDIDATE_BATCH_SIZE = 13
_WEISZFELD_EPSILON = 1e-4


class Clustering(NamedTuple):
    """A partition of points into clusters, each with a medoid."""

    labels: np.ndarray
    medoids: np.ndarray
    """The row index of each cluster's medoid."""
    loss: float
    """The sum of the distances from each point to the medoid of its cluster."""

    def sort_by_size(self) -> Clustering:
        """Renumber the clusters in order of decreasing size."""
        order = np.lexsort([self.medoids, -np.bincount(self.labels)])
        return Clustering(np.argsort(order)[self.labels], self.medoids[order], self.loss)


@limit_blas_threads()
def run_kmedoids(
    points: np.ndarray,
    n_clusters: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: ClusteringParameters = DEFAULT_CLUSTERING_PARAMETERS,
) -> Clustering:
    """Run FasterPAM on a sample, then screened swaps on a larger sample, then medoid updates on all points."""
    sample_size = max(parameters.pam_sample_size, parameters.min_sampled_cells_per_medoid * n_clusters)
    rows = sample_rows_stratified(len(points), sample_size, rng)
    solutions = _run_fasterpam_restarts(points[rows], n_clusters, parameters.n_initializations, rng, n_jobs)
    clustering = min(
        (_assign_to_medoids(points, rows[medoids], n_jobs) for medoids in solutions), key=lambda result: result.loss
    )
    if len(rows) == len(points):
        return clustering.sort_by_size()

    rows = np.union1d(sample_rows_stratified(len(points), parameters.swap_sample_size, rng), clustering.medoids)
    medoids = _run_screened_swaps(points[rows], np.searchsorted(rows, clustering.medoids), rng, n_jobs, parameters)
    clustering = _assign_to_medoids(points, rows[medoids], n_jobs)

    for _ in range(parameters.max_refinement_iterations):
        previous_loss = clustering.loss
        medoids = find_cluster_medoids(points, clustering.labels, n_jobs, clustering.medoids, parameters).medoids
        clustering = _assign_to_medoids(points, medoids, n_jobs)
        if clustering.loss >= (1 - parameters.refinement_tolerance) * previous_loss:
            break
    return clustering.sort_by_size()


def _run_fasterpam_restarts(
    points: np.ndarray, n_clusters: int, n_initializations: int, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Return the distinct local optima of FasterPAM, as medoid indices with shape ``(n_solutions, n_clusters)``."""
    distances = compute_distance_matrix(points, tile_points(points), n_jobs)
    initializations = [init_kmeans_plusplus(points, n_clusters, rng) for _ in range(n_initializations)]
    candidate_order = rng.permutation(len(points))
    solutions = map_in_threads(
        lambda medoids: run_fasterpam(distances, medoids, candidate_order), initializations, n_jobs
    )
    return np.unique([np.sort(medoids) for medoids in solutions], axis=0)


def _run_screened_swaps(
    points: np.ndarray,
    medoids: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: ClusteringParameters,
) -> np.ndarray:
    """Run FasterPAM on all ``points``, restricted to each cluster's candidates with the largest estimated gain."""
    n_clusters = len(medoids)
    candidates_per_cluster = -(-parameters.n_swap_candidates // n_clusters)
    tiled_points = tile_points(points)
    clustering = _assign_to_medoids(points, medoids, n_jobs)
    for _ in range(parameters.max_screening_iterations):
        loss_changes = _estimate_loss_changes(points, clustering.medoids, parameters.screening_sample_size, rng, n_jobs)
        top_candidates = [
            rows[np.argsort(loss_changes[rows], kind="stable")[:candidates_per_cluster]]
            for rows in get_group_indices(clustering.labels, n_clusters)
        ]
        candidates = np.concatenate([clustering.medoids, *top_candidates])
        distances = compute_distance_matrix(points[candidates], tiled_points, n_jobs)
        candidate_order = np.argsort(loss_changes[candidates], kind="stable")
        medoids = candidates[run_fasterpam(distances, np.arange(n_clusters), candidate_order)]

        previous_loss = clustering.loss
        clustering = _assign_to_medoids(points, medoids, n_jobs)
        if clustering.loss >= (1 - parameters.screening_tolerance) * previous_loss:
            break
    return clustering.medoids


def _estimate_loss_changes(
    points: np.ndarray, medoids: np.ndarray, sample_size: int, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Return the change in the loss of a sample from each point's best swap."""
    rows = sample_rows_stratified(len(points), sample_size, rng)
    sample = tile_points(points[rows])
    medoid_distances = compute_distance_matrix(points[medoids], sample)
    nearest_medoids = find_two_nearest_medoids(medoid_distances, np.arange(len(medoids)))

    def screen_batch(start: int) -> np.ndarray:
        distances = compute_distance_matrix(points[start : start + _SCREENING_BATCH_SIZE], sample)
        return compute_min_loss_changes(distances, len(medoids), nearest_medoids)

    batch_starts = range(0, len(points), _SCREENING_BATCH_SIZE)
    loss_changes = np.concatenate(list(map_in_threads(screen_batch, batch_starts, n_jobs)))
    loss_changes[rows] = np.inf  # A sampled point's estimate is biased by its zero distance to itself.
    return loss_changes


def _assign_to_medoids(points: np.ndarray, medoids: np.ndarray, n_jobs: int | None) -> Clustering:
    indices, squared_distances = find_nearest_neighbors(points, points[medoids], 1, n_jobs)
    labels = indices.ravel()
    labels[medoids] = np.arange(len(medoids))  # Otherwise, medoids with equal coordinates leave empty clusters.
    return Clustering(labels, medoids, float(np.sqrt(squared_distances.ravel()).sum(dtype=np.float64)))


@limit_blas_threads()
def find_cluster_medoids(
    points: np.ndarray,
    labels: np.ndarray,
    n_jobs: int | None,
    current_medoids: np.ndarray | None = None,
    parameters: ClusteringParameters = DEFAULT_CLUSTERING_PARAMETERS,
) -> Clustering:
    """Select each cluster's medoid among its current medoid and the points nearest to its geometric median."""
    cluster_rows = get_group_indices(labels, labels.max() + 1)

    def select_medoid(cluster: int) -> tuple[int, float]:
        rows = cluster_rows[cluster]
        members = points[rows]
        weights = np.ones(len(rows), np.float32)
        median, _ = compute_geometric_median(members, weights, parameters.n_weiszfeld_iterations, _WEISZFELD_EPSILON)
        tiled_members = tile_points(members)
        median_distances = compute_distance_matrix(median[None], tiled_members)[0]
        candidates = rows[np.argsort(median_distances, kind="stable")[: parameters.n_medoid_candidates]]
        if current_medoids is not None:
            candidates = np.append(current_medoids[cluster], candidates)
        batches = np.array_split(points[candidates], -(-len(candidates) // _MEDOID_CANDIDATE_BATCH_SIZE))
        losses = np.concatenate(
            [compute_distance_matrix(batch, tiled_members).sum(axis=1, dtype=np.float64) for batch in batches]
        )
        return candidates[losses.argmin()], losses.min()

    medoids, cluster_losses = zip(*map_in_threads(select_medoid, range(len(cluster_rows)), n_jobs), strict=True)
    return Clustering(labels, np.array(medoids), float(sum(cluster_losses)))


def find_medoid(points: np.ndarray) -> int:
    """Return the row index of the approximate medoid of ``points``."""
    return int(find_cluster_medoids(points, np.zeros(len(points), int), n_jobs=1).medoids[0])
