"""Order cells along a differentiation trajectory."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from .._clustering.distances import compute_hellinger_coordinates
from .._clustering.graph import MAX_NEIGHBORS, build_neighbor_graph
from .._clustering.kmedoids import find_medoid
from .._clustering.trajectory import compute_pseudotime, compute_umap
from .._data.containers import Data, load_dataframe
from .._data.labels import encode_labels, format_label
from .._data.results import write_result
from .._data.topic_fits import StoredFit, read_stored_fit
from .._docs import insert_parameter_docs
from .._runtime.reporting import format_values, warn


@insert_parameter_docs
def lda_trajectory(
    data: Data,
    root: str | int,
    *,
    groupby: str | None = None,
    n_neighbors: int = 30,
    key: str = "lda",
    mod: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Data | None:
    """Compute a UMAP embedding and diffusion pseudotime from the Hellinger distances between cells.

    The neighbour graph is temporary: scanpy's graph and UMAP embedding in the data are not modified.

    Parameters
    ----------
    {fitted_data}
    root
        The origin of pseudotime: a cell's name or integer index, or a group's label, which selects the group's medoid.
    groupby
        The column of ``obs`` in which ``root`` is a label. It is required if ``root`` is ambiguous.
    n_neighbors
        The size of a neighbourhood, including the cell itself.
    {fit_key}
    {result_mod}
    key_added
        The key under which the result is stored; by default ``key``.
    {copy}
    {rng}
    n_jobs
        The number of threads of the neighbour search; by default one for each core.

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``obsm["X_lda_umap"]``
        Cells x 2, as in ``sc.pl.embedding(adata, "lda_umap")``; NaN for cells with no counts.
    ``obs["lda_pseudotime"]``
        From 0 at the root to 1; NaN for those cells, and for cells that are not connected to the root.
    ``uns["lda_pseudotime"]``
        ``params``, and the name of the ``root_cell``.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.lda_trajectory(adata, "type 1", n_neighbors=80)
    >>> adata.obs["cell_type"][adata.obs["lda_pseudotime"].idxmin()]
    'type 1'
    """
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=2, max_val=MAX_NEIGHBORS)
    fit = read_stored_fit(data, mod, key, copy=copy)
    generator = np.random.default_rng(rng)
    points = compute_hellinger_coordinates(fit.theta)
    root_rows = _resolve_root(fit, root, groupby)
    if not len(root_rows):
        raise ValueError(f"root={root!r} has no counts, and therefore no topic proportions.")
    root_row = int(root_rows[find_medoid(points[root_rows])])

    graph = build_neighbor_graph(points, n_neighbors, generator, n_jobs)
    seed = int(generator.integers(2**31))
    pseudotime = compute_pseudotime(points, graph, root_row, seed)
    if n_disconnected := np.isnan(pseudotime).sum():
        warn(
            f"{n_disconnected} cells are not connected to the root, and their pseudotime is NaN. Increasing "
            f"n_neighbors from {n_neighbors} may connect them."
        )

    prefix = key_added or key
    return write_result(
        fit.target,
        f"{prefix}_pseudotime",
        "tl.lda_trajectory",
        {"root": root, "groupby": groupby, "n_neighbors": n_neighbors, "key": key, "rng": rng},
        {"root_cell": str(fit.target.adata.obs_names[fit.has_result][root_row])},
        fit=key,
        obs={f"{prefix}_pseudotime": fit.expand_to_obs(pseudotime, np.nan)},
        obsm={f"X_{prefix}_umap": fit.expand_to_obs(compute_umap(points, graph, seed), np.nan)},
    )


def _resolve_root(fit: StoredFit, root: str | int, groupby: str | None) -> np.ndarray:
    """Return the row indices of ``fit.theta`` that ``root`` selects."""
    cell_names = fit.target.adata.obs_names
    if not isinstance(root, str | Integral):
        raise TypeError(f"root must be a cell name, a cell index or a group label; got {type(root).__name__}.")
    if groupby is None and not isinstance(root, str):
        check_scalar(root, "root, as a cell index,", Integral, min_val=0, max_val=len(cell_names) - 1)
        return np.flatnonzero(np.flatnonzero(fit.has_result) == root)
    if groupby is None:
        masks = _find_label_masks(fit, str(root))
        if root in cell_names and not masks:
            return np.flatnonzero(cell_names[fit.has_result] == root)
        if root in cell_names:
            raise ValueError(
                f"root={root!r} is both a cell name and a label in {format_values(masks)}. Pass groupby or an index."
            )
        if not masks:
            raise KeyError(f"root={root!r} is neither a cell name, such as {cell_names[0]!r}, nor a label in obs.")
        if len({mask.tobytes() for mask in masks.values()}) > 1:
            raise ValueError(
                f"root={root!r} labels different cells in the columns {format_values(masks)}. Choose one with groupby."
            )
        groupby = next(iter(masks))
    groups = fit.get_groups(groupby)
    label = format_label(root)
    if label not in groups.classes:
        raise KeyError(
            f"root={root!r} is not in obs[{groupby!r}], whose labels are {format_values(groups.classes, 20)}."
        )
    return np.flatnonzero(groups.codes == list(groups.classes).index(label))


def _find_label_masks(fit: StoredFit, label: str) -> dict[str, np.ndarray]:
    """Map each column of ``obs`` that contains ``label`` to the mask of the cells with that label."""
    tables = [load_dataframe(container.obs) for container in (fit.target.adata, fit.target.data)]
    columns = dict.fromkeys(column for table in tables for column in table.select_dtypes(exclude=["number", "bool"]))
    masks = {
        column: np.asarray(encode_labels(fit.target.get_column(column)).to_categorical() == label) for column in columns
    }
    return {column: mask for column, mask in masks.items() if mask.any()}
