"""The arrangement of cells on the x axis of a plot, by group or by a numeric column such as pseudotime."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from .._data.labels import Labels
from .._data.topic_fits import StoredFit
from .._stats.groups import compute_group_means
from ._axes import get_category_colors, sanitize_label, sanitize_labels

# An image with more columns than pixels would omit arbitrary cells, so adjacent cells are averaged into bins.
_N_BINS = 1500
# The minimum width of a group as a fraction of the axis, so that a small group is visible and can be labelled.
_MIN_GROUP_WIDTH = 0.02
_N_UNGROUPED_SEGMENTS = 30


class CellLayout(NamedTuple):
    """Cells averaged into consecutive bins."""

    proportions: np.ndarray
    """Shape ``(n_topics, n_bins)``."""
    axis_label: str
    groupby: str = ""
    groups: Labels | None = None
    bin_groups: np.ndarray | None = None
    """The group code of each bin."""
    edges: np.ndarray | None = None
    """If the bins are sorted by group, group ``i`` covers the bins from ``edges[i]`` to ``edges[i + 1]``."""

    @property
    def rotated_label_height(self) -> float:
        """The height of the group labels in inches if they must be rotated to avoid overlap; otherwise 0."""
        if self.groups is None or self.edges is None:
            return 0
        max_length = max(map(len, self.groups.classes))
        min_group_width = np.diff(self.edges).min() / self.edges[-1]
        return 0.065 * max_length if min_group_width < 0.009 * max_length else 0


def build_cell_layout(fit: StoredFit, groupby: str | None, order_by: str | None) -> CellLayout:
    """Sort the cells by ``order_by``, or else by ``groupby``, which defaults to ``"kmedoids"`` if that exists."""
    if order_by is not None:
        return _build_ordered_layout(fit, order_by, groupby)
    if groupby is None and "kmedoids" in fit.target.adata.obs:
        groupby = "kmedoids"
    if groupby is None:
        return CellLayout(_bin_cells(_sort_by_dominant_topic(fit.theta), _N_BINS), "Cells")
    return _build_grouped_layout(fit, groupby)


def _build_grouped_layout(fit: StoredFit, groupby: str) -> CellLayout:
    groups = fit.get_groups(groupby)
    sizes = np.bincount(groups.codes[groups.codes >= 0])
    widths = np.maximum(sizes / sizes.sum(), _MIN_GROUP_WIDTH)
    bin_counts = np.ceil(_N_BINS * widths / widths.sum()).astype(int)
    blocks = [
        _bin_cells(_sort_by_dominant_topic(fit.theta[groups.codes == code]), n_bins)
        for code, n_bins in enumerate(bin_counts)
    ]
    bin_groups = np.repeat(np.arange(len(bin_counts)), bin_counts)
    edges = np.cumsum([0, *bin_counts])
    return CellLayout(np.hstack(blocks), f"Cells by {groupby}", groupby, groups, bin_groups, edges)


def _build_ordered_layout(fit: StoredFit, order_by: str, groupby: str | None) -> CellLayout:
    column = fit.get_column(order_by)
    if not pd.api.types.is_numeric_dtype(column):
        raise TypeError(
            f"order_by must be a numeric column, but obs[{order_by!r}] has dtype {column.dtype}. Pass it as groupby."
        )
    values = column.to_numpy(float, na_value=np.nan)
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    if not len(order):
        raise ValueError(f"The column order_by={order_by!r} has no finite values.")
    layout = CellLayout(_bin_cells(fit.theta[order], _N_BINS), f"Cells by {order_by}")
    if groupby is None:
        return layout
    groups = fit.get_groups(groupby)
    first_cells = order[_compute_bin_starts(len(order), _N_BINS)]
    return layout._replace(groupby=groupby, groups=groups, bin_groups=groups.codes[first_cells])


def _sort_by_dominant_topic(theta: np.ndarray) -> np.ndarray:
    """Sort the rows by dominant topic, the most frequent first, and then by decreasing proportion of that topic."""
    dominant_topics = theta.argmax(axis=1)
    return theta[np.lexsort([-theta.max(axis=1), dominant_topics, -np.bincount(dominant_topics)[dominant_topics]])]


def _compute_bin_starts(n_cells: int, n_bins: int) -> np.ndarray:
    return np.arange(n_bins) * n_cells // n_bins


def _bin_cells(theta: np.ndarray, n_bins: int) -> np.ndarray:
    """Average or repeat consecutive rows of ``theta`` to obtain the shape ``(n_topics, n_bins)``."""
    sums = np.add.reduceat(theta, _compute_bin_starts(len(theta), n_bins), axis=0)
    return (sums / sums.sum(axis=1, keepdims=True)).T


def compute_topic_order(layout: CellLayout) -> np.ndarray:
    """Return the topic indices, sorted by the group or segment of the x axis in which each has its highest mean."""
    n_bins = layout.proportions.shape[1]
    if layout.edges is None:
        segments = np.arange(n_bins) * _N_UNGROUPED_SEGMENTS // n_bins
    else:
        segments = np.asarray(layout.bin_groups)
    means = compute_group_means(layout.proportions.T, segments, segments.max() + 1)
    return np.lexsort([-means.max(axis=0), means.argmax(axis=0)])


def label_cell_axis(ax: Axes, fit: StoredFit, layout: CellLayout) -> None:
    """Label the x axis. Contiguous groups get tick labels, and interleaved groups a colour strip with a legend."""
    ax.set(xlim=(0, layout.proportions.shape[1]), xticks=[], xlabel=sanitize_label(layout.axis_label))
    if layout.groups is None:
        return
    group_labels = sanitize_labels(layout.groups.classes)
    if layout.edges is not None:
        ax.vlines(layout.edges[1:-1], 0, 1, color="white", linewidth=0.8, transform=ax.get_xaxis_transform())
        rotation = 90 if layout.rotated_label_height else 0
        ax.set_xticks((layout.edges[:-1] + layout.edges[1:]) / 2, group_labels, rotation=rotation, fontsize=8)
        return
    colors = get_category_colors(fit.target.adata, layout.groupby, layout.groups.classes)
    bin_colors = to_rgba_array([*colors, "white"])[layout.bin_groups]  # The missing code, -1, selects white.
    strip = ax.inset_axes((0, 1.01, 1, 0.04))
    strip.imshow(bin_colors[None], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    handles = [Patch(color=color) for color in colors]
    strip.legend(handles, group_labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=7, frameon=False, fontsize=8)
