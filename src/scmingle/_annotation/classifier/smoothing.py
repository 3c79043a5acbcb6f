"""kNN smoothing within the query, whose neighbors carry information from the features that the reference lacks."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend import find_nearest_neighbors
from ..._backend.csr import build_neighbor_matrix, sum_rows
from ..parameters import AnnotationParameters

# The cluster embedding's first column is the average cell and its last is a constant. Neither separates cells.
_N_UNINFORMATIVE_DIMENSIONS = 2


class NeighborSmoother(NamedTuple):
    """Averages a cell with its neighbors, whose total weight is ``1 - shared_fraction``."""

    cluster_embedding: np.ndarray
    """The sampled query cells that can be neighbors, in the space of ``QueryClusters``."""
    sample_indices: np.ndarray
    """The indices of those cells among the sampled query cells."""
    precision: np.ndarray
    """The precision of all sampled query cells."""
    shared_fraction: float
    """The fraction of the query's non-zeros that are in features of the reference; 1 disables smoothing."""
    n_neighbors: int

    @classmethod
    def fit(
        cls,
        cluster_embedding: np.ndarray,
        is_fit_cell: np.ndarray,
        precision: np.ndarray,
        shared_fraction: float,
        parameters: AnnotationParameters,
    ) -> NeighborSmoother:
        has_structure = cluster_embedding.shape[1] > _N_UNINFORMATIVE_DIMENSIONS
        shared_fraction = min(shared_fraction, 1) if parameters.use_knn_smoothing and has_structure else 1
        sample_indices = np.flatnonzero(is_fit_cell)
        n_neighbors = np.clip(
            len(sample_indices) // parameters.cells_per_neighbor, parameters.min_neighbors, parameters.max_neighbors
        )
        return cls(cluster_embedding[sample_indices], sample_indices, precision, shared_fraction, int(n_neighbors))

    def compute_neighbor_weights(self, cluster_embedding: np.ndarray, n_jobs: int | None) -> sp.csr_matrix | None:
        """Return cells x sampled query cells, or ``None`` for no smoothing. A sampled cell can be its own neighbor."""
        if self.shared_fraction == 1:
            return None
        indices, _ = find_nearest_neighbors(cluster_embedding, self.cluster_embedding, self.n_neighbors + 1, n_jobs)
        neighbors = self.sample_indices[indices]
        weights = self.precision[neighbors] / self.precision[neighbors].sum(axis=1, keepdims=True)
        total_weights = np.float32(1 - self.shared_fraction) * cluster_embedding.any(axis=1, keepdims=True)
        return build_neighbor_matrix(neighbors, len(self.precision), weights * total_weights)

    def adjust_precision(self, precision: np.ndarray) -> np.ndarray:
        """Return the precision at each cell's depth over all query features. It saturates at about 2."""
        saturation = np.minimum(precision / 2, 1)
        return precision / (saturation + (1 - saturation) * np.float32(self.shared_fraction))


def smooth_over_neighbors(
    embedding: np.ndarray, neighbor_weights: sp.csr_matrix | None, sample_embedding: np.ndarray
) -> np.ndarray:
    """Return ``(1 - W.sum(axis=1)) * embedding + W @ sample_embedding``, where ``W`` is ``neighbor_weights``."""
    if neighbor_weights is None:
        return embedding
    return (1 - sum_rows(neighbor_weights))[:, None] * embedding + neighbor_weights @ sample_embedding
