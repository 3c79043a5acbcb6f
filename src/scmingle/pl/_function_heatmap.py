"""The heatmap of topic proportions."""

from matplotlib.axes import Axes

from .._data.containers import Data
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from ._axes import get_or_create_axes
from ._cell_order import build_cell_layout, compute_topic_order, label_cell_axis


@insert_parameter_docs
def function_heatmap(
    data: Data,
    groupby: str | None = None,
    *,
    order_by: str | None = None,
    cmap: str = "viridis",
    key: str = "lda",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cell's topic proportions, with the topics sorted by the position of their maximum.

    If there are more cells than pixels, adjacent cells are averaged.

    Parameters
    ----------
    {fitted_data}
    groupby
        The column of ``obs`` that groups the cells; by default ``"kmedoids"``, if it exists. Very small groups are
        widened so that they are visible.
    order_by
        A numeric column, such as ``"lda_pseudotime"``, to order all cells by. ``groupby`` then only colours them.
    cmap
        The name of a colour map.
    {fit_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.pl.function_heatmap(adata, "cell_type").get_xlabel()
    'Cells by cell_type'
    """
    fit = read_stored_fit(data, mod, key)
    layout = build_cell_layout(fit, groupby, order_by)
    topic_order = compute_topic_order(layout)
    ax = get_or_create_axes(ax, (9, min(2.5 + 0.13 * len(topic_order), 30) + layout.rotated_label_height))
    extent = (0, layout.proportions.shape[1], len(topic_order) - 0.5, -0.5)
    image = ax.imshow(
        layout.proportions[topic_order], cmap, aspect="auto", interpolation="nearest", vmin=0, extent=extent
    )
    ax.figure.colorbar(image, ax=ax, label="Proportion of the cell's counts", fraction=0.03, pad=0.015)
    ax.set_yticks(range(len(topic_order)), fit.topic_names[topic_order], fontsize=8)
    ax.set_ylabel("Topic")
    ax.grid(False)
    label_cell_axis(ax, fit, layout)
    return ax
