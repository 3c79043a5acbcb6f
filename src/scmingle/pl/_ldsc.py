"""Heritability enrichment in peak sets."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import Data
from .._docs import insert_parameter_docs
from ._axes import get_or_create_axes, sanitize_labels
from ._peak_sets import read_table_and_colors, select_rows


@insert_parameter_docs
def ldsc(
    data: Data,
    *,
    traits: str | Sequence[str] | None = None,
    cell_types: str | Sequence[str] | None = None,
    key: str = "ldsc",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the enrichment of each trait's heritability in each cell type's peaks, with its standard error.

    Parameters
    ----------
    data
        The AnnData or MuData that holds the result of :func:`scmingle.tl.ldsc`.
    traits, cell_types
        The traits and the cell types to show; by default all.
    {result_key}
    {result_mod}
    {ax}
    """
    table, colors = read_table_and_colors(data, mod, key, "tl.ldsc")
    table = select_rows(select_rows(table, "trait", traits), "cell_type", cell_types)
    trait_names = table["trait"].unique().tolist()
    type_names = table["cell_type"].unique().tolist()
    ax = get_or_create_axes(ax, (min(3.5 + 0.22 * len(table), 16), max(4, 0.22 * len(type_names))))
    bar_width = 0.8 / len(type_names)
    handles = []
    for index, cell_type in enumerate(type_names):
        rows = table[table["cell_type"] == cell_type]
        x_positions = np.arange(len(trait_names)) + (index - (len(type_names) - 1) / 2) * bar_width
        handles.append(ax.bar(x_positions, rows["enrichment"], bar_width, color=colors[cell_type]))
        ax.errorbar(x_positions, rows["enrichment"], rows["enrichment_se"], fmt="none", color="0.15", linewidth=0.8)
    ax.axhline(1, color="0.3", linestyle="--", linewidth=0.8)
    has_multiple_traits = len(trait_names) > 1
    ax.set_xticks(
        range(len(trait_names)),
        sanitize_labels(trait_names),
        rotation=30 if has_multiple_traits else 0,
        ha="right" if has_multiple_traits else "center",
        rotation_mode="anchor",
    )
    ax.set_ylabel("Heritability enrichment (± s.e.)")
    ax.legend(handles, sanitize_labels(type_names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
