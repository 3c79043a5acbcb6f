"""Test JASPAR motifs in the chromosome 20 peaks of sorted blood progenitors, and time a scan of 100,000 peaks.

python benchmarks/genome_motifs.py
"""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData
from common import DATA_DIRECTORY, RESULTS_DIRECTORY, load_dataset, report_results, time_call

import scmingle as sm

MOTIFS_PATH = DATA_DIRECTORY / "genome/motifs/JASPAR2024_CORE_vertebrates.jaspar"
FASTA_PATH = DATA_DIRECTORY / "genome/motifs/GRCh37_chr20.fa.gz"


def summarize_top_motifs(table):
    return [
        {
            "peak set": name,
            "peaks": rows["n_peaks"].iloc[0],
            "significant": (rows["q_value"] <= 0.05).sum(),
            "top motifs": "; ".join(
                f"{row.motif} {row.fold:.1f}x q={row.q_value:.1g}" for row in rows.head(4).itertuples()
            ),
        }
        for name, rows in table.groupby("cell_type", observed=True)
    ]


def evaluate_progenitor_motifs():
    adata = load_dataset("atac/buenrostro_bm0828")
    sm.tl.specific_peaks(adata, adata, "cell_type", 10_000)
    sm.tl.lda_topics(adata)
    for key in ("lda", "mingle"):
        seconds, _ = time_call(sm.tl.motifs, adata, MOTIFS_PATH, FASTA_PATH, key=key)
        report_results(f"genome_motifs_{key}", summarize_top_motifs(sm.get.motifs(adata)))
        print(f"tl.motifs took {seconds:.1f} s")
    sm.pl.motifs(adata).figure.savefig(RESULTS_DIRECTORY / "genome_motifs.png", dpi=120)


def evaluate_random_peak_sets(n_peaks=100_000, n_peak_sets=20):
    """Time the scan of random peaks, and measure the false positive rate under the null."""
    rng = np.random.default_rng(0)
    starts = np.sort(rng.choice(np.arange(100_000, 62_900_000, 7), n_peaks, replace=False))
    adata = AnnData(var=pd.DataFrame(index=[f"chr20:{start}-{start + 500}" for start in starts]))
    peak_sets = {f"random {index}": rng.choice(adata.var_names, 2000, replace=False) for index in range(n_peak_sets)}
    seconds, _ = time_call(sm.tl.motifs, adata, MOTIFS_PATH, FASTA_PATH, peaks=peak_sets)
    table = sm.get.motifs(adata)
    row = {
        "peaks": n_peaks,
        "peak sets": n_peak_sets,
        "seconds": seconds,
        "p < 0.01": (table["p_value"] < 0.01).mean(),
        "significant": (table["q_value"] <= 0.05).sum(),
    }
    report_results("genome_motifs_speed", [row])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # tl.motifs warns about the chromosomes that the FASTA file lacks.
    evaluate_progenitor_motifs()
    evaluate_random_peak_sets()
