from numbers import Integral, Real

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from sklearn.utils import check_scalar

from .._annotation.balancing import BalancedSample, make_masked_copies, sample_balanced_rows
from .._backend.csr import build_column_map
from .._backend.numba.remap import remap_columns
from .._data.containers import Data, Target, load_dataframe
from .._data.modalities import CountOptions, read_inputs, read_labels
from .._docs import insert_parameter_docs

_MAX_STORED_VALUES = 1_000_000_000
_OVERHEAD_VALUES_PER_CELL = 50


@insert_parameter_docs
def balance_classes(
    data: Data,
    label_key: str,
    *,
    cells_per_type: int = 300,
    mask_rate: float = 0.15,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    check_counts: bool = True,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Undersample large types, and oversample rare types with masked copies.

    :func:`scmingle.tl.annotate` does not need this step.

    Parameters
    ----------
    data, label_key
        Labelled cells, and the column of ``obs`` that holds their types.
    cells_per_type
        The size of every type in the result.
    mask_rate
        The proportion of a copy's non-zeros that are set to zero.
    {peak_mod}
    {layer}
    {use_raw}
    {check_counts}
    {rng}
    {n_jobs}

    Returns
    -------
    A new AnnData with the counts of the peaks in ``X``. Each cell has its parent's ``obs``, and also:

    ``obs["is_masked_copy"]``
        Whether the cell is a copy.
    ``obs["parent"]``
        The name of the original cell.

    Examples
    --------
    >>> import scmingle as sm
    >>> balanced = sm.pp.balance_classes(sm.datasets.simulate_peaks(), "cell_type", cells_per_type=50)
    >>> balanced.obs["cell_type"].value_counts().unique().tolist()
    [50]
    """
    check_scalar(cells_per_type, "cells_per_type", Integral, min_val=1)
    check_scalar(mask_rate, "mask_rate", Real, min_val=0, max_val=1, include_boundaries="left")
    inputs = read_inputs(data, CountOptions(mod, layer, use_raw, None, None, check_counts, n_jobs), ["peaks"])
    (counts,) = inputs.counts
    labels = read_labels(inputs, label_key)
    mean_nnz = float(inputs.modalities[0].compute_statistics().nnz_per_cell.mean())
    if cells_per_type * len(labels.classes) * (mean_nnz + _OVERHEAD_VALUES_PER_CELL) > _MAX_STORED_VALUES:
        raise ValueError(
            f"cells_per_type={cells_per_type} would produce more than {_MAX_STORED_VALUES:,} stored values. "
            "Reduce cells_per_type."
        )

    generator = np.random.default_rng(rng)
    sample = sample_balanced_rows(labels.codes, cells_per_type, generator)
    original_counts = counts.blocks.take(sample.original_rows)
    parent_indices = np.searchsorted(sample.original_rows, sample.copied_rows)
    masked_counts = make_masked_copies(original_counts, parent_indices, mask_rate, generator)
    var_rows = np.flatnonzero(counts.var_columns >= 0)
    var_order_map = sp.csr_matrix(build_column_map(counts.var_columns[var_rows], original_counts.shape[1]).T)
    return AnnData(
        remap_columns(sp.vstack([original_counts, masked_counts], "csr"), var_order_map),
        obs=_build_balanced_obs(inputs.target, label_key, sample),
        var=load_dataframe(inputs.target.adata.var).iloc[var_rows].copy(),
    )


def _build_balanced_obs(target: Target, label_key: str, sample: BalancedSample) -> pd.DataFrame:
    """Return the ``obs`` of the sampled cells, followed by that of the masked copies."""
    n_originals = len(sample.original_rows)
    parent_names = np.asarray(target.adata.obs_names, dtype=object)[sample.source_rows]
    copy_names = [f"{name}-copy{index}" for index, name in enumerate(parent_names[n_originals:], 1)]
    cell_names = pd.Index([*parent_names[:n_originals], *copy_names], dtype=object)
    obs = load_dataframe(target.adata.obs).iloc[sample.source_rows].set_axis(cell_names)
    obs[label_key] = target.get_column(label_key).array.take(sample.source_rows)
    obs["is_masked_copy"] = np.arange(len(obs)) >= n_originals
    obs["parent"] = pd.Categorical(parent_names, pd.Index(parent_names, dtype=object).unique())
    return obs
