from typing import Literal

import numpy as np
import pandas as pd

from .._data.containers import Data
from .._data.peak_sets import OTHER_PEAKS, PeakSets, UserPeaks, read_peak_sets, stack_by_type
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._genome.great.domains import DomainRule, compute_regulatory_domains, find_region_gene_pairs
from .._genome.great.enrichment import GreatTest, build_gene_term_matrix, build_genome_background
from .._genome.intervals import normalize_contig_names
from .._io.assembly import read_validated_genes
from .._io.bed import read_bed
from .._io.gene_sets import GeneSets, read_descriptions, read_gene_sets
from .._io.set_tables import SetColumns
from .._io.tables import validate_rows
from .._io.text import FilePath

_MAX_DOMAIN_DISTANCE = 10**10


@insert_parameter_docs
def great(
    data: Data,
    gene_sets: GeneSets,
    genes: FilePath,
    *,
    columns: SetColumns = None,
    background: Literal["peaks", "genome"] = "peaks",
    chrom_sizes: FilePath | None = None,
    gaps: FilePath | None = None,
    upstream: int = 5000,
    downstream: int = 1000,
    extension: int = 1_000_000,
    peaks: UserPeaks = None,
    key: str = "mingle",
    mod: str | None = None,
    key_added: str = "great",
    copy: bool = False,
) -> Data | None:
    r"""Test each cell type's specific peaks for gene set enrichment with the GREAT method.

    A peak is associated with every gene whose regulatory domain contains its midpoint. Each term has two tests: one
    over peaks, and one over genes, which is robust to a single gene with many peaks.

    Parameters
    ----------
    {peak_data}
    gene_sets
        A GMT file, or a dict or table of gene sets. GO terms should include the genes of their descendant terms.
    genes
        A GTF file, a BED file with strands, or a table of transcription start sites, on the peaks' assembly.
    columns
        The names of a table's set column and gene column, if they are not detected; or ``"wide"`` for one column per
        set.
    background
        ``"peaks"`` compares with all of the data's peaks and their genes, by hypergeometric tests. ``"genome"``
        is the GREAT server's default: a binomial test against the whole genome, and a gene test against all genes.
    chrom_sizes
        A ``chrom.sizes`` file or FASTA index, used to validate the assembly. Required for ``background="genome"``.
    gaps
        A BED file of the assembly's gaps, which are excluded from the genome.
    upstream, downstream
        The extent of the basal domain around the transcription start site, in bases.
    extension
        The maximum distance from the transcription start site to which a domain extends toward the adjacent genes.
    {peaks}
    {peak_set_key}
    {peak_mod}
    {key_added}
    {copy}

    Returns
    -------
    anndata.AnnData or mudata.MuData or None
        ``uns["great"]`` holds ``params`` and two tables; see :func:`scmingle.get.great`.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_peaks(50, n_peaks=100)
    >>> genes = getfixture("tmp_path") / "genes.tsv"
    >>> _ = genes.write_text("chrom\ttss\tstrand\tsymbol\nchr1\t9000\t+\tGATA1\nchr2\t9000\t-\tPAX5\n")
    >>> chr1_peaks = adata.var_names[adata.var_names.str.startswith("chr1:")]
    >>> sm.tl.great(adata, {"erythroid": ["GATA1"], "B cell": ["PAX5"]}, genes, peaks={"MEP": chr1_peaks})
    >>> sm.get.great(adata).loc[0, ["cell_type", "term"]].tolist()
    ['MEP', 'erythroid']
    """
    rule = DomainRule(upstream, downstream, extension)
    _validate_options(background, chrom_sizes, gaps, rule)
    target, peak_sets = read_peak_sets(data, mod, key, peaks, copy=copy)
    regions = normalize_contig_names(peak_sets.peaks)
    gene_table, contig_sizes = read_validated_genes(genes, regions, chrom_sizes)
    terms = read_gene_sets(gene_sets, columns=columns, genes=pd.Index([*gene_table["symbol"], *gene_table["id"]]))
    validate_rows(genes, gene_table["strand"].isna(), "GREAT requires each gene's strand, + or -.")

    rows_by_label = peak_sets.members
    genome = None
    if background == "genome" and contig_sizes is not None:
        gap_intervals = None if gaps is None else normalize_contig_names(read_bed(gaps))
        genome = build_genome_background(contig_sizes, gene_table, gap_intervals)
        gene_table = gene_table[gene_table["chrom"].isin(contig_sizes.index)]
        is_in_genome = regions["chrom"].isin(genome["chrom"]).to_numpy()
        rows_by_label = {
            label: rows[is_in_genome[rows]] for label, rows in rows_by_label.items() if is_in_genome[rows].any()
        }
    domains = compute_regulatory_domains(gene_table, rule, contig_sizes)
    great_test = GreatTest(regions, domains, build_gene_term_matrix(gene_table, terms), genome)

    descriptions = read_descriptions(gene_sets)
    term_table = pd.DataFrame({"term": list(terms), "description": [descriptions.get(term, term) for term in terms]})
    symbols = gene_table["symbol"].to_numpy(object)
    tables = {
        label: term_table.join(great_test.compute_enrichment(rows, symbols), how="right")
        for label, rows in rows_by_label.items()
    }
    files = {"gene_sets": gene_sets, "genes": genes, "chrom_sizes": chrom_sizes, "gaps": gaps}
    params = {"key": key, "background": background, **files, **rule._asdict()}
    contents = {"table": stack_by_type(tables), "pairs": _build_pair_table(peak_sets, regions, gene_table, domains)}
    return write_result(target, key_added, "tl.great", params, contents, fit=peak_sets.source)


def _validate_options(background: str, chrom_sizes: FilePath | None, gaps: FilePath | None, rule: DomainRule) -> None:
    if background not in {"peaks", "genome"}:
        raise ValueError(f"background must be 'peaks' or 'genome'; got {background!r}.")
    if background == "genome" and chrom_sizes is None:
        raise ValueError("background='genome' requires chrom_sizes, a file of chromosome lengths; got None.")
    if background == "peaks" and gaps is not None:
        raise ValueError("gaps does not apply to background='peaks'; omit it, or pass background='genome'.")
    if min(rule) < 0 or max(rule) > _MAX_DOMAIN_DISTANCE:
        raise ValueError(
            f"upstream, downstream and extension must be between 0 and {_MAX_DOMAIN_DISTANCE:,} bases; "
            f"got {tuple(rule)}."
        )


def _build_pair_table(
    peak_sets: PeakSets, regions: pd.DataFrame, genes: pd.DataFrame, domains: pd.DataFrame
) -> pd.DataFrame:
    """Return one row for each specific peak of each cell type and each of that peak's genes."""
    specific_sets = {label: rows for label, rows in peak_sets.members.items() if label != OTHER_PEAKS}
    specific_rows = pd.Series(specific_sets).explode()
    specific_regions = regions.iloc[specific_rows.to_numpy(np.int64)]
    pairs = find_region_gene_pairs(specific_regions, genes, domains)
    columns = {
        "cell_type": specific_rows.index[pairs["region"]],
        "peak": specific_regions["name"].to_numpy()[pairs["region"]],
        "gene": genes["symbol"].to_numpy()[pairs["gene"]],
        "distance": pairs["distance"],
    }
    return pd.DataFrame(columns)
