"""The range of the eigenvalues that noise alone produces in a sample covariance matrix (Marchenko and Pastur, 1967)."""

import numpy as np

_N_GRID_POINTS = 10


def compute_spectrum_edges(aspect_ratio: float) -> tuple[float, float]:
    """Return the lower and upper edge for features of unit variance: ``(1 -/+ sqrt(aspect_ratio))**2``.

    ``aspect_ratio`` is the number of features over the number of samples. From 1 upwards, the lower edge is 0.
    """
    radius = np.sqrt(aspect_ratio)
    return float(max(1 - radius, 0) ** 2), float((1 + radius) ** 2)


def compute_heteroscedastic_edge(variances: np.ndarray, n_samples: int) -> float:
    """Return the upper edge for the Gram matrix ``X @ X.T`` of independent features with unequal ``variances``.

    The edge is the minimum of ``1 / t + sum(v / (1 - n_samples * v * t))`` over ``0 < t < 1 / (n_samples * max(v))``
    (Silverstein and Choi, 1995). The minimum is taken on a grid, so the result is a slight overestimate.
    """
    grid = np.linspace(0.05, 0.95, _N_GRID_POINTS)[:, None] / (n_samples * variances.max())
    return float((1 / grid[:, 0] + (variances / (1 - n_samples * variances * grid)).sum(axis=1)).min())
