"""Time every public function, every container type and the cold start, each against a baseline.

    python benchmarks/interface_timing.py [calls] [containers] [start] [--cells N ...]

The counts are simulated: 15,000 genes with 1,500 non-zeros per cell, and 100,000 peaks with 3,000 non-zeros per cell.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import mudata
import numpy as np
from atlas_files import write_peaks, write_rna
from common import report_results, time_call
from public_calls import N_TOPICS, N_TYPES, generate_public_calls, write_tss_table

import scmingle as sm

N_WARM_UP_CELLS = 300
MAX_SECONDS_TO_REPEAT = 2
PUBLIC_MODULES = ("pp", "tl", "pl", "get", "metrics", "datasets")


def measure_seconds(function):
    """Return the minimum time of two runs, or that of one run if it is long. It includes rendering any figures."""

    def run_and_render():
        function()
        for figure_id in plt.get_fignums():
            plt.figure(figure_id).canvas.draw()
        plt.close("all")

    seconds = time_call(run_and_render)[0]
    return seconds if seconds > MAX_SECONDS_TO_REPEAT else min(seconds, time_call(run_and_render)[0])


@contextmanager
def record_signal_times():
    """Record when Python handles a periodic signal. The longest interval is the maximum latency of Ctrl-C."""
    timestamps = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: timestamps.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    yield timestamps
    signal.setitimer(signal.ITIMER_REAL, 0)
    timestamps.append(time.perf_counter())


def write_inputs(directory, n_cells):
    directory.mkdir()
    n_reference_cells = max(n_cells // 4, N_WARM_UP_CELLS)
    write_rna(directory / "genes.h5ad", n_cells, n_topics=N_TOPICS, rng=7)
    write_peaks(directory / "query.h5ad", n_cells, n_peaks=100_000, n_types=N_TYPES, rng=7)
    write_peaks(directory / "reference.h5ad", n_reference_cells, n_peaks=100_000, n_types=N_TYPES, rng=8)
    return directory


def run_warm_up(directory):
    """Run every call and baseline once, to import the modules and compile the kernels."""
    for call, baseline in generate_public_calls(write_inputs(directory, N_WARM_UP_CELLS)):
        call.function()
        baseline.function()
        plt.close("all")


def time_public_calls(directory):
    rows = []
    baseline_seconds = {}
    for call, baseline in generate_public_calls(directory):
        with record_signal_times() as timestamps:
            seconds = measure_seconds(call.function)
        if baseline not in baseline_seconds:
            baseline_seconds[baseline] = measure_seconds(baseline.function)
        rows.append(
            {
                "call": call.label,
                "s": seconds,
                "baseline": baseline.label,
                "baseline s": baseline_seconds[baseline],
                "Ctrl-C latency s": max(np.diff(timestamps)),
            }
        )
    public_names = {f"{module}.{name}" for module in PUBLIC_MODULES for name in getattr(sm, module).__all__}
    if missing_names := public_names - {row["call"].partition(",")[0] for row in rows}:
        raise SystemExit(f"Add {sorted(missing_names)} to public_calls.py.")
    return rows


def time_containers(directory):
    """Time calls on each container type, including the time to open it. The in-memory AnnData is the lower bound."""
    rna, query, reference = (anndata.read_h5ad(directory / f"{name}.h5ad") for name in ("genes", "query", "reference"))
    topic_model = sm.tl.lda_topics(rna, N_TOPICS, copy=True)
    atac_reference = sm.tl.fit_reference(reference, "cell_type")
    sm.tl.annotate(reference, atac_reference)  # Warm up, so that no measurement includes compilation.
    query.obs["sample"] = np.arange(query.n_obs) % 4
    query.write_h5ad(directory / "query.h5ad")
    rna_reference = sm.tl.fit_reference(rna, "cell_type")
    tss_path = write_tss_table(query, rna, directory)
    tasks = {
        "tl.lda_topics": ("genes", lambda data: sm.tl.lda_topics(data, N_TOPICS)),
        "tl.lda_project": ("genes", lambda data: sm.tl.lda_project(data, topic_model)),
        "tl.fit_reference": ("query", lambda data: sm.tl.fit_reference(data, "cell_type")),
        "tl.annotate": ("query", lambda data: sm.tl.annotate(data, atac_reference)),
        "tl.annotate, batch_key": ("query", lambda data: sm.tl.annotate(data, atac_reference, batch_key="sample")),
        "tl.annotate, from RNA": ("query", lambda data: sm.tl.annotate(data, rna_reference, genes=tss_path)),
        "tl.specific_peaks": ("query", lambda data: sm.tl.specific_peaks(data, atac_reference, key_added="peaks")),
        "pp.gene_activity": ("query", lambda data: sm.pp.gene_activity(data, tss_path)),
    }
    datasets = {"genes": rna, "query": query}
    mdata = mudata.MuData({"rna": rna, "atac": query})
    for name, adata in datasets.items():
        adata.write_zarr(directory / f"{name}.zarr")
    container_loaders = {
        "AnnData": lambda name: datasets[name],
        "MuData": lambda _: mdata,
        "backed h5ad": lambda name: anndata.read_h5ad(directory / f"{name}.h5ad", backed="r"),
        "Dask on zarr": lambda name: anndata.experimental.read_lazy(directory / f"{name}.zarr"),
    }

    def time_task(dataset_name, function):
        return {
            container: measure_seconds(lambda loader=loader: function(loader(dataset_name)))
            for container, loader in container_loaders.items()
        }

    return [{"call": label, **time_task(*task)} for label, task in tasks.items()]


def make_python_command(*statements):
    return [sys.executable, "-c", "; ".join(statements)]


def build_start_commands():
    """Return ``{label: (command, lower_bound_command)}``. A lower bound does only the imports and the file I/O."""
    executable = Path(sys.executable).with_name("scmingle")
    api_imports = "from anndata import read_h5ad; import scmingle as sm"
    dependency_imports = "from anndata import read_h5ad; import numba, mudata"
    plot_imports = f"{dependency_imports}, matplotlib.pyplot"
    copy_query_statement = "read_h5ad('query.h5ad').write('copy.h5ad')"
    output_arguments = ["-o", "out", "--overwrite"]
    annotate_command = [
        executable,
        "annotate",
        "query.h5ad",
        "reference.h5ad",
        "--label-key=cell_type",
        *output_arguments,
    ]
    annotate_lower_bound = make_python_command(plot_imports, copy_query_statement, "read_h5ad('reference.h5ad')")
    return {
        "import scmingle": (make_python_command("import scmingle"), make_python_command("pass")),
        "scmingle --help": ([executable, "--help"], make_python_command("pass")),
        "first tl.lda_topics and tl.kmedoids": (
            make_python_command(
                api_imports,
                "adata = read_h5ad('genes.h5ad')",
                f"sm.tl.lda_topics(adata, {N_TOPICS})",
                f"sm.tl.kmedoids(adata, {N_TOPICS})",
            ),
            make_python_command(dependency_imports, "read_h5ad('genes.h5ad')"),
        ),
        "first tl.annotate": (
            make_python_command(
                api_imports, "sm.tl.annotate(read_h5ad('query.h5ad'), read_h5ad('reference.h5ad'), 'cell_type')"
            ),
            make_python_command(dependency_imports, "read_h5ad('query.h5ad')", "read_h5ad('reference.h5ad')"),
        ),
        "scmingle topics": (
            [executable, "topics", "genes.h5ad", *output_arguments],
            make_python_command(plot_imports, "read_h5ad('genes.h5ad').write('copy.h5ad')"),
        ),
        "scmingle annotate": (annotate_command, annotate_lower_bound),
        "scmingle annotate --specific-peaks": ([*annotate_command, "--specific-peaks"], annotate_lower_bound),
        "scmingle reference": (
            [executable, "reference", "query.h5ad", "--label-key=cell_type", *output_arguments],
            make_python_command(dependency_imports, copy_query_statement),
        ),
    }


def time_cold_start(directory):
    """Time complete processes, first with an empty numba cache and then with the cache that the first run wrote."""
    rows = []
    for label, (command, lower_bound_command) in build_start_commands().items():
        commands = {"empty cache s": command, "warm cache s": command, "lower bound s": lower_bound_command}
        row = {"process": label}
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
            for column, arguments in commands.items():
                row[column], _ = time_call(
                    subprocess.run, arguments, check=True, cwd=directory, env=environment, capture_output=True
                )
        rows.append(row)
    return rows


EXPERIMENTS = {"calls": time_public_calls, "containers": time_containers, "start": time_cold_start}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", default=list(EXPERIMENTS))
    parser.add_argument("--cells", nargs="+", type=int, default=[2000, 20_000])
    options = parser.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary_directory:
        if "calls" in options.experiments:
            run_warm_up(Path(temporary_directory, "warm-up"))
        for n_cells in options.cells:
            directory = write_inputs(Path(temporary_directory, str(n_cells)), n_cells)
            for experiment in options.experiments:
                if experiment != "start" or n_cells == min(options.cells):
                    report_results(f"interface_{experiment}_{n_cells}", EXPERIMENTS[experiment](directory))


if __name__ == "__main__":
    main()
