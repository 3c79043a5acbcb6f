"""Reference and query cells in one t-SNE."""

from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE
from sklearn.utils import check_scalar

from .._data.containers import Data, find_result
from .._docs import insert_parameter_docs
from ._axes import get_category_colors, get_or_create_axes, sanitize_labels

_MAX_LEGEND_ROWS = 22


@insert_parameter_docs
def joint_embedding(
    data: Data,
    *,
    max_cells: int = 1000,
    mod: str | None = None,
    key: str = "mingle",
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot reference and query cells in one t-SNE of the embedding in which they were classified.

    Reference cells are pale discs, coloured by their label, and query cells are dots, coloured by their prediction.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.annotate`.
    max_cells
        The maximum number of cells to show from each data set. Rare cell types are oversampled.
    {result_mod}
    {result_key}
    {rng}
    {ax}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True)
    >>> ax = sm.pl.joint_embedding(query, max_cells=50)
    """
    check_scalar(max_cells, "max_cells", Integral, min_val=2)
    target = find_result(data, mod, key, "tl.annotate")
    result = target.adata.uns[key]
    generator = np.random.default_rng(rng)
    # Subsetting drops unused categories, so the predictions are re-encoded against the reference's classes.
    predictions = target.get_column(key)
    classes = list(dict.fromkeys([*result["classes"], *predictions.cat.categories]))
    reference_codes = np.asarray(result["reference_types"])
    query_codes = predictions.cat.set_categories(classes).cat.codes.to_numpy()

    reference_rows = _sample_cells(reference_codes, max_cells, generator)
    query_rows = _sample_cells(query_codes, max_cells, generator)
    reference_embedding = np.asarray(result["reference_embedding"])[reference_rows]
    query_embedding = np.asarray(target.adata.obsm[f"X_{key}"][query_rows])
    points = np.vstack([reference_embedding, query_embedding])
    tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=int(generator.integers(2**31)))
    reference_tsne, query_tsne = np.split(tsne.fit_transform(points), [len(reference_rows)])

    colors = np.array(get_category_colors(target.adata, key, classes), dtype=object)
    colors[len(result["classes"]) :] = "black"
    reference_colors = list(colors[reference_codes[reference_rows]])
    query_colors = list(colors[query_codes[query_rows]])
    n_legend_columns = -(-len(classes) // _MAX_LEGEND_ROWS)
    ax = get_or_create_axes(ax, (5.4 + 1.8 * n_legend_columns, 5.2))
    ax.scatter(reference_tsne[:, 0], reference_tsne[:, 1], s=70, c=reference_colors, alpha=0.18, linewidths=0)
    ax.scatter(query_tsne[:, 0], query_tsne[:, 1], s=11, c=query_colors, edgecolors="white", linewidths=0.2)

    handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors]
    handles.append(Line2D([], [], marker="o", linestyle="", color="0.85", markersize=9))
    handles.append(Line2D([], [], marker="o", linestyle="", color="0.3", markersize=3))
    ax.legend(
        handles,
        [*sanitize_labels(classes), "Reference cell", "Query cell"],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        ncols=n_legend_columns,
        fontsize="small",
    )
    ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    return ax


def _sample_cells(codes: np.ndarray, max_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Sample labelled cells without replacement, with weights ``1 / sqrt(class size)``. Return sorted indices."""
    rows = np.flatnonzero(codes >= 0)
    sampling_keys = rng.exponential(size=len(rows)) * np.sqrt(np.bincount(codes[rows]))[codes[rows]]
    return np.sort(rows[np.argsort(sampling_keys)[:max_cells]])
