"""Reproduce the MINGLE paper's experiments: annotation_paper.py [EXPERIMENT ...]. SANGO and EpiAnno are not run."""

import sys

import numpy as np
import pandas as pd
from annotation_tasks import (
    ATAC_DATASETS,
    compute_macro_f1,
    compute_novel_rate,
    get_labels,
    predict_with_classifiers,
    predict_with_scmingle,
    split_by_batch,
    split_into_folds,
)
from common import load_dataset, report_results
from scipy.optimize import brentq
from scipy.stats import entropy

import scmingle as sm


def predict_with_all_methods(reference, query):
    return {"scmingle": predict_with_scmingle(reference, query), **predict_with_classifiers(reference, query)}


def compare_methods(splits):
    """Return the macro-F1 of each method, averaged over ``splits``."""
    rows = []
    for reference, query in splits:
        predictions_by_method = predict_with_all_methods(reference, query)
        rows.append(
            {method: compute_macro_f1(query, predictions) for method, predictions in predictions_by_method.items()}
        )
    return pd.DataFrame(rows).mean().to_dict()


def evaluate_cross_validation():
    for name in ATAC_DATASETS:
        rows = []
        fold_results = []
        for reference, query in split_into_folds(load_dataset(f"atac/{name}")):
            labels = get_labels(query)
            for method, predictions in predict_with_all_methods(reference, query).items():
                rare_f1 = sm.metrics.rare_type_scores(labels, predictions)["f1"]
                rows.append({"method": method, **sm.metrics.annotation_scores(labels, predictions), "rare F1": rare_f1})
            fold_results.append(query.obs)
        obs = pd.concat(fold_results)
        is_correct = obs["mingle_best"].astype(str) == obs["cell_type"].astype(str)
        scmingle_metrics = {
            "calibration error": sm.metrics.calibration_error(is_correct, obs["mingle_confidence"]),
            "false novel rate": compute_novel_rate(obs),
        }
        for method, scores in pd.DataFrame(rows).groupby("method", sort=False).mean().iterrows():
            yield {"dataset": name, "method": method, **scores, **(scmingle_metrics if method == "scmingle" else {})}


def evaluate_cross_batch():
    for name in ("buenrostro_2donors", "granja_bmmc"):
        yield {"dataset": name, **compare_methods(split_by_batch(load_dataset(f"atac/{name}")))}


def evaluate_cross_tissue():
    """Simulate another tissue by a strong batch effect on every peak and reversed type proportions."""
    for batch_strength in (0.3, 0.6, 0.9):
        adata = sm.datasets.simulate_peaks(
            4000,
            n_peaks=10_000,
            n_types=8,
            type_shares=[1] * 8,
            depth=500,
            type_strength=3,
            batch_strength=batch_strength,
        )
        type_codes = adata.obs["cell_type"].cat.codes
        abundance_ranks = np.where(adata.obs["batch"] == "batch 2", 7 - type_codes, type_codes)
        adata = adata[np.random.default_rng(0).random(adata.n_obs) < 0.7**abundance_ranks]
        yield {"batch strength": batch_strength, **compare_methods(split_by_batch(adata))}


def evaluate_class_imbalance(n_types=6):
    """Subsample the largest types of a real reference to geometric proportions. The query is not subsampled."""

    def compute_imbalance_residual(size_ratio, target_imbalance):
        return 1 - entropy(size_ratio ** np.arange(n_types), base=n_types) - target_imbalance

    adata = load_dataset("atac/granja_bmmc")
    largest_types = adata.obs["cell_type"].value_counts().index[:n_types]
    reference, query = next(split_into_folds(adata[adata.obs["cell_type"].isin(largest_types)]))
    labels = get_labels(reference)
    for target_imbalance in (0.15, 0.3, 0.45, 0.6, 0.75, 0.89):
        size_ratio = brentq(compute_imbalance_residual, 1e-3, 1, (target_imbalance,))
        class_sizes = np.ceil((labels == largest_types[0]).sum() * size_ratio ** np.arange(n_types)).astype(int)
        row_indices = [
            np.flatnonzero(labels == cell_type)[:class_size]
            for cell_type, class_size in zip(largest_types, class_sizes, strict=True)
        ]
        subsample = reference[np.concatenate(row_indices)]
        yield {"imbalance": sm.metrics.imbalance_degree(get_labels(subsample)), **compare_methods([(subsample, query)])}


def evaluate_reference_sizes():
    reference, query = next(split_into_folds(load_dataset("atac/granja_bmmc")))
    sampling_keys = np.random.default_rng(0).random(reference.n_obs)
    for fraction in (0.2, 0.4, 0.6, 0.8):
        yield {"reference fraction": fraction, **compare_methods([(reference[sampling_keys < fraction], query)])}


EXPERIMENTS = {
    "five_folds": evaluate_cross_validation,
    "cross_batch": evaluate_cross_batch,
    "cross_tissue": evaluate_cross_tissue,
    "imbalance": evaluate_class_imbalance,
    "sizes": evaluate_reference_sizes,
}

if __name__ == "__main__":
    for experiment in sys.argv[1:] or EXPERIMENTS:
        report_results(f"annotation_{experiment}", list(EXPERIMENTS[experiment]()))
