"""``scmingle demo``: annotate and cluster simulated data, and score the results against the true labels."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from .. import datasets, metrics, pl, tl
from .._io.datasets import write_data
from ..pl._axes import render_png
from ._output import stage_outputs, write_table

type Scores = dict[str, float]

_OUTPUT_NAMES = ["annotated.h5ad", "confusion.png", "topics.h5ad", "function_heatmap.png", "scores.csv"]
_HELD_OUT_TYPE = "type 7"


def run_command(options: Namespace) -> None:
    with stage_outputs(options.out, _OUTPUT_NAMES, options.overwrite) as paths:
        print("All data in this demo are simulated. The first run also compiles the kernels.\n")
        annotation_scores = _run_annotation(paths["annotated.h5ad"], paths["confusion.png"], options)
        _print_scores(annotation_scores)
        clustering_scores = _run_clustering(paths["topics.h5ad"], paths["function_heatmap.png"], options)
        _print_scores(clustering_scores)
        scores = annotation_scores | clustering_scores
        write_table(pd.DataFrame(scores.items(), columns=["score", "value"]), paths["scores.csv"])


def _run_annotation(data_path: Path, figure_path: Path, options: Namespace) -> Scores:
    adata = datasets.simulate_peaks(2000, n_peaks=10_000, n_types=7, depth=500, rng=options.rng)
    is_query = adata.obs["batch"] == "batch 2"
    query = adata[is_query].copy()
    reference = adata[~is_query & (adata.obs["cell_type"] != _HELD_OUT_TYPE)].copy()
    print(f"Annotating {query.n_obs:,} scATAC-seq cells of 7 types, from a reference that lacks one of them")
    tl.annotate(query, reference, "cell_type", rng=options.rng, n_jobs=options.n_jobs)
    figure_path.write_bytes(render_png(pl.confusion(query, "cell_type")))
    write_data(query, data_path)
    is_held_out = query.obs["cell_type"] == _HELD_OUT_TYPE
    predictions = query.obs["mingle"]
    return {
        **metrics.annotation_scores(query.obs["cell_type"][~is_held_out], predictions[~is_held_out]),
        "hidden cells called Novel": float((predictions[is_held_out] == "Novel").mean()),
    }


def _run_clustering(data_path: Path, figure_path: Path, options: Namespace) -> Scores:
    kwargs = {"rng": options.rng, "n_jobs": options.n_jobs}
    adata = datasets.simulate_rna(1500, n_genes=2000, n_types=6, dropout_mid=0, **kwargs)
    print(f"Fitting topics to {adata.n_obs:,} scRNA-seq cells of 6 types, and clustering them")
    tl.lda_topics(adata, **kwargs)
    tl.kmedoids(adata, **kwargs)
    figure_path.write_bytes(render_png(pl.function_heatmap(adata)))
    write_data(adata, data_path)
    return {
        "topics found": adata.obsm["X_lda"].shape[1],
        "clusters found": adata.obs["kmedoids"].nunique(),
        "adjusted Rand index": adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]),
    }


def _print_scores(scores: Scores) -> None:
    for name, value in scores.items():
        print(f"  {name:<28}{value:.3g}")
    print()
