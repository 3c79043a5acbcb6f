"""The heatmap of cell-type-specific peaks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._data.containers import Data, find_result, load_dataframe
from .._data.counts import read_recorded_counts
from .._data.labels import Labels, encode_labels
from .._data.results import read_stored_table
from .._docs import insert_parameter_docs
from .._genome.names import find_first_indices
from ._axes import estimate_label_width, get_or_create_axes, sanitize_labels

_MAX_LABELED_PEAKS = 60
# Cell type labels are at least 1 / 28 of the axis apart, unless there are more than 28.
_N_TYPE_LABEL_SLOTS = 28


@insert_parameter_docs
def specific_peaks(
    data: Data,
    groupby: str | None = None,
    *,
    n_peaks: int = 100,
    mod: str | None = None,
    key: str = "mingle",
    ax: Axes | None = None,
) -> Axes:
    """Plot the accessibility of each cell type's top peaks in each group of cells, with the group sizes.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.specific_peaks`.
    groupby
        A column of ``obs``; by default the groups predicted by :func:`scmingle.tl.annotate`, and only their peaks.
        Without ``groupby`` or predictions, the importance scores are shown.
    n_peaks
        The number of peaks to show for each cell type. Peaks are labelled if there are at most 60 in total.
    {result_mod}
    {result_key}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.specific_peaks(cells[::2], cells[1::2], "cell_type", n_peaks=20, copy=True)
    >>> ax = sm.pl.specific_peaks(query, "cell_type")
    """
    table = read_stored_table(data, mod, f"{key}_peaks", "tl.specific_peaks")
    if table.empty:
        raise ValueError(f"The result {key + '_peaks'!r} is empty: no peak is specific to any group.")
    target = find_result(data, mod, f"{key}_peaks", "tl.specific_peaks")
    adata = target.adata
    result = target.get_result(f"{key}_peaks")
    var_names = load_dataframe(adata.var).index
    table = table[(table["rank"] <= n_peaks) & table["peak"].isin(var_names)]
    prediction_key = result["group_key"]
    if groupby is None and prediction_key in adata.obs:
        is_predicted = table["cell_type"].isin(adata.obs[prediction_key])
        if is_predicted.any():
            table = table[is_predicted]
    if table.empty:
        raise ValueError(f"None of the top n_peaks={n_peaks} peaks of any cell type is in var_names.")
    peak_indices = find_first_indices(pd.Index(table["peak"]), var_names)

    if groupby is None and key not in adata.obs:
        row_labels = result["classes"]
        values = np.asarray(adata.varm[f"{key}_importance"])[peak_indices].T
        colorbar_label = "Importance"
    else:
        groups = encode_labels(target.get_column(groupby or prediction_key))
        group_sizes = np.bincount(groups.codes[groups.codes >= 0])
        row_labels = [f"{name} ({size:,})" for name, size in zip(groups.classes, group_sizes, strict=True)]
        values = _compute_relative_accessibility(adata, result["params"], groups, peak_indices)
        colorbar_label = "Accessibility, relative to the peak's maximum"

    peak_counts = table.groupby("cell_type", observed=True, sort=False).size()
    width = np.clip(0.16 * len(peak_counts), 8, 24)
    margin = estimate_label_width(row_labels)
    ax = get_or_create_axes(ax, (width + margin, min(2 + 0.7 * margin + 0.25 * len(row_labels), 24)))
    image = ax.imshow(values, cmap="magma_r", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.vlines(peak_counts.cumsum()[:-1] - 0.5, -0.5, len(row_labels) - 0.5, color="0.3", linewidth=0.6)
    ax.secondary_xaxis("top").set_xticks(
        _compute_label_positions(peak_counts.to_numpy()),
        sanitize_labels(peak_counts.index),
        rotation=45,
        ha="left",
        rotation_mode="anchor",
        size=min(10, 45 * width / len(peak_counts)),
    )
    peak_labels = sanitize_labels(table["peak"]) if len(table) <= _MAX_LABELED_PEAKS else []
    ax.set_xticks(range(len(peak_labels)), peak_labels, rotation=90, size="x-small")
    ax.set_yticks(range(len(row_labels)), sanitize_labels(row_labels))
    ax.set_xlabel(f"Up to {n_peaks} peaks of each type")
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax, fraction=0.03).set_label(colorbar_label, size="small")
    return ax


def _compute_relative_accessibility(
    adata: AnnData, params: Mapping[str, Any], groups: Labels, peak_indices: np.ndarray
) -> np.ndarray:
    """Return depth-normalized pseudobulks, divided by each peak's maximum, with shape ``(n_groups, n_peaks)``."""
    counts = read_recorded_counts(adata, params["kind"], params)
    sums = counts.to_modality().compute_statistics(groups.codes, len(groups.classes)).sums
    rates = counts.expand_to_var(sums / np.maximum(sums.sum(axis=0), 1))[peak_indices].T
    return rates / np.maximum(rates.max(axis=0), 1e-30)


def _compute_label_positions(block_sizes: np.ndarray) -> np.ndarray:
    """Return the centre of each block of columns, shifted so that the labels of narrow blocks do not overlap."""
    n_columns = block_sizes.sum()
    centers = block_sizes.cumsum() - block_sizes / 2 - 0.5
    min_spacing = n_columns / max(_N_TYPE_LABEL_SLOTS, len(block_sizes))
    offsets = min_spacing * np.arange(len(block_sizes))
    # The spacing is at least min_spacing if and only if positions - offsets is non-decreasing.
    return np.minimum(np.maximum.accumulate(centers - offsets), n_columns - 1 - offsets[-1]) + offsets
