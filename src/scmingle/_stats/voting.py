"""Majority voting within clusters."""

import numpy as np
import pandas as pd


def compute_majority_vote(labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Replace each label by the most frequent label in its cluster; ties go to the smallest label.

    A row whose label or cluster is -1 does not vote, and retains its label.

    >>> compute_majority_vote(np.array([0, 1, 1, -1, 2]), np.array([0, 0, 0, 0, -1])).tolist()
    [1, 1, 1, -1, 2]
    """
    is_valid = (labels >= 0) & (clusters >= 0)
    votes = pd.DataFrame({"cluster": clusters[is_valid], "label": labels[is_valid]})
    vote_counts = votes.groupby(["cluster", "label"]).size().sort_values(ascending=False, kind="stable")
    majority_labels = vote_counts.reset_index().groupby("cluster")["label"].first()
    voted_labels = labels.copy()
    voted_labels[is_valid] = majority_labels.loc[clusters[is_valid]]
    return voted_labels
