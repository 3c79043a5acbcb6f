"""Hellinger distances between topic proportions: ``H(a, b) = |sqrt(a) - sqrt(b)| / sqrt(2)``."""

import numpy as np

from .._backend.numba.distances import compute_distance_matrix, tile_points


def compute_hellinger_coordinates(theta: np.ndarray) -> np.ndarray:
    """Return float32 points whose Euclidean distances are the Hellinger distances between the rows of ``theta``."""
    return np.sqrt(np.ascontiguousarray(theta, np.float32) / np.float32(2))


def compute_hellinger_distances(theta: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the distances between all rows of ``theta``, with shape ``(n_cells, n_cells)``. NaN is propagated."""
    points = compute_hellinger_coordinates(theta)
    return compute_distance_matrix(points, tile_points(points), n_jobs)
