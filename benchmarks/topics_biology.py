"""Evaluate marker-based annotation on sorted blood cells, batch correction on stimulated cells, and pseudotime."""

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, load_dataset, report_results
from sklearn.metrics import adjusted_rand_score, precision_recall_fscore_support
from sklearn.neighbors import NearestNeighbors

import scmingle as sm

SEEDS = range(3)
# The name of the xCell marker list of each sorted population, at the major and at the fine level.
XCELL_LABELS = pd.DataFrame.from_dict(
    {
        "CD14+ Monocyte": ("Monocytes", "Monocytes"),
        "CD19+ B": ("B-cells", "B-cells"),
        "CD34+": ("HSC", "HSC"),
        "CD56+ NK": ("NK cells", "NK cells"),
        "CD4+ T Helper2": ("CD4+ T-cells", "CD4+ T-cells"),
        "CD4+/CD25 T Reg": ("CD4+ T-cells", "Tregs"),
        "CD4+/CD45RA+/CD25- Naive T": ("CD4+ T-cells", "CD4+ naive T-cells"),
        "CD4+/CD45RO+ Memory": ("CD4+ T-cells", "CD4+ memory T-cells"),
        "CD8+ Cytotoxic T": ("CD8+ T-cells", "CD8+ T-cells"),
        "CD8+/CD45RA+ Naive Cytotoxic": ("CD8+ T-cells", "CD8+ naive T-cells"),
    },
    orient="index",
    columns=["major", "fine"],
)
# (level, n_topics, n_clusters); None selects the number automatically.
MARKER_SETTINGS = [("major", 19, 6), ("major", None, None), ("fine", 52, 9), ("fine", 19, 9), ("fine", None, None)]


def evaluate_marker_annotation(level, n_topics, n_clusters, rng):
    adata = load_dataset("rna/zheng_pbmc_facs")
    type_names = XCELL_LABELS[level].unique()
    sm.tl.lda_topics(adata, n_topics, rng=rng)
    sm.tl.kmedoids(adata, n_clusters, rng=rng)
    sm.tl.annotate_clusters(adata, pd.read_csv(DATA_DIRECTORY / "markers" / "xCell_blood_wide.csv")[type_names])
    labels = XCELL_LABELS[level][adata.obs["cell_type"]]
    predictions = adata.obs["marker_type"]
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, predictions, labels=type_names, average="macro", zero_division=0
    )
    return {
        "cluster_ari": adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]),
        "ari": adjusted_rand_score(labels, predictions),
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }


def evaluate_batch_correction(batch_key, n_clusters, rng):
    """Return the ARI, and the batch mixing: the fraction of a cell's 15 nearest neighbors from another batch."""
    adata = load_dataset("rna/kang_ifnb")
    sm.tl.lda_topics(adata, batch_key=batch_key, rng=rng)
    sm.tl.kmedoids(adata, n_clusters, rng=rng)
    neighbor_indices = NearestNeighbors(n_neighbors=15).fit(np.sqrt(adata.obsm["X_lda"])).kneighbors()[1]
    batch_codes = adata.obs["batch"].cat.codes.to_numpy()
    batch_mixing = (batch_codes[neighbor_indices] != batch_codes[:, None]).mean(axis=1)
    return {
        "ari": adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]),
        "batch_mixing": batch_mixing.mean(),
        "batch_mixing_cd14": batch_mixing[adata.obs["cell_type"] == "CD14 Mono"].mean(),
    }


def summarize_over_seeds(evaluate, **settings):
    """Return ``settings`` with the mean and range of each metric over ``SEEDS``."""
    metrics = pd.DataFrame([evaluate(**settings, rng=seed) for seed in SEEDS])
    return settings | {
        name: f"{values.mean():.2f} ({values.min():.2f} to {values.max():.2f})" for name, values in metrics.items()
    }


def compute_median_pseudotimes():
    adata = sm.tl.lda_topics(load_dataset("rna/paul15"), copy=True)
    sm.tl.lda_trajectory(adata, "Multipotent progenitors")
    return adata.obs.groupby("cell_type", observed=True)["lda_pseudotime"].median().sort_values().reset_index()


def main():
    marker_rows = [
        summarize_over_seeds(evaluate_marker_annotation, level=level, n_topics=n_topics, n_clusters=n_clusters)
        for level, n_topics, n_clusters in MARKER_SETTINGS
    ]
    report_results("topics_markers", marker_rows)
    batch_rows = [
        summarize_over_seeds(evaluate_batch_correction, batch_key=batch_key, n_clusters=n_clusters)
        for n_clusters in (None, 13)
        for batch_key in (None, "batch")
    ]
    report_results("topics_batches", batch_rows)
    report_results("topics_pseudotime", compute_median_pseudotimes())


if __name__ == "__main__":
    main()
