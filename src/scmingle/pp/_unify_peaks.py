from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._backend.csr import build_column_map
from .._data.containers import Data, Target, load_dataframe, resolve_modality
from .._data.counts import Counts, read_counts
from .._data.results import wrap_in_container, write_result
from .._docs import insert_parameter_docs
from .._genome.unification import merge_peak_sets
from .._io.peak_names import format_peak_names, require_coordinates


@insert_parameter_docs
def unify_peaks(
    datasets: Sequence[Data],
    *,
    max_gap: int = 1,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    check_counts: bool = True,
    n_jobs: int | None = None,
) -> list[Data]:
    """Map data sets of one assembly to a single merged peak set, like Signac's ``UnifyPeaks``.

    Overlapping or adjacent peaks are merged, and each cell's counts within a merged peak are summed. Use this to
    concatenate data sets; :func:`~scmingle.tl.annotate` does not require it.

    Parameters
    ----------
    datasets
        AnnData or MuData objects with peak coordinates.
    max_gap
        Two peaks are merged if ``next_start - previous_end <= max_gap``. 1 reproduces Signac, 0 reproduces
        ``bedtools merge``, and -1 merges only overlapping peaks.
    mod
        The modality of each MuData; by default the one with peaks.
    {layer}
    {use_raw}
    {check_counts}
    {n_jobs}

    Returns
    -------
    list
        A new object per data set, with the summed counts in ``X`` and the same ``obs``, ``obsm``, ``obsp`` and ``uns``.
        ``var`` has ``chrom``, ``start``, ``end`` and ``n_source_peaks``, the number of that data set's peaks in the
        merged peak; where it is 0, the zeros in ``X`` were not measured. ``uns["unify_peaks"]`` has ``params``.

    Examples
    --------
    >>> import anndata, numpy as np, pandas as pd, scmingle as sm
    >>> first = anndata.AnnData(np.array([[1, 2]]), var=pd.DataFrame(index=["chr1:0-100", "chr1:150-300"]))
    >>> second = anndata.AnnData(np.array([[4, 5]]), var=pd.DataFrame(index=["1-90-160", "2-0-50"]))
    >>> first, second = sm.pp.unify_peaks([first, second])
    >>> first.var_names.tolist(), first.X.toarray().tolist()
    (['chr1:0-300', '2:0-50'], [[3.0, 0.0]])
    """
    if isinstance(datasets, AnnData | MuData) or len(datasets) == 0:
        raise TypeError("datasets must be a non-empty list, as in unify_peaks([first, second]).")
    targets = [resolve_modality(data, mod if isinstance(data, MuData) else None, "peaks") for data in datasets]
    counts_by_dataset = [
        read_counts(target.adata, "peaks", layer=layer, use_raw=use_raw, check_counts=check_counts, n_jobs=n_jobs)
        for target in targets
    ]
    merged_peaks, indices_by_dataset = merge_peak_sets(
        [_get_coordinates(counts) for counts in counts_by_dataset], max_gap
    )
    merged_peaks.index = format_peak_names(merged_peaks)

    params = {"max_gap": max_gap, "layer": layer, "use_raw": use_raw}
    unified_datasets = []
    for target, counts, merged_indices in zip(targets, counts_by_dataset, indices_by_dataset, strict=True):
        adata = _aggregate_counts(target, counts, merged_indices, merged_peaks)
        write_result(Target(adata), "unify_peaks", "pp.unify_peaks", params)
        unified_datasets.append(wrap_in_container(target, adata))
    return unified_datasets


def _get_coordinates(counts: Counts) -> pd.DataFrame:
    coordinates = counts.features.coordinates
    return require_coordinates(pd.DataFrame(index=counts.features.names)) if coordinates is None else coordinates


def _aggregate_counts(
    target: Target, counts: Counts, merged_indices: np.ndarray, merged_peaks: pd.DataFrame
) -> AnnData:
    """Return the cells of ``target``, with the counts of peak ``i`` added to the merged peak ``merged_indices[i]``."""
    source = target.adata
    blocks = counts.blocks.map_features(build_column_map(merged_indices, len(merged_peaks)))
    return AnnData(
        blocks.take(np.arange(source.n_obs)),
        obs=load_dataframe(source.obs).copy(),
        var=merged_peaks.assign(n_source_peaks=np.bincount(merged_indices, minlength=len(merged_peaks))),
        obsm={key: value.copy() for key, value in source.obsm.items()},
        obsp={key: value.copy() for key, value in source.obsp.items()},
        uns=deepcopy(dict(source.uns)),
    )
