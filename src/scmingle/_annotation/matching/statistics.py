"""Statistics of the similarity between query groups and reference types, for peaks, genes or peaks against genes.

Profiles are first variance-stabilized. A smooth function of each feature's mean in the reference is then regressed out
of all of them, which removes the constitutive promoters and housekeeping genes that dominate a plain cosine. A type's
*signature* is its residual minus the mean over types.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth
from scipy.optimize import nnls

from ..._stats.medians import compute_size_weighted_median
from ..parameters import AnnotationParameters
from .batch_effect import GroupDistances, compare_residuals
from .pseudobulk import InnerProducts, Pseudobulks, compute_log_cosine_distances, iterate_feature_batches

type PairKind = Literal["peaks", "genes", "peaks_from_genes"]


class ReferenceProfiles(NamedTuple):
    """The reference's types, and how the query's features map to the reference's."""

    kind: PairKind
    pseudobulks: Pseudobulks
    query_weights: sp.csr_matrix | None
    """Query features x reference features, or ``None`` if they are the same."""


class PairStatistics(NamedTuple):
    """Arrays of query groups x reference types, unless stated otherwise."""

    kind: PairKind
    correlations: np.ndarray
    """With the signatures, after the query is centered on its matched groups and the reference on their types."""
    uncentered_correlations: np.ndarray
    """Without that centering, so independent of the query's composition but subject to the platform effect."""
    slopes: np.ndarray
    """Of the regression of a centered profile on a centered signature."""
    distances: np.ndarray
    """``-log(cosine)`` of the whole profiles. Across modalities, where that has no meaning, 0."""
    batch_distances: np.ndarray
    """For each group, the part of its distance that it shares with a group of another type."""
    residual_ratios: np.ndarray
    """For each group, the signal-to-noise ratio of its residual from the nearest mixture of types."""
    profile_reliabilities: np.ndarray
    """For each group, the fraction of its profile's squared norm that is signal."""
    centered_reliabilities: np.ndarray
    """The same for its centered residual."""
    type_reliabilities: np.ndarray
    """The same for each type's signature."""
    log_shared_fractions: np.ndarray
    """For each group of peaks, the log fraction of its counts that are in the reference's features; otherwise 0."""
    group_sizes: np.ndarray
    smoothed_sizes: np.ndarray
    """The number of cells in each group's profile after kernel smoothing."""
    heterogeneity: float
    """The fraction of the variance of the query's residuals that lies between its groups."""
    n_features: int


def compute_upper_quantile(values: np.ndarray, group_sizes: np.ndarray, quantile: float) -> float:
    """Return a quantile over groups, which are weighted by the square root of their size."""
    return float(np.quantile(values, quantile, weights=np.sqrt(group_sizes), method="inverted_cdf"))


def compare_profiles(
    query: Pseudobulks,
    reference: ReferenceProfiles,
    kernel_weights: np.ndarray,
    parameters: AnnotationParameters,
    total_depths: np.ndarray | None = None,
) -> PairStatistics:
    """Compare the query's groups, smoothed by ``kernel_weights`` (groups x groups), with the reference's types.

    ``total_depths`` is each group's depth on all of its features, if ``query`` holds only the shared ones.
    """
    if total_depths is None:
        total_depths = query.half_sums.sum(axis=(0, 2), dtype=float)
    query, peak_weight_sums = _map_to_reference_features(query, reference, parameters)
    shared_depths = query.half_sums.sum(axis=(0, 2), dtype=float)
    shared_fractions = (kernel_weights @ shared_depths + 1) / (kernel_weights @ total_depths + 1)

    group_sizes = query.sizes + 1e-3
    group_weights = group_sizes / group_sizes.sum()
    # Types have equal weight in the reference's mean, except those with under the median depth.
    type_depths = reference.pseudobulks.half_sums.sum(axis=(0, 2), dtype=float)
    type_weights = np.minimum(type_depths, np.median(type_depths)) + 1e-9
    type_weights /= type_weights.sum()
    profile_products, products, n_features = _compute_inner_products(
        query, reference, kernel_weights, group_weights, type_weights, peak_weight_sums, parameters
    )

    # Each row below is a linear combination of the profiles: the groups, and then the types.
    n_groups = len(group_sizes)
    groups, types = np.split(np.eye(n_groups + len(type_weights)), [n_groups])
    signatures = types - type_weights @ types
    uncentered = _correlate(products, groups, signatures, parameters)
    centered = uncentered
    for _ in range(parameters.n_centering_iterations):
        best_correlations = np.maximum(centered.correlations.max(axis=1), 1e-3)
        top_correlation = compute_upper_quantile(best_correlations, group_sizes, parameters.top_quantile)
        weights = np.sqrt(group_weights) * np.minimum(best_correlations / top_correlation, 1) ** 2
        weights *= parameters.centering_fraction / weights.sum()
        matched_signatures = signatures[centered.correlations.argmax(axis=1)]
        centered = _correlate(
            products, groups - weights @ groups, signatures - weights @ matched_signatures, parameters
        )

    residual_norms, _ = products.compute_squared_norms(groups, parameters.noise_fraction)
    deviation_norms, _ = products.compute_squared_norms(groups - group_weights @ groups, 0)
    distances, profile_reliabilities = _compute_distances(profile_products, n_groups, n_features, parameters)
    residuals = compare_residuals(distances, parameters.min_type_distance, parameters.min_distance_ratio)
    is_same_modality = reference.kind != "peaks_from_genes"
    return PairStatistics(
        kind=reference.kind,
        correlations=centered.correlations,
        uncentered_correlations=uncentered.correlations,
        slopes=centered.slopes,
        distances=distances.query_to_reference * is_same_modality,
        batch_distances=residuals.shared_distances * is_same_modality,
        residual_ratios=(
            _compute_residual_ratios(profile_products, query.sizes) if is_same_modality else np.full(n_groups, np.inf)
        ),
        profile_reliabilities=profile_reliabilities,
        centered_reliabilities=centered.query_reliabilities,
        type_reliabilities=uncentered.type_reliabilities,
        log_shared_fractions=np.log(shared_fractions) * (reference.kind == "peaks"),
        group_sizes=group_sizes,
        smoothed_sizes=kernel_weights @ query.sizes,
        heterogeneity=min(group_weights @ deviation_norms / (group_weights @ residual_norms), 1),
        n_features=n_features,
    )


