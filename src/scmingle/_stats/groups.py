"""Means, indices and samples of rows by group."""

import numpy as np
import scipy.sparse as sp


def compute_group_means(
    points: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the groups x columns weighted means of dense rows, with zeros for an empty group. Group -1 is skipped."""
    weights = (groups >= 0) * (np.float32(1) if weights is None else weights)
    groups = np.maximum(groups, 0)
    normalized_weights = weights / np.maximum(np.bincount(groups, weights, n_groups), 1e-12)[groups]
    indptr = np.arange(len(groups) + 1)
    membership = sp.csc_matrix((normalized_weights, groups, indptr), (n_groups, len(groups)), points.dtype)
    membership.eliminate_zeros()  # Skipped rows may contain NaN.
    return membership @ points


def get_group_indices(groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """Return the row indices of each group. ``groups`` has one label for each row, or is rows x k for several."""
    row_indices = np.argsort(groups.astype(np.min_scalar_type(n_groups)), axis=None, kind="stable")
    row_indices //= groups.size // len(groups)
    return np.split(row_indices, np.cumsum(np.bincount(groups.ravel(), minlength=n_groups))[:-1])


def sample_rows_stratified(n_rows: int, max_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return all row indices, or a random one from each of ``max_rows`` equal intervals.

    In a file that is sorted by cell type, this preserves the proportions of the types.
    """
    if n_rows <= max_rows:
        return np.arange(n_rows)
    edges = np.arange(max_rows + 1) * n_rows // max_rows
    return rng.integers(edges[:-1], edges[1:])
