"""Changes in topic proportions between conditions."""

from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from .. import get
from .._data.containers import Data, find_result
from .._data.labels import format_label
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._runtime.reporting import format_values
from ._axes import get_or_create_axes, sanitize_label, sanitize_labels
from ._topic_genes import get_top_gene_names

_SIGNIFICANCE_LEVEL = 0.05
_GENES_PER_LABEL = 3


@insert_parameter_docs
def compare_functions(
    data: Data,
    condition: str | None = None,
    *,
    n_functions: int = 15,
    key: str = "compare_functions",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the change in each topic's proportion in each group, with a dot where the adjusted p-value is below 0.05.

    Parameters
    ----------
    data
        An AnnData or a MuData after :func:`~scmingle.tl.compare_functions`.
    condition
        The condition to show; by default the last.
    n_functions
        The number of topics to show, in order of decreasing absolute change. Each is labelled with its top genes.
    {result_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(600, n_genes=500)
    >>> adata.obs["mouse"] = list("ABCDEF") * 100
    >>> adata.obs["diet"] = ["chow", "fat"] * 300
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.compare_functions(adata, "diet", groupby="cell_type", sample_key="mouse", reference="chow")
    >>> sm.pl.compare_functions(adata).get_title()
    'fat against chow'
    """
    check_scalar(n_functions, "n_functions", Integral, min_val=1)
    table = get.compare_functions(data, key=key, mod=mod).astype({"group": object, "function": object})
    target = find_result(data, mod, key, "tl.compare_functions")
    params = target.adata.uns[key]["params"]
    conditions = list(table["condition"].unique())
    condition = conditions[-1] if condition is None else format_label(condition)
    if condition not in conditions:
        raise KeyError(f"condition={condition!r} is not among the compared conditions {format_values(conditions)}.")
    table = table[table["condition"] == condition]
    groups = table["group"].unique()
    topics = table["effect"].abs().groupby(table["function"]).max().nlargest(n_functions).index
    effects, p_values = (
        table.pivot(index="function", columns="group", values=column).loc[topics, groups].to_numpy()
        for column in ("effect", "p_adjusted")
    )

    fit = read_stored_fit(data, target.mod, params["key"])
    top_genes = dict(zip(fit.topic_names, get_top_gene_names(fit, _GENES_PER_LABEL), strict=True))
    topic_labels = sanitize_labels(f"{topic}: {', '.join(top_genes[topic])}" for topic in topics)

    ax = get_or_create_axes(ax, (5 + 0.35 * len(groups), 2.6 + 0.26 * len(topics)))
    color_limit = np.nanmax(np.abs(effects), initial=0.01)
    image = ax.imshow(effects, "RdBu_r", aspect="auto", vmin=-color_limit, vmax=color_limit)
    rows, columns = np.nonzero(p_values < _SIGNIFICANCE_LEVEL)
    ax.scatter(columns, rows, s=14, color="black", edgecolors="white", linewidths=0.5)
    ax.figure.colorbar(image, ax=ax, label="Change in the proportion of a cell's counts")
    ax.set_xticks(range(len(groups)), sanitize_labels(groups), rotation=90 if len(groups) > 1 else 0)
    ax.set_yticks(range(len(topics)), topic_labels, fontsize=8)
    other_conditions = [name for name in conditions if name != condition]
    baseline = params.get("reference", other_conditions[0] if len(other_conditions) == 1 else "all other conditions")
    ax.set_title(sanitize_label(f"{condition} against {baseline}"), fontsize=10)
    test_units = "samples" if "sample_key" in params else "cells, which are not replicates"
    ax.set_xlabel(f"Dots: adjusted p < {_SIGNIFICANCE_LEVEL} between {test_units}", fontsize=8)
    ax.grid(False)
    return ax
