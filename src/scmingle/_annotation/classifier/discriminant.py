"""Fisher's linear discriminant: a space in which each type is modelled as a Gaussian with identity covariance."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._stats.groups import compute_group_means

MIN_EXPONENT = -40
"""The lower bound on arguments of ``exp``, which keeps float32 results from underflowing."""


class Discriminant(NamedTuple):
    """An affine map that whitens the within-type covariance."""

    origin: np.ndarray
    whitening: np.ndarray
    centroids: np.ndarray
    """Types x dimensions, in the whitened space."""
    shrinkage: float
    """The weight of the diagonal in the covariance."""

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, min_shrinkage: float) -> Discriminant:
        """Fit on the cells with positive ``weights``, which must sum to 1."""
        means = compute_group_means(features, labels, labels.max() + 1, weights).astype(np.float32)
        residuals = (features - means[labels]) * np.sqrt(weights, dtype=np.float32)[:, None]
        covariance = (residuals.T @ residuals).astype(np.float64)
        # With few cells the estimate is noisy, so it is regularized more by its diagonal and by the total variance.
        degrees_of_freedom = max(int(np.count_nonzero(weights)) - len(means), 0)
        shrinkage = max(min_shrinkage, len(covariance) / (len(covariance) + 2 * degrees_of_freedom))
        min_variances = features.var(axis=0) / (1 + degrees_of_freedom) ** 2 + 1e-8
        covariance = (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + min_variances)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        whitening = (eigenvectors / np.sqrt(eigenvalues)).astype(np.float32)
        origin = means.mean(axis=0)
        return cls(origin, whitening, (means - origin) @ whitening, shrinkage)

    def transform(self, features: np.ndarray) -> np.ndarray:
        return (features - self.origin) @ self.whitening

    def predict(self, embedding: np.ndarray, prior_exponent: float) -> np.ndarray:
        """Return the most probable label of each cell, with class priors that are estimated from these cells."""
        log_likelihoods = compute_class_log_likelihoods(embedding, self.centroids)
        priors = estimate_class_priors(softmax(log_likelihoods, axis=1))
        return (log_likelihoods + prior_exponent * np.log(priors)).argmax(axis=1)


def fit_discriminant_leave_one_out(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, representatives: np.ndarray, min_shrinkage: float
) -> tuple[Discriminant, np.ndarray]:
    """Fit on the cells with positive ``weights``. Return the discriminant and every cell's leave-one-out embedding.

    Training cells lie too close to their centroid. A classifier fitted on them would be overconfident, and ordinary
    query cells would appear to be outliers. A duplicate cell receives the correction of its representative.
    """
    weights = weights * (representatives == np.arange(len(labels)))
    weights = weights / weights.sum()
    discriminant = Discriminant.fit(features, labels, weights, min_shrinkage)
    embedding = discriminant.transform(features)
    correction = _compute_leave_one_out_correction(
        embedding, discriminant.centroids, labels, weights, discriminant.shrinkage
    )
    return discriminant, embedding + correction[representatives] @ np.linalg.pinv(discriminant.centroids, 1e-4).T


def _compute_leave_one_out_correction(
    embedding: np.ndarray, centroids: np.ndarray, labels: np.ndarray, weights: np.ndarray, shrinkage: float
) -> np.ndarray:
    """Return cells x types: the change in log likelihood on removing a cell from its centroid and the covariance."""
    remaining_weights = np.bincount(labels + 1, weights, len(centroids) + 1)[labels + 1] - weights
    weights = np.where(remaining_weights > 1e-6 * weights, weights, 0)  # The only cell of a type cannot be removed.
    # Removing a cell from its centroid multiplies its residual r by this factor.
    residual_scales = 1 + weights / np.maximum(remaining_weights, 1e-30)
    label_entries = (np.arange(len(labels)), labels)
    residuals = embedding - centroids[labels]
    squared_norms = (residuals**2).sum(axis=1)
    # inner_products[i, k] = r_i @ (x_i - centroid_k)
    inner_products = (residuals * embedding).sum(axis=1, keepdims=True) - residuals @ centroids.T
    inner_products[label_entries] *= residual_scales
    # The covariance becomes I - a r r^T, with the inverse I + a r r^T / (1 - a |r|^2) by the Sherman-Morrison formula.
    downdate_weights = (1 - shrinkage) * weights * residual_scales
    inverse_weights = downdate_weights / np.maximum(1 - downdate_weights * squared_norms, 1e-3)
    correction = -0.5 * inverse_weights[:, None] * inner_products**2
    correction[label_entries] -= 0.5 * (residual_scales**2 - 1) * squared_norms
    return (correction - correction.mean(axis=1, keepdims=True)).astype(np.float32)


def compute_class_log_likelihoods(embedding: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return cells x types: ``-|x - centroid|^2 / 2``, without the term ``-|x|^2 / 2`` that all types share."""
    return embedding @ centroids.T - 0.5 * (centroids**2).sum(axis=1)


def compute_scaled_likelihoods(
    embedding: np.ndarray, precision: np.ndarray, centroids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the likelihoods at each cell's ``precision`` divided by their row maximum, and the log of that maximum."""
    log_likelihoods = compute_class_log_likelihoods(embedding, centroids) * precision[:, None]
    log_scales = log_likelihoods.max(axis=1)
    return np.exp(np.maximum(log_likelihoods - log_scales[:, None], MIN_EXPONENT)), log_scales


def estimate_class_priors(
    likelihoods: np.ndarray,
    row_weights: np.ndarray | float = 1.0,
    pseudocounts: np.ndarray | float = 0.5,
    n_iterations: int = 20,
) -> np.ndarray:
    """Estimate the mixture weights of the types by EM, from ``likelihoods`` (observations x types)."""
    n_types = likelihoods.shape[1]
    priors = np.full(n_types, 1 / n_types, likelihoods.dtype)
    for _ in range(n_iterations):
        expected_counts = priors * ((row_weights / (likelihoods @ priors)) @ likelihoods) + pseudocounts
        priors = (expected_counts / expected_counts.sum()).astype(likelihoods.dtype)
    return priors


def compute_output_axes(centroids: np.ndarray, embedding: np.ndarray, min_dimensions: int) -> np.ndarray:
    """Return orthonormal columns: the between-type axes, then the principal axes of their orthogonal complement."""
    n_types = len(centroids)
    basis = np.linalg.svd(centroids)[2].T
    between_type_axes = basis[:, : n_types - 1]
    complement = basis[:, n_types - 1 :]
    residuals = embedding @ complement
    principal_axes = complement @ np.linalg.eigh(residuals.T @ residuals)[1][:, ::-1]
    return np.hstack([between_type_axes, principal_axes])[:, : max(min_dimensions, n_types)].astype(np.float32)
