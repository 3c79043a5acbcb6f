"""Motifs enriched in peak sets."""

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import Data
from .._docs import insert_parameter_docs
from ._peak_sets import MAX_Q_VALUE, draw_enrichment_bars, draw_enrichment_dots, read_table_and_colors


@insert_parameter_docs
def motifs(
    data: Data,
    cell_type: str | None = None,
    *,
    n_motifs: int | None = None,
    key: str = "motifs",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the motifs tested by :func:`scmingle.tl.motifs`. A q-value of at most 0.05 is significant.

    Parameters
    ----------
    {result_data}
    cell_type
        The cell type whose top motifs are shown as a bar plot. By default all cell types are shown in a dot plot.
    n_motifs
        The number of motifs to show for each cell type: by default 15 as bars and 4 as dots.
    {result_key}
    {result_mod}
    {ax}
    """
    table, colors = read_table_and_colors(data, mod, key, "tl.motifs")
    names = table["motif"].astype(str)
    identifiers = table["motif_id"].astype(str)
    table = table.assign(
        label=names.where(names == identifiers, names + " (" + identifiers + ")"),
        effect=np.log2(table["fold"]),
        neg_log10_p=-np.log10(table["p_value"].clip(lower=1e-300)),
        significant=table["q_value"] <= MAX_Q_VALUE,
    )
    if cell_type is None:
        return draw_enrichment_dots(table, "motif_id", n_motifs or 4, r"$\log_2$ fold", ax)
    return draw_enrichment_bars(table, "motif_id", cell_type, n_motifs or 15, colors, ax)
