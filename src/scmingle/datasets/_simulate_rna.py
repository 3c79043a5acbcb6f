from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._docs import insert_parameter_docs
from .._runtime.threads import map_in_threads
from ._simulation import assign_cell_types, broadcast_to_types, make_numbered_names, validate_positive

_VALUES_PER_BLOCK = 250_000


@insert_parameter_docs
def simulate_rna(
    n_cells: int = 500,
    *,
    n_genes: int = 1000,
    n_types: int = 5,
    type_shares: Sequence[float] | None = None,
    depth: float | None = None,
    de_prob: float | Sequence[float] = 0.3,
    down_prob: float | Sequence[float] = 0.5,
    de_strength: float = 0.1,
    outlier_prob: float = 0.05,
    dropout_mid: float | None = None,
    dropout_shape: float = -1.2,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Simulate scRNA-seq counts with known cell types, following Splatter's gamma-Poisson model.

    The LDA paper's robustness test is ``simulate_rna(10_000, n_genes=15_000, de_prob=(0.3, 0.1, 0.2, 0.01, 0.1),
    down_prob=(0.1, 0.4, 0.9, 0.6, 0.5))``, with ``outlier_prob`` from 0.01 to 0.7 and ``dropout_mid`` from -5 to 2.

    Parameters
    ----------
    n_cells, n_genes, n_types
        The number of cells, genes and cell types.
    type_shares
        The relative size of each type; by default equal.
    depth
        The median total count per cell before dropout; by default ``4 * n_genes``.
    de_prob, down_prob
        The probability that a gene is differentially expressed, and that such a gene is downregulated: one value for
        all types, or one for each.
    de_strength
        The mean natural log of the fold changes of differentially expressed genes.
    outlier_prob
        The probability that a gene's mean is an outlier, about 55 times the median over genes.
    dropout_mid, dropout_shape
        The midpoint and slope of the logistic function from log expression to dropout probability.
        There is no dropout if ``dropout_mid`` is ``None``.
    {rng}
    {n_jobs}

    Returns
    -------
    anndata.AnnData
        Sparse counts, with the ground truth in ``obs["cell_type"]`` and ``varm["fold_change"]`` (genes x types).

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(90, n_genes=200, n_types=3)
    >>> adata.shape, adata.obs["cell_type"].value_counts().tolist()
    ((90, 200), [30, 30, 30])
    """
    depth = 4.0 * n_genes if depth is None else depth
    validate_positive(n_cells=n_cells, n_genes=n_genes, n_types=n_types, depth=depth)
    generator = np.random.default_rng(rng)
    type_weights = broadcast_to_types(1 if type_shares is None else type_shares, n_types, "type_shares")
    cell_types = assign_cell_types(n_cells, type_weights, generator)

    gene_means = generator.gamma(0.6, 1 / 0.3, n_genes)
    is_outlier = generator.random(n_genes) < outlier_prob
    gene_means = np.where(is_outlier, np.median(gene_means) * generator.lognormal(4, 0.5, n_genes), gene_means)
    shape = n_genes, n_types
    is_differential = generator.random(shape) < broadcast_to_types(de_prob, n_types, "de_prob")
    is_downregulated = generator.random(shape) < broadcast_to_types(down_prob, n_types, "down_prob")
    effect_sizes = np.abs(generator.normal(de_strength, 0.4, shape))
    fold_change = np.exp(effect_sizes * np.where(is_downregulated, -1, 1) * is_differential)
    profiles = gene_means * fold_change.T  # (n_types, n_genes)
    profiles = np.maximum(profiles / profiles.sum(axis=1, keepdims=True), 1e-20).astype(np.float32, order="C")
    cell_depths = generator.lognormal(np.log(depth), 0.2, (n_cells, 1)).astype(np.float32)
    dispersion_factors = (60 / generator.chisquare(60, n_genes)).astype(np.float32)

    rows_per_block = max(1, _VALUES_PER_BLOCK // n_genes)
    base_seed = int(generator.integers(2**63))

    def sample_block(start: int) -> sp.csr_matrix:
        # Each block has a separate random stream, so that the counts do not depend on n_jobs.
        block_generator = np.random.default_rng([base_seed, start])
        rows = slice(start, start + rows_per_block)
        means = cell_depths[rows] * profiles[cell_types.codes[rows]]  # (n_rows, n_genes)
        dispersion = (0.1 + 1 / np.sqrt(means)) ** 2 * dispersion_factors
        # rate ~ Gamma(shape=1 / dispersion, scale=dispersion * mean), count ~ Poisson(rate)
        rates = (block_generator.standard_gamma(1 / dispersion, dtype=np.float32) * dispersion * means).ravel()
        counts = block_generator.poisson(rates)
        flat_indices = np.flatnonzero(counts > 0)
        if dropout_mid is not None:
            dropout_odds = np.exp(dropout_shape * (np.log(rates[flat_indices]) - dropout_mid))
            is_retained = block_generator.random(len(flat_indices), np.float32) * (1 + dropout_odds) < 1
            flat_indices = flat_indices[is_retained]
        indptr = np.searchsorted(flat_indices, np.arange(len(means) + 1) * n_genes)
        return sp.csr_matrix((counts[flat_indices].astype(np.float32), flat_indices % n_genes, indptr), means.shape)

    return AnnData(
        sp.vstack(list(map_in_threads(sample_block, range(0, n_cells, rows_per_block), n_jobs)), format="csr"),
        obs=pd.DataFrame({"cell_type": cell_types}, make_numbered_names("cell", n_cells)),
        var=pd.DataFrame(index=make_numbered_names("GENE", n_genes)),
        varm={"fold_change": fold_change},
    )
