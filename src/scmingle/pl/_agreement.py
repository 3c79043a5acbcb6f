"""The agreement of predicted groups with the reference."""

from matplotlib.axes import Axes

from .._data.containers import Data
from .._data.results import read_stored_table
from .._docs import insert_parameter_docs
from ._axes import estimate_label_width, get_or_create_axes, sanitize_labels

_VERDICT_COLORS = {
    "matches": "#2166ac",
    "ambiguous": "#92c5de",
    "holds several distinct populations": "#8073ac",
    "matches no reference type": "#b2182b",
    "too few cells to judge": "0.6",
}
_UNCERTAIN_VERDICT_COLOR = "#e08214"


@insert_parameter_docs
def agreement(data: Data, *, mod: str | None = None, key: str = "mingle", ax: Axes | None = None) -> Axes:
    """Plot the agreement of each predicted group with its nearest and second nearest reference types.

    Groups of known types have a common level of agreement, which depends on the batch effect between the two studies.
    Groups of novel types lie below it.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.annotate`.
    {result_mod}
    {result_key}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> ax = sm.pl.agreement(sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True))
    """
    table = read_stored_table(data, mod, key, "tl.annotate", "agreement")
    width = 7 + estimate_label_width(table["cell_type"]) + 1.6 * estimate_label_width(table["nearest"])
    ax = get_or_create_axes(ax, (width, min(1.5 + 0.3 * len(table), 30)))
    ax.hlines(table.index, table["runner_up_agreement"], table["agreement"], color="0.8", zorder=1)
    for verdict, rows in table.groupby("verdict", observed=True):
        color = _VERDICT_COLORS.get(verdict, _UNCERTAIN_VERDICT_COLOR)
        ax.scatter(rows["agreement"], rows.index, 55, color, label=verdict, zorder=3)
    ax.scatter(table["runner_up_agreement"], table.index, 22, "white", edgecolors="0.45", label="runner-up", zorder=2)
    ax.set_yticks(table.index, sanitize_labels(f"{row.cell_type} ({row.n_cells:,})" for row in table.itertuples()))
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel="Agreement of the group's pseudobulk profile")

    reference_axis = ax.secondary_yaxis("right")
    reference_labels = sanitize_labels(f"{row.nearest}, then {row.runner_up}" for row in table.itertuples())
    reference_axis.set_ticks(table.index, reference_labels, size="small")
    reference_axis.set_ylabel("Nearest reference types")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small", borderaxespad=0.2)
    return ax
