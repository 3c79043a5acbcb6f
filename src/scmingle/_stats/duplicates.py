"""Detection of cells that duplicate another cell, exactly or with some features masked.

Features are hashed into bins, and a cell's MinHash signature is its smallest hash in each bin. Masking only removes
features, so the signature of a duplicate is at least that of its source in every bin, and equal to it in most. For two
distinct cells that is very improbable.
"""

import numpy as np
import pandas as pd

from .._backend.blocks import Block
from .._backend.hashing import hash_entry
from .._backend.numba.jit import jit

_N_BINS = 64
_EMPTY_BIN = 0xFFFF

MIN_NNZ_FOR_DUPLICATES = 10
"""Distinct cells with fewer non-zero features than this are too often equal to be treated as duplicates."""


def compute_minhash_signatures(block: Block, binary: bool) -> np.ndarray:
    """Return the cells x bins signatures."""
    return _compute_signatures(block.counts.data, block.counts.indices, block.counts.indptr, binary)


@jit
def _compute_signatures(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, binary: bool) -> np.ndarray:
    signatures = np.full((len(indptr) - 1, _N_BINS), _EMPTY_BIN, np.uint16)
    for cell in range(len(signatures)):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            entry_hash = hash_entry(indices[entry], data[entry], binary) * np.uint64(0xBF58476D1CE4E5B9)
            bin_index = entry_hash >> np.uint64(58)
            signatures[cell, bin_index] = min(signatures[cell, bin_index], np.uint16(entry_hash >> np.uint64(40)))
    return signatures


def find_duplicates(signatures: np.ndarray) -> np.ndarray:
    """Return the row index of each cell's representative: the cell that it duplicates, or else itself.

    Of identical cells, the first is the representative.
    """
    # In this order, a representative precedes its duplicates.
    order = np.argsort(signatures.sum(axis=1, dtype=np.int64), kind="stable")
    signatures = signatures[order]
    representatives = np.arange(len(order))
    n_occupied_bins = (signatures != _EMPTY_BIN).sum(axis=1)
    # Locality-sensitive hashing: a cell is compared with the first cell that is equal to it in a band of four bins.
    for band in signatures.view(np.uint64).T:
        buckets = pd.factorize(band)[0]
        candidates = np.flatnonzero(np.diff(np.maximum.accumulate(buckets), prepend=-1))[buckets]
        cells = np.flatnonzero((candidates < representatives) & (n_occupied_bins >= MIN_NNZ_FOR_DUPLICATES))
        cell_signatures = signatures[cells]
        candidate_signatures = signatures[candidates[cells]]
        is_subset = (cell_signatures >= candidate_signatures).all(axis=1)
        n_equal_bins = ((cell_signatures == candidate_signatures) & (cell_signatures != _EMPTY_BIN)).sum(axis=1)
        duplicates = cells[is_subset & (2 * n_equal_bins > n_occupied_bins[cells])]
        representatives[duplicates] = candidates[duplicates]
    while (representatives != representatives[representatives]).any():
        representatives = representatives[representatives]
    return order[representatives][np.argsort(order)]
