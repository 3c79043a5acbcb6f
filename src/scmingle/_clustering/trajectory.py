"""Diffusion pseudotime and the UMAP embedding of a neighbour graph, computed by scanpy."""

import numpy as np
import scanpy as sc
from anndata import AnnData
from scipy.sparse.csgraph import connected_components

from .graph import NeighborGraph
from .parameters import DEFAULT_CLUSTERING_PARAMETERS, ClusteringParameters

_MIN_CONNECTED_CELLS = 20


def _build_anndata(points: np.ndarray, graph: NeighborGraph) -> AnnData:
    """Wrap the graph in a temporary AnnData, so that scanpy does not modify the user's slots."""
    obsp = {"distances": graph.distances, "connectivities": graph.connectivities}
    metadata = {f"{name}_key": name for name in obsp} | {"params": graph.params | {"use_rep": "X"}}
    return AnnData(points, obsp=obsp, uns={"neighbors": metadata})


def compute_pseudotime(
    points: np.ndarray,
    graph: NeighborGraph,
    root: int,
    seed: int,
    parameters: ClusteringParameters = DEFAULT_CLUSTERING_PARAMETERS,
) -> np.ndarray:
    """Return each cell's diffusion distance from ``root``, scaled to [0, 1]; NaN outside its connected component."""
    _, component_labels = connected_components(graph.connectivities, directed=False)
    is_connected = component_labels == component_labels[root]
    if is_connected.sum() < _MIN_CONNECTED_CELLS:
        raise ValueError(
            f"The connected component of root has {is_connected.sum()} cells; at least {_MIN_CONNECTED_CELLS} are "
            f"required. Increase n_neighbors from {graph.params['n_neighbors']}, or choose another root."
        )
    # Each additional connected component would consume one of the few diffusion components.
    adata = _build_anndata(points, graph)[is_connected].copy()
    adata.uns["iroot"] = int(is_connected[:root].sum())
    sc.tl.diffmap(adata, parameters.n_diffusion_components, random_state=seed)
    sc.tl.dpt(adata, parameters.n_diffusion_components)
    pseudotime = np.full(len(points), np.nan, np.float32)
    pseudotime[is_connected] = adata.obs["dpt_pseudotime"]
    return pseudotime


def compute_umap(points: np.ndarray, graph: NeighborGraph, seed: int) -> np.ndarray:
    """Return the UMAP embedding of ``graph``, with shape ``(n_cells, 2)``."""
    adata = _build_anndata(points, graph)
    sc.tl.umap(adata, random_state=seed)
    return np.asarray(adata.obsm["X_umap"])
