"""The joint embedding of reference and query in discriminant space: batch shift and self-training."""

from typing import NamedTuple

import numpy as np

from ..._stats.groups import compute_group_means, get_group_indices
from ..._stats.medians import compute_geometric_median
from ..parameters import AnnotationParameters
from .discriminant import (
    Discriminant,
    compute_scaled_likelihoods,
    estimate_class_priors,
    fit_discriminant_leave_one_out,
)

_N_WEISZFELD_ITERATIONS = 20
_WEISZFELD_EPSILON = 1e-3
_N_LINE_SEARCH_POINTS = 5


class DiscriminantEmbedding(NamedTuple):
    """The leave-one-out embedding of the sampled cells, and the transform for other query cells."""

    reference: np.ndarray
    query: np.ndarray
    discriminant: Discriminant
    batch_offsets: np.ndarray
    """Batches x features: the batch effect that is subtracted from the query."""

    def transform(self, features: np.ndarray, batches: np.ndarray) -> np.ndarray:
        return self.discriminant.transform(features - self.batch_offsets[batches])


def fit_embedding(
    features: np.ndarray,
    precision: np.ndarray,
    representatives: np.ndarray,
    reference_labels: np.ndarray,
    anchor_labels: np.ndarray,
    batches: np.ndarray,
    n_batches: int,
    parameters: AnnotationParameters,
) -> DiscriminantEmbedding:
    """Fit the discriminant on the reference, and shift each query batch so that its anchors align with their types.

    The first three arrays have the reference's rows and then the query's. ``anchor_labels`` is the type that matches
    each query cell's cluster, or -1.
    """
    n_reference = len(reference_labels)
    labels = np.append(reference_labels, np.full(len(anchor_labels), -1))
    discriminant, embedding = fit_discriminant_leave_one_out(
        features, labels, precision * (labels >= 0), representatives, parameters.min_covariance_shrinkage
    )
    query = embedding[n_reference:]
    query_precision = precision[n_reference:]
    centroids = discriminant.centroids
    shifts = np.zeros((n_batches, embedding.shape[1]), np.float32)
    if parameters.use_batch_shift:
        shifts += _estimate_batch_shift(query, anchor_labels, query_precision, centroids, parameters)
        if n_batches > 1:
            for batch, rows in enumerate(get_group_indices(batches, n_batches)):
                shifts[batch] += _estimate_batch_shift(
                    query[rows] - shifts[batch], anchor_labels[rows], query_precision[rows], centroids, parameters
                )
    query -= shifts[batches]
    batch_offsets = np.linalg.solve(discriminant.whitening.T, shifts.T).T
    return DiscriminantEmbedding(embedding[:n_reference], query, discriminant, batch_offsets)


def _estimate_batch_shift(
    embedding: np.ndarray,
    labels: np.ndarray,
    precision: np.ndarray,
    centroids: np.ndarray,
    parameters: AnnotationParameters,
) -> np.ndarray:
    """Estimate the displacement from the reference ``centroids`` that is common to the types.

    The geometric median over types is robust to a type-specific effect. The zero vector is included as a point of
    weight 1, so a query with one or two types is shifted little or not at all.
    """
    n_types, n_dimensions = centroids.shape
    type_sizes = np.bincount(labels + 1, minlength=n_types + 1)[1:]
    is_included = type_sizes >= parameters.min_shift_cells
    type_sizes = type_sizes[is_included]
    displacements = (compute_group_means(embedding, labels, n_types, precision) - centroids)[is_included]
    shift, coefficients = compute_geometric_median(
        np.vstack([np.zeros(n_dimensions), displacements]),
        np.append(1, type_sizes / (type_sizes + parameters.shift_half_weight_cells)),
        _N_WEISZFELD_ITERATIONS,
        _WEISZFELD_EPSILON,
    )
    shift = _apply_james_stein_shrinkage(shift, 2 * n_dimensions * coefficients[1:] ** 2 @ (1 / type_sizes))

    # A mixed cluster lies between its types, which is not a batch effect. Subtracting that displacement lowers the
    # likelihood, so a line search between zero and the estimate rejects it.
    is_anchor = labels >= 0

    def compute_shifted_log_likelihood(candidate: np.ndarray) -> float:
        return _compute_mixture_log_likelihood(embedding[is_anchor] - candidate, precision[is_anchor], centroids)

    candidates = np.linspace(0, 1, _N_LINE_SEARCH_POINTS, dtype=np.float32)[:, None] * shift
    return max(candidates, key=compute_shifted_log_likelihood)


