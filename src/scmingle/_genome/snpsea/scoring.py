"""Score loci by the tissue specificity of their genes."""

from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaincc
from scipy.stats import rankdata

from ..._backend.numba.jit import jit
from ..._stats.enrichment import compute_hypergeometric_log_p
from .loci import count_genes

ScoreMethod = Literal["single", "total"]

_EPSILON = 1e-300


class LocusScorer:
    """Scores loci from a (n_genes, n_tissues) expression matrix.

    A gene's specificity to a tissue is ``-log(q)``, where ``q`` is its percentile among all genes by decreasing
    L2-normalized expression. The score of a locus with ``g`` genes is ``-log(p)``, with

    - ``p = 1 - (1 - min(q))^g`` for the method ``"single"``;
    - ``p = P(Gamma(g, 1) >= sum(-log(q)))`` for the method ``"total"``;
    - a hypergeometric tail probability as ``p`` if the matrix is binary.
    """

    def __init__(self, expression: np.ndarray, method: ScoreMethod) -> None:
        self._method = method
        self._is_binary = bool(np.isin(expression, [0, 1]).all())
        if self._is_binary:
            self.specificity = expression.astype(np.float64)
        else:
            normalized = expression / np.maximum(np.linalg.norm(expression, axis=1, keepdims=True), _EPSILON)
            self.specificity = -np.log(rankdata(-normalized, axis=0) / len(normalized))
        self._gene_hashes = np.random.default_rng(0).integers(1 << 63, size=len(expression), dtype=np.uint64)

    def score_loci(self, loci: sp.csr_matrix) -> np.ndarray:
        """Return the (n_loci, n_tissues) scores of the (n_loci, n_genes) matrix ``loci``."""
        gene_counts = count_genes(loci)
        if self._is_binary:
            hits = loci @ self.specificity
            if self._method == "single":
                hits = np.minimum(hits, 1)
            genes_per_tissue = self.specificity.sum(axis=0)
            return -compute_hypergeometric_log_p(hits, gene_counts[:, None], genes_per_tissue, len(self.specificity))

        # For g = 1, both methods reduce to the gene's specificity.
        scores = self.specificity[loci.indices[loci.indptr[:-1]]]
        is_multigene = gene_counts > 1
        multigene_loci = loci[is_multigene]
        multigene_counts = gene_counts[is_multigene, None]
        if self._method == "total":
            p_values = gammaincc(multigene_counts, multigene_loci @ self.specificity)
        else:
            max_specificity = np.maximum.reduceat(self.specificity[multigene_loci.indices], multigene_loci.indptr[:-1])
            p_values = 1 - (-np.expm1(-max_specificity)) ** multigene_counts
        scores[is_multigene] = -np.log(np.maximum(p_values, _EPSILON))
        return scores

    def factorize_loci(self, loci: sp.csr_matrix) -> tuple[np.ndarray, sp.csr_matrix]:
        """Return each locus's index among the unique loci, and the unique loci, so that each is scored only once."""
        codes, first_rows = _factorize_rows(loci.indptr, loci.indices, self._gene_hashes)
        return codes, loci[first_rows]


@jit
def _factorize_rows(indptr: np.ndarray, indices: np.ndarray, gene_hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's code and each code's first row. A row is identified by the sum of its genes' hashes."""
    n_rows = len(indptr) - 1
    codes = np.empty(n_rows, np.int32)
    first_rows = np.empty(n_rows, np.int32)
    # Most rows have one gene, and an array lookup is faster for them than the hash table.
    code_by_gene = np.full(len(gene_hashes), -1, np.int32)
    code_by_hash = {np.uint64(0): np.int32(0)}  # The initial item lets numba infer the dictionary's type.
    n_unique = 0
    for row in range(n_rows):
        if indptr[row + 1] - indptr[row] > 1:
            row_hash = np.uint64(0)
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                row_hash += gene_hashes[np.uint32(indices[entry])]
            codes[row] = code_by_hash.setdefault(row_hash, np.int32(n_unique))
        else:
            gene = np.uint32(indices[np.uint32(indptr[row])])
            code_by_gene[gene] = n_unique if code_by_gene[gene] < 0 else code_by_gene[gene]
            codes[row] = code_by_gene[gene]
        if codes[row] == n_unique:
            first_rows[n_unique] = row
            n_unique += 1
    return codes, first_rows[:n_unique]
