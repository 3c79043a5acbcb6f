"""The graph convolutional network."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import cross_entropy

from ..parameters import PaperRecipeParameters
from .layers import LinearProjection, SparseFeatures, train_network

with warnings.catch_warnings():  # torch-geometric calls deprecated torch functions, which users cannot act on.
    warnings.filterwarnings("ignore", message=".*torch.jit.")
    from torch_geometric.nn import GCNConv


class GraphNetwork(torch.nn.Module):
    """``GCNConv`` layers with ReLU between them, on an adjacency matrix that is already normalized."""

    def __init__(self, layer_widths: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList()
        for n_inputs, n_outputs in pairwise(layer_widths):
            # in_channels=-1 defers the default weights, which would be drawn from torch's global generator.
            layer = GCNConv(-1, n_outputs, normalize=False)
            # With the default linear layer on a torch CSR tensor of peaks, a whole call takes three times as long.
            layer.lin = LinearProjection(n_inputs, n_outputs, rng)
            self.layers.append(layer)

    @classmethod
    def fit(
        cls,
        features: sp.csr_matrix,
        adjacency: sp.csr_matrix,
        labels: np.ndarray,
        rng: np.random.Generator,
        device: torch.device,
        parameters: PaperRecipeParameters,
    ) -> GraphNetwork:
        """Minimize the cross-entropy on the training cells, which are the first ``len(labels)`` nodes."""
        network = cls([features.shape[1], *parameters.gcn_hidden_units, int(labels.max()) + 1], rng).to(device)
        inputs = SparseFeatures(features, device)
        adjacency_tensor = _convert_to_csr_tensor(adjacency, device)
        targets = torch.as_tensor(labels, dtype=torch.long, device=device)

        def compute_loss() -> torch.Tensor:
            return cross_entropy(network(inputs, adjacency_tensor)[: len(labels)], targets)

        train_network(network, compute_loss, parameters.n_gcn_steps, parameters.gcn_learning_rate, "Graph network")
        return network

    def forward(self, inputs: SparseFeatures, adjacency: torch.Tensor) -> torch.Tensor:
        first_layer, *other_layers = self.layers
        outputs = first_layer(inputs, adjacency)
        for layer in other_layers:
            outputs = layer(outputs.relu(), adjacency)
        return outputs

    def predict_logits(self, features: sp.csr_matrix, adjacency: sp.csr_matrix) -> np.ndarray:
        device = next(self.parameters()).device
        return self(SparseFeatures(features, device), _convert_to_csr_tensor(adjacency, device)).cpu().numpy()


def _convert_to_csr_tensor(matrix: sp.csr_matrix, device: torch.device) -> torch.Tensor:
    """Return a torch CSR tensor. Given an edge list instead, ``GCNConv`` would copy a row of features for each edge."""
    matrix = matrix.sorted_indices()
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta", module=__name__)
    return torch.sparse_csr_tensor(
        matrix.indptr, matrix.indices, matrix.data, matrix.shape, device=device, check_invariants=True
    )
