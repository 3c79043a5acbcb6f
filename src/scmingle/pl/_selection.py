"""Diagnostic curves: the convergence of a topic fit, and the selection of the numbers of topics and clusters."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._clustering.automatic import MERGE_THRESHOLD
from .._data.containers import Data, find_result
from .._data.results import require_current
from .._docs import insert_parameter_docs
from ._axes import get_or_create_axes

_FIGURE_SIZE = (5, 3.4)


@insert_parameter_docs
def topic_selection(data: Data, *, key: str = "lda", mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the held-out log-likelihood at each candidate number of topics, and mark the selected number.

    Parameters
    ----------
    data
        An AnnData or a MuData after :func:`~scmingle.tl.lda_topics` with no ``n_topics``.
    {fit_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata)
    >>> sm.pl.topic_selection(adata).get_xlabel()
    'Topics'
    """
    curve, params = _read_curve(data, mod, key, "selection", "tl.lda_topics", "n_topics=None")
    ax = get_or_create_axes(ax, _FIGURE_SIZE)
    ax.plot(curve["n_topics"], curve["log_likelihood"], "o-")
    ax.set(xscale="log", xlabel="Topics", ylabel="Held-out log-likelihood per count")
    ticks = curve["n_topics"][~(curve["n_topics"].pct_change() < 0.2)]  # Labels such as 31 and 32 would overlap.
    ax.set_xticks(ticks, ticks.astype(str))
    ax.minorticks_off()
    return _mark_selected_value(ax, params["n_topics"])


@insert_parameter_docs
def cluster_selection(data: Data, *, key: str = "kmedoids", mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the minimum pairwise distinctness at each step of merging, and mark the selected number of clusters.

    Parameters
    ----------
    data
        An AnnData or a MuData after :func:`~scmingle.tl.kmedoids` with no ``n_clusters``.
    {result_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.kmedoids(adata)
    >>> sm.pl.cluster_selection(adata).get_xlabel()
    'Clusters'
    """
    curve, params = _read_curve(data, mod, key, "selection", "tl.kmedoids", "n_clusters=None")
    ax = get_or_create_axes(ax, _FIGURE_SIZE)
    ax.plot(curve["n_clusters"], curve["distinctness"], "o-")
    ax.axhline(MERGE_THRESHOLD, color="grey", linestyle=":", label="merge threshold")
    ax.set(xlabel="Clusters", ylabel="Minimum pairwise distinctness", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _mark_selected_value(ax, params["n_clusters"])


@insert_parameter_docs
def convergence(data: Data, *, key: str = "lda", mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the log-likelihood at each pass of a topic fit: on the sampled cells, if any, and on all cells.

    Parameters
    ----------
    {fitted_data}
    {fit_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.pl.convergence(adata).get_legend().get_texts()[0].get_text()
    '300 cells'
    """
    trace, _ = _read_curve(data, mod, key, "trace", "tl.lda_topics")
    ax = get_or_create_axes(ax, _FIGURE_SIZE)
    for n_cells, passes in trace.groupby("n_cells"):
        ax.plot(passes.index + 1, passes["log_likelihood"], ".-", label=f"{n_cells:,} cells")
    ax.set(xlabel="Pass", ylabel="Log-likelihood per count")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def _read_curve(
    data: Data, mod: str | None, key: str, curve_name: str, made_by: str, required_option: str | None = None
) -> tuple[pd.DataFrame, dict]:
    """Return ``uns[key][curve_name]`` and the result's ``params``."""
    target = find_result(data, mod, key, made_by)
    result = target.adata.uns[key]
    if curve_name not in result:
        condition = f" with {required_option}" if required_option else ""
        raise KeyError(f"uns[{key!r}] has no {curve_name} curve. It is stored by {made_by}{condition}.")
    require_current(target, key, made_by)
    return result[curve_name].reset_index(drop=True), result["params"]


def _mark_selected_value(ax: Axes, value: int) -> Axes:
    ax.axvline(value, color="tab:red", linestyle="--", label=f"selected: {value}")
    ax.legend(frameon=False)
    return ax
