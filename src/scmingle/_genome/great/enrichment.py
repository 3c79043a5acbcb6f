"""GREAT's enrichment tests over regions and over genes."""

from collections.abc import Mapping

import bioframe
import numpy as np
import pandas as pd
import scipy.sparse as sp
from bioframe.core.arrops import arange_multi
from scipy.stats import binom

from ..._stats.enrichment import adjust_p_values, compute_hypergeometric_log_p
from ..intervals import compute_midpoints, to_linear_coordinates
from ..names import factorize_gene_sets, match_genes
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters

_MAX_REPORTED_GENES = 10
_MIN_P_VALUE = 1e-300


def build_gene_term_matrix(
    genes: pd.DataFrame, terms: Mapping[str, list[str]], parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> sp.csr_matrix:
    """Return the boolean (n_genes, n_terms) membership matrix of the annotation ``genes``."""
    term_indices, gene_codes, gene_names = factorize_gene_sets(terms)
    # The additional, empty row is selected by the index -1 of unmatched genes.
    shape = (len(gene_names) + 1, len(terms))
    membership = sp.csr_matrix((np.ones(len(gene_codes), bool), (gene_codes, term_indices)), shape)
    return membership[match_genes(genes, [pd.Index(gene_names)], "the gene sets", parameters)]


def build_genome_background(contig_sizes: pd.Series, genes: pd.DataFrame, gaps: pd.DataFrame | None) -> pd.DataFrame:
    """Return the intervals of the genome, excluding assembly gaps and scaffolds without a gene."""
    is_empty_scaffold = contig_sizes.index.str.contains(r"[_.]") & ~contig_sizes.index.isin(genes["chrom"])
    contig_sizes = contig_sizes[~is_empty_scaffold]
    contigs = pd.DataFrame({"chrom": contig_sizes.index, "start": 0, "end": contig_sizes.to_numpy()})
    if gaps is None:
        return contigs
    return bioframe.subtract(contigs, gaps).astype({"start": np.int64, "end": np.int64})


def compute_binomial_log_p(hits: np.ndarray, n_regions: int, genome_fractions: np.ndarray) -> np.ndarray:
    """Return ``log P(X >= hits)`` for ``X ~ Binomial(n_regions, genome_fractions)``."""
    p_values = binom.sf(hits - 1, n_regions, genome_fractions)
    # Where the tail probability underflows, its first term approximates it closely.
    first_terms = binom.logpmf(hits, n_regions, genome_fractions)
    return np.where(p_values > _MIN_P_VALUE, np.log(np.maximum(p_values, _MIN_P_VALUE)), first_terms)


class GreatTest:
    """Tests subsets of ``regions`` against all regions or, if ``genome`` is not ``None``, against those intervals.

    ``gene_terms`` is the boolean (n_genes, n_terms) membership matrix, and ``domains`` has one row per gene. The genome
    is partitioned into segments at the domain boundaries, so that all bases of a segment have the same terms.
    """

    def __init__(
        self,
        regions: pd.DataFrame,
        domains: pd.DataFrame,
        gene_terms: sp.csr_matrix,
        genome: pd.DataFrame | None,
        parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
    ) -> None:
        self._parameters = parameters
        self._is_whole_genome = genome is not None
        tables = [domains, compute_midpoints(regions), *([] if genome is None else [genome])]
        (domain_starts, domain_ends), (midpoints, _), *genome_bounds = to_linear_coordinates(*tables)

        # Segment i is [boundaries[i - 1], boundaries[i]); the first and last segments are unbounded.
        boundaries = np.unique(np.concatenate([domain_starts, domain_ends]))
        n_segments = len(boundaries) + 1
        start_segments = np.searchsorted(boundaries, domain_starts) + 1
        stop_segments = np.searchsorted(boundaries, domain_ends) + 1
        gene_indices = np.repeat(np.arange(len(domains)), stop_segments - start_segments)
        segment_indices = arange_multi(start_segments, stop_segments)
        self._segment_genes = sp.csr_matrix(
            (np.ones(len(gene_indices), bool), (segment_indices, gene_indices)), (n_segments, len(domains))
        )
        self._region_segments = np.searchsorted(boundaries, midpoints, side="right")
        self._gene_terms = gene_terms.astype(np.float64)
        self._segment_terms = (self._segment_genes @ gene_terms).astype(np.float64)

        # The background is counted in bases for the whole genome, and otherwise in regions.
        if self._is_whole_genome:
            segment_background = _count_bases_per_segment(boundaries, *genome_bounds[0])
            is_background_gene = np.ones(len(domains))
        else:
            segment_background = np.bincount(self._region_segments, minlength=n_segments)
            is_background_gene = (segment_background @ self._segment_genes > 0).astype(np.float64)
        self._background_size = segment_background.sum()
        self._term_background = segment_background @ self._segment_terms
        if not self._term_background.any():
            raise ValueError("No peak is in the regulatory domain of any gene in gene_sets.")
        self._n_background_genes = is_background_gene.sum()
        self._term_gene_counts = is_background_gene @ self._gene_terms

    def compute_enrichment(self, region_rows: np.ndarray, gene_names: np.ndarray) -> pd.DataFrame:
        """Test the regions at ``region_rows`` for each term with a non-empty background.

        The result is indexed by term index and sorted by increasing p-value.
        """
        terms = np.flatnonzero(self._term_background > 0)
        n_regions = len(region_rows)
        regions_per_segment = np.bincount(self._region_segments[region_rows], minlength=self._segment_genes.shape[0])
        hits = (regions_per_segment @ self._segment_terms)[terms]
        term_background = self._term_background[terms]
        expected = n_regions * term_background / self._background_size
        if self._is_whole_genome:
            log_p = compute_binomial_log_p(hits, n_regions, term_background / self._background_size)
        else:
            log_p = compute_hypergeometric_log_p(hits, n_regions, term_background, self._background_size)
        p_values = np.exp(log_p)

        regions_per_gene = regions_per_segment @ self._segment_genes
        n_hit_genes = np.count_nonzero(regions_per_gene)
        gene_hits = ((regions_per_gene > 0) @ self._gene_terms)[terms]
        gene_counts = self._term_gene_counts[terms]
        gene_p_values = np.exp(
            compute_hypergeometric_log_p(gene_hits, n_hit_genes, gene_counts, self._n_background_genes)
        )

        columns = {
            "hits": hits.astype(np.int32),
            "expected": expected,
            "fold": hits / expected,
            "p_value": p_values,
            "q_value": adjust_p_values(p_values),
            "neg_log10_p": np.abs(log_p) / np.log(10),
            "n_genes": gene_counts.astype(np.int32),
            "gene_hits": gene_hits.astype(np.int32),
            "gene_fold": gene_hits * self._n_background_genes / (max(n_hit_genes, 1) * gene_counts),
            "gene_p_value": gene_p_values,
            "gene_q_value": adjust_p_values(gene_p_values),
        }
        table = pd.DataFrame(columns, terms)
        is_enriched = table["q_value"] <= self._parameters.great_max_q_value
        table["significant"] = is_enriched & self._has_gene_support(table)
        table["genes"] = self._format_top_genes(table.index[is_enriched], regions_per_gene, gene_names)
        return table.sort_values("neg_log10_p", ascending=False, kind="stable")

    def _has_gene_support(self, table: pd.DataFrame) -> pd.Series:
        if self._is_whole_genome:
            is_gene_enriched = table["gene_q_value"] <= self._parameters.great_max_q_value
            return is_gene_enriched & (table["fold"] >= self._parameters.great_min_fold)
        # With a background set, GREAT applies only the test over regions. One gene with many peaks would then make
        # each of its terms significant.
        return table["gene_hits"] > 1

    def _format_top_genes(self, terms: pd.Index, regions_per_gene: np.ndarray, gene_names: np.ndarray) -> pd.Series:
        """Return each term's genes with the most regions, as a comma-separated string."""
        ranked_genes = np.argsort(-regions_per_gene, kind="stable")[: np.count_nonzero(regions_per_gene)]
        ranks_by_term = self._gene_terms[ranked_genes][:, terms].T.tolil().rows
        gene_lists = [", ".join(gene_names[ranked_genes[ranks[:_MAX_REPORTED_GENES]]]) for ranks in ranks_by_term]
        return pd.Series(gene_lists, terms, dtype=object)


def _count_bases_per_segment(boundaries: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Count the bases of disjoint intervals in each of the ``len(boundaries) + 1`` segments."""
    endpoints = np.sort(np.concatenate([starts, ends]))
    is_interval_end = np.arange(len(endpoints)) % 2
    cumulative_bases = np.cumsum(np.diff(endpoints, prepend=0) * is_interval_end)
    return np.diff(np.interp(boundaries, endpoints, cumulative_bases), prepend=0, append=cumulative_bases[-1])
