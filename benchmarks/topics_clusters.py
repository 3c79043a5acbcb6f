"""Compare automatic clustering with Leiden, reproduce the LDA paper's mixology protocol, and measure topic stability.

Usage: topics_clusters.py [genes] [peaks] [mixology] [repeats] [cost]. ``peaks`` requires ``pip install snapatac2``.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import scanpy as sc
from common import load_dataset, report_results, time_call
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import scmingle as sm

MIXOLOGY_DATASETS = [f"rna/{name}" for name in ("sc_celseq2", "sc_celseq2_5cl_p1", "sc_celseq2_5cl_p2", "sc_dropseq")]
TISSUE_DATASETS = [
    f"rna/{name}"
    for name in ("baron_human", "baron_mouse", "kang_ifnb", "mop_cortex", "paul15", "pbmc3k", "zheng_pbmc_facs")
]
RNA_DATASETS = TISSUE_DATASETS + MIXOLOGY_DATASETS
ATAC_DATASETS = [
    f"atac/{name}" for name in ("buenrostro_bm0828", "cerebellum", "granja_bmmc", "leukemia", "snare_cortex")
]
STABILITY_DATASETS = ["rna/zheng_pbmc_facs", "rna/pbmc3k", "rna/kang_ifnb", "atac/buenrostro_bm0828"]
SEEDS = range(3)
LEIDEN_RESOLUTIONS = [0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.6]
MIN_CELLS_PER_TYPE = 10


def cluster_with_kmedoids(adata, n_topics, n_clusters, seed):
    sm.tl.lda_topics(adata, n_topics, rng=seed)
    sm.tl.kmedoids(adata, n_clusters, rng=seed)
    return adata.obs["kmedoids"]


def cluster_with_leiden(adata, resolution, seed):
    sc.tl.leiden(adata, resolution=resolution, flavor="igraph", n_iterations=2, random_state=seed)
    return adata.obs["leiden"]


def score_clusterings(labels, clusterings):
    """Return the mean ARI of ``clusterings``, and their mean macro-F1 under a one-to-one matching of types to clusters.

    The F1 excludes types with fewer than ``MIN_CELLS_PER_TYPE`` cells.
    """
    rows = []
    for cluster_labels in clusterings:
        contingency = pd.crosstab(labels, cluster_labels).to_numpy()
        type_sizes = contingency.sum(axis=1)
        f1_matrix = (2 * contingency / np.add.outer(type_sizes, contingency.sum(axis=0)))[
            type_sizes >= MIN_CELLS_PER_TYPE
        ]
        macro_f1 = f1_matrix[linear_sum_assignment(f1_matrix, maximize=True)].sum() / len(f1_matrix)
        rows.append({"f1": macro_f1, "ari": adjusted_rand_score(labels, cluster_labels)})
    return pd.DataFrame(rows).mean()


def compare_with_leiden(adata, compute_embedding):
    """Score automatic k-medoids clusters, and Leiden clusters at resolution 1 and at the best resolution."""
    labels = adata.obs["cell_type"]
    clusterings = [cluster_with_kmedoids(adata, None, None, seed) for seed in SEEDS]
    adata = adata[:, adata.X.getnnz(axis=0) > 0].copy()
    adata.X = adata.X.astype(np.float32)
    sc.pp.neighbors(adata, use_rep=compute_embedding(adata), transformer="sklearn")
    leiden_scores = pd.DataFrame(
        {
            resolution: score_clusterings(labels, [cluster_with_leiden(adata, resolution, seed) for seed in SEEDS])
            for resolution in LEIDEN_RESOLUTIONS
        }
    ).T
    return {
        **score_clusterings(labels, clusterings),
        **leiden_scores.loc[1].add_prefix("leiden_"),
        **leiden_scores.max().add_prefix("tuned_leiden_"),
        "clusters": np.mean([cluster_labels.nunique() for cluster_labels in clusterings]),
        "ari_between_seeds": np.mean([adjusted_rand_score(clusterings[seed - 1], clusterings[seed]) for seed in SEEDS]),
    }


def compute_pca_embedding(adata):
    """Store the embedding in ``obsm``, and return its key."""
    sc.pp.normalize_total(adata, target_sum=10_000)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, 50)
    return "X_pca"


def compute_spectral_embedding(adata):
    """Store the embedding in ``obsm``, and return its key."""
    import snapatac2

    snapatac2.tl.spectral(adata, features=None)
    return "X_spectral"


def compute_reproducible_fraction(proportions, replicate_proportions):
    """Return the fraction of topics that correlate above 0.95 with their one-to-one match in the replicate."""
    n_topics = proportions.shape[1]
    correlations = np.corrcoef(proportions.T, replicate_proportions.T)[:n_topics, n_topics:]
    return (correlations[linear_sum_assignment(correlations, maximize=True)] > 0.95).sum() / n_topics


def evaluate_stability(adata):
    """Return the fraction of topics that are reproducible with another seed, and (above 0.9) on 80% of the cells."""
    row = {}
    for setting, n_topics in {"automatic": None, "19": 19}.items():
        proportions = [sm.tl.lda_topics(adata, n_topics, rng=seed, copy=True).obsm["X_lda"] for seed in SEEDS]
        fractions = [compute_reproducible_fraction(proportions[seed], proportions[seed - 1]) for seed in SEEDS]
        sm.tl.lda_topics(adata, n_topics, n_refits=3)
        row[f"across_seeds_{setting}"] = np.mean(fractions)
        row[f"across_subsamples_{setting}"] = (adata.uns["lda"]["stability"]["correlation"] > 0.9).mean()
    return row


def evaluate_mixology(adata):
    """Return each seed's maximum ARI over 2 to 20 topics, with one cluster per cell line."""
    labels = adata.obs["cell_type"]
    return {
        f"seed_{seed}": max(
            adjusted_rand_score(labels, cluster_with_kmedoids(adata, n_topics, labels.nunique(), seed))
            for n_topics in range(2, 21)
        )
        for seed in SEEDS
    }


def time_model_selection(adata):
    """Time the fit with and without automatic selection of ``n_topics``, each as the minimum of two runs."""
    automatic_seconds = min(time_call(sm.tl.lda_topics, adata)[0] for _ in range(2))
    n_topics = adata.obsm["X_lda"].shape[1]
    fixed_seconds = min(time_call(sm.tl.lda_topics, adata, n_topics)[0] for _ in range(2))
    return {
        "topics": n_topics,
        "automatic_s": automatic_seconds,
        "fixed_s": fixed_seconds,
        "time_ratio": automatic_seconds / fixed_seconds,
    }


EXPERIMENTS = {
    "genes": (partial(compare_with_leiden, compute_embedding=compute_pca_embedding), RNA_DATASETS),
    "peaks": (partial(compare_with_leiden, compute_embedding=compute_spectral_embedding), ATAC_DATASETS),
    "mixology": (evaluate_mixology, MIXOLOGY_DATASETS),
    "repeats": (evaluate_stability, STABILITY_DATASETS),
    "cost": (time_model_selection, RNA_DATASETS),
}


def main():
    for experiment in sys.argv[1:] or EXPERIMENTS:
        evaluate, dataset_names = EXPERIMENTS[experiment]
        rows = [{"dataset": name, **evaluate(load_dataset(name))} for name in dataset_names]
        mean_row = {"dataset": "mean", **pd.DataFrame(rows).mean(numeric_only=True, skipna=False)}
        report_results(f"topics_{experiment}", [*rows, mean_row])


if __name__ == "__main__":
    main()
