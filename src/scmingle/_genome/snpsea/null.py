"""The two null models of a peak set's score.

Each has the (n_tissues,) statistic ``observed``, and samples (n_sets, n_tissues) statistics under the null.
"""

import numpy as np
import scipy.sparse as sp

from ..._backend.csr import make_csr_unchecked
from ..._backend.numba.jit import jit
from ..parameters import GenomeParameters
from .loci import count_genes, merge_loci
from .scoring import LocusScorer


class MatchedPeakNull:
    """Random sets of the data's peaks, merged into loci in the same way as the observed set at ``peak_rows``.

    A set contains a gene once regardless of its number of peaks, so independently sampled peaks would be a
    miscalibrated null. Sets are matched in genes per peak and in ``accessibility``, the number of cells in which a peak
    is accessible, because highly accessible peaks are at different classes of genes. The statistic is::

        sum(locus_score - mean_null_score[gene_count_bin]) / sqrt(n_loci)
    """

    def __init__(
        self,
        scorer: LocusScorer,
        peak_genes: sp.csr_matrix,
        accessibility: np.ndarray,
        peak_rows: np.ndarray,
        rng: np.random.Generator,
        parameters: GenomeParameters,
    ) -> None:
        self._scorer = scorer
        self._peak_genes = peak_genes
        self._max_bin = parameters.max_gene_count_bin

        accessibility_bins = np.floor(parameters.accessibility_bins_per_doubling * np.log2(1 + accessibility))
        joint_bins = accessibility_bins.astype(np.int64) * (self._max_bin + 1) + _bin_loci(peak_genes, self._max_bin)
        strata = np.unique(joint_bins, return_inverse=True)[1]
        stratum_sizes = np.bincount(strata)
        self._peaks_by_stratum = np.argsort(strata, kind="stable").astype(np.uint32)
        # The k-th draw from a stratum selects from its elements [stratum_start + k, stratum_stop).
        draw_strata = np.sort(strata[peak_rows])
        ranks_in_stratum = np.arange(len(draw_strata)) - np.searchsorted(draw_strata, draw_strata)
        self._draw_stops = np.cumsum(stratum_sizes)[draw_strata]
        self._draw_starts = self._draw_stops - stratum_sizes[draw_strata] + ranks_in_stratum

        self._bin_means = self._estimate_bin_means(rng, 1 + parameters.n_centering_peaks // len(peak_rows))
        self.observed = self._compute_statistics(peak_rows[None])[0]

    def sample_statistics(self, rng: np.random.Generator, n_sets: int) -> np.ndarray:
        return self._compute_statistics(self._sample_peak_sets(rng, n_sets))

    def _sample_peak_sets(self, rng: np.random.Generator, n_sets: int) -> np.ndarray:
        uniforms = rng.random((n_sets, len(self._draw_starts)))
        return _sample_within_strata(self._peaks_by_stratum.copy(), self._draw_starts, self._draw_stops, uniforms)

    def _estimate_bin_means(self, rng: np.random.Generator, n_sets: int) -> np.ndarray:
        """Return the (n_bins, n_tissues) mean locus score under the null."""
        loci, _ = merge_loci(self._peak_genes, self._sample_peak_sets(rng, n_sets))
        codes, unique_loci = self._scorer.factorize_loci(loci)
        scores = self._scorer.score_loci(unique_loci)[codes]
        bins = _bin_loci(loci, self._max_bin)
        return np.array([scores[_select_nearest_bin(bins, index)].mean(axis=0) for index in range(self._max_bin + 1)])

    def _compute_statistics(self, peak_sets: np.ndarray) -> np.ndarray:
        loci, set_offsets = merge_loci(self._peak_genes, peak_sets)
        codes, unique_loci = self._scorer.factorize_loci(loci)
        centered_scores = self._scorer.score_loci(unique_loci) - self._bin_means[_bin_loci(unique_loci, self._max_bin)]
        return _sum_segments(centered_scores, codes, set_offsets) / np.sqrt(np.diff(set_offsets))[:, None]


class LocusNull:
    """SNPsea's null: for each of ``loci``, one of ``null_loci`` with the same gene count, sampled with replacement.

    The statistic is the sum of the locus scores.
    """

    def __init__(
        self, scorer: LocusScorer, loci: sp.csr_matrix, null_loci: sp.csr_matrix, parameters: GenomeParameters
    ) -> None:
        self._n_loci = loci.shape[0]
        self._null_scores = scorer.score_loci(null_loci)
        null_bins = _bin_loci(null_loci, parameters.max_gene_count_bin)
        bin_counts = np.bincount(_bin_loci(loci, parameters.max_gene_count_bin))
        self._pools = [
            (_select_nearest_bin(null_bins, index), count) for index, count in enumerate(bin_counts) if count
        ]
        self.observed = scorer.score_loci(loci).sum(axis=0)

    def sample_statistics(self, rng: np.random.Generator, n_sets: int) -> np.ndarray:
        sampled_loci = np.hstack([rng.choice(pool, (n_sets, count)) for pool, count in self._pools])  # (n_sets, n_loci)
        return _sum_segments(self._null_scores, sampled_loci.ravel(), np.arange(n_sets + 1) * self._n_loci)


def _bin_loci(loci: sp.csr_matrix, max_bin: int) -> np.ndarray:
    return np.minimum(count_genes(loci), max_bin)


def _select_nearest_bin(bins: np.ndarray, target_bin: int) -> np.ndarray:
    """Return the indices of the loci in ``target_bin`` or, if it is empty, in the nearest non-empty bins."""
    distances = np.abs(bins - target_bin)
    return np.flatnonzero(distances == distances.min())


def _sum_segments(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return ``values[indices[offsets[i] : offsets[i + 1]]].sum(axis=0)`` for each ``i``."""
    return make_csr_unchecked(np.ones(len(indices)), indices, offsets, len(values)) @ values


@jit
def _sample_within_strata(
    population: np.ndarray, draw_starts: np.ndarray, draw_stops: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Sample without replacement by a partial Fisher-Yates shuffle of ``population``, once per row of ``uniforms``."""
    samples = np.empty(uniforms.shape, np.uint32)
    for set_index in range(len(uniforms)):
        for draw in range(len(draw_starts)):
            index = np.uint32(draw_starts[draw])
            swap_index = index + np.uint32(uniforms[set_index, draw] * (draw_stops[draw] - draw_starts[draw]))
            population[index], population[swap_index] = population[swap_index], population[index]
            samples[set_index, draw] = population[index]
    return samples
