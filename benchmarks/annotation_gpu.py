"""Compare annotation and peak selection on the CPU and on a CUDA device, for both recipes.

python benchmarks/annotation_gpu.py
"""

import numpy as np
import torch
from annotation_tasks import compute_macro_f1, split_into_folds
from common import load_dataset, report_results, time_call

import scmingle as sm


def compute_prediction_agreement(first_result, second_result):
    return np.mean(first_result.obs["mingle_best"] == second_result.obs["mingle_best"])


def compute_peak_agreement(first_result, second_result):
    first_peaks, second_peaks = (
        sm.get.specific_peaks(result)[["cell_type", "peak"]].astype(str) for result in (first_result, second_result)
    )
    return len(first_peaks.merge(second_peaks)) / max(len(first_peaks), len(second_peaks))


AGREEMENT_METRICS = {sm.tl.annotate: compute_prediction_agreement, sm.tl.specific_peaks: compute_peak_agreement}


def compare_devices(function, reference, query, recipe):
    """Run ``function`` once on the CPU and twice on the GPU. The GPU time is that of the second run."""

    def run_on_device(device):
        return time_call(function, query, reference, "cell_type", recipe=recipe, device=device, copy=True)

    cpu_seconds, cpu_result = run_on_device("cpu")
    _, first_gpu_result = run_on_device("cuda")
    gpu_seconds, gpu_result = run_on_device("cuda")
    compute_agreement = AGREEMENT_METRICS[function]
    row = {
        "function": function.__name__,
        "recipe": recipe,
        "CPU s": cpu_seconds,
        "GPU s": gpu_seconds,
        "agreement with CPU": compute_agreement(cpu_result, gpu_result),
        "agreement between GPU runs": compute_agreement(first_gpu_result, gpu_result),
    }
    if function is sm.tl.annotate:
        row["CPU F1"] = compute_macro_f1(query, cpu_result.obs["mingle_best"])
        row["GPU F1"] = compute_macro_f1(query, gpu_result.obs["mingle_best"])
    return row


def evaluate_dataset(name, adata):
    reference, query = next(split_into_folds(adata, 2))
    return [
        {"dataset": name, **compare_devices(function, reference, query, recipe)}
        for function in AGREEMENT_METRICS
        for recipe in ("default", "paper")
    ]


def main():
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    datasets = {name: load_dataset(f"atac/{name}") for name in ("leukemia", "granja_bmmc")}
    datasets["simulated"] = sm.datasets.simulate_peaks(30_000, n_peaks=30_000, n_types=12, depth=1500, type_strength=3)
    report_results("annotation_gpu", evaluate_dataset("warm-up", sm.datasets.simulate_peaks()))
    rows = []
    for name, adata in datasets.items():
        rows += evaluate_dataset(name, adata)
        report_results("annotation_gpu", rows)


if __name__ == "__main__":
    main()
