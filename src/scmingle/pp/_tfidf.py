from typing import Literal

import numpy as np
import scipy.sparse as sp

from .._annotation.paper.tfidf import apply_tfidf, compute_idf
from .._backend.blocks import Block
from .._backend.csr import build_column_map
from .._backend.modality import compute_peak_totals
from .._backend.numba.remap import remap_columns
from .._data.containers import Data, resolve_modality
from .._data.counts import read_counts
from .._docs import insert_parameter_docs


@insert_parameter_docs
def tfidf(
    data: Data,
    *,
    recipe: Literal["default", "paper"] = "default",
    mod: str | None = None,
    layer: str | None = None,
    check_counts: bool = True,
    key_added: str = "tfidf",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Weight peaks by TF-IDF, and normalize each cell to unit L2 norm.

    :func:`scmingle.tl.annotate` does not need this step.

    Parameters
    ----------
    data
        Raw counts, which are not modified.
    recipe
        A peak's weight is ``log(n_cells / d)``, where ``d`` is the number of cells in which it is accessible. With
        ``"paper"``, ``d`` is its total count, which can make the weight negative.
    {peak_mod}
    {layer}
    {check_counts}
    {key_added}
    {copy}
    {n_jobs}

    Returns
    -------
    ``None``, or the copy.

    ``layers["tfidf"]``
        The sparse result, in memory. Features that are not peaks are zero in it.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> sm.pp.tfidf(cells)
    >>> round(float(cells.layers["tfidf"][0].power(2).sum()), 3)
    1.0
    """
    if recipe not in ("default", "paper"):
        raise ValueError(f"recipe must be 'default' or 'paper'; got {recipe!r}.")
    if key_added == layer:
        raise ValueError(f"key_added={key_added!r} would overwrite the counts.")
    target = resolve_modality(data, mod, "peaks", copy=copy)
    n_cells = target.adata.n_obs
    counts = read_counts(target.adata, "peaks", layer=layer, check_counts=check_counts, n_jobs=n_jobs)
    n_accessible_cells, total_counts = counts.blocks.map_reduce(compute_peak_totals, by_row=[np.ones(n_cells)])
    idf = compute_idf(n_cells, total_counts if recipe == "paper" else n_accessible_cells)
    var_order_map = sp.csr_matrix(build_column_map(counts.var_columns, len(idf)).T)
    target.write(layers={key_added: counts.blocks.map(_apply_tfidf_in_var_order, idf, var_order_map)})
    return target.return_value


def _apply_tfidf_in_var_order(block: Block, idf: np.ndarray, var_order_map: sp.csr_matrix) -> sp.csr_matrix:
    return remap_columns(apply_tfidf(block, idf), var_order_map)
