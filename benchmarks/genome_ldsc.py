"""Time tl.ldsc against pyldsc, from genotypes to enrichment, and measure its memory on long chromosomes.

python -m venv baselines && baselines/bin/pip install pyldsc
python benchmarks/genome_ldsc.py speed baselines
python benchmarks/genome_ldsc.py memory
"""

import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import anndata
import bed_reader
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, get_peak_memory_gb, report_results, time_call

import scmingle as sm

LDSC_DIRECTORY = DATA_DIRECTORY / "genome/ldsc/real"
FLANK_BP = 2000
N_SAMPLES = 489
SNP_SPACING_BP = 300
PYLDSC_SCRIPT = """
import json, sys, time, pandas, pyldsc
directory = sys.argv[1]
start_time = time.perf_counter()
annotations = pandas.read_csv(f"{directory}/ref.annot", sep="\\t").iloc[:, 4:].to_numpy(float)
pyldsc.estimate_ldscore(f"{directory}/panel", ld_wind_cm=1, annot=annotations, out=f"{directory}/ref", yes_really=True)
fit = pyldsc.partitioned_h2(
    f"{directory}/trait.sumstats", ref_ld=f"{directory}/ref", w_ld=f"{directory}/w", frqfile=f"{directory}/panel"
)
print(json.dumps([time.perf_counter() - start_time, float(fit.overlap_results["Enrichment"].iloc[1])]))
"""


def write_tsv(table, path, header=True):
    table.to_csv(path, sep="\t", index=False, header=header)


def write_real_inputs(directory):
    """Write only chromosome 1 of the real panel, because pyldsc's regression cannot read per-chromosome files."""
    for suffix in ("bed", "bim", "fam"):
        shutil.copyfile(LDSC_DIRECTORY / f"1000G.subset.1.{suffix}", directory / f"panel.{suffix}")
    write_tsv(pd.read_table(LDSC_DIRECTORY / "trait.sumstats.gz"), directory / "trait.sumstats")
    write_tsv(pd.read_table(LDSC_DIRECTORY / "expected/w.1.l2.ldscore.gz"), directory / "w.l2.ldscore")
    write_tsv(pd.read_table(LDSC_DIRECTORY / "peaks_hg19.bed", header=None), directory / "peaks.bed", header=False)


def write_simulated_inputs(directory, n_snps, gwas_fraction):
    """Simulate one SNP per 300 bp at 1 cM per Mb, in LD with its neighbors, and peaks that cover 3% of the bases."""
    rng = np.random.default_rng(0)
    latent_haplotypes = rng.random((2, N_SAMPLES))
    genotypes = np.empty((n_snps, N_SAMPLES), np.int8)
    for snp_index, allele_frequency in enumerate(rng.uniform(0.02, 0.5, n_snps)):
        latent_haplotypes.flat[rng.integers(2 * N_SAMPLES, size=40)] = rng.random(40)
        genotypes[snp_index] = (latent_haplotypes < allele_frequency).sum(axis=0)
    snp_ids = [f"rs{index}" for index in range(n_snps)]
    positions = SNP_SPACING_BP * np.arange(1, n_snps + 1)
    properties = {
        "chromosome": ["1"] * n_snps,
        "sid": snp_ids,
        "cm_position": positions / 1e6,
        "bp_position": positions,
    }
    bed_reader.to_bed(directory / "panel.bed", genotypes.T, properties=properties)

    panel_snps = pd.DataFrame({"CHR": 1, "SNP": snp_ids, "BP": positions})
    gwas_snps = panel_snps.sample(frac=gwas_fraction, random_state=0).sort_index()
    z_scores = rng.normal(0, 1.2, len(gwas_snps)).round(3)
    write_tsv(gwas_snps.assign(A1="A", A2="G", Z=z_scores, N=50_000), directory / "trait.sumstats")
    write_tsv(gwas_snps.assign(L2=10.0), directory / "w.l2.ldscore")
    starts = np.unique(rng.integers(positions[-1], size=positions[-1] * 3 // 100 // 500))
    peaks = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 500})
    write_tsv(peaks, directory / "peaks.bed", header=False)


def read_peaks(directory):
    return pd.read_table(directory / "peaks.bed", names=["chrom", "start", "end"], usecols=range(3))


