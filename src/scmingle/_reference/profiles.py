"""Build the inputs for a reference that is used through its types' profiles: bulk samples, or RNA for peaks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._annotation.inputs import AnnotationInput, FullQueryCounts, SharedFeatureCounts
from .._annotation.matching.pseudobulk import Pseudobulks, aggregate_cells, aggregate_samples
from .._annotation.matching.statistics import ReferenceProfiles
from .._backend.csr import build_column_map, build_subset_map
from .._backend.modality import Features, Modality
from .._genome.activity import compute_peak_gene_weights
from .._genome.names import match_genes
from .._genome.parameters import DEFAULT_GENOME_PARAMETERS
from .._runtime.reporting import format_values, logger
from .annotation_input import sample_query_cells
from .feature_map import FeatureMap
from .parameters import DEFAULT_FEATURE_MAP_PARAMETERS, FeatureMapParameters
from .summary import ReferenceSummary


def is_cross_modality(summary: ReferenceSummary, query: Sequence[Modality]) -> bool:
    """Return whether the reference is a single modality of genes, and the query a single modality of peaks."""
    reference_kinds = [modality.features.kind for modality in summary.modalities]
    query_kinds = [modality.features.kind for modality in query]
    return reference_kinds == ["genes"] and query_kinds == ["peaks"]


def build_bulk_profiles(summary: ReferenceSummary, feature_map: FeatureMap) -> ReferenceProfiles:
    """Return the profiles of a bulk reference, on the features that it shares with a query of the same modality."""
    pseudobulks = _aggregate_reference(summary).map_features(feature_map.reference_weights)
    return ReferenceProfiles(feature_map.features.kind, pseudobulks, feature_map.query_weights)


def _aggregate_reference(summary: ReferenceSummary) -> Pseudobulks:
    (reference,) = summary.modalities
    if summary.is_bulk:
        return aggregate_samples(reference.sampled_counts, summary.sampled_types, len(summary.classes))
    return aggregate_cells(reference.sampled_counts, summary.sampled_types, len(summary.classes), reference.is_binary)


def build_expression_profiles(
    summary: ReferenceSummary, peaks: Features, gene_coordinates: pd.DataFrame
) -> ReferenceProfiles:
    """Return the profiles of an RNA reference, on the genes that have a peak near them."""
    reference_weights, query_weights = compute_gene_weights(peaks, summary.features[0], gene_coordinates)
    pseudobulks = _aggregate_reference(summary).map_features(reference_weights)
    return ReferenceProfiles("peaks_from_genes", pseudobulks, query_weights)


def compute_gene_weights(
    peaks: Features,
    genes: Features,
    gene_coordinates: pd.DataFrame,
    parameters: FeatureMapParameters = DEFAULT_FEATURE_MAP_PARAMETERS,
) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """Return the maps from ``genes`` and from ``peaks`` to the genes that have a peak near them."""
    gene_indices = match_genes(gene_coordinates, [genes.names], "the reference")
    # The weights are computed on all genes first, so that genes absent from the reference still compete for peaks.
    all_gene_weights = compute_peak_gene_weights(
        peaks.coordinates, gene_coordinates, DEFAULT_GENOME_PARAMETERS.reference_decay
    )
    weights = all_gene_weights @ build_column_map(gene_indices, len(genes))
    is_linked = weights.getnnz(axis=0) > 0
    if is_linked.sum() < parameters.min_linked_genes:
        raise ValueError(
            f"Only {is_linked.sum()} of the reference's genes, which are named {format_values(genes.names, 3)}, have a "
            f"peak near them; at least {parameters.min_linked_genes} are required."
        )
    logger.info("%d of the reference's %d genes have a peak near them.", is_linked.sum(), len(is_linked))
    gene_map = build_subset_map(is_linked)
    return gene_map, weights @ gene_map


def build_query_only_input(
    query: Modality, rng: np.random.Generator, batches: np.ndarray
) -> tuple[AnnotationInput, sp.csr_matrix]:
    """Return an annotation input without reference cells, and the map from the query's features to the input's."""
    statistics = query.compute_statistics()
    is_detected = statistics.sums[:, 0] > 0
    # A called peak without counts is evidence about its gene, but an empty tile is not. Features are treated as called
    # peaks if most of them are detected.
    query_weights = build_subset_map(is_detected | (is_detected.mean() > 0.5))
    if query_weights.shape[1] < query_weights.shape[0]:
        features = Features(query.features.names[is_detected], query.features.kind, None)
        query = query._replace(features=features, blocks=query.blocks.map_features(query_weights))
    sampled_cells = sample_query_cells(statistics.nnz_per_cell, rng)
    sampled_counts = query.take(sampled_cells)
    empty_sums = np.zeros((sampled_counts.shape[1], 0))
    annotation_input = AnnotationInput(
        shared_counts=[SharedFeatureCounts(sampled_counts[:0], sampled_counts, empty_sums, query.is_binary)],
        reference_types=np.arange(0),
        n_cells_per_type=np.arange(0),
        query=[query],
        sampled_cells=sampled_cells,
        has_counts=statistics.nnz_per_cell > 0,
        batches=batches,
        full_query=FullQueryCounts(0, query, sampled_counts),
    )
    return annotation_input, query_weights