def _compute_distances(
    products: InnerProducts, n_groups: int, n_features: int, parameters: AnnotationParameters
) -> tuple[GroupDistances, np.ndarray]:
    """Return ``-log(cosine)`` among all profiles, and the reliability of each group's profile."""
    norms, noise = products.compute_squared_norms(np.eye(len(products.signal)), parameters.noise_fraction)
    # Smoothed groups share cells and therefore noise, but a group and a type do not.
    inner_products = products.signal + products.noise
    inner_products[:n_groups, :n_groups] = products.signal[:n_groups, :n_groups]
    distances = compute_log_cosine_distances(inner_products, norms)
    np.fill_diagonal(distances, 0)
    errors = noise / norms * (parameters.noise_fraction / 2 + n_features**-0.5)
    return GroupDistances.from_joint_matrix(distances, errors, n_groups), (norms / (norms + noise))[:n_groups]


def _compute_residual_ratios(products: InnerProducts, group_sizes: np.ndarray) -> np.ndarray:
    """Fit each group by non-negative least squares on the types, and return its residual's signal-to-noise ratio."""
    n_groups = len(group_sizes)
    eigenvalues, eigenvectors = np.linalg.eigh(products.signal + products.noise)
    coordinates = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    weights = np.array([nnls(coordinates[n_groups:].T, group)[0] for group in coordinates[:n_groups]])
    signal, noise = products.compute_squared_norms(np.hstack([np.eye(n_groups), -weights]), 0)
    # The halves of a single cell are equal, so its noise is not estimable.
    return signal / np.maximum(noise, 1e-12) * (group_sizes > 1)


def _map_to_reference_features(
    query: Pseudobulks, reference: ReferenceProfiles, parameters: AnnotationParameters
) -> tuple[Pseudobulks, np.ndarray | None]:
    """Return the mapped sums and, across modalities, the total weight of each gene's peaks."""
    if reference.query_weights is None:
        return query, None
    if reference.kind != "peaks_from_genes":
        return query.map_features(reference.query_weights), None
    # Dividing by the standard deviation weights enhancers as much as constitutively open promoters.
    totals = query.half_sums.sum(axis=(0, 1))
    pseudocount = parameters.pseudobulk_pseudocount_fraction * compute_size_weighted_median(totals)
    weights = sp.diags((totals + pseudocount + 1e-9) ** -0.5) @ reference.query_weights
    return query.map_features(weights), np.asarray(weights.sum(axis=0)).ravel()


