"""The default recipe: a linear discriminant that is adapted to the query, with novelty detection on its clusters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.threads import limit_blas_threads
from .balancing import sample_balanced_rows
from .classifier.batch_correction import DiscriminantEmbedding, fit_embedding, refit_with_pseudo_labels
from .classifier.discriminant import compute_output_axes
from .classifier.features import CellFeatures, extract_features
from .classifier.logistic import LogisticClassifier
from .classifier.smoothing import NeighborSmoother, smooth_over_neighbors
from .inputs import AnnotationInput
from .matching.matcher import Matcher
from .matching.novelty import NoveltyModel, find_novel_subtypes
from .matching.query_clusters import QueryClusters
from .matching.subpopulations import find_subpopulations
from .parameters import DEFAULT_RECIPE_PARAMETERS, AnnotationParameters
from .predictions import NOVELTY_THRESHOLD, Annotation, Predictions, predict_all_cells

_MAX_STORED_CELLS_PER_TYPE = 300


class EncodedCells(NamedTuple):
    """The input of ``DefaultModel.predict``."""

    embedding: np.ndarray
    """Cells x dimensions, in the final discriminant space, before smoothing."""
    precision: np.ndarray
    neighbor_weights: sp.csr_matrix | None
    """Cells x sampled query cells, or ``None`` for no smoothing."""
    cluster_labels: np.ndarray
    novel_log_odds: np.ndarray
    """Novel components x cells."""


class DefaultModel(NamedTuple):
    """The fitted stages of the default recipe."""

    cells: CellFeatures
    clusters: QueryClusters
    initial_embedding: DiscriminantEmbedding
    """Before self-training. Novelty is scored in this space."""
    final_embedding: DiscriminantEmbedding
    novelty_model: NoveltyModel
    smoother: NeighborSmoother
    classifier: LogisticClassifier
    output_axes: np.ndarray
    encoded_sample: EncodedCells
    """The leave-one-out encoding of the sampled query cells, which ``encode`` would overfit."""

    @classmethod
    def fit(
        cls, inputs: AnnotationInput, rng: np.random.Generator, n_jobs: int | None, parameters: AnnotationParameters
    ) -> DefaultModel:
        """Fit every stage on the sampled reference and query cells."""
        labels = inputs.reference_types
        full_query = inputs.full_query
        batches = inputs.batches[inputs.sampled_cells]
        cells = extract_features(inputs.shared_counts, labels, rng, n_jobs, parameters)
        representatives = cells.modalities[0].representatives
        query_precision = cells.precision[cells.query_rows]

        clusters = QueryClusters.fit(full_query.rows, full_query.modality.is_binary, rng, n_jobs, parameters)
        cluster_novelty, identifiability, anchor_labels = _match_clusters(inputs, cells, clusters, n_jobs, parameters)
        initial_embedding = fit_embedding(
            cells.features,
            cells.precision,
            representatives,
            labels,
            anchor_labels,
            batches,
            inputs.batches.max() + 1,
            parameters,
        )
        components, novel_log_odds = find_novel_subtypes(
            initial_embedding, cells.precision, labels, anchor_labels >= 0, batches, n_jobs, parameters
        )
        type_centroids = initial_embedding.discriminant.centroids
        novelty_model = NoveltyModel(cluster_novelty, identifiability, clusters.lineages, components, type_centroids)
        _, novelty, _ = novelty_model.predict(clusters.labels, novel_log_odds)
        is_known = clusters.is_fit_cell & (novelty <= NOVELTY_THRESHOLD)

        shared_fraction = inputs.shared_counts[full_query.modality_index].query.nnz / full_query.rows.nnz
        smoother = NeighborSmoother.fit(
            clusters.embedding, clusters.is_fit_cell, query_precision, shared_fraction, parameters
        )
        neighbor_weights = smoother.compute_neighbor_weights(clusters.embedding, n_jobs)
        final_embedding = initial_embedding
        if parameters.use_self_training:
            final_embedding = refit_with_pseudo_labels(
                initial_embedding,
                cells.features,
                cells.precision,
                representatives,
                labels,
                smooth_over_neighbors(initial_embedding.query, neighbor_weights, initial_embedding.query),
                is_known,
                batches,
                parameters,
            )

        reference_precision = cells.precision[cells.reference_rows]
        classifier = LogisticClassifier.fit(final_embedding.reference, reference_precision, labels, parameters)
        output_axes = compute_output_axes(
            final_embedding.discriminant.centroids,
            np.vstack([final_embedding.reference, final_embedding.query]),
            parameters.min_embedding_dimensions,
        )
        encoded_sample = EncodedCells(
            final_embedding.query, query_precision, neighbor_weights, clusters.labels, novel_log_odds
        )
        model = cls(
            cells,
            clusters,
            initial_embedding,
            final_embedding,
            novelty_model,
            smoother,
            classifier,
            output_axes,
            encoded_sample,
        )

        # The class priors are estimated from the uncalibrated model's predictions.
        probabilities = model.predict(encoded_sample).probabilities
        if parameters.use_calibration:
            classifier = classifier.calibrate(
                classifier.predict_uniform_prior_proba(final_embedding.reference, reference_precision),
                labels,
                inputs.n_cells_per_type,
                probabilities[is_known].sum(axis=0),
                parameters,
            )
        return model._replace(classifier=classifier)

    def encode(
        self, projections: Sequence[np.ndarray], cluster_embedding: np.ndarray, batches: np.ndarray, n_jobs: int | None
    ) -> EncodedCells:
        """Encode unsampled cells, from each modality's ``FeatureEncoder.project`` and ``QueryClusters.transform``."""
        features, precision = self.cells.transform_projections(projections)
        return EncodedCells(
            self.final_embedding.transform(features, batches),
            precision,
            self.smoother.compute_neighbor_weights(cluster_embedding, n_jobs),
            self.clusters.predict(cluster_embedding, n_jobs),
            self.novelty_model.compute_log_odds(self.initial_embedding.transform(features, batches), precision),
        )

    def predict(self, encoded: EncodedCells) -> Predictions:
        embedding = smooth_over_neighbors(encoded.embedding, encoded.neighbor_weights, self.final_embedding.query)
        probabilities = self.classifier.predict_proba(embedding, self.smoother.adjust_precision(encoded.precision))
        known, novelty, lineages = self.novelty_model.predict(encoded.cluster_labels, encoded.novel_log_odds)
        return Predictions(probabilities, known, novelty, lineages, embedding @ self.output_axes)


