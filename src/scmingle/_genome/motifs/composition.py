"""The base composition of peak sequences, and the CpG test for an assembly mismatch."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..intervals import shift_intervals
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters

_MAX_CPG_TEST_PEAKS = 5000


def count_kmers(sequences: Sequence[str], kmers: Sequence[str]) -> np.ndarray:
    """Return the total number of occurrences of ``kmers`` in each sequence."""
    return np.array([sum(map(sequence.count, kmers)) for sequence in sequences], float)


def count_called_bases(sequences: Sequence[str]) -> np.ndarray:
    """Return the number of bases in each sequence that are A, C, G or T."""
    return count_kmers(sequences, ["A", "C", "G", "T"])


def select_cpg_controls(
    peaks: pd.DataFrame, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> tuple[slice, pd.DataFrame]:
    """Return a systematic sample of the rows of ``peaks``, and a shifted control region for each sampled peak."""
    sampled_rows = slice(None, None, len(peaks) // _MAX_CPG_TEST_PEAKS + 1)
    return sampled_rows, shift_intervals(peaks[sampled_rows], parameters.cpg_control_shift)


def detect_null_cpg_enrichment(
    peak_sequences: Sequence[str],
    control_sequences: Sequence[str],
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> float | None:
    """Return the ratio of the CpG rates of peaks and paired controls, if it is significantly below open chromatin's.

    Return ``None`` otherwise, or if there are too few peaks or the genome is not CpG-depleted.
    """
    peak_lengths = count_called_bases(peak_sequences)
    control_lengths = count_called_bases(control_sequences)
    is_valid = (peak_lengths > 0) & (control_lengths > 0)
    if is_valid.sum() < parameters.min_cpg_test_peaks:
        return None
    peak_rates = count_kmers(peak_sequences, ["CG"])[is_valid] / peak_lengths[is_valid]
    control_rates = count_kmers(control_sequences, ["CG"])[is_valid] / control_lengths[is_valid]
    control_mean = control_rates.mean()

    # For independent bases, the CpG rate is (gc_fraction / 2)^2.
    gc_fraction = count_kmers(control_sequences, ["C", "G"]).sum() / control_lengths.sum()
    is_cpg_depleted = control_mean < parameters.max_cpg_observed_to_expected * (gc_fraction / 2) ** 2
    upper_confidence_bound = peak_rates.mean() + 2 * (peak_rates - control_rates).std() / np.sqrt(len(peak_rates))
    if is_cpg_depleted and upper_confidence_bound < parameters.min_cpg_enrichment * control_mean:
        return float(peak_rates.mean() / control_mean)
    return None
