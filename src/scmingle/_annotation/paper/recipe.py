"""MINGLE as published: a contrastive MLP and a graph convolutional network, with convex hulls for novel cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import softmax
from sklearn.preprocessing import normalize

from ..._backend.blocks import Block
from ..._backend.torch import configure_torch
from ..._stats.groups import compute_group_means
from ..balancing import make_masked_copies, sample_balanced_rows
from ..inputs import AnnotationInput
from ..parameters import PAPER_RECIPE_PARAMETERS, PaperRecipeParameters
from ..predictions import Annotation, Predictions, predict_all_cells
from .contrastive import ContrastiveNetwork
from .gcn import GraphNetwork
from .graph import CellGraph, build_cell_graph
from .hulls import TypeHulls
from .tfidf import TfidfEncoder


class PaperModel(NamedTuple):
    """The fitted stages of the paper's recipe."""

    contrastive_network: ContrastiveNetwork
    centroids: np.ndarray
    """Types x dimensions, with unit norm."""
    hulls: TypeHulls
    graph: CellGraph
    graph_network: GraphNetwork

    @classmethod
    def fit(
        cls,
        features: sp.csr_matrix,
        labels: np.ndarray,
        rng: np.random.Generator,
        device: torch.device,
        n_jobs: int | None,
        parameters: PaperRecipeParameters,
    ) -> PaperModel:
        """Fit on ``features``, whose first ``len(labels)`` rows are training cells and whose others are query cells."""
        n_training = len(labels)
        contrastive_network = ContrastiveNetwork.fit(features[:n_training], labels, rng, device, parameters)
        embedding = contrastive_network.transform(features)
        centroids = normalize(compute_group_means(embedding[:n_training], labels, labels.max() + 1))
        hulls = TypeHulls(embedding[:n_training], labels, parameters.n_hull_dimensions)
        graph = build_cell_graph(embedding, n_training, parameters.n_neighbors, n_jobs)
        graph_network = GraphNetwork.fit(features, graph.adjacency, labels, rng, device, parameters)
        return cls(contrastive_network, centroids, hulls, graph, graph_network)

    def predict(self, embedding: np.ndarray, node_features: sp.csr_matrix, adjacency: sp.csr_matrix) -> Predictions:
        """Predict the cells of ``embedding``, which are the last nodes of the graph ``adjacency``."""
        n_cells = len(embedding)
        graph_logits = self.graph_network.predict_logits(node_features, adjacency)[-n_cells:]
        return Predictions(
            probabilities=(softmax(embedding @ self.centroids.T, axis=1) + softmax(graph_logits, axis=1)) / 2,
            known_probability=np.ones(n_cells),
            novelty=self.hulls.predict_novelty(embedding),
            lineage=np.zeros(n_cells),
            embedding=embedding,
        )


def run_paper_recipe(
    inputs: AnnotationInput,
    rng: np.random.Generator,
    device: torch.device,
    n_jobs: int | None,
    parameters: PaperRecipeParameters = PAPER_RECIPE_PARAMETERS,
) -> Annotation:
    balanced = sample_balanced_rows(inputs.reference_types, parameters.cells_per_type, rng)
    labels = inputs.reference_types[balanced.source_rows]
    n_sampled = len(inputs.sampled_cells)
    # The inverse of each cell's sampling rate: the reference, then the query.
    cell_weights = np.append(
        (inputs.n_cells_per_type / np.bincount(inputs.reference_types))[inputs.reference_types],
        np.full(n_sampled, inputs.has_counts.sum() / n_sampled),
    )
    encoders = []
    modality_features = []
    for reference, query, _, _ in inputs.shared_counts:
        encoder = TfidfEncoder.fit(sp.vstack([reference, query], "csr"), cell_weights, parameters.min_open_fraction)
        masked_copies = make_masked_copies(reference, balanced.copied_rows, parameters.mask_rate, rng)
        counts = sp.vstack([reference[balanced.original_rows], masked_copies, query], "csr")
        encoders.append(encoder.transform)
        modality_features.append(encoder.transform_block(Block(0, counts)))
    node_features = sp.hstack(modality_features, "csr")
    del masked_copies, counts, modality_features  # Release them before training.

    with configure_torch(n_jobs):
        model = PaperModel.fit(node_features, labels, rng, device, n_jobs, parameters)

        def predict_batch(_: np.ndarray, encodings: list[sp.csr_matrix]) -> Predictions:
            features = sp.hstack(encodings, "csr")
            embedding = model.contrastive_network.transform(features)
            adjacency = model.graph.extend_adjacency(embedding, n_jobs)
            return model.predict(embedding, sp.vstack([node_features, features], "csr"), adjacency)

        predictions = predict_all_cells(
            model.predict(model.graph.embedding[len(labels) :], node_features, model.graph.adjacency),
            inputs.sampled_cells,
            inputs.has_counts,
            list(zip(inputs.query, encoders, strict=True)),
            predict_batch,
        )
    n_unmasked = len(balanced.original_rows)
    return Annotation(predictions, model.graph.embedding[:n_unmasked].copy(), labels[:n_unmasked])
