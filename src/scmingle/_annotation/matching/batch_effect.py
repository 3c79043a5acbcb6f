"""Separate the batch effect on a query group from its biological difference to the reference.

A batch effect is shared by all types, and a biological difference is not. Two query groups g and h are concordant if
g - h is correlated with t - s, the difference between their nearest reference types. The common component of the
residuals g - t and h - s is then a batch effect. This holds within each sample of a query, and needs no sample labels.
"""

from typing import NamedTuple

import numpy as np

# The measured correlation is mostly above 0.7 for groups of known types, and mostly below 0.45 for novel ones.
_MIN_CORRELATION = 0.55


class GroupDistances(NamedTuple):
    """Distances among query groups and reference types. Each is half a squared distance, or is additive like one."""

    query_to_query: np.ndarray
    query_to_reference: np.ndarray
    reference_to_reference: np.ndarray
    query_errors: np.ndarray
    """The standard error of a distance is the sum of the errors of its two groups."""
    reference_errors: np.ndarray

    @classmethod
    def from_joint_matrix(cls, distances: np.ndarray, errors: np.ndarray, n_groups: int) -> GroupDistances:
        """Split arrays whose axes run over ``n_groups`` query groups and then the reference types."""
        query = slice(n_groups)
        reference = slice(n_groups, None)
        return cls(
            distances[query, query],
            distances[query, reference],
            distances[reference, reference],
            errors[query],
            errors[reference],
        )

    @property
    def nearest_types(self) -> np.ndarray:
        """Each group's nearest type by the upper confidence bound, which penalizes types with noisy profiles."""
        return (self.query_to_reference + 2 * self.reference_errors).argmin(axis=1)


class ClusterResiduals(NamedTuple):
    """Each group's residual from its nearest type, in the units of its ``GroupDistances``."""

    distances: np.ndarray
    errors: np.ndarray
    pair_distances: np.ndarray
    """Groups x groups: the distance between two residuals, in which the batch effect cancels, plus its standard error.

    It is infinite unless the two groups are concordant.
    """

    @property
    def shared_distances(self) -> np.ndarray:
        """The largest component of its distance that each group shares with a concordant group."""
        return np.maximum((self.distances[:, None] + self.distances - self.pair_distances) / 2, 0).max(axis=1)


def compare_residuals(
    distances: GroupDistances, min_type_distance: float, min_distance_ratio: float
) -> ClusterResiduals:
    """Find the concordant pairs of groups.

    Their types must be ``min_type_distance`` apart, and the groups ``min_distance_ratio`` times as far as the types.
    """
    nearest_types = distances.nearest_types
    # These three arrays are groups x groups.
    query_distances = distances.query_to_query
    cross_distances = distances.query_to_reference[:, nearest_types]
    type_distances = distances.reference_to_reference[np.ix_(nearest_types, nearest_types)]
    residual_distances = cross_distances.diagonal()
    errors = distances.query_errors + distances.reference_errors[nearest_types]
    pair_errors = np.hypot(errors[:, None], errors)
    # |(g - t) - (h - s)|^2, expanded into the six distances among the four profiles.
    pair_distances = query_distances + type_distances + residual_distances[:, None] + residual_distances
    pair_distances = pair_distances - cross_distances - cross_distances.T
    # The correlation of g - h with t - s, less two standard errors.
    correlations = query_distances + type_distances - pair_distances - 2 * pair_errors
    correlations /= np.sqrt(np.maximum(4 * query_distances * type_distances, 1e-12))
    is_concordant = (
        (correlations > _MIN_CORRELATION)
        & (type_distances > min_type_distance)
        & (query_distances > min_distance_ratio * type_distances)
    )
    return ClusterResiduals(residual_distances, errors, np.where(is_concordant, pair_distances + pair_errors, np.inf))
