"""Compare the held-out likelihood of a fit that is initialized on a sample with that of a fit on all cells.

The cells are sorted by type. The simulated data use the default sample size, and the real data a tenth of the cells.
"""

import tempfile
from pathlib import Path

import anndata
from atlas_files import write_rna
from common import load_dataset, report_results
from topics_held_out import compute_log_likelihood, split_counts

import scmingle as sm

TOPIC_COUNTS = {"rna/zheng_pbmc_facs": 19, "rna/baron_human": 12, "atac/granja_bmmc": 12}


def compare_with_full_fit(adata, n_topics, sample_size=None):
    train_counts, test_counts = split_counts(adata.X[adata.obs["cell_type"].argsort().to_numpy()])
    train_data = anndata.AnnData(train_counts)

    def fit_and_score(n_sampled_cells):
        sm.tl.lda_topics(train_data, n_topics, sample_size=n_sampled_cells)
        return compute_log_likelihood(test_counts, train_data.obsm["X_lda"], train_data.varm["lda"])

    difference = fit_and_score(sample_size) - fit_and_score(adata.n_obs)
    return {"cells": adata.n_obs, "topics": n_topics, "log_likelihood_difference": difference}


def main():
    rows = []
    for name, n_topics in TOPIC_COUNTS.items():
        adata = load_dataset(name)
        rows.append({"dataset": name, **compare_with_full_fit(adata, n_topics, adata.n_obs // 10)})
    with tempfile.TemporaryDirectory() as directory:
        adata = anndata.read_h5ad(write_rna(Path(directory, "atlas.h5ad"), 100_000, rare_fraction=0.001))
    rows.append({"dataset": "simulated", **compare_with_full_fit(adata, 45)})
    report_results("topics_sampling", rows)


if __name__ == "__main__":
    main()
