"""Derive group memberships from predictions or topic proportions, and score the groups' specific peaks."""

import numpy as np
import scipy.sparse as sp

from .._backend.modality import Modality
from .parameters import DEFAULT_SPECIFICITY_PARAMETERS, SpecificityParameters
from .specificity import GroupedCounts, aggregate_by_group, score_specificity


def score_predicted_groups(
    query: Modality,
    probabilities: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    reference_counts: GroupedCounts | None = None,
    reference_labels: np.ndarray | None = None,
    parameters: SpecificityParameters = DEFAULT_SPECIFICITY_PARAMETERS,
) -> sp.csr_matrix:
    """Return the specificity scores of the types and then of the novel groups, as features x groups.

    A cell contributes to each type by its ``probabilities`` (cells x types). Its prediction was computed from the same
    peaks, so hard assignments would yield specific peaks even for spurious types, whereas sums weighted by calibrated
    probabilities are unbiased. Two kinds of cell get a hard assignment: those whose entry in ``groups`` is a novel
    group, and those that are also in the reference, whose entry in ``reference_labels`` is not -1.
    """
    n_types = probabilities.shape[1]
    novel_padding = (0, n_groups - n_types)
    memberships = np.pad(np.nan_to_num(probabilities.astype(np.float32)), ((0, 0), novel_padding))
    hard_labels = np.where(groups >= n_types, groups, -1)
    if reference_labels is not None:
        hard_labels = np.where(reference_labels >= 0, reference_labels, hard_labels)
    has_hard_label = hard_labels >= 0
    memberships[has_hard_label] = encode_memberships(hard_labels[has_hard_label], n_groups)

    query_counts, dispersions = aggregate_by_group(query, memberships)
    studies = [query_counts]
    if reference_counts is not None:
        padded_sums = np.pad(reference_counts.sums, ((0, 0), novel_padding))
        studies.append(GroupedCounts(padded_sums, np.pad(reference_counts.n_cells, novel_padding)))
    return score_specificity(studies, dispersions, parameters).tocsr()


def score_topic_peaks(
    modality: Modality,
    theta: np.ndarray,
    has_result: np.ndarray,
    parameters: SpecificityParameters = DEFAULT_SPECIFICITY_PARAMETERS,
) -> sp.csc_matrix:
    """Return the specificity scores of the topics, as features x topics.

    ``theta`` holds the topic proportions of the cells in the mask ``has_result``. Each cell is assigned to the topic
    with the highest z-score. The counts are tested rather than the fitted peak rates, which overfit noise.
    """
    z_scores = (theta - theta.mean(axis=0)) / (theta.std(axis=0) + 1e-9)
    dominant_topics = np.full(len(has_result), -1)
    dominant_topics[has_result] = z_scores.argmax(axis=1)
    topic_counts, dispersions = aggregate_by_group(modality, encode_memberships(dominant_topics, theta.shape[1]))
    return score_specificity([topic_counts], dispersions, parameters)


def encode_memberships(labels: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the one-hot encoding, as cells x groups. A label outside ``range(n_groups)`` yields a row of zeros."""
    return (labels[:, None] == np.arange(n_groups)).astype(np.float32)
