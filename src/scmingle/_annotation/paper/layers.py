"""Sparse inputs, a linear layer for them, and the training loop that both networks use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from ..._runtime.reporting import track_progress


class SparseFeatures:
    """A constant sparse matrix whose product with a dense tensor is differentiable.

    torch's sparse tensors recompute their transpose in every backward pass, which costs more than the product.
    """

    def __init__(self, matrix: sp.csr_matrix, device: torch.device) -> None:
        self.device = device
        self.shape = matrix.shape
        self._matrix = matrix
        self._indices = torch.as_tensor(matrix.indices, device=device)
        self._offsets = torch.as_tensor(matrix.indptr[:-1], device=device)
        self._values = torch.as_tensor(matrix.data.astype(np.float32, copy=False), device=device)

    @cached_property
    def transposed(self) -> SparseFeatures:
        return SparseFeatures(self._matrix.T.tocsr(), self.device)

    def multiply_detached(self, dense: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.embedding_bag(
            self._indices, dense.detach().contiguous(), self._offsets, mode="sum", per_sample_weights=self._values
        )

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return _SparseProduct.apply(self, dense)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: SparseFeatures, dense: torch.Tensor) -> torch.Tensor:
        context.features = features
        return features.multiply_detached(dense)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, context.features.transposed.multiply_detached(gradients[0])


class LinearProjection(torch.nn.Module):
    """A linear layer without a bias, for dense or sparse inputs."""

    def __init__(self, n_inputs: int, n_outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        # Glorot's uniform initialization. It draws from ``rng``, which leaves torch's global generator unchanged.
        bound = np.float32(np.sqrt(6 / (n_inputs + n_outputs)))
        self.weight = torch.nn.Parameter(torch.tensor((2 * rng.random((n_inputs, n_outputs), np.float32) - 1) * bound))

    def forward(self, inputs: torch.Tensor | SparseFeatures) -> torch.Tensor:
        return inputs @ self.weight


def train_network(
    network: torch.nn.Module,
    compute_loss: Callable[[], torch.Tensor | None],
    max_steps: int,
    learning_rate: float,
    description: str,
) -> None:
    """Run full-batch Adam, and then freeze ``network``. Training stops early if ``compute_loss`` returns ``None``."""
    optimizer = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    with torch.enable_grad():
        for _ in track_progress(range(max_steps), description):
            optimizer.zero_grad()
            loss = compute_loss()
            if loss is None:
                break
            loss.backward()
            optimizer.step()
    network.requires_grad_(False)
