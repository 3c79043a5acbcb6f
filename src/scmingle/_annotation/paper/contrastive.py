"""The contrastive MLP, which embeds cells on the unit sphere."""

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

from ..parameters import PaperRecipeParameters
from .layers import LinearProjection, SparseFeatures, train_network


class ContrastiveNetwork(torch.nn.Module):
    """A two-layer perceptron with L2-normalized outputs."""

    def __init__(self, n_inputs: int, n_hidden_units: int, n_outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.hidden = LinearProjection(n_inputs, n_hidden_units, rng)
        self.output = LinearProjection(n_hidden_units, n_outputs, rng)
        self.hidden_bias = torch.nn.Parameter(torch.zeros(n_hidden_units))
        self.output_bias = torch.nn.Parameter(torch.zeros(n_outputs))

    @classmethod
    def fit(
        cls,
        features: sp.csr_matrix,
        labels: np.ndarray,
        rng: np.random.Generator,
        device: torch.device,
        parameters: PaperRecipeParameters,
    ) -> ContrastiveNetwork:
        network = cls(features.shape[1], parameters.n_hidden_units, parameters.n_embedding_dimensions, rng).to(device)
        inputs = SparseFeatures(features, device)

        def compute_loss() -> torch.Tensor | None:
            embedding = network(inputs)
            positive_cosines, negative_cosines = (
                (embedding * embedding.index_select(0, torch.as_tensor(indices, device=device))).sum(dim=1)
                for indices in sample_contrastive_pairs(labels, rng)
            )
            squared_error = ((1 - positive_cosines) ** 2 + negative_cosines.clamp(min=0) ** 2).mean() / 2
            if squared_error < parameters.contrastive_tolerance:
                return None
            return compute_contrastive_loss(positive_cosines, negative_cosines)

        train_network(
            network,
            compute_loss,
            parameters.max_contrastive_steps,
            parameters.contrastive_learning_rate,
            "Contrastive learning",
        )
        return network

    def forward(self, inputs: SparseFeatures) -> torch.Tensor:
        return normalize(self.output(torch.relu(self.hidden(inputs) + self.hidden_bias)) + self.output_bias)

    def transform(self, features: sp.csr_matrix) -> np.ndarray:
        return self(SparseFeatures(features, self.output_bias.device)).cpu().numpy()


def sample_contrastive_pairs(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each cell, the index of another cell of its type and that of a cell of a different type.

    The only cell of a type is paired with itself.
    """
    n_cells = len(labels)
    # Sorted by label, each type is a contiguous range. Positives are drawn inside it, and negatives outside it.
    order = np.argsort(labels, kind="stable")
    type_sizes = np.bincount(labels)
    starts = (type_sizes.cumsum() - type_sizes)[labels]
    sizes = type_sizes[labels]
    offsets = np.argsort(order) - starts
    positives = starts + (offsets + 1 + (rng.random(n_cells) * (sizes - 1)).astype(int)) % sizes
    negatives = (starts + sizes + (rng.random(n_cells) * (n_cells - sizes)).astype(int)) % n_cells
    return order[positives], order[negatives]


def compute_contrastive_loss(positive_cosines: torch.Tensor, negative_cosines: torch.Tensor) -> torch.Tensor:
    """Return the paper's loss: ``-log(sum(exp(positive) + exp(negative)) / sum(exp(negative)))``."""
    return -torch.log1p(positive_cosines.exp().sum() / negative_cosines.exp().sum())
