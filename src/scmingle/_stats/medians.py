"""Weighted and geometric medians."""

import numpy as np


def compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the smallest value at which the cumulative weight reaches half of the total; 0 if that total is 0."""
    if not weights.any():
        return 0.0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def compute_size_weighted_median(sizes: np.ndarray) -> float:
    """Return the median of ``sizes`` weighted by themselves, which near-empty cells or tiles cannot lower."""
    return compute_weighted_median(sizes, sizes)


def compute_geometric_median(
    points: np.ndarray, weights: np.ndarray, n_iterations: int, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run Weiszfeld's iteration from the weighted mean of the rows of ``points``.

    Each iteration weights point ``i`` by ``weights[i] / (|points[i] - median| + epsilon)``. Return the median, and the
    normalized weights of which it is the mean.
    """
    coefficients = weights / weights.sum()
    median = coefficients @ points
    for _ in range(n_iterations):
        coefficients = weights / (np.linalg.norm(points - median, axis=1) + epsilon)
        coefficients /= coefficients.sum()
        median = coefficients @ points
    return median, coefficients
