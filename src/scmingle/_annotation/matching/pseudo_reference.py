"""Transfer the labels of an RNA or bulk reference to query cells, which then serve as the reference for either recipe.

Single cells have too few counts to be matched with such profiles, but clusters have enough. The recipe is trained on
the matched clusters with all of the query's features, and so refines the boundaries between them at cell level.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.threads import limit_blas_threads
from ..._stats.groups import compute_group_means
from ..balancing import sample_balanced_rows
from ..inputs import AnnotationInput
from ..parameters import AnnotationParameters
from ..predictions import NOVELTY_THRESHOLD, Annotation, Predictions
from .match_model import Matches
from .matcher import Matcher
from .query_clusters import QueryClusters
from .statistics import ReferenceProfiles

_MIN_QUERY_CELLS = 10
_MAX_CELLS_PER_CLASS = 500
_N_NOVELTY_BINS = 4


class PseudoReference(NamedTuple):
    """Pseudo-labelled query cells. A class is the clusters with the same type, novelty bin and lineage."""

    matcher: Matcher
    sample_indices: np.ndarray
    """The indices of the pseudo-labelled cells among the sampled query cells."""
    class_labels: np.ndarray
    class_matches: Matches
    class_lineages: np.ndarray

    @property
    def class_types(self) -> np.ndarray:
        return self.class_matches.probabilities.argmax(axis=1)

    def build_input(self, inputs: AnnotationInput) -> AnnotationInput:
        return _use_pseudo_reference(inputs, self.sample_indices, self.class_labels)

    def build_known_type_input(self, inputs: AnnotationInput) -> tuple[AnnotationInput, np.ndarray]:
        """Return an input whose classes are the matched reference types, and the indices of those types."""
        is_known = self.class_matches.novelty[self.class_labels] <= NOVELTY_THRESHOLD
        matched_types, labels = np.unique(self.class_types[self.class_labels[is_known]], return_inverse=True)
        if len(matched_types) < 2:
            raise ValueError(
                f"The query matches {len(matched_types)} of the reference's types; specific peaks require at least 2."
            )
        return _use_pseudo_reference(inputs, self.sample_indices[is_known], labels), matched_types

    def map_to_reference_types(self, annotation: Annotation) -> Annotation:
        """Convert predictions of classes to predictions of the reference's types."""
        class_probabilities = annotation.predictions.probabilities
        probabilities, novelty, identifiability = (
            class_probabilities @ field.astype(np.float32) for field in self.class_matches
        )
        known = (1 - novelty) * identifiability
        lineages = self.class_lineages[class_probabilities.argmax(axis=1)]
        predictions = Predictions(probabilities, known, novelty, lineages, annotation.predictions.embedding)
        stored_classes = annotation.reference_types
        is_known = self.class_matches.novelty[stored_classes] <= NOVELTY_THRESHOLD
        return Annotation(
            predictions, annotation.reference_embedding[is_known], self.class_types[stored_classes][is_known]
        )


def _use_pseudo_reference(inputs: AnnotationInput, sample_indices: np.ndarray, labels: np.ndarray) -> AnnotationInput:
    """Return ``inputs`` with the sampled query cells at ``sample_indices`` as the reference."""
    (shared,) = inputs.shared_counts
    class_sizes = np.bincount(labels)
    shared = shared._replace(
        reference=shared.query[sample_indices], unsampled_sums=np.zeros((shared.query.shape[1], len(class_sizes)))
    )
    return inputs._replace(
        shared_counts=[shared], reference_types=labels, n_cells_per_type=class_sizes, is_pseudo_reference=True
    )


@limit_blas_threads()
def build_pseudo_reference(
    inputs: AnnotationInput,
    reference: ReferenceProfiles,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> PseudoReference:
    if len(inputs.sampled_cells) < _MIN_QUERY_CELLS:
        raise ValueError(
            f"An RNA or bulk reference is matched to clusters, so the query needs at least {_MIN_QUERY_CELLS} cells "
            f"with counts; it has {len(inputs.sampled_cells)}."
        )
    counts = inputs.full_query.rows
    clusters = QueryClusters.fit(counts, inputs.full_query.modality.is_binary, rng, n_jobs, parameters)
    matcher = Matcher(reference, counts, np.diff(counts.indptr))
    matches = matcher.match_clusters(clusters, parameters)

    fit_cells = np.flatnonzero(clusters.is_fit_cell)
    cluster_labels = clusters.labels[fit_cells]
    class_labels, representative_clusters = _assign_classes(matches, clusters.lineages, cluster_labels)
    class_means = compute_group_means(
        np.column_stack(matches)[cluster_labels], class_labels, len(representative_clusters)
    )
    rows = sample_balanced_rows(class_labels, _MAX_CELLS_PER_CLASS, rng).original_rows
    return PseudoReference(
        matcher,
        fit_cells[rows],
        class_labels[rows],
        Matches(class_means[:, :-2], *class_means[:, -2:].T),
        clusters.lineages[representative_clusters],
    )


def _assign_classes(
    matches: Matches, lineages: np.ndarray, cluster_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's class label, and one cluster of each class."""
    novelty_bins = np.minimum(matches.novelty * _N_NOVELTY_BINS, _N_NOVELTY_BINS - 1).astype(int)
    cluster_codes = matches.probabilities.argmax(axis=1) * _N_NOVELTY_BINS + novelty_bins
    codes = (cluster_codes * (lineages.max() + 1) + lineages)[cluster_labels]
    if (codes == codes[0]).all():  # A recipe requires at least two classes.
        codes = np.arange(len(codes)) % 2
    _, first_indices, class_labels = np.unique(codes, return_index=True, return_inverse=True)
    return class_labels, cluster_labels[first_indices]
