"""The entropies by which the LDA paper scores a clustering."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import entropy
from sklearn.metrics.cluster import contingency_matrix

from .._data.labels import encode_labels


def eca(truth: ArrayLike, clusters: ArrayLike) -> float:
    """Compute the entropy of cluster accuracy: the mean, over clusters, of the entropy of the true labels in each.

    It is 0 when no cluster mixes cell types, and grows with too few clusters.

    Parameters
    ----------
    truth, clusters
        One label for each cell, paired by position. Cells with a missing value in either are excluded.

    Returns
    -------
    The entropy in nats.

    Examples
    --------
    >>> import scmingle as sm
    >>> round(sm.metrics.eca(["B", "B", "T", "NK"], [1, 1, 2, 2]), 3)
    0.347
    """
    return float(entropy(_build_contingency_table(truth, clusters), axis=0).mean())


def ecp(truth: ArrayLike, clusters: ArrayLike) -> float:
    """Compute the entropy of cluster purity: the mean, over true types, of the entropy of the clusters in each.

    It is 0 when no type is split, and grows with too many clusters.

    Parameters
    ----------
    truth, clusters
        One label for each cell, paired by position. Cells with a missing value in either are excluded.

    Returns
    -------
    The entropy in nats.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.metrics.ecp(["B", "B", "T", "NK"], [1, 1, 2, 2])
    0.0
    """
    return float(entropy(_build_contingency_table(truth, clusters), axis=1).mean())


def _build_contingency_table(truth: ArrayLike, clusters: ArrayLike) -> np.ndarray:
    """Count the cells by true label (rows) and cluster (columns)."""
    true_codes = encode_labels(pd.Series(truth)).codes
    cluster_codes = encode_labels(pd.Series(clusters)).codes
    if len(true_codes) != len(cluster_codes):
        raise ValueError(
            f"truth and clusters must have equal lengths; got {len(true_codes)} true labels but "
            f"{len(cluster_codes)} cluster labels."
        )
    is_complete = (true_codes >= 0) & (cluster_codes >= 0)
    if not is_complete.any():
        raise ValueError("No cell has a label in both truth and clusters.")
    return contingency_matrix(true_codes[is_complete], cluster_codes[is_complete])
