"""The union of two kNN graphs, and its extension to unsampled cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend import find_nearest_neighbors
from ..._backend.csr import build_neighbor_matrix


class CellGraph(NamedTuple):
    """A graph whose nodes are the training cells and then the sampled query cells."""

    adjacency: sp.csr_matrix
    """``D^-1/2 (A + I) D^-1/2``, where ``D`` is ``diag(degrees)``. Row ``i`` holds the incoming edges of node ``i``."""
    degrees: np.ndarray
    embedding: np.ndarray
    n_neighbors: int

    def extend_adjacency(self, embedding: np.ndarray, n_jobs: int | None) -> sp.csr_matrix:
        """Append a node for each row of ``embedding``. These have incoming edges only, so no other node changes."""
        neighbors, _ = find_nearest_neighbors(embedding, self.embedding, self.n_neighbors, n_jobs)
        # A node's expected degree is that of its neighbors, so the few edges here get the total weight of that many.
        degrees = self.degrees[neighbors].mean(axis=1)
        edge_weights = (1 - 1 / degrees)[:, None] / neighbors.shape[1]
        incoming_edges = build_neighbor_matrix(neighbors, len(self.degrees)).multiply(edge_weights)
        return sp.bmat([[self.adjacency, None], [incoming_edges, sp.diags(1 / degrees)]], "csr", np.float32)


def build_cell_graph(embedding: np.ndarray, n_training: int, n_neighbors: int, n_jobs: int | None) -> CellGraph:
    """Return the symmetrized union of the kNN graph of the first ``n_training`` cells and that of all cells."""
    n_cells = len(embedding)

    def build_knn_edges(points: np.ndarray) -> sp.csr_matrix:
        # On unit vectors, Euclidean and cosine distance select the same neighbors.
        neighbors, _ = find_nearest_neighbors(points, points, n_neighbors + 1, n_jobs)
        knn_edges = build_neighbor_matrix(neighbors, n_cells)
        knn_edges.resize(n_cells, n_cells)
        return knn_edges

    edges = build_knn_edges(embedding[:n_training]) + build_knn_edges(embedding)
    edges = (edges + edges.T).sign()
    edges = edges + sp.diags(1 - edges.diagonal())
    degrees = np.asarray(edges.sum(axis=1)).ravel()
    scaling = sp.diags(degrees**-0.5)
    return CellGraph(sp.csr_matrix(scaling @ edges @ scaling, dtype=np.float32), degrees, embedding, n_neighbors)
