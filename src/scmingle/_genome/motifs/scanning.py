"""Scan sequences for motif matches with FIMO."""

from collections.abc import Callable, Sequence

import numba
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._runtime.reporting import track_progress
from ..._runtime.threads import get_thread_count

_BASE_BATCH_SIZE = 4_000_000
_ONE_HOT_BY_BYTE = (np.arange(256) == np.frombuffer(b"ACGT", np.uint8)[:, None]).astype(np.int8)  # (4, 256)


def scan_motifs(
    fimo: Callable[..., list[pd.DataFrame]],
    motifs: Sequence[np.ndarray],
    sequences: Sequence[str],
    max_p: float,
    n_jobs: int | None,
) -> sp.csr_matrix:
    """Return a boolean (n_sequences, n_motifs) matrix that indicates a match on either strand.

    ``fimo`` is ``memelite.fimo``, and each motif is a (4, width) matrix of base probabilities.
    """
    # The smallest attainable p-value is 4^-width. If that exceeds max_p, a perfect match is accepted.
    thresholds = np.array([max(max_p, 1.01 / 4 ** motif.shape[1]) for motif in motifs])
    batch_indices = np.cumsum([len(sequence) for sequence in sequences]) // _BASE_BATCH_SIZE
    batches = np.split(np.arange(len(sequences)), np.flatnonzero(np.diff(batch_indices)) + 1)
    previous_thread_count = numba.get_num_threads()
    numba.set_num_threads(min(get_thread_count(n_jobs), previous_thread_count))
    try:
        match_blocks = [
            _scan_batch(fimo, motifs, thresholds, [sequences[row] for row in rows.tolist()])
            for rows in track_progress(batches, "Scanning for motifs")
        ]
    finally:
        numba.set_num_threads(previous_thread_count)
    return sp.vstack(match_blocks, "csr")


def _scan_batch(
    fimo: Callable[..., list[pd.DataFrame]], motifs: Sequence[np.ndarray], thresholds: np.ndarray, sequences: list[str]
) -> sp.csr_matrix:
    """Scan the concatenation of the sequences, which differ in length, and discard matches that span a boundary."""
    base_codes = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
    one_hot = _ONE_HOT_BY_BYTE[:, base_codes][None]  # (1, 4, n_bases)
    sequence_of_base = np.repeat(np.arange(len(sequences), dtype=np.int32), [len(sequence) for sequence in sequences])
    has_match = np.zeros((len(motifs), len(sequences)), bool)
    for threshold in np.unique(thresholds):
        motif_indices = np.flatnonzero(thresholds == threshold).tolist()
        hit_tables = fimo({str(index): motifs[index] for index in motif_indices}, one_hot, threshold=float(threshold))
        for motif_index, hits in zip(motif_indices, hit_tables, strict=True):
            start_sequences = sequence_of_base[hits["start"].to_numpy(int)]
            end_sequences = sequence_of_base[hits["end"].to_numpy(int) - 1]
            has_match[motif_index, start_sequences[start_sequences == end_sequences]] = True
    return sp.csr_matrix(has_match.T)
