"""Time annotation against SnapATAC2's spectral embedding with logistic regression, on the first fold of each data set.

make .venv-snapatac2/.ready && .venv-snapatac2/bin/python benchmarks/annotation_snapatac2.py
"""

import anndata
import numpy as np
import scipy.sparse as sp
import snapatac2
from annotation_tasks import ATAC_DATASETS, compute_macro_f1, get_labels, predict_with_scmingle, split_into_folds
from common import load_dataset, report_results, time_call
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import scmingle as sm


def compute_spectral_embedding(counts):
    adata = anndata.AnnData(counts.astype(np.float32))
    snapatac2.pp.select_features(adata, verbose=False)
    snapatac2.tl.spectral(adata)
    return np.nan_to_num(adata.obsm["X_spectral"])  # Cells without counts have NaN coordinates.


def predict_with_snapatac2(reference, query):
    embedding = scale(compute_spectral_embedding(sp.vstack([reference.X, query.X], "csr")))
    reference_embedding, query_embedding = np.split(embedding, [reference.n_obs])
    classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
    return classifier.fit(reference_embedding, get_labels(reference)).predict(query_embedding)


def compare_with_snapatac2(adata):
    """Return each method's minimum time over three interleaved runs, and its macro-F1."""
    reference, query = next(split_into_folds(adata))
    methods = {"scmingle": predict_with_scmingle, "SnapATAC2": predict_with_snapatac2}
    runs = [{name: time_call(method, reference, query) for name, method in methods.items()} for _ in range(3)]
    row = {f"{name} s": min(run[name][0] for run in runs) for name in methods}
    row["speed-up"] = row["SnapATAC2 s"] / row["scmingle s"]
    return row | {f"{name} F1": compute_macro_f1(query, predictions) for name, (_, predictions) in runs[0].items()}


if __name__ == "__main__":
    datasets = {name: load_dataset(f"atac/{name}") for name in ATAC_DATASETS}
    datasets["simulated"] = sm.datasets.simulate_peaks(
        3000, n_peaks=150_000, n_types=10, depth=4000, type_strength=2, rng=5
    )
    rows = [{"dataset": name, **compare_with_snapatac2(adata)} for name, adata in datasets.items()]
    report_results("annotation_snapatac2", rows)
