"""The paper's features: frequently accessible peaks, weighted by TF-IDF and L2-normalized."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from ..._backend.blocks import Block, RowBlocks
from ..._backend.csr import scale_columns
from ..._backend.modality import compute_peak_totals
from ..parameters import PAPER_RECIPE_PARAMETERS

MIN_OPEN_FRACTION = PAPER_RECIPE_PARAMETERS.min_open_fraction


def compute_idf(n_cells: float, totals: np.ndarray) -> np.ndarray:
    return np.log(n_cells / np.where(totals > 0, totals, n_cells)).astype(np.float32)


def apply_tfidf(block: Block, idf: np.ndarray) -> sp.csr_matrix:
    """Return L2-normalized TF-IDF. The division by each cell's total is omitted, as the normalization cancels it."""
    return normalize(scale_columns(block.counts, idf), copy=False)


class TfidfEncoder(NamedTuple):
    """The map from counts to the networks' sparse input."""

    peak_indices: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, counts: sp.csr_matrix, cell_weights: np.ndarray, min_open_fraction: float) -> TfidfEncoder:
        """Fit on a sample, in which each cell represents ``cell_weights`` cells of the whole data."""
        n_cells = cell_weights.sum()
        n_open_cells, totals = compute_peak_totals(Block(0, counts), cell_weights)
        peak_indices = np.flatnonzero(n_open_cells >= min_open_fraction * n_cells)
        if not len(peak_indices):
            raise ValueError(
                f"No peak is accessible in {min_open_fraction:.0%} of the cells, which recipe='paper' requires. "
                "Use recipe='default'."
            )
        return cls(peak_indices, compute_idf(n_cells, totals[peak_indices]))

    def transform_block(self, block: Block) -> sp.csr_matrix:
        return apply_tfidf(Block(block.start, block.counts[:, self.peak_indices]), self.idf)

    def transform(self, blocks: RowBlocks) -> sp.csr_matrix:
        return blocks.map(self.transform_block)
