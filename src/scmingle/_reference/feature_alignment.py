"""Restrict a reference and a query to the features that were measured in both."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend.modality import Modality
from .._runtime.reporting import format_values, logger, warn
from .feature_map import FeatureMap, build_feature_map
from .parameters import DEFAULT_FEATURE_MAP_PARAMETERS, FeatureMapParameters
from .summary import ModalitySummary, ReferenceSummary


class ModalityPair(NamedTuple):
    """A query modality, the corresponding reference modality, and the map to their shared features."""

    reference: ModalitySummary
    query: Modality
    feature_map: FeatureMap


class AlignedData(NamedTuple):
    """A reference and a query on their shared features. All three fields follow the order of the query's modalities."""

    summary: ReferenceSummary
    modalities: list[Modality]
    feature_maps: list[FeatureMap]

    @property
    def reference_coverage(self) -> float:
        """The smallest fraction of the reference's features that is mapped in any modality."""
        return min(feature_map.reference_coverage for feature_map in self.feature_maps)


def pair_modalities(
    summary: ReferenceSummary,
    query: Sequence[Modality],
    parameters: FeatureMapParameters = DEFAULT_FEATURE_MAP_PARAMETERS,
) -> list[ModalityPair]:
    """Pair each query modality with a different reference modality, and map their features."""
    references = [_find_reference_modality(summary, modality) for modality in query]
    if len({reference.name for reference in references}) < len(references):
        raise ValueError(
            f"Each of the modalities {format_values(modality.name for modality in query)} needs a separate reference "
            f"modality, but the reference has only {format_values(summary.kinds)}."
        )
    return [
        ModalityPair(reference, modality, build_feature_map(reference.features, modality.features, parameters))
        for reference, modality in zip(references, query, strict=True)
    ]


def _find_reference_modality(summary: ReferenceSummary, query: Modality) -> ModalitySummary:
    """Select a modality by feature kind, and then by name."""
    same_kind = [modality for modality in summary.modalities if modality.features.kind == query.features.kind]
    candidates = same_kind or summary.modalities
    candidates = [modality for modality in candidates if modality.name == query.name] or candidates
    if len(candidates) > 1:
        raise ValueError(
            f"The modality {query.name!r} could correspond to several of the reference's. Rename it to one of "
            f"{format_values(modality.name for modality in candidates)}."
        )
    return candidates[0]


def align_features(
    summary: ReferenceSummary,
    pairs: Sequence[ModalityPair],
    parameters: FeatureMapParameters = DEFAULT_FEATURE_MAP_PARAMETERS,
) -> AlignedData:
    """Apply the feature maps to both data sets, and drop the sampled reference cells that are left without counts."""
    reference_modalities = []
    query_modalities = []
    for reference, query, feature_map in pairs:
        _report_coverage(feature_map, parameters.min_coverage_without_warning)
        features = feature_map.features
        reference_modalities.append(
            reference.map_features(features, feature_map.reference_weights, summary.sampled_types)
        )
        query_blocks = query.blocks.map_features(feature_map.query_weights)
        query_modalities.append(query._replace(features=features, blocks=query_blocks))
    summary = replace(summary, modalities=tuple(reference_modalities))
    summary = summary.subset_sample(np.flatnonzero(summary.nnz_per_cell))
    return AlignedData(summary, query_modalities, [pair.feature_map for pair in pairs])


def _report_coverage(feature_map: FeatureMap, min_coverage: float) -> None:
    logger.info(
        "Using %d %s: %.1f%% of the reference's and %.1f%% of the data's were mapped.",
        len(feature_map.features),
        feature_map.features.kind,
        100 * feature_map.reference_coverage,
        100 * feature_map.query_coverage,
    )
    coverage = max(feature_map.reference_coverage, feature_map.query_coverage)
    if coverage < min_coverage:
        warn(f"At most {coverage:.0%} of either data set's features are shared, and the others cannot be used.")
