"""The neighbour graph of the cells' topic proportions."""

from numbers import Integral

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_scalar

from .._clustering.distances import compute_hellinger_coordinates
from .._clustering.graph import MAX_NEIGHBORS, build_neighbor_graph
from .._data.containers import Data
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs


@insert_parameter_docs
def hellinger_neighbors(
    data: Data,
    *,
    n_neighbors: int = 15,
    key: str = "lda",
    mod: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Data | None:
    """Build scanpy's neighbour graph on the Hellinger distances between cells.

    :func:`scanpy.tl.umap`, ``leiden``, ``paga`` and ``dpt`` accept the result. The search is exact up to 10,000 cells,
    and approximate above that.

    Parameters
    ----------
    {fitted_data}
    n_neighbors
        The size of a neighbourhood, including the cell itself.
    {fit_key}
    {result_mod}
    key_added
        As in scanpy: write ``uns[key_added]``, ``obsp[key_added + "_distances"]`` and so on.
    {copy}
    rng
        A seed or a :class:`numpy.random.Generator`, for the approximate search.
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``obsp["distances"]``, ``obsp["connectivities"]``, ``uns["neighbors"]``
        As :func:`scanpy.pp.neighbors` writes them. Cells with no counts have no neighbours.
    ``obsm["X_lda_hellinger"]``
        Points whose Euclidean distances are the Hellinger distances, as in
        ``sc.tl.tsne(adata, use_rep="X_lda_hellinger")``. Cells with no counts are at the origin, because scanpy
        does not accept NaN.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.pp.hellinger_neighbors(adata)
    >>> adata.obsp["distances"].nnz == 300 * 14
    True
    """
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=2, max_val=MAX_NEIGHBORS)
    fit = read_stored_fit(data, mod, key, copy=copy)
    points = compute_hellinger_coordinates(fit.theta)
    graph = build_neighbor_graph(points, n_neighbors, np.random.default_rng(rng), n_jobs)

    obsp_keys = {slot: f"{key_added}_{slot}" if key_added else slot for slot in ("distances", "connectivities")}
    return write_result(
        fit.target,
        key_added or "neighbors",
        "pp.hellinger_neighbors",
        graph.params | {"use_rep": f"X_{key}_hellinger"},
        {f"{slot}_key": name for slot, name in obsp_keys.items()},
        fit=key,
        obsm={f"X_{key}_hellinger": fit.expand_to_obs(points, 0)},
        obsp={name: _expand_graph(getattr(graph, slot), fit.has_result) for slot, name in obsp_keys.items()},
    )


def _expand_graph(graph: sp.csr_matrix, has_result: np.ndarray) -> sp.csr_matrix:
    """Insert an empty row and column for each cell that has no topic proportions."""
    n_cells = len(has_result)
    indptr = graph.indptr[np.concatenate([[0], np.cumsum(has_result)])]
    return sp.csr_matrix((graph.data, np.flatnonzero(has_result)[graph.indices], indptr), (n_cells, n_cells))