def write_pyldsc_inputs(directory):
    """Precompute the annotations and allele frequencies that pyldsc requires. They are excluded from its time."""
    panel = bed_reader.open_bed(directory / "panel.bed")
    peaks = read_peaks(directory).query("chrom == 'chr1'")
    annotations = pd.DataFrame(
        {"CHR": 1, "BP": panel.bp_position, "SNP": panel.sid, "CM": panel.cm_position, "base": 1}
    )
    for name, margin in (("peaks", 0), ("flanks", FLANK_BP)):
        n_preceding_starts = np.searchsorted(np.sort(peaks["start"] - margin), panel.bp_position)
        n_preceding_ends = np.searchsorted(np.sort(peaks["end"] + margin), panel.bp_position)
        annotations[name] = (n_preceding_starts > n_preceding_ends).astype(int)
    write_tsv(annotations, directory / "ref.annot")
    write_tsv(annotations[["CHR", "SNP"]].assign(MAF=np.nanmean(panel.read(), axis=0) / 2), directory / "panel.frq")


def run_scmingle(directory, n_peak_sets=1):
    """Run ``tl.ldsc``, and return the enrichment of the first peak set."""
    peak_names = [f"{chrom}:{start}-{end}" for chrom, start, end in read_peaks(directory).to_numpy()]
    adata = anndata.AnnData(var=pd.DataFrame(index=peak_names))
    peak_sets = {index: adata.var_names[index::n_peak_sets] for index in range(n_peak_sets)}
    with warnings.catch_warnings(action="ignore"):  # tl.ldsc warns about the low number of SNPs.
        sm.tl.ldsc(
            adata,
            directory / "trait.sumstats",
            directory / "panel",
            weights=directory / "w",
            flank=FLANK_BP,
            peaks=peak_sets,
        )
    return sm.get.ldsc(adata).loc[0, "enrichment"]


def run_json_command(*command):
    """Run ``command``, and parse the last line of its standard output as JSON."""
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])


def compare_speed(directory, baseline_venv):
    """Report the run with the median time of three, for each program."""
    input_writers = {
        "real, 3,895 SNPs": lambda: write_real_inputs(directory),
        "simulated, 30,000 SNPs, all in the GWAS": lambda: write_simulated_inputs(directory, 30_000, 1),
        "simulated, 30,000 SNPs, an eighth in the GWAS": lambda: write_simulated_inputs(directory, 30_000, 1 / 8),
    }
    pyldsc_command = [Path(baseline_venv) / "bin/python", "-c", PYLDSC_SCRIPT, directory]
    rows = []
    for name, write_inputs in input_writers.items():
        write_inputs()
        write_pyldsc_inputs(directory)
        scmingle_seconds, scmingle_enrichment = sorted(time_call(run_scmingle, directory) for _ in range(3))[1]
        pyldsc_seconds, pyldsc_enrichment = sorted(run_json_command(*pyldsc_command) for _ in range(3))[1]
        rows.append(
            {
                "panel": name,
                "scmingle_s": scmingle_seconds,
                "pyldsc_s": pyldsc_seconds,
                "speed_up": pyldsc_seconds / scmingle_seconds,
                "enrichment": scmingle_enrichment,
                "pyldsc_enrichment": pyldsc_enrichment,
            }
        )
    report_results("genome_ldsc_speed", rows)


def measure_memory_scaling(directory, snp_counts=(125_000, 500_000)):
    rows = []
    for n_snps in snp_counts:
        subprocess.run([sys.executable, __file__, "simulate", directory, str(n_snps)], check=True)
        rows.append({"snps": n_snps, **run_json_command(sys.executable, __file__, "measure", directory)})
    report_results("genome_ldsc_memory", rows)


def print_memory_usage(directory):
    """Print the time and peak memory of one call as JSON. It must run in a new process to isolate the peak."""
    sm.tl.ldsc  # noqa: B018 (triggers the lazy imports)
    import_memory_gb = get_peak_memory_gb()
    seconds, _ = time_call(run_scmingle, directory, n_peak_sets=8)
    print(json.dumps({"seconds": seconds, "peak_gb": get_peak_memory_gb(), "after_imports_gb": import_memory_gb}))


def main():
    subcommand, *arguments = sys.argv[1:]
    if subcommand == "simulate":
        write_simulated_inputs(Path(arguments[0]), int(arguments[1]), 1 / 8)
    elif subcommand == "measure":
        print_memory_usage(Path(arguments[0]))
    else:
        run_experiment = {"speed": compare_speed, "memory": measure_memory_scaling}[subcommand]
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_experiment(Path(temporary_directory), *arguments)


if __name__ == "__main__":
    main()
