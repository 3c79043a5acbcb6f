"""Functional terms enriched in peak sets."""

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import Data
from .._docs import insert_parameter_docs
from ._peak_sets import draw_enrichment_bars, draw_enrichment_dots, read_table_and_colors


@insert_parameter_docs
def great(
    data: Data,
    cell_type: str | None = None,
    *,
    n_terms: int | None = None,
    key: str = "great",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the terms tested by :func:`scmingle.tl.great`, the significant ones first.

    Parameters
    ----------
    {result_data}
    cell_type
        The cell type whose top terms are shown as a bar plot. By default all cell types are shown in a dot plot.
    n_terms
        The number of terms to show for each cell type: by default 10 as bars and 4 as dots.
    {result_key}
    {result_mod}
    {ax}
    """
    table, colors = read_table_and_colors(data, mod, key, "tl.great")
    table = table.sort_values(["cell_type", "significant"], ascending=[True, False], kind="stable")
    table = table.assign(label=table["description"], effect=np.log2(table["fold"].clip(lower=0.5)))
    if cell_type is None:
        return draw_enrichment_dots(table, "term", n_terms or 4, r"$\log_2$ fold", ax)
    return draw_enrichment_bars(table, "term", cell_type, n_terms or 10, colors, ax)
