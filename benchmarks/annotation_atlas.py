"""Annotate simulated queries of up to a million cells from backed files: annotation_atlas.py DIRECTORY.

The reference has 100,000 cells of 30 types on 200,000 peaks, with about 3,000 non-zeros per cell. The files require
19 GB, and those that exist in DIRECTORY are reused. Each step runs in a separate process.
"""

import sys
from pathlib import Path

import anndata
from annotation_tasks import compute_macro_f1, compute_novel_rate, predict_with_scmingle, split_into_folds
from atlas_files import write_peaks
from common import get_peak_memory_gb, report_results, run_in_subprocess, time_call

import scmingle as sm

N_REFERENCE_CELLS = 100_000
QUERY_SIZES = (10_000, 100_000, 1_000_000)


def measure_step(step, data_path, reference_path):
    predict_with_scmingle(*next(split_into_folds(sm.datasets.simulate_peaks())))  # Load the compiled kernels.
    adata = anndata.read_h5ad(data_path, backed="r")
    row = {"step": step, "cells": adata.n_obs}
    if step == "fit_reference":
        row["seconds"], reference = time_call(sm.tl.fit_reference, adata, "cell_type")
        reference.save(reference_path)
    else:
        row["seconds"], _ = time_call(getattr(sm.tl, step), adata, sm.Reference.load(reference_path))
    row["GB"] = get_peak_memory_gb()
    if step == "annotate":
        row["macro-F1"] = compute_macro_f1(adata, adata.obs["mingle_best"])
        row["false novel rate"] = compute_novel_rate(adata.obs)
    return row


def main():
    directory = Path(sys.argv[1])
    training_path = directory / "labelled.h5ad"
    query_paths = [directory / f"query_{n_cells}.h5ad" for n_cells in QUERY_SIZES]
    cell_counts = {training_path: N_REFERENCE_CELLS} | dict(zip(query_paths, QUERY_SIZES, strict=True))
    for seed, (path, n_cells) in enumerate(cell_counts.items()):
        if not path.exists():
            write_peaks(path, n_cells, rng=seed)
    steps = [
        ("fit_reference", training_path),
        *(("annotate", path) for path in query_paths),
        ("specific_peaks", query_paths[-1]),
    ]
    rows = [run_in_subprocess(measure_step, step, path, directory / "reference.h5ad") for step, path in steps]
    report_results("annotation_atlas", rows)


if __name__ == "__main__":
    main()
