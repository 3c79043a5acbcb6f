"""A matrix with one column per topic, stored in the layout that the E-step and M-step kernels require."""

from typing import Self

import numpy as np

from .jit import jit
from .simd import LANES, allocate_aligned_zeros, broadcast, load, pad_columns, store

# A longer float32 sum would lose its small terms to rounding.
_ROWS_PER_PARTIAL_SUM = 256


class TopicMatrix:
    """A float32 matrix of shape ``(n_rows, n_topics)`` that kernels read and update without a copy.

    ``padded`` has its columns zero-padded to whole SIMD vectors. Code outside this package uses ``values``.
    """

    def __init__(self, padded: np.ndarray, n_topics: int) -> None:
        self.padded = padded
        self.n_topics = n_topics

    @classmethod
    def from_array(cls, values: np.ndarray) -> Self:
        return cls(pad_columns(values), values.shape[1])

    @classmethod
    def allocate_zeros(cls, n_rows: int, n_topics: int) -> Self:
        return cls(allocate_aligned_zeros(n_rows, n_topics), n_topics)

    @property
    def values(self) -> np.ndarray:
        """A view without the padding."""
        return self.padded[:, : self.n_topics]

    def sum_over_rows(self, weights: np.ndarray) -> np.ndarray:
        """Return ``weights.T @ values`` in float64. Unlike in BLAS, the order of summation is fixed."""
        sums = np.zeros((weights.shape[1], self.padded.shape[1]))
        _add_weighted_rows(weights, self.padded, allocate_aligned_zeros(1, LANES), sums)
        return sums[:, : self.n_topics]

    def sum_over_topics(self, weights: np.ndarray) -> np.ndarray:
        """Return ``values @ weights.T``, also without BLAS."""
        return np.einsum("gk,bk->gb", self.padded, pad_columns(weights))


@jit
def _add_weighted_rows(weights: np.ndarray, matrix: np.ndarray, buffer: np.ndarray, sums: np.ndarray) -> None:
    """Add ``weights.T @ matrix`` to ``sums``. ``buffer`` is scratch space for one vector."""
    for start in range(0, len(matrix), _ROWS_PER_PARTIAL_SUM):
        stop = min(start + _ROWS_PER_PARTIAL_SUM, len(matrix))
        for column in range(weights.shape[1]):
            for offset in range(0, matrix.shape[1], LANES):
                partial_sum = broadcast(0)
                for row in range(np.uint32(start), np.uint32(stop)):
                    partial_sum += weights[row, column] * load(matrix, row, offset)
                store(buffer, 0, 0, partial_sum)
                for lane in range(LANES):
                    sums[column, offset + lane] += buffer[0, lane]
