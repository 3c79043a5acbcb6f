"""The features of one modality: a cell's affinity to each type, and its spectral components.

Both derive from the cell's similarity to weighted sums of other cells, which is linear in its counts and costs one
sparse product. A cell is always excluded from those sums, so reference and query features are identically distributed.
"""

from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend import matmul, sum_groups
from ..._backend.blocks import MemoryBlocks, RowBlocks
from ..._backend.csr import sum_rows
from ..._backend.hashing import hash_rows
from ..._backend.modality import transform_counts
from ..._stats.medians import compute_size_weighted_median
from ..balancing import make_masked_copies
from ..inputs import SharedFeatureCounts
from ..parameters import AnnotationParameters
from ..similarity import (
    compute_feature_weights,
    compute_self_similarity,
    compute_spectral_components,
    has_sufficient_depth,
)


class FeatureEncoder(NamedTuple):
    """The map from counts to features: a linear projection, then a non-linear transform."""

    loadings: np.ndarray
    """Input features x (1 + types + components). The first column computes the depth."""
    type_fractions: np.ndarray
    """Each type's fraction of all counts."""
    is_binary: bool
    affinity_offset: float

    def project(self, blocks: RowBlocks) -> np.ndarray:
        """Project the counts of cells that were not used in the fit."""
        return matmul(blocks, self.loadings, partial(transform_counts, binary=self.is_binary))

    def transform_projections(self, projections: Any, type_fractions: Any, xp: ModuleType = np) -> Any:
        """Compute the features from the projections, with the array namespace ``xp`` (numpy or torch).

        ``affinity = similarity to the type's cells / (depth * type_fractions)``. For cells that were used in the fit,
        ``type_fractions`` must exclude the cell itself.
        """
        first_component = 1 + len(self.type_fractions)
        depths = projections[:, :1]
        similarities = projections[:, 1:first_component]
        components = projections[:, first_component:]
        # For a type with no other cell, the two epsilons yield an affinity of 1, which is that of the average cell.
        affinities = (similarities.clip(min=0) / depths.clip(min=1e-6) + 1e-6) / (type_fractions + 1e-6)
        norms = ((components**2).sum(1)[:, None] + 1e-30) ** 0.5
        return xp.concatenate([xp.log(affinities + self.affinity_offset), components / norms], axis=1)


class ModalityFeatures(NamedTuple):
    """One modality's encoder, with its training cells: the sampled reference, then the sampled query."""

    encoder: FeatureEncoder
    counts: sp.csr_matrix
    """Binarized or log-transformed."""
    feature_weights: np.ndarray
    representatives: np.ndarray
    """For a duplicate cell, the row index of its first occurrence; for any other, its own row index."""
    contributions: np.ndarray
    """Cells x projections: the coefficient of the cell's representative in each column of the loadings."""
    leave_one_out_fractions: np.ndarray
    """Cells x types: the encoder's ``type_fractions`` without the cell's counts."""

    def transform_leave_one_out(self, counts: sp.csr_matrix, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the training cells' features and depths, from ``self.counts`` or a downsampled copy of it."""
        projections = matmul(MemoryBlocks(counts, n_jobs), self.encoder.loadings)
        projections -= compute_self_similarity(counts, self.feature_weights)[:, None] * self.contributions
        return self.encoder.transform_projections(projections, self.leave_one_out_fractions), projections[:, 0].copy()


def fit_feature_encoder(
    shared_counts: SharedFeatureCounts,
    reference_labels: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> ModalityFeatures:
    reference, query, unsampled_sums, is_binary = shared_counts
    n_features, n_types = unsampled_sums.shape
    raw_counts = sp.vstack([reference, query], format="csr")
    counts = transform_counts(raw_counts, is_binary)
    n_cells = counts.shape[0]
    representatives = _find_representatives(raw_counts, len(reference_labels), is_binary)
    is_representative = representatives == np.arange(n_cells)
    totals = counts.T @ is_representative.astype(np.float32) + unsampled_sums.sum(axis=1)
    feature_weights = compute_feature_weights(totals, parameters.feature_pseudocount_fraction)
    labels = np.pad(reference_labels, (0, query.shape[0]), constant_values=-1)
    type_sums = unsampled_sums + sum_groups(counts, labels, n_types)
    one_hot_labels = labels[:, None] == np.arange(n_types)

    self_similarity = compute_self_similarity(counts, feature_weights)
    is_deep = np.concatenate(
        [has_sufficient_depth(np.diff(dataset.indptr), parameters.min_depth_fraction) for dataset in (reference, query)]
    )
    is_fit_cell = is_representative & is_deep & (self_similarity > 0)
    # The exponent is halfway between the cosine (-0.5) and the inner product (0), to downweight noisy, shallow cells.
    cell_scales = np.where(is_fit_cell, np.maximum(self_similarity, 1e-12) ** -0.25, 0)
    components = compute_spectral_components(
        MemoryBlocks(counts, n_jobs),
        feature_weights,
        self_similarity,
        cell_scales,
        parameters.n_feature_components,
        parameters.n_feature_solver_iterations,
        rng,
    )

    loadings = np.hstack(
        [np.ones((n_features, 1)), type_sums * feature_weights[:, None], components.loadings], dtype=np.float32
    )
    component_contributions = cell_scales[:, None] * components.eigenvectors / components.eigenvalues
    contributions = np.hstack([np.zeros((n_cells, 1)), one_hot_labels, component_contributions], dtype=np.float32)
    type_fractions = (type_sums.sum(axis=0) / totals.sum()).astype(np.float32)
    cell_fractions = one_hot_labels * sum_rows(counts)[:, None] / np.float32(totals.sum())
    return ModalityFeatures(
        FeatureEncoder(loadings, type_fractions, is_binary, parameters.affinity_offset),
        counts,
        feature_weights,
        representatives,
        contributions[representatives],
        np.maximum(type_fractions - cell_fractions, 0)[representatives],
    )


def _find_representatives(counts: sp.csr_matrix, n_reference: int, is_binary: bool) -> np.ndarray:
    """Map each query row that duplicates an earlier row to that row's index, and every other row to itself."""
    hashes = hash_rows(counts, is_binary)
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    rows = np.arange(len(hashes))
    return np.where((rows < n_reference) | (hashes == 0), rows, first_indices[inverse])


def downsample_to_query_depth(
    reference: sp.csr_matrix, query: sp.csr_matrix, max_depth_ratio: float, rng: np.random.Generator
) -> sp.csr_matrix | None:
    """Mask the reference's peaks down to the query's depth, so that both data sets are equally noisy.

    Return ``None`` unless the query's median depth is under ``max_depth_ratio`` times the reference's.
    """
    reference_depth = max(compute_size_weighted_median(np.diff(reference.indptr)), 1)
    depth_ratio = compute_size_weighted_median(np.diff(query.indptr)) / reference_depth
    if not 0 < depth_ratio < max_depth_ratio:
        return None
    return make_masked_copies(reference, np.arange(reference.shape[0]), 1 - depth_ratio, rng)
