"""Assign genes to intervals, and merge intervals with a common gene into loci.

Intervals and loci are the rows of a boolean CSR matrix with one column per gene.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._backend.csr import make_csr_unchecked
from ..._backend.numba.jit import jit
from ..intervals import expand_intervals, find_overlaps


def assign_genes(intervals: pd.DataFrame, genes: pd.DataFrame, n_genes: int, slop: int) -> sp.csr_matrix:
    """Assign to each interval the genes that overlap it or, if there are none, those within ``slop`` bases.

    The result is (n_intervals, n_genes). The column ``gene`` of ``genes`` holds each gene's column index.
    """
    row_blocks = []
    column_blocks = []
    unassigned_rows = np.arange(len(intervals))
    for margin in (1, 1 + slop):  # SNPsea's intervals are closed at both ends.
        hit_indices, gene_rows, _ = find_overlaps(expand_intervals(intervals.iloc[unassigned_rows], margin), genes)
        row_blocks.append(unassigned_rows[hit_indices])
        column_blocks.append(genes["gene"].to_numpy()[gene_rows])
        unassigned_rows = np.delete(unassigned_rows, hit_indices)
    rows = np.concatenate(row_blocks)
    columns = np.concatenate(column_blocks)
    return sp.csr_matrix((np.ones(len(rows), bool), (rows, columns)), (len(intervals), n_genes))


def count_genes(loci: sp.csr_matrix) -> np.ndarray:
    return np.diff(loci.indptr)


def merge_loci(peak_genes: sp.csr_matrix, peak_sets: np.ndarray) -> tuple[sp.csr_matrix, np.ndarray]:
    """Merge the peaks that have a gene in common, separately for each row of the (n_sets, set_size) ``peak_sets``.

    Every peak must have a gene. Return the loci of all sets, and offsets such that set ``i`` has the loci
    ``offsets[i]:offsets[i + 1]``.
    """
    n_genes = peak_genes.shape[1]
    locus_genes, locus_offsets, set_offsets = _find_gene_components(
        peak_genes.indptr.astype(np.uint32),
        peak_genes.indices.astype(np.uint32),
        peak_sets.astype(np.uint32, copy=False),
        n_genes,
    )
    return make_csr_unchecked(np.ones(len(locus_genes), bool), locus_genes, locus_offsets, n_genes), set_offsets


@jit
def _find_gene_components(
    indptr: np.ndarray, indices: np.ndarray, peak_sets: np.ndarray, n_genes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the connected components of each set's genes by union-find; return their CSR arrays and the set offsets."""
    locus_genes = np.empty(len(peak_sets) * min(n_genes, len(indices)), np.int32)
    locus_offsets = np.zeros(peak_sets.size + 1, np.int32)
    set_offsets = np.zeros(len(peak_sets) + 1, np.int64)
    # A component is a circular linked list of genes, each of which stores the root; -1 denotes an unvisited gene.
    roots = np.full(n_genes, -1, np.int32)
    successors = np.empty(n_genes, np.uint32)
    visited_genes = np.empty(n_genes, np.uint32)
    n_written = 0
    n_loci = 0
    for set_index in range(len(peak_sets)):
        n_visited = 0
        for peak in peak_sets[set_index]:
            first_gene = indices[indptr[peak]]
            for entry in range(indptr[peak], indptr[peak + np.uint32(1)]):
                gene = indices[entry]
                if roots[gene] < 0:
                    roots[gene] = gene
                    successors[gene] = gene
                    visited_genes[n_visited] = gene
                    n_visited += 1
                if roots[gene] != roots[first_gene]:
                    member = gene
                    while roots[member] != roots[first_gene]:
                        roots[member] = roots[first_gene]
                        member = successors[member]
                    # Swapping one successor of each list concatenates the two lists.
                    successors[gene], successors[first_gene] = successors[first_gene], successors[gene]
        # Write each component once, and reset its roots for the next set.
        for gene in visited_genes[:n_visited]:
            member = gene
            while roots[member] >= 0:
                locus_genes[n_written] = member
                roots[member] = -1
                n_written += 1
                member = successors[member]
            if n_written > locus_offsets[n_loci]:
                n_loci += 1
                locus_offsets[n_loci] = n_written
        set_offsets[set_index + 1] = n_loci
    return locus_genes[:n_written], locus_offsets[: n_loci + 1], set_offsets
