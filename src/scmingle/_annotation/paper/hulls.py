"""The paper's novelty test: each type's convex hulls in low-dimensional subspaces of the embedding."""

import math

import numpy as np
from scipy.spatial import ConvexHull

_DISTANCE_BATCH_SIZE = 4096


class TypeHulls:
    """The convex hull of each type in each subspace. Each is built on first use."""

    def __init__(self, embedding: np.ndarray, labels: np.ndarray, n_subspace_dimensions: int) -> None:
        n_dimensions = embedding.shape[1]
        self._embedding = embedding
        self._labels = labels
        self._subspaces = np.array_split(np.arange(n_dimensions), math.ceil(n_dimensions / n_subspace_dimensions))
        self._facet_cache: dict[tuple[int, int], np.ndarray] = {}

    def predict_novelty(self, embedding: np.ndarray) -> np.ndarray:
        """Return 0 for a cell inside any hull, and a score between 0.5 and 1 for a cell outside all hulls."""
        distances = self.compute_min_distances(embedding)
        return np.where(distances > 0, 0.501 + 0.499 * np.tanh(10 * distances), 0)

    def compute_min_distances(self, embedding: np.ndarray) -> np.ndarray:
        """Return each cell's minimum facet distance over all hulls."""
        min_distances = np.full(len(embedding), np.inf, np.float32)
        for subspace_index in range(len(self._subspaces)):
            for label in np.unique(self._labels):
                is_outside = min_distances > 0
                if is_outside.any():
                    distances = self._compute_facet_distances(embedding[is_outside], label, subspace_index)
                    min_distances[is_outside] = np.minimum(min_distances[is_outside], distances)
        return min_distances

    def _compute_facet_distances(self, embedding: np.ndarray, label: int, subspace_index: int) -> np.ndarray:
        """Return each cell's largest signed distance to a facet of one hull, or 0 inside that hull."""
        columns = self._subspaces[subspace_index]
        if (label, subspace_index) not in self._facet_cache:
            vertices = self._embedding[self._labels == label][:, columns]
            self._facet_cache[label, subspace_index] = _compute_facets(vertices)
        facets = self._facet_cache[label, subspace_index]
        batches = np.array_split(embedding[:, columns], len(embedding) // _DISTANCE_BATCH_SIZE + 1)
        return np.concatenate([(batch @ facets[:, :-1].T + facets[:, -1]).max(axis=1, initial=0) for batch in batches])


def _compute_facets(points: np.ndarray) -> np.ndarray:
    """Return each facet's outward normal and offset. Points of deficient rank get their bounding box."""
    n_dimensions = points.shape[1]
    if n_dimensions > 1 and np.linalg.matrix_rank(points - points.mean(axis=0), 1e-4) == n_dimensions:
        return ConvexHull(points, qhull_options="QJ").equations.astype(np.float32)
    normals = np.vstack([np.eye(n_dimensions), -np.eye(n_dimensions)])
    offsets = np.concatenate([-points.max(axis=0), points.min(axis=0)])
    return np.column_stack([normals, offsets]).astype(np.float32)
