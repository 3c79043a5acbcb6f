"""The representative genes of each topic."""

from collections.abc import Sequence
from numbers import Integral

import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from .._data.containers import Data
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._runtime.reporting import format_values
from .._topics.interpretation import rank_genes
from ._axes import INCHES_PER_CHARACTER, get_or_create_axes, sanitize_labels


@insert_parameter_docs
def function_genes(
    data: Data,
    functions: str | Sequence[str] | None = None,
    *,
    n_genes: int = 8,
    feature_key: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each topic's representative genes as a row of tiles, shaded by their specificity.

    Parameters
    ----------
    {fitted_data}
    functions
        The topics to show, such as ``["PF1", "PF4"]``; by default all.
    n_genes
        The number of genes for each topic, up to 50.
    {fit_feature_key}
    {fit_key}
    {result_mod}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> len(sm.pl.function_genes(adata, ["PF1", "PF2"], n_genes=4).texts)
    8
    """
    check_scalar(n_genes, "n_genes", Integral, min_val=1, max_val=50)
    fit = read_stored_fit(data, mod, key)
    if functions is None:
        topic_names = list(fit.topic_names)
    else:
        topic_names = [functions] if isinstance(functions, str) else list(functions)
    topic_indices = pd.Index(fit.topic_names).get_indexer(topic_names)
    if not topic_names or (topic_indices < 0).any():
        raise KeyError(
            f"functions must name topics from {fit.topic_names[0]} to {fit.topic_names[-1]}; "
            f"got {format_values(topic_names)}."
        )
    beta = fit.get_gene_table(feature_key)
    ranking = rank_genes(beta.to_numpy(), n_genes)
    genes, specificity = (
        ranking[column].to_numpy().reshape(len(fit.topic_names), -1)[topic_indices]
        for column in ("gene", "specificity")
    )
    n_rows, n_columns = genes.shape

    labels = [sanitize_labels(beta.index[row]) for row in genes]
    tile_width = 0.2 + INCHES_PER_CHARACTER * max(len(label) for row in labels for label in row)
    ax = get_or_create_axes(ax, (2 + tile_width * n_columns, 1.2 + 0.24 * n_rows))
    mesh = ax.pcolormesh(specificity, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for y, row in enumerate(labels):
        for x, label in enumerate(row):
            color = "white" if specificity[y, x] > 0.6 else "black"
            ax.text(x + 0.5, y + 0.5, label, ha="center", va="center", fontsize=8, color=color, in_layout=False)
    ax.figure.colorbar(mesh, ax=ax, label="Specificity", fraction=0.03, pad=0.015)
    ax.set_xticks([x + 0.5 for x in range(n_columns)], [str(x + 1) for x in range(n_columns)])
    ax.set_yticks([y + 0.5 for y in range(n_rows)], topic_names)
    ax.set(xlabel="Rank of the gene", ylim=(n_rows, 0))
    ax.tick_params(length=0, labelsize=8)
    ax.grid(False)
    return ax
