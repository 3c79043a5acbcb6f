"""Time annotation against the MINGLE package on the first fold: annotation_speed.py [--explain] [DATASET ...].

Each method runs in a separate process on all cores, after a small warm-up call that loads its imports and compiled
kernels. With --explain, both also select specific peaks. See annotation_tasks.py for installing the package.
"""

import argparse

from annotation_tasks import (
    ATAC_DATASETS,
    compute_macro_f1,
    predict_with_mingle_package,
    predict_with_scmingle,
    split_into_folds,
)
from common import get_peak_memory_gb, load_dataset, report_results, run_in_subprocess, time_call
from scipy.stats import gmean

import scmingle as sm


def run_scmingle(reference, query, *, explain):
    if explain:
        sm.tl.specific_peaks(query, reference, "cell_type", recipe="paper")
    return predict_with_scmingle(reference, query)


METHODS = {"scmingle": run_scmingle, "package": predict_with_mingle_package}


def measure_method(method, dataset_name, explain):
    warm_up_data = sm.datasets.simulate_peaks(60, n_peaks=200, n_types=2, type_shares=[1, 1])
    method(*next(split_into_folds(warm_up_data)), explain=explain)
    reference, query = next(split_into_folds(load_dataset(f"atac/{dataset_name}")))
    seconds, predictions = time_call(method, reference, query, explain=explain)
    return {"seconds": seconds, "GB": get_peak_memory_gb(), "macro-F1": compute_macro_f1(query, predictions)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=ATAC_DATASETS)
    parser.add_argument("--explain", action="store_true")
    options = parser.parse_args()
    rows = []
    for dataset_name in options.datasets:
        row = {"dataset": dataset_name}
        for method_name, method in METHODS.items():
            metrics = run_in_subprocess(measure_method, method, dataset_name, options.explain)
            row |= {f"{method_name} {metric}": value for metric, value in metrics.items()}
        rows.append(row | {"speed-up": row["package seconds"] / row["scmingle seconds"]})
    table = report_results("annotation_speed_explained" if options.explain else "annotation_speed", rows)
    print(f"Geometric mean of the speed-ups: {gmean(table['speed-up']):.0f}x (target: 50x without --explain)")


if __name__ == "__main__":
    main()
