"""Compare annotation with baseline pipelines on the same splits: annotation_peers.py [EXPERIMENT ...].

    make .venv-snapatac2/.ready && .venv-snapatac2/bin/pip install harmonypy
    .venv-snapatac2/bin/python benchmarks/annotation_peers.py

scmingle's scores are means over three seeds. A baseline predicts the class probabilities of each query cell.
"""

import sys

import anndata
import harmonypy
import numpy as np
import pandas as pd
import scanpy as sc
from annotation_pairs import evaluate_pairs, load_development_pairs, load_held_out_pairs
from annotation_snapatac2 import compute_spectral_embedding
from annotation_tasks import (
    ATAC_DATASETS,
    annotate_copy,
    compute_macro_f1,
    compute_novel_rate,
    get_labels,
    predict_with_scmingle,
    split_by_batch,
    split_into_folds,
)
from common import load_dataset, report_results
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import scmingle as sm

SEEDS = range(3)
# A baseline predicts Novel if its maximum class probability is below the threshold. The best threshold, or none, is
# selected using the true labels.
REJECTION_THRESHOLDS = (0.5, 0.7)


def correct_with_harmony(embedding, n_reference_cells):
    batches = np.where(np.arange(len(embedding)) < n_reference_cells, "reference", "query")
    result = harmonypy.run_harmony(embedding, pd.DataFrame({"dataset": batches}), "dataset", verbose=False)
    return np.asarray(result.Z_corr)


def build_peak_baselines(combined, n_reference_cells):
    """Yield the name, features and classifier of each baseline for scATAC-seq."""
    tfidf = TfidfTransformer().fit_transform(combined.X > 0)
    spectral_embedding = compute_spectral_embedding(combined.X)
    svm = LinearSVC(class_weight="balanced")
    logistic_regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    yield "SVM", tfidf, svm
    yield "calibrated SVM", tfidf, CalibratedClassifierCV(svm, cv=StratifiedKFold(3))
    lsi = TruncatedSVD(min(50, combined.n_obs - 1), random_state=0).fit_transform(tfidf)
    yield "LSI, Fisher", lsi, LinearDiscriminantAnalysis()
    yield "SnapATAC2", scale(spectral_embedding), logistic_regression
    yield "SnapATAC2, Harmony", scale(correct_with_harmony(spectral_embedding, n_reference_cells)), logistic_regression


def build_gene_baselines(combined, n_reference_cells):
    """Yield the name, features and classifier of each baseline for scRNA-seq."""
    sc.pp.normalize_total(combined, target_sum=10_000)
    sc.pp.log1p(combined)
    sc.pp.highly_variable_genes(combined, n_top_genes=2000, subset=True)
    scaled_expression = scale(combined.X.toarray()).clip(max=10)
    principal_components = TruncatedSVD(30, random_state=0).fit_transform(scaled_expression)
    corrected_components = correct_with_harmony(principal_components, n_reference_cells)
    logistic_regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    yield "variable genes", scaled_expression, logistic_regression
    yield "PCA, Harmony", corrected_components, logistic_regression
    yield "PCA, Harmony, kNN", corrected_components, KNeighborsClassifier(15)


def predict_with_baselines(reference, query, build_baselines=build_peak_baselines, rejection_thresholds=()):
    """Return the predictions by baseline name, without rejection and at each of ``rejection_thresholds``."""
    combined = anndata.concat(
        [anndata.AnnData(adata.X.astype(np.float32), var=adata.var[[]]) for adata in (reference, query)]
    )
    predictions = {}
    for name, features, classifier in build_baselines(combined, reference.n_obs):
        query_features = features[reference.n_obs :]
        classifier.fit(features[: reference.n_obs], get_labels(reference))
        predictions[name] = classifier.predict(query_features)
        if hasattr(classifier, "predict_proba"):
            confidence = classifier.predict_proba(query_features).max(axis=1)
            for threshold in rejection_thresholds:
                predictions[f"{name}, {threshold}"] = np.where(confidence < threshold, "Novel", predictions[name])
    return predictions


def summarize_comparison(scmingle_rows, baseline_rows):
    """Return scmingle's mean metrics, with the name and mean score of the best baseline."""
    baseline_scores = pd.DataFrame(baseline_rows).mean()
    return {
        **pd.DataFrame(scmingle_rows).mean(),
        "best baseline score": baseline_scores.max(),
        "best baseline": baseline_scores.idxmax(),
    }


