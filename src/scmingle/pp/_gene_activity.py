from copy import deepcopy
from numbers import Real

import numpy as np
from anndata import AnnData
from sklearn.utils import check_scalar

from .._data.containers import Data, Target, load_dataframe
from .._data.gene_coordinates import load_gene_coordinates
from .._data.modalities import CountOptions, read_inputs
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._genome.activity import compute_symbol_weights
from .._io.text import FilePath


@insert_parameter_docs
def gene_activity(
    data: Data,
    genes: FilePath | None = None,
    *,
    decay: float = 5000,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    check_counts: bool = True,
    n_jobs: int | None = None,
) -> AnnData:
    """Sum each cell's counts in and near each gene, for plots of marker genes.

    To annotate from an RNA reference, pass the peak counts to :func:`scmingle.tl.annotate`, not this matrix.

    Parameters
    ----------
    data
        Counts of peaks or tiles, in memory, backed or in Dask.
    genes
        A GTF, a GFF3, a BED file or a table of transcription start sites (TSS), on the peaks' assembly. Optional for
        a multiome whose ``var`` holds the gene coordinates.
    decay
        The decay length in bases. A peak has weight 1 on the gene body, and ``exp(-distance / decay)`` up to a distance
        of ``3 * decay``. If only the TSS is known, the downstream decay length is tripled. The weights of a peak near
        several genes are scaled to sum to at most 1.
    {peak_mod}
    {layer}
    {use_raw}
    {check_counts}
    {n_jobs}

    Returns
    -------
    anndata.AnnData
        A new object in memory, with sparse cells x genes in ``X`` and the same ``obs``, ``obsm`` and colors. It has
        the genes with a nearby peak, by symbol, with ``var["gene_id"]`` and ``var["n_peaks"]``.

    Examples
    --------
    >>> import scmingle as sm
    >>> atac = sm.datasets.buenrostro_hematopoiesis()  # doctest: +SKIP
    >>> activity = sm.pp.gene_activity(atac, sm.datasets.gene_starts("hg19"))  # doctest: +SKIP
    """
    check_scalar(decay, "decay", Real, min_val=1, max_val=100_000)
    inputs = read_inputs(data, CountOptions(mod, layer, use_raw, None, None, check_counts, n_jobs), ["peaks"])
    source = inputs.target.adata
    (peaks,) = inputs.modalities
    gene_coordinates = load_gene_coordinates(genes, [data], peaks)
    weights, var = compute_symbol_weights(peaks.features.coordinates, gene_coordinates, decay)
    activity = AnnData(
        peaks.blocks.map_features(weights).take(np.arange(source.n_obs)),
        obs=load_dataframe(source.obs).copy(),
        var=var,
        obsm={key: value.copy() for key, value in source.obsm.items()},
        uns={key: deepcopy(value) for key, value in source.uns.items() if key.endswith("_colors")},
    )
    params = {"genes": genes, "decay": decay, "layer": layer, "use_raw": use_raw}
    write_result(Target(activity), "gene_activity", "pp.gene_activity", params)
    return activity