def _compute_mixture_log_likelihood(embedding: np.ndarray, precision: np.ndarray, centroids: np.ndarray) -> float:
    """Return the log likelihood of the cells under a mixture of the types, with fitted mixture weights."""
    likelihoods, log_scales = compute_scaled_likelihoods(embedding, precision, centroids)
    log_likelihoods = np.log(likelihoods @ estimate_class_priors(likelihoods)) + log_scales
    return float(np.sum(log_likelihoods - 0.5 * precision * (embedding**2).sum(axis=1), dtype=float))


def _apply_james_stein_shrinkage(displacements: np.ndarray, null_squared_norms: np.ndarray) -> np.ndarray:
    """Return ``d * max(1 - null_squared_norms / |d|^2, 0)``, which removes the expected effect of sampling noise."""
    factors = np.maximum(1 - null_squared_norms / np.maximum((displacements**2).sum(axis=-1), 1e-9), 0)
    return (displacements * factors[..., None]).astype(np.float32)


def refit_with_pseudo_labels(
    initial_embedding: DiscriminantEmbedding,
    features: np.ndarray,
    precision: np.ndarray,
    representatives: np.ndarray,
    reference_labels: np.ndarray,
    smoothed_query: np.ndarray,
    is_known: np.ndarray,
    batches: np.ndarray,
    parameters: AnnotationParameters,
) -> DiscriminantEmbedding:
    """Refit the discriminant with the ``is_known`` query cells, labelled by their position in ``smoothed_query``.

    This is self-training. Each type then has cells of both data sets, so the directions in which those differ become
    within-type variance. ``features``, ``precision`` and ``representatives`` are as in ``fit_embedding``.
    """
    n_reference = len(reference_labels)
    initial_discriminant = initial_embedding.discriminant
    n_types = len(initial_discriminant.centroids)
    prior_exponent = parameters.pseudo_label_prior_exponent
    reference_predictions = initial_discriminant.predict(initial_embedding.reference, prior_exponent)
    pseudo_labels = initial_discriminant.predict(smoothed_query, prior_exponent)
    weights = precision * np.append(np.ones(n_reference), is_known).astype(np.float32)
    discriminant, embedding = fit_discriminant_leave_one_out(
        np.vstack([features[:n_reference], features[n_reference:] - initial_embedding.batch_offsets[batches]]),
        np.append(reference_labels, pseudo_labels),
        weights,
        representatives,
        parameters.min_covariance_shrinkage,
    )
    reference, query = np.split(embedding, [n_reference])
    reference_weights, query_weights = np.split(weights, [n_reference])

    # The classifier is trained on reference cells only, so these are moved to the query's centroids. Hard assignment
    # biases the centroids of overlapping types. Use predicted labels in both data sets, so that the bias cancels.
    query_centroids = compute_group_means(query, pseudo_labels, n_types, query_weights)
    displacements = query_centroids - compute_group_means(reference, reference_predictions, n_types, reference_weights)
    reference_sizes = np.bincount(reference_predictions, reference_weights, n_types) + 1e-9
    query_sizes = np.bincount(pseudo_labels, query_weights, n_types) + 1e-9
    null_squared_norms = embedding.shape[1] * (1 / reference_sizes + 1 / query_sizes)
    batch_effects = _apply_james_stein_shrinkage(displacements, null_squared_norms)
    # The remainder is sampling noise. For a type with few reference cells it is mostly the reference's, and is removed.
    small_size = parameters.small_type_cells
    noise_weights = query_sizes / (query_sizes + reference_sizes) * small_size / (small_size + reference_sizes)
    corrections = batch_effects + noise_weights[:, None] * (displacements - batch_effects)
    reference += corrections.astype(np.float32)[reference_labels]
    return DiscriminantEmbedding(reference, query, discriminant, initial_embedding.batch_offsets)
