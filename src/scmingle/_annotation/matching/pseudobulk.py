"""Pseudobulk sums in two halves, and their inner products without the contribution of sampling noise.

The halves ``a`` and ``b`` of a group have independent noise. So the squared norm of ``(a - b) / 2`` estimates the noise
in that of ``(a + b) / 2``, after any transformation that is applied equally to both halves.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend import sum_groups
from ..._backend.csr import replace_values, sum_rows
from ..._backend.modality import transform_counts

_VALUES_PER_BATCH = 1_000_000
_MIN_COSINE = 0.01


class Pseudobulks(NamedTuple):
    """The summed counts of groups of cells or of bulk samples."""

    half_sums: np.ndarray
    """2 x groups x features."""
    sizes: np.ndarray
    """The number of rows in each group."""

    def map_features(self, weights: sp.spmatrix) -> Pseudobulks:
        """Return the sums on the columns of ``weights``, which is old features x new features."""
        return self._replace(half_sums=np.array([half @ weights for half in self.half_sums], np.float32))

    def select_groups(self, indices: np.ndarray) -> Pseudobulks:
        return Pseudobulks(self.half_sums[:, indices], self.sizes[indices])


def aggregate_cells(counts: sp.csr_matrix, groups: np.ndarray, n_groups: int, is_binary: bool) -> Pseudobulks:
    """Sum single cells by group, skipping group -1.

    Peaks are binarized. A cell's gene counts are divided by the square root of its depth, which weights deep cells
    more than shallow ones, but not in proportion.
    """
    if is_binary:
        return aggregate_samples(transform_counts(counts, binary=True), groups, n_groups)
    scales = np.repeat(np.maximum(sum_rows(counts), 1) ** -0.5, np.diff(counts.indptr))
    return aggregate_samples(replace_values(counts, counts.data * scales), groups, n_groups)


def aggregate_samples(counts: sp.csr_matrix, groups: np.ndarray, n_groups: int) -> Pseudobulks:
    """Sum the rows of ``counts`` by group, skipping group -1. A group of one row is divided equally between halves."""
    # Alternating in order of depth yields halves of about equal depth.
    order = np.lexsort([np.diff(counts.indptr), groups])
    half_indices = np.argsort(order) % 2
    half_sums = np.empty((2, n_groups, counts.shape[1]), np.float32)
    for half in range(2):
        half_sums[half] = sum_groups(counts, np.where(half_indices == half, groups, -1), n_groups).T
    sizes = np.bincount(groups[groups >= 0], minlength=n_groups)
    half_sums[:, sizes == 1] = half_sums[:, sizes == 1].mean(axis=0)
    return Pseudobulks(half_sums, sizes)


class InnerProducts(NamedTuple):
    """The Gram matrix of some profiles, as the sum of a signal and a noise term."""

    signal: np.ndarray
    noise: np.ndarray

    @classmethod
    def from_halves(cls, halves: np.ndarray) -> InnerProducts:
        """Compute the products of the means of ``halves``, which is 2 x profiles x features."""
        total = halves[0] + halves[1]
        difference = halves[0] - halves[1]
        noise = (difference @ difference.T).astype(float) / 4
        return cls((total @ total.T).astype(float) / 4 - noise, noise)

    def compute_squared_norms(self, combinations: np.ndarray, noise_fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the signal and the noise in the squared norm of each row of ``combinations @ profiles``.

        The signal includes ``noise_fraction`` of the noise, which keeps a ratio to it bounded.
        """
        signal, noise = (((combinations @ gram) * combinations).sum(axis=1) for gram in self)
        return np.maximum(signal, 0) + noise_fraction * noise + 1e-12, noise


def compute_log_cosine_distances(inner_products: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
    """Return ``-log(cosine)`` for each pair of profiles."""
    cosines = inner_products / np.sqrt(np.outer(squared_norms, squared_norms))
    return -np.log(np.clip(cosines, _MIN_COSINE, 1))


def iterate_feature_batches(n_features: int, n_profiles: int) -> Iterator[slice]:
    """Yield slices of the features, so that the dense profiles of one slice fit in the processor's cache."""
    batch_size = math.ceil(_VALUES_PER_BATCH / n_profiles / 2)
    return (slice(start, start + batch_size) for start in range(0, n_features, batch_size))
