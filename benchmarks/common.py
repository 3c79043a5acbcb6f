"""Shared benchmark utilities: loading real data sets, measuring time and memory, and reporting results."""

import os
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

DATA_DIRECTORY = Path(os.environ.get("SCMINGLE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
RESULTS_DIRECTORY = Path(__file__).parent / "results"


def load_dataset(name, mod="atac"):
    """Read a real data set such as ``atac/leukemia``. Of a MuData, return the modality ``mod``."""
    import anndata
    import mudata

    path = DATA_DIRECTORY / f"{name}.h5ad"
    adata = anndata.read_h5ad(path) if path.exists() else mudata.read_h5ad(path.with_suffix(".h5mu"), mod)
    adata.uns["dataset_name"] = name
    return adata


def time_call(function, *args, **kwargs):
    """Call ``function`` and return the elapsed wall-clock seconds and its result."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start_time, result


def run_in_subprocess(function, *args):
    """Call ``function`` in a newly spawned process, which isolates its peak memory, and return its result."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *args).result()


def get_peak_memory_gb():
    """Return the maximum resident set size of this process so far, in GB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def report_results(name, rows):
    """Print ``rows`` as a table with the hardware description, write it to ``results/<name>.csv`` and return it."""
    table = pd.DataFrame(rows)
    print(f"\n{name} ({platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()})")
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    table.to_csv(RESULTS_DIRECTORY / f"{name}.csv", index=False)
    return table
