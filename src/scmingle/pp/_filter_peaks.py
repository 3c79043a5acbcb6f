from numbers import Real

import numpy as np
import pandas as pd
from mudata import MuData
from sklearn.utils import check_scalar

from .._annotation.paper.tfidf import MIN_OPEN_FRACTION
from .._backend.modality import compute_peak_totals
from .._data.containers import Data, resolve_modality
from .._data.counts import read_counts
from .._docs import insert_parameter_docs
from .._runtime.reporting import logger


@insert_parameter_docs
def filter_peaks(
    data: Data,
    *,
    min_fraction: float = MIN_OPEN_FRACTION,
    mod: str | None = None,
    layer: str | None = None,
    check_counts: bool = True,
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Drop the peaks that are accessible in few cells, in place.

    :func:`scmingle.tl.annotate` is more accurate without this step.

    Parameters
    ----------
    data
        Counts in memory. Genes in the same matrix are retained.
    min_fraction
        The proportion of cells in which a peak must be accessible; the paper's is 1%.
    {peak_mod}
    {layer}
    {check_counts}
    {copy}
    {n_jobs}

    Returns
    -------
    ``None``, or the copy, with fewer features.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> sm.pp.filter_peaks(cells, min_fraction=0.05, copy=True).n_vars < cells.n_vars
    True
    """
    check_scalar(min_fraction, "min_fraction", Real, min_val=0, max_val=1)
    target = resolve_modality(data, mod, "peaks", copy=copy)
    adata = target.adata
    if adata.isbacked:
        raise ValueError("Peaks cannot be dropped from a backed file. Call .to_memory() first, or use mask_var.")
    counts = read_counts(adata, "peaks", layer=layer, check_counts=check_counts, n_jobs=n_jobs)
    n_accessible_cells, _ = counts.blocks.map_reduce(compute_peak_totals, by_row=[np.ones(adata.n_obs)])
    is_frequent = n_accessible_cells / adata.n_obs >= min_fraction
    if not is_frequent.any():
        raise ValueError(
            f"No peak passes min_fraction={min_fraction}; the most frequent is accessible in "
            f"{n_accessible_cells.max():.0f} of {adata.n_obs} cells."
        )
    # Rows of var with the same name are retained or dropped together.
    var_mask = pd.Series(counts.expand_to_var(is_frequent, fill=True), adata.var_names)
    var_mask = var_mask.groupby(level=0).transform("all")
    logger.info("Dropping %d of %d peaks.", (~is_frequent).sum(), len(is_frequent))
    adata._inplace_subset_var(var_mask.to_numpy())  # as in scanpy: anndata has no public method for this
    if isinstance(target.data, MuData):
        target.data.update()
    return target.return_value
