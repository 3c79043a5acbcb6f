"""Reference/query splits of the real data, and the prediction methods that the annotation benchmarks compare.

The import name of the MINGLE package differs from this project's only in letter case, so install it in a separate
directory and add that to ``PYTHONPATH``:

    pip install --no-deps --target DIR scmingle==1.1.0
"""

import contextlib
import io
import os
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from match_coefficients import use_held_out_coefficients
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import scmingle as sm
from scmingle._io.peak_names import find_coordinates, format_peak_names

os.environ.update(MPLBACKEND="Agg", TQDM_DISABLE="1")
warnings.simplefilter("ignore")

ATAC_DATASETS = ["leukemia", "buenrostro_bm0828", "cerebellum", "granja_bmmc", "snare_cortex"]
CLASSIFIERS = {
    "SVM": LinearSVC(random_state=0),
    "random forest": RandomForestClassifier(random_state=0, n_jobs=-1),
    "KNN9": KNeighborsClassifier(9),
    "KNN50": KNeighborsClassifier(50),
}


def get_labels(adata):
    return adata.obs["cell_type"].to_numpy(str)


def split_into_folds(adata, n_folds=5):
    """Yield ``(reference, query)`` for each stratified fold."""
    labels = get_labels(adata)
    for train_indices, test_indices in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(labels, labels):
        yield adata[train_indices].copy(), adata[test_indices].copy()


def split_by_batch(adata):
    """Yield ``(reference, query)`` with each batch as the query, excluding types absent from the other batches."""
    labels = get_labels(adata)
    for batch in adata.obs["batch"].unique():
        is_query = (adata.obs["batch"] == batch).to_numpy()
        yield adata[~is_query].copy(), adata[is_query & np.isin(labels, labels[~is_query])].copy()


def perturb_peaks(query, rng):
    """Simulate a separate peak calling run: shift each peak by up to a quarter of its width, and drop a tenth."""
    peaks = find_coordinates(query.var)
    shifts = (rng.uniform(-0.25, 0.25, len(peaks)) * (peaks["end"] - peaks["start"])).astype(int)
    perturbed = query.copy()
    perturbed.var_names = format_peak_names(peaks.assign(start=peaks["start"] + shifts, end=peaks["end"] + shifts))
    return perturbed[:, rng.random(len(peaks)) > 0.1].copy()


def downsample_nonzeros(query, rng, fraction=0.25):
    """Return a copy of ``query`` that retains each non-zero count with probability ``fraction``."""
    downsampled = query.copy()
    downsampled.X.data = downsampled.X.data * (rng.random(downsampled.X.nnz) < fraction)
    return downsampled


def compute_macro_f1(query, predictions):
    return sm.metrics.annotation_scores(get_labels(query), predictions)["macro_f1"]


def compute_novel_rate(obs):
    """Return the fraction of annotated cells that are predicted as ``Novel``."""
    return (obs["mingle"] == "Novel").mean()


def annotate_copy(query, reference, **options):
    """Return the ``obs`` of an annotated copy of ``query``."""
    with use_held_out_coefficients(query, reference):
        return sm.tl.annotate(query, reference, "cell_type", copy=True, **options).obs


def predict_with_scmingle(reference, query, **options):
    """Annotate ``query`` in place, and return the most probable reference type of each cell."""
    with use_held_out_coefficients(query, reference):
        sm.tl.annotate(query, reference, "cell_type", **options)
    return query.obs["mingle_best"].to_numpy()


def stack_on_frequent_peaks(reference, query):
    """Stack the counts on the peaks that are accessible in at least 1% of cells, as the paper does for every method."""
    counts = sp.vstack([reference.X, query.X], "csr", np.float32)
    return counts[:, counts.getnnz(axis=0) >= 0.01 * counts.shape[0]]


def predict_with_classifiers(reference, query):
    """Return the predictions of each of the paper's four classifiers on TF-IDF features, by classifier name."""
    counts = stack_on_frequent_peaks(reference, query)
    features = normalize(counts.multiply(np.log(counts.shape[0] / counts.getnnz(axis=0))).tocsr())
    reference_features = features[: reference.n_obs]
    query_features = features[reference.n_obs :]
    return {
        name: classifier.fit(reference_features, get_labels(reference)).predict(query_features)
        for name, classifier in CLASSIFIERS.items()
    }


class _ExplainerReachedError(Exception):
    """Interrupts the MINGLE package after it has written its predictions."""


def predict_with_mingle_package(reference, query, *, explain=False):
    """Run the MINGLE package. It ignores ``explainer=False``, so it is interrupted at the start of that stage."""
    from scMINGLE import network

    counts = stack_on_frequent_peaks(reference, query)
    reference_counts = counts[: reference.n_obs]
    query_counts = counts[reference.n_obs :]
    # The package divides by the column sums of each data set, so none may be 0.
    is_shared = (reference_counts.getnnz(axis=0) > 0) & (query_counts.getnnz(axis=0) > 0)
    var = pd.DataFrame({"peak": [f"p{index}" for index in range(is_shared.sum())]})
    reference_labels = get_labels(reference)
    placeholder_labels = np.full(query.n_obs, reference_labels[0])
    reference_input = AnnData(reference_counts[:, is_shared], {"cell_type": reference_labels}, var)
    query_input = AnnData(query_counts[:, is_shared], {"cell_type": placeholder_labels}, var)
    with contextlib.ExitStack() as stack:
        output_directory = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        if not explain:
            stack.enter_context(mock.patch.object(network, "Explainer", side_effect=_ExplainerReachedError))
        with contextlib.suppress(_ExplainerReachedError):
            network.predict(reference_input, query_input, "cpu", save_path=output_directory + os.sep)
        result = pd.read_csv(Path(output_directory, "MINGLE", "result.csv"), dtype=str)
        return result.iloc[-query.n_obs :, 0].to_numpy()
