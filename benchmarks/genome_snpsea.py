"""Test whether tl.snpsea's p-values are uniform for random sets of real peaks, under its null and under SNPsea's.

python benchmarks/genome_snpsea.py
"""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA_DIRECTORY, load_dataset, report_results
from scipy.stats import kstest

import scmingle as sm

EXPRESSION_PATH = DATA_DIRECTORY / "genome/snpsea/HPA_35tissues.gct.gz"
GENES_PATH = DATA_DIRECTORY / "genome/snpsea/genes_hg19.bed.gz"
N_PEAK_SETS = 300
PEAKS_PER_SET = 2000


def evaluate_calibration(adata, peak_sets, null_loci):
    sm.tl.snpsea(adata, EXPRESSION_PATH, GENES_PATH, peaks=peak_sets, max_draws=500, null_loci=null_loci)
    table = sm.get.snpsea(adata).query("cell_type != 'Other peaks'")
    p_values_by_tissue = table.groupby("tissue", observed=True)["p_value"]
    return {
        "p_below_0.05": (table["p_value"] <= 0.05).mean(),
        "p_below_0.01": (table["p_value"] <= 0.01).mean(),
        "z_mean": table["z_score"].mean(),
        "z_sd": table["z_score"].std(),
        "tissues_not_uniform_at_0.01": sum(
            kstest(p_values, "uniform").pvalue < 0.01 for _, p_values in p_values_by_tissue
        ),
    }


def main():
    adata = load_dataset("atac/buenrostro_bm0828")
    rng = np.random.default_rng(0)
    peak_sets = {index: rng.choice(adata.var_names, PEAKS_PER_SET, replace=False) for index in range(N_PEAK_SETS)}
    with tempfile.TemporaryDirectory() as directory:
        peaks_path = Path(directory) / "peaks.bed"
        adata.var_names.str.extract(r"(.+)\D(\d+)\D(\d+)$").to_csv(peaks_path, sep="\t", header=False, index=False)
        null_loci_paths = {
            "random sets of the peaks (default)": None,
            "single peaks, with replacement": peaks_path,
            "intervals of random SNPs": DATA_DIRECTORY / "genome/snpsea/snp_intervals_25kb.bed.gz",
        }
        rows = [
            {"null": name, **evaluate_calibration(adata, peak_sets, path)} for name, path in null_loci_paths.items()
        ]
    report_results("genome_snpsea", rows)


if __name__ == "__main__":
    main()
