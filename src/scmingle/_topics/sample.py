"""The cells that a fit holds in memory: all of them, or a random sample of bounded size."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._backend import sum_groups
from .._backend.blocks import Block, MemoryBlocks
from .._backend.csr import scale_columns, sum_rows
from .model import estimate_gene_batch_effects
from .parameters import TopicParameters


class CellSample:
    """Counts in the canonical form of a ``Block``, with each cell's batch."""

    depths: np.ndarray
    """Each cell's total count."""
    gene_totals: np.ndarray
    """Shape ``(n_genes, n_batches)``."""

    def __init__(self, counts: sp.csr_matrix, batches: np.ndarray, n_batches: int, n_jobs: int | None) -> None:
        self.counts = counts
        self.batches = batches
        self.n_batches = n_batches
        self.n_jobs = n_jobs
        self.blocks = MemoryBlocks(counts, n_jobs)
        self.depths, self.gene_totals = self.blocks.map_and_reduce(compute_block_totals, n_batches, by_row=[batches])

    def __len__(self) -> int:
        return len(self.batches)

    def select_cells(self, rows: np.ndarray) -> CellSample:
        return CellSample(self.counts[rows], self.batches[rows], self.n_batches, self.n_jobs)

    def apply_gene_weights(self, gene_weights: np.ndarray | None) -> CellSample:
        if gene_weights is None:
            return self
        return CellSample(scale_columns(self.counts, gene_weights), self.batches, self.n_batches, self.n_jobs)

    def append_cells(self, other: CellSample) -> CellSample:
        counts = sp.vstack([self.counts, other.counts], format="csr")
        return CellSample(counts, np.append(self.batches, other.batches), self.n_batches, self.n_jobs)

    @cached_property
    def batch_sizes(self) -> np.ndarray:
        return np.bincount(self.batches, minlength=self.n_batches)

    @cached_property
    def gene_frequencies(self) -> np.ndarray:
        """Each gene's fraction of all counts, with a pseudo-count that keeps it positive."""
        totals = self.gene_totals.sum(axis=1) + 0.5
        return totals / totals.sum()

    def estimate_batch_effects(self, parameters: TopicParameters) -> np.ndarray:
        """Return each batch's effect on each gene, assuming that all batches have the same cell type composition."""
        if self.n_batches == 1:
            return np.ones(self.gene_totals.shape, np.float32)
        expected_totals = np.outer(self.gene_frequencies, self.gene_totals.sum(axis=0))
        return estimate_gene_batch_effects(self.gene_totals, expected_totals, parameters)


def sum_block_by_group(block: Block, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the total counts, with shape ``(n_genes, n_groups)``."""
    return sum_groups(block.counts, groups, n_groups)


def compute_block_totals(block: Block, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's depth, and the total counts with shape ``(n_genes, n_groups)``."""
    return sum_rows(block.counts).astype(np.float64), sum_block_by_group(block, groups, n_groups)
