"""Test peak sets for motif enrichment against background peaks of similar GC content and width."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import betainc

from ..._backend.csr import build_column_map
from ..._runtime.reporting import format_values, warn
from ..._stats.enrichment import adjust_p_values
from ..._stats.groups import sample_rows_stratified
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters
from .composition import count_called_bases, count_kmers

_FOLD_PSEUDOCOUNT = 0.5


def select_peaks_to_scan(
    foreground_rows: np.ndarray,
    background_rows: np.ndarray,
    compute_accessibility: Callable[[], np.ndarray],
    rng: np.random.Generator,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> np.ndarray:
    """Return the sorted union of the foreground and of the background, which is subsampled if it is large.

    ``compute_accessibility`` returns each peak's number of accessible cells, and is called only for subsampling.
    """
    if len(background_rows) > parameters.max_background_peaks:
        # Most tiles are inaccessible, and inaccessible DNA is depleted of all motifs.
        accessibility = compute_accessibility()
        min_accessibility = np.quantile(accessibility[foreground_rows], parameters.min_accessibility_quantile)
        background_rows = background_rows[accessibility[background_rows] >= min_accessibility]
    sampled_indices = sample_rows_stratified(len(background_rows), parameters.max_background_peaks, rng)
    return np.union1d(foreground_rows, background_rows[sampled_indices])


def has_sufficient_sequence(
    sequences: Sequence[str], widths: np.ndarray, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> np.ndarray:
    """Return whether each peak has enough called bases, relative to its width, to be scanned."""
    return count_called_bases(sequences) > parameters.min_called_base_fraction * widths


def compute_motif_enrichment(
    matches: sp.csr_matrix,
    sequences: Sequence[str],
    peak_sets: Mapping[str, np.ndarray],
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> dict[str, pd.DataFrame]:
    """Test each set of rows of the (n_peaks, n_motifs) matrix ``matches``; see ``MotifTest.compute_enrichment``."""
    lengths = count_called_bases(sequences)
    gc_fractions = count_kmers(sequences, ["C", "G"]) / lengths
    motif_test = MotifTest(matches, _stratify_peaks(gc_fractions, lengths, parameters))
    tables = {label: motif_test.compute_enrichment(rows) for label, rows in peak_sets.items()}
    unmatched_labels = [label for label, rows in peak_sets.items() if tables[label]["n_peaks"].iloc[0] < len(rows) / 2]
    if unmatched_labels:
        warn(
            f"Most peaks of {format_values(unmatched_labels)} have no background peak of similar GC content and "
            "width, and are excluded."
        )
    return tables


def _stratify_peaks(gc_fractions: np.ndarray, widths: np.ndarray, parameters: GenomeParameters) -> np.ndarray:
    """Bin the peaks by GC content and width, then split large strata at the median of each covariate alternately."""
    covariates = pd.DataFrame({"gc": gc_fractions, "width": widths})
    gc_bins = gc_fractions // parameters.gc_bin_width
    width_bins = np.log(widths) // np.log(parameters.width_bin_ratio)
    strata = covariates.groupby([gc_bins, width_bins]).ngroup().to_numpy()
    n_rounds = int(np.log2(1 + len(covariates) / parameters.peaks_per_stratum))
    for column in ["gc", "width"] * n_rounds:
        is_in_large_stratum = np.bincount(strata)[strata] >= 2 * parameters.peaks_per_stratum
        is_above_median = (covariates[column] > covariates[column].groupby(strata).transform("median")).to_numpy()
        strata = np.unique(2 * strata + (is_in_large_stratum & is_above_median), return_inverse=True)[1]
    return strata


class MotifTest:
    """A Cochran-Mantel-Haenszel-type test of a peak set against the remaining peaks of each stratum."""

    def __init__(self, matches: sp.csr_matrix, strata: np.ndarray) -> None:
        self._matches = matches.astype(np.float32)
        self._strata = strata
        self._stratum_sizes = np.bincount(strata)
        self._stratum_hits = self._count_hits_by_stratum(np.arange(len(strata)))

    def _count_hits_by_stratum(self, rows: np.ndarray) -> np.ndarray:
        membership = build_column_map(self._strata[rows], len(self._stratum_sizes))
        return (membership.T @ self._matches[rows]).toarray().astype(float)

    def compute_enrichment(self, rows: np.ndarray) -> pd.DataFrame:
        """Test the peaks at ``rows``, excluding those whose stratum has no background peak.

        The result is indexed by motif index and sorted by increasing p-value.
        """
        set_sizes = np.bincount(self._strata[rows], minlength=len(self._stratum_sizes))
        is_informative = (set_sizes > 0) & (set_sizes < self._stratum_sizes)
        set_sizes = set_sizes[is_informative]  # (n_strata,)
        stratum_sizes = self._stratum_sizes[is_informative]
        background_sizes = stratum_sizes - set_sizes
        set_hits = self._count_hits_by_stratum(rows)[is_informative]  # (n_strata, n_motifs)
        stratum_hits = self._stratum_hits[is_informative]
        observed = set_hits.sum(axis=0)
        expected = set_sizes / background_sizes @ (stratum_hits - set_hits)

        # Under the null, the hit count is a sum of hypergeometric variables, one per stratum.
        hit_rates = stratum_hits / stratum_sizes[:, None]
        mean = set_sizes @ hit_rates
        variance = set_sizes * background_sizes / (stratum_sizes - 1) @ (hit_rates * (1 - hit_rates))
        # A binomial with the same mean and variance, unlike a normal, retains the skewness:
        # p = 1 - variance / mean, n = mean / p, and P(X >= k) = I_p(k, n - k + 1).
        success_probability = np.clip(1 - variance / np.maximum(mean, 1e-12), 1e-9, 1 - 1e-9)
        n_trials = mean / success_probability
        upper_tail = betainc(np.maximum(observed, 1), np.maximum(n_trials - observed, 0) + 1, success_probability)
        p_values = np.where((observed > 0) & (variance > 0), upper_tail, 1)

        columns = {
            "n_peaks": set_sizes.sum(),
            "hits": observed.astype(int),
            "expected": expected,
            "fold": (observed + _FOLD_PSEUDOCOUNT) / (expected + _FOLD_PSEUDOCOUNT),
            "p_value": p_values,
            "q_value": adjust_p_values(p_values),
        }
        return pd.DataFrame(columns).sort_values(["p_value", "fold"], ascending=[True, False], kind="stable")
