"""The counts and features of one modality, which may cover only some of the cells of a data set."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .blocks import Block, RowBlocks
from .csr import build_column_map, replace_values
from .hashing import hash_rows
from .numba.groups import sum_groups

FeatureKind = Literal["peaks", "genes"]


@dataclass(frozen=True)
class Features:
    """The columns of a count matrix: unique, and sorted so that results do not depend on the input order."""

    names: pd.Index
    kind: FeatureKind
    coordinates: pd.DataFrame | None
    """``chrom``, ``start`` and ``end`` of each peak, if known."""

    def __len__(self) -> int:
        return len(self.names)


def transform_counts(counts: sp.csr_matrix, binary: bool) -> sp.csr_matrix:
    """Binarize ``counts`` (for peaks), or return ``log2(1 + counts)`` (for genes)."""
    return replace_values(counts, np.ones_like(counts.data) if binary else np.log2(1 + counts.data))


class CountStatistics(NamedTuple):
    """The statistics of one pass over a modality. A cell that the modality lacks has no non-zeros and the hash 0."""

    sums: np.ndarray
    """Features x groups: the sums of the transformed counts."""
    nnz_per_cell: np.ndarray
    hashes: np.ndarray


class Modality(NamedTuple):
    """Row blocks, with their features and the indices of their cells."""

    name: str
    """Empty for an AnnData."""
    features: Features
    blocks: RowBlocks
    cell_indices: np.ndarray
    """For each row of ``blocks``, the index of its cell among all ``n_cells``."""
    n_cells: int

    @property
    def is_binary(self) -> bool:
        return self.features.kind == "peaks"

    def take(self, cell_indices: np.ndarray) -> sp.csr_matrix:
        """Load the cells with these increasing indices. A cell that this modality lacks gets an empty row."""
        rows = np.flatnonzero(np.isin(self.cell_indices, cell_indices))
        target_rows = np.searchsorted(cell_indices, self.cell_indices[rows])
        return _scatter_rows(self.blocks.take(rows), target_rows, len(cell_indices))

    def expand_to_all_cells(self, by_row: Any) -> Any:
        """Expand a dense or sparse matrix with a row for each row of ``blocks`` to ``n_cells`` rows, with zeros."""
        return _scatter_rows(by_row, self.cell_indices, self.n_cells)

    def compute_statistics(self, groups: np.ndarray | None = None, n_groups: int = 1) -> CountStatistics:
        """Make one pass over the counts. By default all cells form one group; group -1 is excluded from the sums."""
        groups = np.zeros(self.n_cells, np.int32) if groups is None else groups
        row_statistics, sums = self.blocks.map_and_reduce(
            _compute_block_statistics, n_groups, self.is_binary, by_row=[groups[self.cell_indices]]
        )
        cell_statistics = np.zeros((2, self.n_cells), np.int64)
        cell_statistics[:, self.cell_indices] = row_statistics
        return CountStatistics(sums, *cell_statistics)


def _compute_block_statistics(
    block: Block, groups: np.ndarray, n_groups: int, binary: bool
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    row_statistics = np.diff(block.counts.indptr), hash_rows(block.counts, binary)
    return row_statistics, sum_groups(transform_counts(block.counts, binary), groups, n_groups)


def _scatter_rows(matrix: Any, target_rows: np.ndarray, n_rows: int) -> Any:
    if np.array_equal(target_rows, np.arange(n_rows)):
        return matrix
    scattered = build_column_map(target_rows, n_rows).T.tocsr() @ matrix
    return scattered.sorted_indices() if sp.issparse(scattered) else scattered


def compute_peak_totals(block: Block, cell_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each peak's weighted number of cells with a count, and its weighted sum of counts."""
    return transform_counts(block.counts, binary=True).T @ cell_weights, block.counts.T @ cell_weights
