"""Time annotation from an RNA reference against Seurat's label transfer: annotation_seurat.py.

It requires Rscript and Seurat. Seurat's time excludes gene activity, LSI and file reading. scmingle's time is that of
the complete call, after a warm-up.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from annotation_pairs import load_rna_development_pairs
from annotation_tasks import get_labels
from common import report_results, time_call
from scipy.io import mmwrite
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import scmingle as sm

PAIR_NAMES = ["marrow from blood", "marrow from sorted blood", "cortex from motor cortex"]
R_SCRIPT_PATH = Path(__file__).resolve().with_name("seurat_transfer.R")


def predict_with_seurat(pair):
    """Return the elapsed seconds and the predictions."""
    activity = sm.pp.gene_activity(pair.query, pair.options["genes"], decay=10_000)
    shared_genes = activity.var_names.intersection(pair.reference.var_names)
    lsi = TruncatedSVD(30, random_state=0).fit_transform(TfidfTransformer().fit_transform(pair.query.X > 0))[:, 1:]
    lsi_names = [f"LSI_{index + 1}" for index in range(lsi.shape[1])]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        mmwrite(directory / "rna.mtx", pair.reference[:, shared_genes].X.astype(np.float32))
        mmwrite(directory / "activity.mtx", activity[:, shared_genes].X)
        pd.DataFrame(lsi, columns=lsi_names).to_csv(directory / "lsi.csv", index=False)
        (directory / "labels.txt").write_text("\n".join(get_labels(pair.reference)) + "\n")
        seconds = float(subprocess.check_output(["Rscript", R_SCRIPT_PATH], cwd=directory))
        return seconds, (directory / "predictions.txt").read_text().splitlines()


def compare_with_seurat(pair):
    durations = [
        time_call(sm.tl.annotate, pair.query, pair.reference, "cell_type", **pair.options)[0] for _ in range(4)
    ]
    scmingle_seconds = np.median(durations[1:])
    seurat_seconds, seurat_predictions = predict_with_seurat(pair)
    return {
        "seconds": scmingle_seconds,
        "Seurat seconds": seurat_seconds,
        "speed-up": seurat_seconds / scmingle_seconds,
        "accuracy": pair.compute_accuracy(pair.query.obs["mingle"]),
        "Seurat accuracy": pair.compute_accuracy(seurat_predictions),
    }


if __name__ == "__main__":
    pairs = load_rna_development_pairs()
    report_results("annotation_seurat", [{"pair": name, **compare_with_seurat(pairs[name])} for name in PAIR_NAMES])
