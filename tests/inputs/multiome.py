"""A simulated tissue with unpaired scATAC-seq and scRNA-seq measurements."""

from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp

CELL_TYPES = [f"type {index}" for index in range(1, 5)]


class Tissue(NamedTuple):
    atac: anndata.AnnData
    rna: anndata.AnnData
    starts: pd.DataFrame
    """The transcription start site of each gene."""

    def write_genes(self, path):
        self.starts.to_csv(path, sep="\t", index=False)
        return path


def simulate_tissue(n_cells=800, n_genes=600, seed=0):
    """Simulate a promoter and an enhancer for each gene.

    40% of the genes are markers, whose expression and enhancer accessibility are 8 times higher in one cell type.
    """
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame({"chrom": "chr1", "tss": 300_000 * np.arange(1, n_genes + 1), "strand": "+"})
    genes["symbol"] = [f"GENE{index}" for index in range(n_genes)]
    fold_changes = 1 + 7 * (np.arange(n_genes) % 10 == np.arange(len(CELL_TYPES))[:, None])
    peak_starts = np.concatenate([genes["tss"] - 200, genes["tss"] + rng.integers(2000, 9000, n_genes)])
    accessibility = np.hstack([np.ones((len(CELL_TYPES), n_genes)), 0.2 * fold_changes])
    accessibility *= rng.lognormal(-2, 0.5, 2 * n_genes)

    def sample_cells(rates, feature_names, cell_prefix):
        type_codes = np.arange(n_cells) % len(CELL_TYPES)
        obs = pd.DataFrame({"cell_type": pd.Categorical.from_codes(type_codes, CELL_TYPES)})
        obs.index = [f"{cell_prefix}{index}" for index in range(n_cells)]
        counts = sp.csr_matrix(rng.poisson(rates[type_codes]), dtype=np.float32)
        return anndata.AnnData(counts, obs, pd.DataFrame(index=list(feature_names)))

    atac = sample_cells(accessibility, (f"chr1:{start}-{start + 500}" for start in peak_starts), "nucleus")
    rna = sample_cells(fold_changes * rng.lognormal(-1, 1, n_genes), genes["symbol"], "cell")
    return Tissue(atac, rna, genes)
