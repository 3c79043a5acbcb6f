"""Functions shared by the plots of GREAT, LDSC, SNPsea and motif enrichment.

``draw_enrichment_bars`` and ``draw_enrichment_dots`` take a table that is sorted by rank within each ``cell_type``,
with the columns ``label``, ``effect``, ``neg_log10_p`` and ``significant``. Its column ``item_column`` identifies the
tested term, motif or tissue.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._data.containers import Data, find_result
from .._data.labels import format_label
from .._data.peak_sets import OTHER_PEAKS
from .._data.results import read_stored_table
from .._runtime.reporting import format_values
from ._axes import estimate_label_width, get_category_colors, get_or_create_axes, sanitize_label, sanitize_labels

MAX_Q_VALUE = 0.05
_P_VALUE_LABEL = r"$-\log_{10}$ p"
_OTHER_PEAKS_COLOR = "0.7"
_MIN_DOT_AREA = 4
_DOT_AREA_RANGE = 130


def read_table_and_colors(data: Data, mod: str | None, key: str, made_by: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the stored table of the tool ``made_by``, and the annotation's colour for each of its cell types."""
    table = read_stored_table(data, mod, key, made_by)
    adata = find_result(data, mod, key, made_by).adata
    cell_types = table["cell_type"].unique().tolist()
    palette = get_category_colors(adata, adata.uns[key]["params"]["key"], cell_types)
    colors = dict(zip(cell_types, palette, strict=True))
    if OTHER_PEAKS in colors:
        colors[OTHER_PEAKS] = _OTHER_PEAKS_COLOR
    return table, colors


def select_rows(table: pd.DataFrame, column: str, values: str | Sequence[str] | None) -> pd.DataFrame:
    """Return the rows whose ``column`` is in ``values``, or all for ``None``. An absent value raises ``KeyError``."""
    if values is None:
        return table
    requested = [format_label(value) for value in np.atleast_1d(np.asarray(values, dtype=object))]
    available = table[column].unique().tolist()
    if missing := [value for value in requested if value not in available]:
        raise KeyError(
            f"The result has no {column.replace('_', ' ')} {format_values(missing)}, "
            f"only {format_values(available, 30)}."
        )
    return table[table[column].isin(requested)]


def draw_enrichment_bars(
    table: pd.DataFrame, item_column: str, cell_type: str, n_items: int, colors: dict[str, str], ax: Axes | None
) -> Axes:
    """Draw the top items of ``cell_type`` as bars, filled if significant, with markers for ``OTHER_PEAKS``."""
    top_items = select_rows(table, "cell_type", cell_type).head(n_items)
    cell_type = top_items["cell_type"].iloc[0]
    y_positions = np.arange(len(top_items))
    ax = get_or_create_axes(ax, (3.5 + estimate_label_width(top_items["label"]), 1.3 + 0.22 * len(top_items)))
    fill_colors = [colors[cell_type] if is_significant else "none" for is_significant in top_items["significant"]]
    ax.barh(y_positions, top_items["neg_log10_p"], 0.7, color=fill_colors, edgecolor=colors[cell_type], linewidth=1.2)
    if cell_type != OTHER_PEAKS and OTHER_PEAKS in colors:
        control = select_rows(table, "cell_type", OTHER_PEAKS).set_index(item_column).reindex(top_items[item_column])
        ax.scatter(
            control["neg_log10_p"], y_positions, 18, "0.25", marker="D", label=OTHER_PEAKS, zorder=3, clip_on=False
        )
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0, handletextpad=0)
    _label_rows(ax, top_items["label"])
    ax.set_xlabel(f"{_P_VALUE_LABEL} (hollow: not significant)")
    title_suffix = "" if top_items["significant"].any() else ": nothing significant"
    ax.set_title(sanitize_label(cell_type) + title_suffix, loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def draw_enrichment_dots(
    table: pd.DataFrame, item_column: str, n_items: int, effect_label: str, ax: Axes | None
) -> Axes:
    """Draw the top significant items of each cell type in all cell types: area encodes p, and colour ``effect``.

    A non-significant result is a grey ring, regardless of its effect size.
    """
    cell_types = pd.Index(table["cell_type"].unique().tolist())
    cell_type_rows = table[table["cell_type"] != OTHER_PEAKS]
    significant_rows = cell_type_rows[cell_type_rows["significant"]]
    candidates = significant_rows if len(significant_rows) else cell_type_rows
    top_items = candidates.groupby("cell_type", observed=True).head(n_items).drop_duplicates(item_column)
    rows = table[table[item_column].isin(top_items[item_column])]

    width = 2.6 + estimate_label_width(top_items["label"]) + 0.3 * len(cell_types)
    ax = get_or_create_axes(ax, (width, max(3.6, 1.6 + 0.2 * len(top_items))))
    effects = rows["effect"].fillna(0).where(rows["significant"], 0)
    area_scale = _DOT_AREA_RANGE / max(rows["neg_log10_p"].max(), 5)
    color_limit = max(effects.abs().max(), 1)
    scatter = ax.scatter(
        cell_types.get_indexer(rows["cell_type"].tolist()),
        pd.Index(top_items[item_column].tolist()).get_indexer(rows[item_column].tolist()),
        s=_MIN_DOT_AREA + area_scale * rows["neg_log10_p"],
        c=effects,
        cmap="RdBu_r",
        vmin=-color_limit,
        vmax=color_limit,
        edgecolors=np.where(rows["significant"], "black", "0.8").tolist(),
        linewidths=0.8,
    )

    unflagged_types = {OTHER_PEAKS, *significant_rows["cell_type"]}
    tick_labels = [name if name in unflagged_types else f"{name} (nothing significant)" for name in cell_types]
    ax.set_xticks(range(len(cell_types)), sanitize_labels(tick_labels), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(cell_types) - 0.4)
    _label_rows(ax, top_items["label"])
    ax.figure.colorbar(scatter, cax=ax.inset_axes((1.06, 0.05, 0.05, 0.3)), label=effect_label)
    _add_area_legend(ax, area_scale)
    return ax


def _add_area_legend(ax: Axes, area_scale: float) -> None:
    levels = MaxNLocator(4, integer=True).tick_values(0, _DOT_AREA_RANGE / area_scale)[1:-1]
    handles = [
        ax.scatter([], [], _MIN_DOT_AREA + area_scale * level, "0.6", linewidths=0, label=f"{level:g}")
        for level in levels
    ]
    handles.append(ax.scatter([], [], facecolors="none", edgecolors="black", label="significant"))
    ax.legend(handles=handles, title=_P_VALUE_LABEL, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _label_rows(ax: Axes, labels: pd.Series) -> None:
    ax.set_yticks(range(len(labels)), sanitize_labels(labels), fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
