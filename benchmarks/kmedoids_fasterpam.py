"""Compare ``tl.kmedoids`` with the ``kmedoids`` package's FasterPAM, including its distance matrix, on 20,000 cells."""

import kmedoids
import numpy as np
from anndata import AnnData
from common import load_dataset, report_results, time_call
from sklearn.metrics.pairwise import euclidean_distances

import scmingle as sm

N_CELLS = 20_000


def run_fasterpam(proportions, n_clusters):
    """Cluster by Hellinger distance, and return the loss."""
    return kmedoids.fasterpam(euclidean_distances(np.sqrt(proportions / 2)), n_clusters, random_state=0).loss


def resample_blood_cells():
    """Replicate real cells to ``N_CELLS``, each replicate with an independent random half of the transcripts."""
    adata = load_dataset("rna/zheng_pbmc_facs")
    counts = adata.X[np.arange(N_CELLS) % adata.n_obs]
    counts.data[:] = np.random.default_rng(0).binomial(counts.data, 0.5)
    return AnnData(counts)


def compare_with_fasterpam(adata, n_clusters):
    scmingle_seconds, _ = time_call(sm.tl.kmedoids, adata, n_clusters)
    fasterpam_seconds, fasterpam_loss = time_call(run_fasterpam, adata.obsm["X_lda"], n_clusters)
    return {
        "seconds": scmingle_seconds,
        "fasterpam_seconds": fasterpam_seconds,
        "speed_up": fasterpam_seconds / scmingle_seconds,
        "excess_loss_percent": 100 * (adata.uns["kmedoids"]["loss"] / fasterpam_loss - 1),
    }


def main():
    rows = []
    for name, adata, n_topics in [
        ("simulated", sm.datasets.simulate_rna(N_CELLS, n_types=10), 10),
        ("blood", resample_blood_cells(), 19),
    ]:
        sm.tl.lda_topics(adata, n_topics)
        sm.tl.kmedoids(adata, 2)  # Compile the kernels.
        for n_clusters in (5, 10, 45):
            rows.append({"dataset": name, "clusters": n_clusters, **compare_with_fasterpam(adata, n_clusters)})
    report_results("kmedoids_fasterpam", rows)


if __name__ == "__main__":
    main()
