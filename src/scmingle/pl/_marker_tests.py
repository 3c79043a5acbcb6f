"""The marker tests from which clusters are annotated."""

from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from .. import get
from .._data.containers import Data
from .._docs import insert_parameter_docs
from ._axes import get_or_create_axes, sanitize_labels


@insert_parameter_docs
def marker_tests(
    data: Data, *, n_types: int = 3, key: str = "marker_type", mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each cluster's test against each marker list, with the overlap size, circled for the assigned cell type.

    Parameters
    ----------
    data
        An AnnData or a MuData after :func:`~scmingle.tl.annotate_clusters`.
    n_types
        Show the cell types that rank among the top ``n_types`` for any cluster.
    {result_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.kmedoids(adata, 5)
    >>> sm.tl.annotate_clusters(adata, {"first": adata.var_names[:50], "last": adata.var_names[-50:]})
    >>> len(sm.pl.marker_tests(adata).get_xticklabels())
    5
    """
    check_scalar(n_types, "n_types", Integral, min_val=1)
    table = get.marker_tests(data, key=key, mod=mod).astype({"group": object, "cell_type": object})
    top_tests = table.groupby("group", sort=False).head(n_types)
    groups = table["group"].unique()
    cell_types = top_tests.sort_values("assigned", ascending=False, kind="stable")["cell_type"].unique()
    p_values, overlap_sizes, is_assigned = (
        table.pivot(index="cell_type", columns="group", values=column).loc[cell_types, groups].to_numpy()
        for column in ("p_adjusted", "n_hits", "assigned")
    )
    neg_log10_p = -np.log10(np.maximum(p_values, 1e-300))

    ax = get_or_create_axes(ax, (4 + 0.4 * len(groups), 1.8 + 0.3 * len(cell_types)))
    color_limit = max(neg_log10_p.max(), 4)
    image = ax.imshow(neg_log10_p, "Reds", aspect="auto", vmin=0, vmax=color_limit)
    for (y, x), count in np.ndenumerate(overlap_sizes):
        if count:
            color = "white" if neg_log10_p[y, x] > 0.6 * color_limit else "black"
            circle = {"boxstyle": "circle,pad=0.25", "fill": False, "color": color} if is_assigned[y, x] else None
            ax.text(x, y, str(count), ha="center", va="center", fontsize=8, color=color, bbox=circle, in_layout=False)
    ax.figure.colorbar(image, ax=ax, label=r"$-\log_{10}$ adjusted p")
    ax.set_xticks(range(len(groups)), sanitize_labels(groups), rotation=90 if max(map(len, groups)) > 3 else 0)
    ax.set_yticks(range(len(cell_types)), sanitize_labels(cell_types))
    ax.set_title("Marker genes among each cluster's top genes", fontsize=10)
    ax.grid(False)
    return ax
