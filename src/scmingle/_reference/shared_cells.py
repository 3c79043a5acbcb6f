"""Find the query cells that are also in the reference, and subtract them from its sums."""

import numpy as np
import pandas as pd

from .._backend.hashing import hash_rows
from .._backend.modality import Modality
from .._genome.names import find_first_indices
from .._markers.specificity import GroupedCounts
from .feature_alignment import AlignedData
from .summary import ModalitySummary, ReferenceSummary


def exclude_shared_cells(
    summary: ReferenceSummary, reference: ModalitySummary, query: Modality, query_hashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the reference cells that are neither in the reference's sample nor in the query, as features x types.

    Also return the indices of the query cells that are in the reference's sample. The caller adds those to the
    query's sample, in which the classifier detects them as duplicates.
    """
    unsampled_sums = reference.subtract_sampled_cells(summary.sampled_types)
    shared_types = _look_up_types(summary, reference, query_hashes)
    if (shared_types < 0).all():
        return unsampled_sums, np.arange(0)
    sampled_hashes = hash_rows(reference.sampled_counts, reference.is_binary)
    is_in_sample = (shared_types >= 0) & np.isin(query_hashes, sampled_hashes)
    unsampled_types = np.where(is_in_sample, -1, shared_types)
    return _subtract_query_cells(unsampled_sums, query, unsampled_types), np.flatnonzero(is_in_sample)


def aggregate_reference(aligned: AlignedData) -> tuple[GroupedCounts, np.ndarray]:
    """Sum the reference cells that are not in the query by type, on the query's original features.

    Also return each query cell's type in the reference, or -1 if it is not there. ``aligned`` has one modality.
    """
    summary = aligned.summary
    (reference,) = summary.modalities
    (query,) = aligned.modalities
    shared_types = _look_up_types(summary, reference, query.compute_statistics().hashes)
    sums = reference.sums
    if (shared_types >= 0).any():
        sums = _subtract_query_cells(sums, query, shared_types)
    # Duplicates have been subtracted from the sums, so the number of cells is estimated from the mean depth.
    mean_depths = reference.sum_sampled_cells(summary.sampled_types).sum(axis=0) / np.bincount(summary.sampled_types)
    return GroupedCounts(aligned.feature_maps[0].query_weights @ sums, sums.sum(axis=0) / mean_depths), shared_types


def _look_up_types(summary: ReferenceSummary, reference: ModalitySummary, query_hashes: np.ndarray) -> np.ndarray:
    """Return each query cell's type in the reference; -1 if it is absent, empty or a duplicate of an earlier cell."""
    reference_indices = find_first_indices(pd.Index(query_hashes), pd.Index(reference.hashes))
    is_shared = (reference_indices >= 0) & (query_hashes != 0) & ~pd.Index(query_hashes).duplicated()
    return np.where(is_shared, summary.all_labels.codes[reference_indices], -1)


def _subtract_query_cells(sums: np.ndarray, query: Modality, query_types: np.ndarray) -> np.ndarray:
    return np.maximum(sums - query.compute_statistics(query_types, sums.shape[1]).sums, 0)
