"""The swap phase of FasterPAM (Schubert and Rousseeuw 2021).

``distances`` has shape ``(n_candidates, n_points)`` throughout, and ``medoids`` holds row indices of it.
"""

import numpy as np

from .._backend.numba.jit import jit, jit_helper

_MIN_RELATIVE_GAIN = 1e-7

# For each point: the clusters of its nearest and second nearest medoids, and its distances from those medoids.
_NearestMedoids = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@jit
def run_fasterpam(distances: np.ndarray, medoids: np.ndarray, candidate_order: np.ndarray) -> np.ndarray:
    """Cycle through the candidates and apply each swap that lowers the loss, until none does. Return the medoids."""
    medoids = medoids.copy()
    nearest_medoids = find_two_nearest_medoids(distances, medoids)
    first_clusters, second_clusters, first_distances, second_distances = nearest_medoids
    loss_changes = np.empty(len(medoids))
    min_gain = _MIN_RELATIVE_GAIN * first_distances.sum()
    step = 0
    n_steps_since_swap = 0
    while n_steps_since_swap < len(candidate_order):
        candidate = candidate_order[step % len(candidate_order)]
        step += 1
        n_steps_since_swap += 1
        candidate_distances = distances[candidate]
        _fill_loss_changes(candidate_distances, nearest_medoids, loss_changes)
        cluster = loss_changes.argmin()
        if loss_changes[cluster] < -min_gain:
            medoids[cluster] = candidate
            n_steps_since_swap = 0
            for point in range(len(candidate_distances)):
                if (
                    first_clusters[point] == cluster
                    or second_clusters[point] == cluster
                    or candidate_distances[point] < second_distances[point]
                ):
                    _update_nearest_medoids(distances, medoids, point, nearest_medoids)
    return medoids


@jit
def compute_min_loss_changes(distances: np.ndarray, n_medoids: int, nearest_medoids: _NearestMedoids) -> np.ndarray:
    """Return the change in loss from each candidate's best swap."""
    min_loss_changes = np.empty(len(distances))
    loss_changes = np.empty(n_medoids)
    for candidate in range(len(distances)):
        _fill_loss_changes(distances[candidate], nearest_medoids, loss_changes)
        min_loss_changes[candidate] = loss_changes.min()
    return min_loss_changes


@jit_helper
def _fill_loss_changes(
    candidate_distances: np.ndarray, nearest_medoids: _NearestMedoids, loss_changes: np.ndarray
) -> None:
    """Set ``loss_changes[k]`` to the change in loss if the candidate replaces medoid ``k``."""
    first_clusters, _, first_distances, second_distances = nearest_medoids
    loss_changes[:] = 0
    common_change = 0.0
    for point in range(len(candidate_distances)):
        # A point is reassigned to a nearer candidate whichever medoid is removed. Its distance can increase only if
        # its nearest medoid is removed.
        new_distance = min(candidate_distances[point], first_distances[point])
        common_change += new_distance - first_distances[point]
        loss_changes[first_clusters[point]] += min(candidate_distances[point], second_distances[point]) - new_distance
    loss_changes += common_change


@jit
def find_two_nearest_medoids(distances: np.ndarray, medoids: np.ndarray) -> _NearestMedoids:
    n_points = distances.shape[1]
    nearest_medoids = (
        np.zeros(n_points, np.uint32),
        np.zeros(n_points, np.uint32),
        np.empty(n_points, np.float32),
        np.empty(n_points, np.float32),
    )
    for point in range(n_points):
        _update_nearest_medoids(distances, medoids, point, nearest_medoids)
    return nearest_medoids


@jit_helper
def _update_nearest_medoids(
    distances: np.ndarray, medoids: np.ndarray, point: int, nearest_medoids: _NearestMedoids
) -> None:
    first_clusters, second_clusters, first_distances, second_distances = nearest_medoids
    first_distances[point] = np.inf
    second_distances[point] = np.inf
    for cluster in range(len(medoids)):
        distance = distances[medoids[cluster], point]
        if distance < first_distances[point]:
            second_distances[point] = first_distances[point]
            second_clusters[point] = first_clusters[point]
            first_distances[point] = distance
            first_clusters[point] = cluster
        elif distance < second_distances[point]:
            second_distances[point] = distance
            second_clusters[point] = cluster
