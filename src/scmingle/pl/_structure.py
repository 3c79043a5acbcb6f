"""Topic proportions as stacked bars."""

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import Data
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from ._axes import get_or_create_axes, make_palette
from ._cell_order import build_cell_layout, label_cell_axis

_MAX_LEGEND_ROWS = 15


@insert_parameter_docs
def structure(
    data: Data,
    groupby: str | None = None,
    *,
    order_by: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a structure plot: each cell is a bar, divided into its topic proportions.

    Parameters
    ----------
    {fitted_data}
    groupby
        The column of ``obs`` that groups the cells; by default ``"kmedoids"``, if it exists. Very small groups are
        widened so that they are visible.
    order_by
        A numeric column, such as ``"lda_pseudotime"``, to order all cells by. ``groupby`` then only colours them.
    {fit_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> len(sm.pl.structure(adata, "cell_type").get_legend().get_texts())
    5
    """
    fit = read_stored_fit(data, mod, key)
    layout = build_cell_layout(fit, groupby, order_by)
    n_legend_columns = -(-len(fit.topic_names) // _MAX_LEGEND_ROWS)
    ax = get_or_create_axes(ax, (9 + 0.8 * n_legend_columns, 3.5 + layout.rotated_label_height))
    heights = np.pad(layout.proportions, ((0, 0), (0, 1)), "edge")
    colors = make_palette(len(fit.topic_names))
    ax.stackplot(
        range(heights.shape[1]),
        heights,
        labels=fit.topic_names,
        colors=colors,
        step="post",
        linewidth=0,
        antialiased=False,
        rasterized=True,
    )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=n_legend_columns, frameon=False, fontsize=8)
    ax.set(ylim=(0, 1), ylabel="Proportion of the cell's counts")
    ax.grid(False)
    label_cell_axis(ax, fit, layout)
    return ax
