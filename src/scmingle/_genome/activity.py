"""Gene activity: distance-based weights from peaks to nearby genes."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._backend.csr import build_column_map
from .intervals import compute_midpoints, find_overlaps, normalize_contig_names
from .parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters


def compute_peak_gene_weights(
    peaks: pd.DataFrame, genes: pd.DataFrame, decay: float, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> sp.csr_matrix:
    """Return the (n_peaks, n_genes) weights ``exp(-distance / decay)``, with each row's sum scaled to at most 1.

    ``genes`` has ``chrom``, ``start``, ``end`` and ``strand``; a gene of width 1 is a transcription start site.
    """
    peaks = normalize_contig_names(peaks)
    genes = normalize_contig_names(genes)
    gene_starts = genes["start"].to_numpy()
    gene_ends = genes["end"].to_numpy()
    is_tss = gene_ends - gene_starts == 1
    downstream_decay = parameters.downstream_decay_factor * decay
    left_decays = np.where(is_tss & (genes["strand"] == "-"), downstream_decay, decay)
    right_decays = np.where(is_tss & (genes["strand"] == "+"), downstream_decay, decay)
    windows = genes.assign(
        start=(gene_starts - parameters.max_decay_lengths * left_decays).astype(np.int64),
        end=(gene_ends + parameters.max_decay_lengths * right_decays).astype(np.int64),
    )
    peak_rows, gene_rows, _ = find_overlaps(peaks, windows)
    left_distances = (gene_starts[gene_rows] - peaks["end"].to_numpy()[peak_rows]) / left_decays[gene_rows]
    right_distances = (peaks["start"].to_numpy()[peak_rows] - gene_ends[gene_rows]) / right_decays[gene_rows]
    weights = np.exp(-np.maximum(np.maximum(left_distances, right_distances), 0))
    weights /= np.maximum(np.bincount(peak_rows, weights), 1)[peak_rows]
    return sp.csr_matrix((weights.astype(np.float32), (peak_rows, gene_rows)), (len(peaks), len(genes)))


def compute_symbol_weights(
    peaks: pd.DataFrame, genes: pd.DataFrame, decay: float, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> tuple[sp.csr_matrix, pd.DataFrame]:
    """Sum the peak-to-gene weights by gene symbol, and drop the symbols without a peak.

    Return the (n_peaks, n_symbols) weights, and a table of ``gene_id`` and ``n_peaks`` indexed by symbol.
    """
    symbol_codes, symbols = pd.factorize(genes["symbol"].to_numpy(object))
    weights = compute_peak_gene_weights(peaks, genes, decay, parameters) @ build_column_map(symbol_codes, len(symbols))
    peak_counts = weights.getnnz(axis=0)
    has_peaks = peak_counts > 0
    if not has_peaks.any():
        raise ValueError(f"No peak is near any of the {len(genes):,} genes, at a decay length of {decay:,} bases.")
    first_rows = np.unique(symbol_codes, return_index=True)[1]
    gene_ids = genes["id"].to_numpy(object)[first_rows]
    table = pd.DataFrame({"gene_id": gene_ids, "n_peaks": peak_counts}, pd.Index(symbols, dtype=object))
    return weights[:, has_peaks], table[has_peaks].copy()


def compute_differential_activity(pseudobulk_counts: np.ndarray, weights: sp.csr_matrix) -> np.ndarray:
    """Score each gene's accessibility in each group, relative to the mean over groups.

    ``pseudobulk_counts`` is (n_peaks, n_groups), ``weights`` (n_peaks, n_genes), and the result (n_genes, n_groups).
    """
    rates = pseudobulk_counts / np.maximum(pseudobulk_counts.sum(axis=0), 1)
    mean_rates = rates.mean(axis=1, keepdims=True)
    pseudocount = np.median(mean_rates)
    # Marker genes tend to have many peaks, and so a higher variance, which would otherwise resemble upregulation.
    # Under Poisson noise, Var(log(rate + pseudocount)) is proportional to rate / (rate + pseudocount)^2.
    standard_errors = np.sqrt(weights.power(2).T @ (mean_rates / (mean_rates + pseudocount) ** 2))
    log_fold_changes = weights.T @ np.log((rates + pseudocount) / (mean_rates + pseudocount))
    z_scores = log_fold_changes / (standard_errors + np.median(standard_errors))
    # The square root prevents a single gene from dominating the score of a marker list.
    scores = np.sqrt(np.maximum(z_scores, 0))
    covariates = standard_errors ** np.array([0, 0.5, 1])  # (n_genes, 3)
    return scores - covariates @ np.linalg.lstsq(covariates, scores, rcond=None)[0]


def find_nearest_genes(peaks: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Return the ``gene`` whose TSS is nearest to each peak's midpoint, and that ``distance``.

    Both tables must have normalized contig names.
    """
    midpoints = peaks[["chrom"]].assign(position=compute_midpoints(peaks)["start"], row=peaks.index)
    start_sites = genes[["chrom"]].assign(position=genes["tss"], tss=genes["tss"], gene=genes["symbol"])
    nearest = pd.merge_asof(
        _sort_by_position(midpoints), _sort_by_position(start_sites), on="position", by="chrom", direction="nearest"
    ).set_index("row")
    return nearest.assign(distance=(nearest["position"] - nearest["tss"]).abs())[["gene", "distance"]]


def _sort_by_position(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"position": np.int64, "chrom": object}).sort_values("position", kind="stable")
