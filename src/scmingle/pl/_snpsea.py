"""Tissues enriched in peak sets."""

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import Data
from .._docs import insert_parameter_docs
from ._peak_sets import MAX_Q_VALUE, draw_enrichment_bars, draw_enrichment_dots, read_table_and_colors


@insert_parameter_docs
def snpsea(
    data: Data,
    cell_type: str | None = None,
    *,
    n_tissues: int | None = None,
    key: str = "snpsea",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the tissues tested by :func:`scmingle.tl.snpsea`. A q-value of at most 0.05 is significant.

    Parameters
    ----------
    {result_data}
    cell_type
        The cell type whose top tissues are shown as a bar plot. By default all cell types are shown in a dot plot.
    n_tissues
        The number of tissues to show for each cell type: by default 30 as bars and 4 as dots.
    {result_key}
    {result_mod}
    {ax}
    """
    table, colors = read_table_and_colors(data, mod, key, "tl.snpsea")
    table = table.assign(
        label=table["tissue"],
        effect=table["z_score"],
        neg_log10_p=-np.log10(table["p_value"]),
        significant=table["q_value"] <= MAX_Q_VALUE,
    )
    if cell_type is None:
        return draw_enrichment_dots(table, "tissue", n_tissues or 4, "z-score", ax)
    return draw_enrichment_bars(table, "tissue", cell_type, n_tissues or 30, colors, ax)
