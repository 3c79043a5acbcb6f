"""Measure the time and inter-process traffic of each pass of annotation and topic fitting on a Dask cluster.

Usage: python benchmarks/cluster.py [DIRECTORY for 2 GB of temporary files]
"""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

import anndata
import h5py
import pandas as pd
import psutil
from atlas_files import write_peaks, write_rna
from common import report_results, time_call
from distributed import Client, LocalCluster

import scmingle as sm
from scmingle._data.dask_blocks import DaskBlocks

N_CELLS = 60_000
N_TOPICS = 45


def get_loopback_bytes():
    """Return the bytes sent on the loopback interface: all client, scheduler and worker traffic, with overhead."""
    counters = psutil.net_io_counters(pernic=True)
    return next(counter.bytes_sent for interface, counter in counters.items() if interface.startswith("lo"))


def instrument_dask_blocks(pass_records):
    """Wrap ``DaskBlocks.map_and_reduce`` so that each call appends its measurements to ``pass_records``."""
    map_and_reduce = DaskBlocks.map_and_reduce

    def measure_pass(blocks, kernel, *shared_arguments, **options):
        initial_bytes = get_loopback_bytes()
        seconds, result = time_call(map_and_reduce, blocks, kernel, *shared_arguments, **options)
        transferred_bytes = get_loopback_bytes() - initial_bytes
        kernel = getattr(kernel, "kernel", kernel)
        kernel_name = getattr(kernel, "__name__", type(kernel).__name__)
        payloads = {"model MB": (kernel, shared_arguments), "per-cell MB": result[0], "sums MB": result[1]}
        payload_sizes = {column: len(pickle.dumps(payload)) / 1e6 for column, payload in payloads.items()}
        pass_records.append(
            {"kernel": kernel_name, "s": seconds, "transferred MB": transferred_bytes / 1e6, **payload_sizes}
        )
        return result

    DaskBlocks.map_and_reduce = measure_pass


def main(directory):
    rna_path = write_rna(directory / "genes.h5ad", N_CELLS)
    atac_path = write_peaks(directory / "peaks.h5ad", N_CELLS)
    reference_path = write_peaks(directory / "reference.h5ad", 3000, rng=1)
    reference = sm.tl.fit_reference(anndata.read_h5ad(reference_path), "cell_type")
    tasks = {
        "tl.lda_topics": (rna_path, partial(sm.tl.lda_topics, n_topics=N_TOPICS, sample_size=10_000)),
        "tl.annotate": (atac_path, partial(sm.tl.annotate, reference=reference)),
    }
    pass_records = []
    tables = []
    instrument_dask_blocks(pass_records)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster):
        for name, (path, function) in tasks.items():
            print(f"The input file of {name} is {path.stat().st_size / 1e6:.0f} MB.")
            for cells_per_chunk in (1000, 10_000):
                with h5py.File(path) as file:
                    adata = anndata.experimental.read_lazy(file)
                    adata.X = anndata.experimental.read_elem_lazy(file["X"], chunks=(cells_per_chunk, adata.n_vars))
                    function(adata)
                tables.append(pd.DataFrame(pass_records).assign(function=name, cells_per_chunk=cells_per_chunk))
                pass_records.clear()
    report_results("cluster", pd.concat(tables))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as temporary_directory:
        main(Path(temporary_directory))
