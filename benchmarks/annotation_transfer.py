"""Evaluate annotation under distribution shift and with several modalities: annotation_transfer.py [EXPERIMENT ...].

``species`` requires CellTypist, whose training requires an older scikit-learn. Add both to ``PYTHONPATH``:

    pip install --no-deps --target DIR celltypist==1.7.1 scikit-learn==1.6.1
"""

import sys

import mudata
import numpy as np
import pandas as pd
import scanpy as sc
from annotation_tasks import (
    ATAC_DATASETS,
    compute_macro_f1,
    compute_novel_rate,
    downsample_nonzeros,
    get_labels,
    perturb_peaks,
    predict_with_scmingle,
    split_into_folds,
)
from common import DATA_DIRECTORY, load_dataset, report_results

import scmingle as sm


def fit_reference_incrementally(reference):
    """Fit on half of the cells, excluding one type, and then update with the remaining cells."""
    labels = get_labels(reference)
    is_initial = (np.arange(reference.n_obs) % 2 == 0) & (labels != labels[0])
    return sm.tl.fit_reference(reference[is_initial], "cell_type").update(reference[~is_initial])


def evaluate_perturbations():
    rng = np.random.default_rng(0)
    for name in ATAC_DATASETS:
        rows = []
        for reference, query in split_into_folds(load_dataset(f"atac/{name}")):
            predictions = {
                "unchanged": predict_with_scmingle(reference, query),
                "shifted peaks": predict_with_scmingle(reference, perturb_peaks(query, rng)),
                "updated reference": predict_with_scmingle(fit_reference_incrementally(reference), query),
                "quarter depth": predict_with_scmingle(reference, downsample_nonzeros(query, rng)),
            }
            rows.append({condition: compute_macro_f1(query, predictions[condition]) for condition in predictions})
        yield {"dataset": name, **pd.DataFrame(rows).mean()}


def evaluate_single_type_queries():
    """Compute the recall of each type in the mixed query, and when that type is the entire query."""
    for name in ATAC_DATASETS[:4]:
        reference, query = next(split_into_folds(load_dataset(f"atac/{name}")))
        fitted_reference = sm.tl.fit_reference(reference, "cell_type")
        mixed_predictions = predict_with_scmingle(reference, query)
        rows = []
        for cell_type in np.unique(get_labels(query)):
            row_mask = get_labels(query) == cell_type
            pure_query = query[row_mask].copy()
            pure_predictions = predict_with_scmingle(fitted_reference, pure_query)
            rows.append(
                {
                    "recall, mixed query": np.mean(mixed_predictions[row_mask] == cell_type),
                    "recall, single-type query": np.mean(pure_predictions == cell_type),
                    "false novel rate": compute_novel_rate(pure_query.obs),
                }
            )
        yield {"dataset": name, **pd.DataFrame(rows).mean()}


def evaluate_modalities():
    mdata = mudata.read_h5mu(DATA_DIRECTORY / "atac" / "snare_cortex.h5mu")
    rows = []
    for atac_reference, atac_query in split_into_folds(mdata["atac"]):
        row = {}
        for modalities in (["atac"], ["rna"], ["atac", "rna"]):
            query = mdata[atac_query.obs_names].copy()
            reference = mdata[atac_reference.obs_names].copy()
            sm.tl.annotate(query, reference, "cell_type", mod=modalities)
            obs = query.obs if len(modalities) > 1 else query[modalities[0]].obs
            row[" + ".join(modalities)] = compute_macro_f1(atac_query, obs["mingle_best"])
        rows.append(row)
    yield pd.DataFrame(rows).mean().to_dict()


def preprocess_for_celltypist(adata):
    """Return log-normalized counts on uppercase gene symbols, so that human and mouse orthologs match."""
    adata = sc.AnnData(adata.X.astype(np.float32), adata.obs, pd.DataFrame(index=adata.var_names.str.upper()))
    adata.var_names_make_unique()
    sc.pp.normalize_total(adata, target_sum=10_000)
    return sc.pp.log1p(adata, copy=True)


def evaluate_cross_species():
    import celltypist

    human = load_dataset("rna/baron_human")
    mouse = load_dataset("rna/baron_mouse")
    for direction, reference, query in (("human to mouse", human, mouse), ("mouse to human", mouse, human)):
        query = query[np.isin(get_labels(query), get_labels(reference))].copy()
        model = celltypist.train(preprocess_for_celltypist(reference), "cell_type", n_jobs=-1)
        celltypist_result = celltypist.annotate(preprocess_for_celltypist(query), model)
        predictions_by_method = {
            "scmingle": predict_with_scmingle(reference, query),
            "CellTypist": celltypist_result.predicted_labels["predicted_labels"],
        }
        for method, predictions in predictions_by_method.items():
            novel_rate = compute_novel_rate(query.obs) if method == "scmingle" else np.nan
            scores = sm.metrics.annotation_scores(get_labels(query), predictions)
            yield {"direction": direction, "method": method, **scores, "false novel rate": novel_rate}


EXPERIMENTS = {
    "changes": evaluate_perturbations,
    "one_type": evaluate_single_type_queries,
    "modalities": evaluate_modalities,
    "species": evaluate_cross_species,
}

if __name__ == "__main__":
    for experiment in sys.argv[1:] or EXPERIMENTS:
        report_results(f"annotation_{experiment}", list(EXPERIMENTS[experiment]()))
