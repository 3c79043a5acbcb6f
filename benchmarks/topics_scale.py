"""Time topic fitting, clustering, the neighbor graph and projection on 10,000 to 1,000,000 simulated cells.

The backed files have 45 types and are sorted by type; the last type is 0.1% of the cells. The largest file requires
12 GB in the temporary directory. Each size runs in a separate process, to isolate its peak memory.
"""

import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
from atlas_files import write_rna
from common import get_peak_memory_gb, report_results, run_in_subprocess, time_call
from sklearn.metrics import adjusted_rand_score

import scmingle as sm

N_TOPICS = 45


def measure_workflow(path):
    warm_up_data = sm.tl.lda_topics(sm.datasets.simulate_rna(5000, n_genes=100), 3, copy=True)  # Compile the kernels.
    sm.tl.kmedoids(warm_up_data, 3)
    adata = anndata.read_h5ad(path, backed="r")
    row = {"cells": adata.n_obs}
    row["fit_s"], _ = time_call(sm.tl.lda_topics, adata, N_TOPICS)
    row["kmedoids_s"], _ = time_call(sm.tl.kmedoids, adata, N_TOPICS)
    row["peak_gb"] = get_peak_memory_gb()
    row["ari"] = adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"])
    bhattacharyya_coefficients = np.sqrt(adata.varm["true_functions"].T) @ np.sqrt(adata.varm["lda"])
    row["recovered_topics"] = len(set(bhattacharyya_coefficients.argmax(axis=1)))
    is_rare = (adata.obs["cell_type"] == f"type {N_TOPICS}").to_numpy()
    last_topic_proportions = adata.obsm["X_lda"][:, -1]
    row["last_topic_in_rare_type"] = last_topic_proportions[is_rare].mean()
    row["last_topic_in_other_types"] = last_topic_proportions[~is_rare].mean()
    row["automatic_clusters_s"], _ = time_call(sm.tl.kmedoids, adata)
    row["automatic_clusters"] = adata.obs["kmedoids"].nunique()
    row["neighbors_s"], _ = time_call(sm.pp.hellinger_neighbors, adata)
    row["project_s"], _ = time_call(sm.tl.lda_project, adata, adata, key_added="projected")
    row["final_peak_gb"] = get_peak_memory_gb()
    return row


def main():
    rows = []
    for n_cells in map(int, sys.argv[1:] or (10_000, 100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as directory:
            path = write_rna(Path(directory, "atlas.h5ad"), n_cells, sort_by_type=True, rare_fraction=0.001)
            rows.append(run_in_subprocess(measure_workflow, path))
    report_results("topics_scale", rows)


if __name__ == "__main__":
    main()