def _compute_inner_products(
    query: Pseudobulks,
    reference: ReferenceProfiles,
    kernel_weights: np.ndarray,
    group_weights: np.ndarray,
    type_weights: np.ndarray,
    peak_weight_sums: np.ndarray | None,
    parameters: AnnotationParameters,
) -> tuple[InnerProducts, InnerProducts, int]:
    """Return the products of the whole profiles, those of their residuals, and the number of features in use."""
    kind = reference.kind
    query_sums = query.half_sums
    type_sums = reference.pseudobulks.half_sums
    in_query = query_sums.any(axis=(0, 1))
    in_reference = type_sums.any(axis=(0, 1))
    is_used = in_query & in_reference if kind == "peaks_from_genes" else in_query | in_reference
    n_features = max(int(is_used.sum()), 1)

    # These factors turn the sums into frequencies. The query's also apply the kernel.
    mask = is_used.astype(np.float32)
    query_depths = np.maximum((query_sums @ mask) @ kernel_weights.T, 1e-9)
    query_factors = (kernel_weights / query_depths[:, :, None]).astype(np.float32)
    type_factors = 1 / np.maximum(type_sums @ mask, 1e-9)
    query_mean = sum((group_weights @ query_factors[half]).astype(np.float32) @ query_sums[half] for half in (0, 1)) / 2
    type_mean = sum((type_weights * type_factors[half]).astype(np.float32) @ type_sums[half] for half in (0, 1)) / 2

    if kind == "peaks":
        pooled_mean = np.mean([query_mean, type_mean], axis=0)
        pseudocount = parameters.pseudobulk_pseudocount_fraction * compute_size_weighted_median(pooled_mean) + 1e-12
        scales = (pooled_mean + pseudocount) ** -0.5 * mask
        levels = _center(np.log(type_mean + pseudocount), is_used)
        smoothed_mean = (type_mean + pseudocount) * scales
        covariates = [type_mean * scales, scales, smoothed_mean * levels, smoothed_mean * levels**2]
    else:
        pseudocount = 1 / n_features
        log_types = np.log(type_sums * type_factors[:, :, None] + np.float32(pseudocount))
        levels = _center(type_weights @ log_types.mean(axis=0), is_used)
        covariates = [np.ones_like(levels), levels, levels**2]
        covariates += [levels**3] if peak_weight_sums is None else [peak_weight_sums, peak_weight_sums * levels]
    design = np.column_stack(covariates) * mask[:, None]
    basis = orth(design / np.maximum(np.linalg.norm(design, axis=0), 1e-30), 1e-5).astype(np.float32)

    n_profiles = query_sums.shape[1] + type_sums.shape[1]
    totals = np.zeros((2, 2, n_profiles, n_profiles))
    projections = np.zeros((2, n_profiles, basis.shape[1]))
    for batch in iterate_feature_batches(len(mask), n_profiles):
        group_frequencies = query_factors @ query_sums[:, :, batch]
        type_frequencies = type_sums[:, :, batch] * type_factors[:, :, None]
        if kind == "peaks":
            profiles = np.concatenate([group_frequencies, type_frequencies], axis=1) * scales[batch]
        elif kind == "genes":
            frequencies = np.concatenate([group_frequencies, type_frequencies], axis=1)
            profiles = np.log1p(frequencies * n_features)
            totals[1] += InnerProducts.from_halves(np.sqrt(frequencies))
        else:
            profiles = np.concatenate([group_frequencies * n_features, np.log1p(type_frequencies * n_features)], axis=1)
            profiles *= mask[batch]
        totals[0] += InnerProducts.from_halves(profiles)
        projections += profiles @ basis[batch]
    residual_products = InnerProducts(*(totals[0] - InnerProducts.from_halves(projections)))
    return InnerProducts(*totals[int(kind == "genes")]), residual_products, n_features


def _center(values: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    return values - values.sum(where=is_used) / max(is_used.sum(), 1)


class _Correlations(NamedTuple):
    correlations: np.ndarray
    slopes: np.ndarray
    query_reliabilities: np.ndarray
    type_reliabilities: np.ndarray


def _correlate(
    products: InnerProducts, groups: np.ndarray, types: np.ndarray, parameters: AnnotationParameters
) -> _Correlations:
    """Correlate two sets of linear combinations of the profiles, with the correction for attenuation by noise."""
    group_norms, group_noise = products.compute_squared_norms(groups, parameters.noise_fraction)
    type_norms, type_noise = products.compute_squared_norms(types, parameters.noise_fraction)
    # The two data sets have independent noise, so the products between them need no correction.
    covariances = groups @ (products.signal + products.noise) @ types.T
    return _Correlations(
        np.clip(covariances / np.sqrt(np.outer(group_norms, type_norms)), -1, 1),
        covariances / type_norms,
        group_norms / (group_norms + group_noise),
        type_norms / (type_norms + type_noise),
    )
