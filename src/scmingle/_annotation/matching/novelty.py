"""Combine the novelty of a cell's cluster with its membership of any novel subtype."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..classifier.batch_correction import DiscriminantEmbedding
from ..parameters import AnnotationParameters
from .component_filter import select_novel_components
from .novel_components import EmbeddedCells, GaussianComponent


class NoveltyModel(NamedTuple):
    """Predicts whether a query cell is of a known type. Cluster -1 holds the cells that lack the main modality."""

    cluster_novelty: np.ndarray
    cluster_identifiability: np.ndarray
    cluster_lineages: np.ndarray
    components: Sequence[GaussianComponent]
    type_centroids: np.ndarray

    def compute_log_odds(self, embedding: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Return components x cells: the log odds of membership."""
        cells = EmbeddedCells.from_embedding(embedding, precision, self.type_centroids)
        return np.reshape([component.compute_log_odds(cells) for component in self.components], (-1, len(embedding)))

    def predict(self, cluster_labels: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cell's probability of being of a known type, its novelty, and its lineage label."""
        novelty = np.vstack([np.append(self.cluster_novelty, 0)[cluster_labels], expit(log_odds)]).max(axis=0)
        known_probability = (1 - novelty) * np.append(self.cluster_identifiability, 1)[cluster_labels]
        return known_probability, novelty, np.append(self.cluster_lineages, 1)[cluster_labels]


def find_novel_subtypes(
    embedding: DiscriminantEmbedding,
    precision: np.ndarray,
    reference_labels: np.ndarray,
    is_anchor: np.ndarray,
    batches: np.ndarray,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> tuple[list[GaussianComponent], np.ndarray]:
    """Return the novel components among the cells in ``is_anchor``, and components x sampled cells log odds.

    ``precision`` has the reference's rows and then the query's. The log odds of the anchors are leave-one-out.
    """
    if not parameters.use_novel_subtypes:
        return [], np.empty((0, len(is_anchor)))
    centroids = embedding.discriminant.centroids
    reference_precision, query_precision = np.split(precision, [len(reference_labels)])
    candidates = select_novel_components(
        EmbeddedCells.from_embedding(embedding.reference, reference_precision, centroids),
        reference_labels,
        EmbeddedCells.from_embedding(embedding.query[is_anchor], query_precision[is_anchor], centroids),
        (embedding.batch_offsets @ embedding.discriminant.whitening)[batches[is_anchor]],
        n_jobs,
    )
    query = EmbeddedCells.from_embedding(embedding.query, query_precision, centroids)
    log_odds = np.empty((len(candidates), len(is_anchor)), np.float32)
    for component_log_odds, candidate in zip(log_odds, candidates, strict=True):
        component_log_odds[:] = candidate.component.compute_log_odds(query)
        component_log_odds[is_anchor] = candidate.log_odds
    return [candidate.component for candidate in candidates], log_odds
