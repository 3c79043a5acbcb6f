"""Plots of an annotation's predictions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.containers import Data, Target, find_result
from .._data.labels import encode_labels
from .._docs import insert_parameter_docs
from ..metrics._annotation import compute_confusion_counts
from ._axes import estimate_label_width, get_category_colors, get_or_create_axes, sanitize_label, sanitize_labels

_MAX_CATEGORIES = 600
_MAX_ANNOTATED_CATEGORIES = 25
_MAX_DOTS_PER_GROUP = 150


@insert_parameter_docs
def confusion(
    data: Data, label_key: str, *, mod: str | None = None, key: str = "mingle", ax: Axes | None = None
) -> Axes:
    """Plot the confusion matrix of the predictions against true labels or clusters.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.annotate` or, with ``key="mingle_cv"``, of
        :func:`scmingle.tl.cross_validate`.
    label_key
        The column of ``obs`` with the true cell types or cluster labels.
    {result_mod}
    {result_key}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True)
    >>> ax = sm.pl.confusion(query, "cell_type")
    """
    target = find_result(data, mod, key, "tl.annotate")
    labels = target.get_column(label_key)
    if (n_labels := labels.nunique()) > _MAX_CATEGORIES:
        raise ValueError(f"label_key={label_key!r} has {n_labels} distinct values; the maximum is {_MAX_CATEGORIES}.")
    predictions = target.get_column(key)
    counts = compute_confusion_counts(labels, predictions)
    counts = counts.loc[counts.any(axis=1), counts.any(axis=0) | counts.columns.isin(predictions.cat.categories)]
    proportions = counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True)
    n_rows, n_columns = proportions.shape
    ax = get_or_create_axes(ax, (min(3.4 + 0.36 * n_columns, 24), min(2 + 0.32 * n_rows, 24)))
    image = ax.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if max(n_rows, n_columns) <= _MAX_ANNOTATED_CATEGORIES:
        for row, column in zip(*np.nonzero(proportions), strict=True):
            color = "white" if proportions[row, column] > 0.55 else "0.25"
            ax.text(column, row, str(counts.iat[row, column]), ha="center", va="center", color=color, size="x-small")
    ax.set_xticks(range(n_columns), sanitize_labels(counts.columns), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(n_rows), sanitize_labels(counts.index))
    ax.set(xlabel="Prediction", ylabel=sanitize_label(label_key))
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax, label="Proportion of the row's cells", fraction=0.05)
    return ax


@insert_parameter_docs
def confidence(
    data: Data, groupby: str | None = None, *, mod: str | None = None, key: str = "mingle", ax: Axes | None = None
) -> Axes:
    """Plot the confidence of the predictions, by cell type.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.annotate`.
    groupby
        A column of ``obs`` to group by, instead of the predictions.
    {result_mod}
    {result_key}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> ax = sm.pl.confidence(sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True))
    """
    target = find_result(data, mod, key, "tl.annotate")
    return _draw_box_plot(target, target.get_column(f"{key}_confidence"), groupby or key, "Confidence", ax)


@insert_parameter_docs
def novelty(
    data: Data, groupby: str | None = None, *, mod: str | None = None, key: str = "mingle", ax: Axes | None = None
) -> Axes:
    """Plot the novelty score by most probable known cell type, with the threshold above which a cell is novel.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.annotate`.
    groupby
        A column of ``obs`` to group by, instead of ``mingle_best``.
    {result_mod}
    {result_key}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> ax = sm.pl.novelty(sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True))
    """
    target = find_result(data, mod, key, "tl.annotate")
    ax = _draw_box_plot(target, target.get_column(f"{key}_novelty"), groupby or f"{key}_best", "Novelty", ax)
    ax.axvline(0.5, color="0.4", linestyle="--", linewidth=1)
    return ax


def _draw_box_plot(target: Target, scores: pd.Series, groupby: str, xlabel: str, ax: Axes | None) -> Axes:
    """Draw the quartiles of each group's ``scores``, over a strip plot of a sample of them."""
    codes, groups = encode_labels(target.get_column(groupby).where(scores.notna().to_numpy()))
    if len(groups) > _MAX_CATEGORIES:
        raise ValueError(f"groupby={groupby!r} has {len(groups)} distinct values; the maximum is {_MAX_CATEGORIES}.")
    scores_by_group = [scores.to_numpy()[codes == code] for code in range(len(groups))]
    colors = get_category_colors(target.adata, groupby, groups)
    ax = get_or_create_axes(ax, (5.3 + estimate_label_width(groups), min(1 + 0.32 * len(groups), 30)))
    rng = np.random.default_rng(0)
    for row, (group_scores, color) in enumerate(zip(scores_by_group, colors, strict=True)):
        sample = rng.permutation(group_scores)[:_MAX_DOTS_PER_GROUP]
        ax.scatter(sample, row + rng.uniform(-0.3, 0.3, len(sample)), s=9, color=color, alpha=0.7, linewidths=0)
        lower_quartile, median, upper_quartile = np.percentile(group_scores, [25, 50, 75])
        ax.barh(row, upper_quartile - lower_quartile, 0.7, lower_quartile, fill=False, edgecolor="0.2", linewidth=0.8)
        ax.vlines(median, row - 0.35, row + 0.35, color="0.1", linewidth=1.6)
    tick_labels = [f"{group} ({len(values):,})" for group, values in zip(groups, scores_by_group, strict=True)]
    ax.set_yticks(range(len(groups)), sanitize_labels(tick_labels))
    ax.set(xlim=(-0.02, 1.02), ylim=(len(groups) - 0.4, -0.6), xlabel=xlabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