def _match_clusters(
    inputs: AnnotationInput,
    cells: CellFeatures,
    clusters: QueryClusters,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cluster's novelty and identifiability, and each sampled cell's anchor label.

    That label is the type of the cell's cluster if it is known, and otherwise -1.
    """
    novelty = np.zeros(len(clusters.centroids))
    identifiability = np.ones(len(clusters.centroids))
    if inputs.is_pseudo_reference:
        return novelty, identifiability, np.full(len(clusters.labels), -1)
    labels = inputs.reference_types
    parent_types = np.arange(labels.max() + 1)
    matches = Matcher.from_reference_cells(inputs, labels).match_clusters(clusters, parameters)
    if (matches.novelty > NOVELTY_THRESHOLD).any():
        shared = inputs.shared_counts[inputs.full_query.modality_index]
        subpopulations, parent_types = find_subpopulations(
            shared.reference, shared.is_binary, cells.features[cells.reference_rows], labels, n_jobs, parameters
        )
        if (subpopulations != labels).any():
            matches = Matcher.from_reference_cells(inputs, subpopulations).match_clusters(clusters, parameters)
    if parameters.use_cluster_novelty:
        _, novelty, identifiability = matches
    cluster_types = np.where(novelty <= NOVELTY_THRESHOLD, parent_types[matches.probabilities.argmax(axis=1)], -1)
    return novelty, identifiability, np.append(cluster_types, -1)[clusters.fit_labels]


@limit_blas_threads()
def run_default_recipe(
    inputs: AnnotationInput,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters = DEFAULT_RECIPE_PARAMETERS,
) -> Annotation:
    model = DefaultModel.fit(inputs, rng, n_jobs, parameters)
    encoders = [
        *zip(inputs.query, (modality.encoder.project for modality in model.cells.modalities), strict=True),
        (inputs.full_query.modality, model.clusters.transform),
    ]

    def predict_batch(cell_indices: np.ndarray, encodings: list[np.ndarray]) -> Predictions:
        *projections, cluster_embedding = encodings
        return model.predict(model.encode(projections, cluster_embedding, inputs.batches[cell_indices], n_jobs))

    predictions = predict_all_cells(
        model.predict(model.encoded_sample), inputs.sampled_cells, inputs.has_counts, encoders, predict_batch
    )
    stored_rows = sample_balanced_rows(inputs.reference_types, _MAX_STORED_CELLS_PER_TYPE, rng).original_rows
    reference_embedding = model.final_embedding.reference[stored_rows] @ model.output_axes
    return Annotation(predictions, reference_embedding, inputs.reference_types[stored_rows])
