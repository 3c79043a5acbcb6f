"""Build the input of a recipe from a reference and a sample of the query, so that no cell is compared with itself."""

from collections.abc import Sequence

import numpy as np

from .._annotation.inputs import AnnotationInput, FullQueryCounts, SharedFeatureCounts
from .._backend.modality import Modality
from .._runtime.reporting import warn
from .feature_alignment import AlignedData
from .parameters import DEFAULT_FEATURE_MAP_PARAMETERS, FeatureMapParameters
from .shared_cells import exclude_shared_cells

_MAX_QUERY_CELLS = 10_000
_MIN_QUERY_CELLS = 1000
_MAX_QUERY_NNZ = 20_000_000


def build_annotation_input(
    aligned: AlignedData,
    query: Sequence[Modality],
    rng: np.random.Generator,
    cell_mask: np.ndarray | bool = True,
    batches: np.ndarray | None = None,
    parameters: FeatureMapParameters = DEFAULT_FEATURE_MAP_PARAMETERS,
) -> tuple[AlignedData, AnnotationInput]:
    """Build the input for annotating the query cells in ``cell_mask``.

    ``query`` holds the modalities before alignment. Also return ``aligned`` without the types that have no counts on
    the shared features.
    """
    summary = aligned.summary.drop_empty_types()
    if n_dropped := len(aligned.summary.classes) - len(summary.classes):
        warn(f"{n_dropped} of the reference's types have no counts on the shared features, and cannot be predicted.")

    all_statistics = [modality.compute_statistics() for modality in aligned.modalities]
    nnz_per_cell = np.sum([statistics.nnz_per_cell for statistics in all_statistics], axis=0) * cell_mask
    depth_scores = [np.sqrt(statistics.nnz_per_cell * cell_mask).sum() for statistics in all_statistics]
    primary_index = int(np.argmax(depth_scores))
    query_coverage = aligned.feature_maps[primary_index].query_coverage
    sampled_cells = sample_query_cells(nnz_per_cell / query_coverage, rng)

    unsampled_sums = []
    for reference, modality, statistics in zip(summary.modalities, aligned.modalities, all_statistics, strict=True):
        sums, shared_cells = exclude_shared_cells(summary, reference, modality, statistics.hashes * cell_mask)
        sampled_cells = np.union1d(sampled_cells, shared_cells)
        unsampled_sums.append(sums)
    shared_counts = [
        SharedFeatureCounts(reference.sampled_counts, modality.take(sampled_cells), sums, reference.is_binary)
        for reference, modality, sums in zip(summary.modalities, aligned.modalities, unsampled_sums, strict=True)
    ]

    if query_coverage < parameters.near_complete_coverage:
        full_query = FullQueryCounts(primary_index, query[primary_index], query[primary_index].take(sampled_cells))
    else:
        full_query = FullQueryCounts(
            primary_index, aligned.modalities[primary_index], shared_counts[primary_index].query
        )
    annotation_input = AnnotationInput(
        shared_counts=shared_counts,
        reference_types=summary.sampled_types,
        n_cells_per_type=summary.n_cells_per_type,
        query=aligned.modalities,
        sampled_cells=sampled_cells,
        has_counts=nnz_per_cell > 0,
        batches=np.zeros(len(nnz_per_cell), np.int32) if batches is None else batches,
        full_query=full_query,
    )
    return aligned._replace(summary=summary), annotation_input


def sample_query_cells(nnz_per_cell: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of a uniform sample of non-empty cells, within the limits on cells and non-zeros."""
    if not nnz_per_cell.any():
        raise ValueError("No cell has any counts on the features in use.")
    candidates = rng.permutation(np.flatnonzero(nnz_per_cell))[:_MAX_QUERY_CELLS]
    n_within_limit = np.searchsorted(nnz_per_cell[candidates].cumsum(), _MAX_QUERY_NNZ)
    return np.sort(candidates[: max(_MIN_QUERY_CELLS, n_within_limit)])
