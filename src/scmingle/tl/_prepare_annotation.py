"""Prepare the input of a recipe, from a reference of single cells, of bulk samples, or of RNA for peaks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._annotation.inputs import AnnotationInput
from .._annotation.matching.matcher import Matcher
from .._annotation.matching.pseudo_reference import PseudoReference, build_pseudo_reference
from .._annotation.matching.statistics import ReferenceProfiles
from .._annotation.parameters import DEFAULT_RECIPE_PARAMETERS, AnnotationParameters
from .._annotation.predictions import Annotation
from .._annotation.recipes import Recipe
from .._backend.modality import Modality
from .._data.counts import warn_about_empty_cells
from .._reference.annotation_input import build_annotation_input
from .._reference.feature_alignment import AlignedData
from .._reference.profiles import (
    build_bulk_profiles,
    build_expression_profiles,
    build_query_only_input,
    is_cross_modality,
)
from .._reference.summary import CellTypes, ReferenceSummary
from .._validation.feature_match import align_validated_features, pair_validated_modalities


class PreparedAnnotation(NamedTuple):
    """The input of a recipe, and what is needed to map its output to the reference's types and the query's features."""

    annotation_input: AnnotationInput
    types: CellTypes
    reference_coverage: float
    """The fraction of the reference's features that are used."""
    query_weights: sp.csr_matrix
    """The map from the features of the query's first modality to those of ``annotation_input``."""
    pseudo_reference: PseudoReference | None = None
    """Set for a bulk reference, and for an RNA reference with a query of peaks."""
    aligned: AlignedData | None = None
    """Set if ``pseudo_reference`` is not."""

    def build_matcher(self) -> Matcher:
        if self.pseudo_reference is None:
            return Matcher.from_reference_cells(self.annotation_input, self.annotation_input.reference_types)
        return self.pseudo_reference.matcher

    def annotate(self, recipe: Recipe, rng: np.random.Generator) -> Annotation:
        annotation = recipe(self.annotation_input, rng)
        return annotation if self.pseudo_reference is None else self.pseudo_reference.map_to_reference_types(annotation)


def prepare_annotation(
    summary: ReferenceSummary,
    query: Sequence[Modality],
    load_genes: Callable[[Modality], pd.DataFrame],
    batches: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters = DEFAULT_RECIPE_PARAMETERS,
) -> PreparedAnnotation:
    """Align the query with the reference, and sample it.

    ``load_genes`` returns the gene coordinates for a modality of peaks, and is called only for an RNA reference.
    """
    if is_cross_modality(summary, query):
        (peaks,) = query
        profiles = build_expression_profiles(summary, peaks.features, load_genes(peaks))
        prepared = _prepare_pseudo_reference(summary, profiles, peaks, batches, rng, n_jobs, parameters)
    elif summary.is_bulk:
        (pair,) = pair_validated_modalities(summary, query)
        profiles = build_bulk_profiles(summary, pair.feature_map)
        prepared = _prepare_pseudo_reference(summary, profiles, pair.query, batches, rng, n_jobs, parameters)
    else:
        prepared = _prepare_reference_cells(summary, query, batches, rng)
    warn_about_empty_cells(~prepared.annotation_input.has_counts)
    return prepared


def _prepare_reference_cells(
    summary: ReferenceSummary, query: Sequence[Modality], batches: np.ndarray, rng: np.random.Generator
) -> PreparedAnnotation:
    aligned = align_validated_features(summary.drop_duplicates(), query)
    aligned, annotation_input = build_annotation_input(aligned, query, rng, batches=batches)
    return PreparedAnnotation(
        annotation_input,
        aligned.summary.all_labels,
        aligned.reference_coverage,
        aligned.feature_maps[0].query_weights,
        aligned=aligned,
    )


def _prepare_pseudo_reference(
    summary: ReferenceSummary,
    profiles: ReferenceProfiles,
    query: Modality,
    batches: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> PreparedAnnotation:
    query_input, query_weights = build_query_only_input(query, rng, batches)
    profiles = profiles._replace(query_weights=sp.csr_matrix(query_weights.T @ profiles.query_weights))
    pseudo_reference = build_pseudo_reference(query_input, profiles, rng, n_jobs, parameters)
    return PreparedAnnotation(
        pseudo_reference.build_input(query_input),
        summary.all_labels,
        profiles.pseudobulks.half_sums.shape[2] / len(summary.features[0]),
        query_weights,
        pseudo_reference=pseudo_reference,
    )
