"""Select the mixture components that are novel subtypes, and reject those that a batch effect explains.

Distances here are half squared distances in discriminant space, where each type has unit variance.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ..._stats.marchenko_pastur import compute_spectrum_edges
from ..._stats.medians import compute_weighted_median
from .batch_effect import GroupDistances, compare_residuals
from .novel_components import MIN_COMPONENT_SIZE, ComponentCandidate, EmbeddedCells, NovelComponentSearch

# A novel component is at least two standard deviations from every type.
_MIN_NOVEL_DISTANCE = 2.0
# Its distance must also exceed this multiple of the batch effect on the other cells.
_BATCH_DISTANCE_FACTOR = 6.0
# Types that are four standard deviations apart hardly overlap.
_MIN_TYPE_DISTANCE = 8.0
# Each sample of a query retains at least this fraction of the distance between two types.
_MIN_DISTANCE_RATIO = 0.5
# A component that shares a larger fraction of its residual with a component of another type is a batch.
_MAX_SHARED_FRACTION = 0.15
_MAX_VARIANCE_INFLATION = 4


def select_novel_components(
    control: EmbeddedCells,
    control_labels: np.ndarray,
    query: EmbeddedCells,
    batch_shifts: np.ndarray,
    n_jobs: int | None,
) -> list[ComponentCandidate]:
    """Return the novel components. ``batch_shifts`` is what has been subtracted from each row of the query."""
    n_query, n_dimensions = query.embedding.shape
    if n_query < MIN_COMPONENT_SIZE:
        return []
    search = NovelComponentSearch(control, control_labels, query)
    candidates = [
        candidate
        for candidate in sorted(search.find_candidates(n_jobs), key=lambda candidate: -candidate.g_statistic)
        if _has_common_support(candidate.log_odds > 0, query, control, control_labels)
    ]
    if not candidates:
        return []
    component_masks = np.array([candidate.log_odds > 0 for candidate in candidates])
    control_predictions = control.likelihoods.argmax(axis=1)
    type_masks = control_predictions == np.unique(control_predictions)[:, None]

    # A subcluster is the cells with one predicted type in one component. Its code is negative for no component.
    component_labels = np.where(component_masks.any(axis=0), component_masks.argmax(axis=0), -1)
    codes = component_labels * query.likelihoods.shape[1] + query.likelihoods.argmax(axis=1)
    subcluster_codes, sizes = np.unique(codes, return_counts=True)
    subcluster_codes = subcluster_codes[sizes > MIN_COMPONENT_SIZE]
    sizes = sizes[sizes > MIN_COMPONENT_SIZE]
    is_known = subcluster_codes < 0
    if not is_known.any():  # Without cells of known types, a component is indistinguishable from a batch.
        return []
    subcluster_masks = codes == subcluster_codes[:, None]
    uncorrected_distances = _compute_centroid_distances(
        query.embedding + batch_shifts, subcluster_masks, control.embedding, type_masks
    )
    residuals = compare_residuals(uncorrected_distances, _MIN_TYPE_DISTANCE, _MIN_DISTANCE_RATIO)
    shared_fractions = residuals.shared_distances / np.maximum(residuals.distances, 1e-9) @ subcluster_masks

    n_candidates = len(candidates)
    distances = _compute_centroid_distances(
        query.embedding, np.vstack([component_masks, subcluster_masks[is_known]]), control.embedding, type_masks
    )
    min_distances = np.minimum(
        distances.query_to_reference[:n_candidates].min(axis=1),
        distances.query_to_query[:n_candidates, n_candidates:].min(axis=1),
    )
    # The covariance is estimated on the reference. A small reference underestimates it in some direction, down to the
    # lower Marchenko-Pastur edge, and whitening then inflates the query's variance in that direction.
    lower_edge, _ = compute_spectrum_edges(n_dimensions / len(control_labels))
    variance_inflation = 1 / max(lower_edge, 1 / _MAX_VARIANCE_INFLATION)

    def is_novel(is_member: np.ndarray, distance: float) -> bool:
        is_outside = subcluster_masks[:, is_member].sum(axis=1) < sizes / 2
        batch_distance = compute_weighted_median(residuals.distances[is_outside], np.sqrt(sizes[is_outside]))
        # Add the standard error of that estimate, which is large for few cells.
        batch_distance += (np.maximum(residuals.errors[is_outside], 1e-9) ** -2).sum() ** -0.5
        # Selecting cells by their proximity biases the distance upwards, by as much again as sampling noise does.
        selection_bias = n_dimensions / is_member.sum() / 2
        threshold = _MIN_NOVEL_DISTANCE * variance_inflation + selection_bias + _BATCH_DISTANCE_FACTOR * batch_distance
        return distance > threshold and shared_fractions[is_member].mean() < _MAX_SHARED_FRACTION

    return [
        candidate
        for candidate, is_member, distance in zip(candidates, component_masks, min_distances, strict=True)
        if is_novel(is_member, distance)
    ]


def _has_common_support(
    is_member: np.ndarray, query: EmbeddedCells, control: EmbeddedCells, control_labels: np.ndarray
) -> bool:
    """Return whether the nearest type has a control cell as deep as the median member of a component.

    Counts saturate, so depth displaces a cell. Without such a control, any excess may be due to depth alone.
    """
    nearest_type = np.bincount(query.likelihoods[is_member].argmax(axis=1)).argmax()
    return bool(np.median(query.precision[is_member]) <= control.precision[control_labels == nearest_type].max())


def _compute_centroid_distances(
    query: np.ndarray, group_masks: np.ndarray, control: np.ndarray, type_masks: np.ndarray
) -> GroupDistances:
    """Return half the squared distances between centroids, corrected for the bias from sampling noise."""
    groups = [query[row_mask] for row_mask in group_masks] + [control[row_mask] for row_mask in type_masks]
    centroids = np.array([group.mean(axis=0) for group in groups])
    bias = np.array([group.var(axis=0).sum() / max(len(group) - 1, 1) for group in groups]) / 2
    distances = np.maximum(cdist(centroids, centroids, "sqeuclidean") / 2 - bias - bias[:, None], 0)
    return GroupDistances.from_joint_matrix(distances, bias * np.sqrt(2 / query.shape[1]), len(group_masks))
