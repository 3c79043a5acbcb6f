"""Match groups of sampled query cells with the reference's types."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..inputs import AnnotationInput
from ..parameters import AnnotationParameters
from .match_model import Matches, predict_matches
from .pseudobulk import aggregate_cells
from .query_clusters import QueryClusters
from .statistics import PairStatistics, ReferenceProfiles, compare_profiles


class Matcher(NamedTuple):
    """The reference's profiles and the sampled query cells, ready for any grouping of those cells."""

    reference: ReferenceProfiles
    query_counts: sp.csr_matrix
    total_nnz: np.ndarray
    """Each cell's number of non-zeros on all of the query's features."""

    @classmethod
    def from_reference_cells(cls, inputs: AnnotationInput, labels: np.ndarray) -> Matcher:
        """Use the main modality of a single-cell reference, whose sampled cells are grouped by ``labels``."""
        shared = inputs.shared_counts[inputs.full_query.modality_index]
        pseudobulks = aggregate_cells(shared.reference, labels, labels.max() + 1, shared.is_binary)
        reference = ReferenceProfiles("peaks" if shared.is_binary else "genes", pseudobulks, None)
        return cls(reference, shared.query, np.diff(inputs.full_query.rows.indptr))

    def compare_groups(
        self, groups: np.ndarray, kernel_weights: np.ndarray, parameters: AnnotationParameters
    ) -> PairStatistics:
        """Compute the statistics of ``groups``, skipping group -1, after smoothing by ``kernel_weights``."""
        n_groups = len(kernel_weights)
        query = aggregate_cells(self.query_counts, groups, n_groups, is_binary=self.reference.kind != "genes")
        total_depths = np.bincount(groups + 1, self.total_nnz, n_groups + 1)[1:]
        return compare_profiles(query, self.reference, kernel_weights, parameters, total_depths)

    def match_clusters(self, clusters: QueryClusters, parameters: AnnotationParameters) -> Matches:
        statistics = self.compare_groups(clusters.fit_labels, clusters.kernel_weights, parameters)
        return predict_matches(statistics, parameters)