def compare_on_splits(splits, build_baselines=build_peak_baselines):
    scmingle_rows = []
    baseline_rows = []
    for reference, query in splits:
        for seed in SEEDS:
            macro_f1 = compute_macro_f1(query, predict_with_scmingle(reference, query, rng=seed))
            scmingle_rows.append({"scmingle": macro_f1, "false novel rate": compute_novel_rate(query.obs)})
        predictions = predict_with_baselines(reference, query, build_baselines)
        baseline_rows.append({baseline: compute_macro_f1(query, predictions[baseline]) for baseline in predictions})
    return summarize_comparison(scmingle_rows, baseline_rows)


def evaluate_within_study():
    for name in ATAC_DATASETS:
        yield {"dataset": name, **compare_on_splits(split_into_folds(load_dataset(f"atac/{name}")))}


def evaluate_cross_batch():
    for name in ("atac/buenrostro_2donors", "atac/granja_bmmc", "rna/baron_mouse", "rna/kang_ifnb"):
        build_baselines = build_gene_baselines if name.startswith("rna/") else build_peak_baselines
        yield {"dataset": name, **compare_on_splits(split_by_batch(load_dataset(name)), build_baselines)}


def compute_novel_f1(is_novel, predictions):
    is_predicted_novel = predictions == "Novel"
    return 2 * (is_novel & is_predicted_novel).sum() / (is_novel.sum() + is_predicted_novel.sum())


def evaluate_novel_types():
    """Remove each type in turn from the reference of the first fold, and compute the F1 of ``Novel``."""
    for name in ATAC_DATASETS:
        reference, query = next(split_into_folds(load_dataset(f"atac/{name}")))
        scmingle_rows = []
        baseline_rows = []
        for held_out_type in np.unique(get_labels(reference)):
            reduced_reference = reference[get_labels(reference) != held_out_type].copy()
            is_novel = get_labels(query) == held_out_type
            for seed in SEEDS:
                obs = annotate_copy(query, reduced_reference, rng=seed)
                novel_f1 = compute_novel_f1(is_novel, obs["mingle"].to_numpy(str))
                scmingle_rows.append({"scmingle": novel_f1, "false novel rate": compute_novel_rate(obs[~is_novel])})
            predictions = predict_with_baselines(reduced_reference, query, rejection_thresholds=REJECTION_THRESHOLDS)
            baseline_rows.append(
                {baseline: compute_novel_f1(is_novel, predictions[baseline]) for baseline in predictions}
            )
        yield {"dataset": name, **summarize_comparison(scmingle_rows, baseline_rows)}


def evaluate_cross_study():
    """Compute the accuracy on the scATAC-seq pairs. The baselines receive both data sets on one merged peak set."""
    for name, pair in (load_development_pairs() | load_held_out_pairs()).items():
        if name.startswith("RNA"):
            continue
        reference, query = sm.pp.unify_peaks([pair.reference, pair.query])
        is_shared = (reference.X.getnnz(axis=0) > 0) & (query.X.getnnz(axis=0) > 0)
        reference = reference[:, is_shared]
        query = query[:, is_shared]
        predictions = predict_with_baselines(
            reference[reference.X.getnnz(axis=1) > 0], query, rejection_thresholds=REJECTION_THRESHOLDS
        )
        baseline_row = {baseline: pair.compute_accuracy(predictions[baseline]) for baseline in predictions}
        scmingle_row = {"scmingle": evaluate_pairs({name: pair})["accuracy"].item()}
        yield {"pair": name, **summarize_comparison([scmingle_row], [baseline_row])}


def evaluate_paper_recipe():
    for name in ATAC_DATASETS:
        rows = []
        for reference, query in split_into_folds(load_dataset(f"atac/{name}")):
            macro_f1 = compute_macro_f1(query, predict_with_scmingle(reference, query, recipe="paper"))
            rows.append({"macro-F1": macro_f1, "false novel rate": compute_novel_rate(query.obs)})
        yield {"dataset": name, **pd.DataFrame(rows).mean()}


EXPERIMENTS = {
    "studies": evaluate_cross_study,
    "within": evaluate_within_study,
    "across_batches": evaluate_cross_batch,
    "hidden_types": evaluate_novel_types,
    "paper_recipe": evaluate_paper_recipe,
}

if __name__ == "__main__":
    for experiment in sys.argv[1:] or EXPERIMENTS:
        report_results(f"annotation_peers_{experiment}", list(EXPERIMENTS[experiment]()))
