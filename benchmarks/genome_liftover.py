"""Time pp.liftover against CrossMap on 100,000 peaks, between hg19 and hg38, and compare the lifted intervals.

python -m venv baselines && baselines/bin/pip install CrossMap
python benchmarks/genome_liftover.py baselines
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, load_dataset, report_results, time_call

import scmingle as sm

N_REPEATS = 5
# Each measurement runs in a new process, so that nothing is cached.
LIFTOVER_SCRIPT = """
import sys, time, anndata, pandas as pd
from scmingle.pp import liftover
adata = anndata.AnnData(var=pd.DataFrame(index=pd.read_csv(sys.argv[1], sep="\\t", header=None)[3].to_numpy()))
start_time = time.perf_counter()
liftover(adata, sys.argv[2])
print(time.perf_counter() - start_time)
"""


def augment_peaks(peak_names, n_peaks=100_000):
    """Return a BED table of up to ``n_peaks`` intervals: the real peaks, and copies at small offsets."""
    peaks = peak_names.str.extract(r"(?P<chrom>.+)\D(?P<start>\d+)\D(?P<end>\d+)$").astype({"start": int, "end": int})
    copies = [peaks.assign(start=peaks["start"] + offset, end=peaks["end"] + offset) for offset in (0, 701, 1403)]
    table = pd.concat(copies).drop_duplicates().head(n_peaks)
    return table.assign(name=[f"{chrom}:{start}-{end}" for chrom, start, end in table.to_numpy()])


def time_command(*command):
    """Return ``(seconds, completed_process)`` for each of ``N_REPEATS`` runs."""
    return [time_call(subprocess.run, command, check=True, capture_output=True) for _ in range(N_REPEATS)]


def compare_with_crossmap(peaks, chain_name, baseline_venv, directory):
    """Return a row of results, and the unique names of the lifted peaks."""
    chain_path = DATA_DIRECTORY / f"genome/liftover/{chain_name}.over.chain.gz"
    input_path = directory / "peaks.bed"
    output_path = directory / "lifted.bed"
    peaks.to_csv(input_path, sep="\t", header=False, index=False)
    lifted = sm.pp.liftover(anndata.AnnData(var=pd.DataFrame(index=peaks["name"].to_numpy())), chain_path)
    scmingle_runs = time_command(sys.executable, "-c", LIFTOVER_SCRIPT, input_path, chain_path)
    crossmap_runs = time_command(
        baseline_venv / "bin/CrossMap", "region", "-r", "0.95", chain_path, input_path, output_path
    )
    scmingle_seconds = np.median([float(process.stdout) for _, process in scmingle_runs])
    crossmap_seconds = np.median([seconds for seconds, _ in crossmap_runs])

    scmingle_intervals = dict(zip(lifted.var["lifted_from"], lifted.var_names, strict=True))
    crossmap_intervals = {
        name: f"{chrom}:{start}-{end}"
        for chrom, start, end, name, *_ in pd.read_table(output_path, header=None).to_numpy()
    }
    row = {
        "chain": chain_name,
        "scmingle_s": scmingle_seconds,
        "with_imports_s": np.median([seconds for seconds, _ in scmingle_runs]),
        "crossmap_s": crossmap_seconds,
        "time_ratio": scmingle_seconds / crossmap_seconds,
        "peaks": len(peaks),
        "lifted": len(scmingle_intervals),
        "lifted_by_crossmap": len(crossmap_intervals),
        "identical": len(scmingle_intervals.items() & crossmap_intervals.items()),
    }
    return row, lifted.var_names.unique()


def main():
    baseline_venv = Path(sys.argv[1])
    peak_names = load_dataset("atac/buenrostro_bm0828").var_names
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for chain_name in ("hg19ToHg38", "hg38ToHg19"):
            row, peak_names = compare_with_crossmap(
                augment_peaks(peak_names), chain_name, baseline_venv, Path(directory)
            )
            rows.append(row)
    report_results("genome_liftover", rows)


if __name__ == "__main__":
    main()
