from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_scalar

from .._data.containers import Data
from .._data.peak_sets import UserPeaks, count_open_cells, read_peak_sets, stack_by_type
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._genome.intervals import get_widths, normalize_contig_names
from .._genome.snpsea.enrichment import compute_tissue_enrichment
from .._genome.snpsea.expression import align_expression
from .._genome.snpsea.loci import assign_genes, count_genes
from .._genome.snpsea.scoring import ScoreMethod
from .._io.assembly import read_validated_genes
from .._io.bed import read_bed
from .._io.expression import read_expression
from .._io.text import FilePath
from .._runtime.reporting import format_values, warn

_MAX_DRAWS = 10**8
_MAX_SLOP = 10**9


@insert_parameter_docs
def snpsea(
    data: Data,
    expression: FilePath | pd.DataFrame,
    genes: FilePath,
    *,
    null_loci: FilePath | None = None,
    score: ScoreMethod = "single",
    slop: int = 10_000,
    max_draws: int = 10_000,
    chrom_sizes: FilePath | None = None,
    peaks: UserPeaks = None,
    key: str = "mingle",
    mod: str | None = None,
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    key_added: str = "snpsea",
    copy: bool = False,
) -> Data | None:
    r"""Test the genes at each cell type's peaks for tissue-specific expression with the SNPsea method.

    A peak's genes are those that it overlaps, and peaks with a gene in common form one locus. Each set is compared
    with random sets of the data's peaks, matched in gene count and accessibility.

    Parameters
    ----------
    {peak_data}
    expression
        Normalized expression, genes x tissues: a GCT file, a table whose first column is the gene, or a DataFrame. A
        binary matrix is scored by hypergeometric tail probabilities.
    genes
        The gene coordinates on the peaks' assembly: a GTF file, or a BED file with gene names.
    null_loci
        A BED file of loci to sample instead of the data's peaks, as SNPsea samples the intervals of random SNPs. The
        open chromatin of any cell type differs from that null.
    score
        ``"single"`` scores a locus by its most specific gene, and ``"total"`` by all of its genes.
    slop
        The maximum distance, in bases, to the genes of a peak that overlaps none.
    max_draws
        The maximum number of null sets, which determines the smallest p-value. Sampling stops earlier once every
        p-value is precise enough.
    chrom_sizes
        A ``chrom.sizes`` file or FASTA index, used to validate the assembly.
    {peaks}
    {peak_set_key}
    {peak_mod}
    layer
        The layer that holds the counts by which random peaks are matched in accessibility; by default the one from
        which the specific peaks were computed, or ``X``.
    {rng}
    {n_jobs}
    {key_added}
    {copy}

    Returns
    -------
    anndata.AnnData or mudata.MuData or None
        ``uns["snpsea"]`` holds ``params`` and a table; see :func:`scmingle.get.snpsea`.

    Examples
    --------
    >>> import anndata, pandas as pd, scmingle as sm
    >>> adata = anndata.AnnData(var=pd.DataFrame(index=["chr4:100-600", "chr11:100-600"]))
    >>> genes = getfixture("tmp_path") / "genes.bed"
    >>> _ = genes.write_text("chr4\t0\t9000\tALB\nchr11\t0\t9000\tHBB\n")
    >>> expression = pd.DataFrame({"blood": [1, 900], "liver": [800, 2]}, index=["ALB", "HBB"])
    >>> sm.tl.snpsea(adata, expression, genes, peaks={"hepatocyte": ["chr4:100-600"]})
    >>> sm.get.snpsea(adata).loc[0, ["cell_type", "tissue"]].tolist()
    ['hepatocyte', 'liver']
    """
    if score not in {"single", "total"}:
        raise ValueError(f"score must be 'single' or 'total'; got {score!r}.")
    check_scalar(max_draws, "max_draws", Integral, min_val=2, max_val=_MAX_DRAWS)
    check_scalar(slop, "slop", Real, min_val=0, max_val=_MAX_SLOP)
    target, peak_sets = read_peak_sets(data, mod, key, peaks, copy=copy)
    regions = normalize_contig_names(peak_sets.peaks)
    gene_table, _ = read_validated_genes(genes, regions, chrom_sizes)
    if get_widths(gene_table).max() <= 1:
        raise ValueError(
            f"{genes} has only transcription start sites; SNPsea requires gene bodies. Pass a GTF or BED file as genes."
        )
    expression_table, name_variants = _load_expression(expression)
    expression_table, gene_table = align_expression(expression_table, name_variants, gene_table)
    n_genes = len(expression_table)
    peak_genes = assign_genes(regions, gene_table, n_genes, slop)
    null_locus_genes = None if null_loci is None else _read_null_loci(null_loci, gene_table, n_genes, slop)

    tables = compute_tissue_enrichment(
        expression_table,
        peak_genes,
        _drop_peaks_without_genes(peak_sets.members, peak_genes, slop),
        accessibility=count_open_cells(target, peak_sets, layer, n_jobs) if null_loci is None else np.empty(0),
        null_loci=null_locus_genes,
        method=score,
        max_draws=max_draws,
        rng=np.random.default_rng(rng),
        n_jobs=n_jobs,
    )
    files = {"expression": expression, "genes": genes, "null_loci": null_loci, "chrom_sizes": chrom_sizes}
    params = {"key": key, **files, "score": score, "slop": slop, "max_draws": max_draws, "rng": rng}
    return write_result(target, key_added, "tl.snpsea", params, {"table": stack_by_type(tables)}, fit=peak_sets.source)


def _load_expression(expression: FilePath | pd.DataFrame) -> tuple[pd.DataFrame, list[pd.Index]]:
    """Return the validated (n_genes, n_tissues) table, and its columns of gene names."""
    if isinstance(expression, pd.DataFrame):
        table = expression.rename(columns=str)
        name_variants = [expression.index]
        is_numeric = table.dtypes.map(pd.api.types.is_numeric_dtype).all()
        if not (is_numeric and np.isfinite(table.astype(float)).all(axis=None)):
            raise ValueError("expression must contain only finite numbers, with the gene names as its index.")
    else:
        table, name_variants = read_expression(expression)
    if table.shape[1] < 2:
        raise ValueError(f"expression must have at least two tissues; got {format_values(table.columns)}.")
    return table, name_variants


def _read_null_loci(path: FilePath, genes: pd.DataFrame, n_genes: int, slop: int) -> sp.csr_matrix:
    """Return the (n_loci, n_genes) matrix of the BED file's intervals that have a gene."""
    loci = assign_genes(normalize_contig_names(read_bed(path)), genes, n_genes, slop)
    if not loci.nnz:
        raise ValueError(f"No interval of null_loci ({path}) is within slop={slop} bases of a gene in expression.")
    return loci[count_genes(loci) > 0]


def _drop_peaks_without_genes(
    rows_by_label: Mapping[str, np.ndarray], peak_genes: sp.csr_matrix, slop: int
) -> dict[str, np.ndarray]:
    has_genes = count_genes(peak_genes) > 0
    filtered_sets = {label: rows[has_genes[rows]] for label, rows in rows_by_label.items() if has_genes[rows].any()}
    if not filtered_sets:
        raise ValueError(f"No peak is within slop={slop} bases of a gene in expression.")
    if empty_labels := [label for label in rows_by_label if label not in filtered_sets]:
        warn(f"No peak of {format_values(empty_labels)} is within slop={slop} bases of a gene; these sets are skipped.")
    return filtered_sets
