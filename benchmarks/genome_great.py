"""Test the specific peaks of sorted blood progenitors with GREAT on GO, and with SNPsea on the Human Protein Atlas.

Half of the cells of buenrostro_bm0828 are the reference, and the other half the query.

    python benchmarks/genome_great.py
"""

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, RESULTS_DIRECTORY, load_dataset, report_results, time_call

import scmingle as sm

GENOME_DIRECTORY = DATA_DIRECTORY / "genome"
GENE_SETS_PATH = GENOME_DIRECTORY / "genesets/GO_BP_human_orgHs3.16.gmt.gz"
TSS_PATH = GENOME_DIRECTORY / "genes/GREATv4.genes.hg19.tsv.gz"
SNPSEA_PATHS = GENOME_DIRECTORY / "snpsea/HPA_35tissues.gct.gz", GENOME_DIRECTORY / "snpsea/genes_hg19.bed.gz"
BACKGROUND_OPTIONS = {
    "genome": {
        "chrom_sizes": GENOME_DIRECTORY / "genes/hg19.chrom.sizes",
        "gaps": GENOME_DIRECTORY / "genes/hg19.gaps.bed",
    },
    "peaks": {},
}


def summarize_top_terms(table, n_terms=5):
    rows = []
    for cell_type, terms in table.groupby("cell_type", observed=True):
        descriptions = terms.loc[terms["significant"], "description"]
        top_terms = "; ".join(descriptions.head(n_terms))
        rows.append({"cell_type": cell_type, "significant": len(descriptions), "top terms": top_terms})
    return rows


def count_peaks_under_permutation(query, reference, seed):
    """Permute the labels of ``reference`` in place, and count the specific peaks that are selected."""
    reference.obs["cell_type"] = np.random.default_rng(seed).permutation(reference.obs["cell_type"])
    groups = sm.get.specific_peaks(sm.tl.specific_peaks(query, reference, "cell_type", copy=True))["cell_type"]
    is_reference_type = groups.isin(reference.obs["cell_type"])
    return {
        "seed": seed,
        "peaks of types": is_reference_type.sum(),
        "peaks of novel groups": (~is_reference_type).sum(),
    }


def main():
    pd.set_option("display.max_colwidth", None)
    adata = load_dataset("atac/buenrostro_bm0828")
    reference = adata[::2].copy()
    query = adata[1::2].copy()
    sm.tl.specific_peaks(query, reference, "cell_type")
    for background, options in BACKGROUND_OPTIONS.items():
        seconds, _ = time_call(sm.tl.great, query, GENE_SETS_PATH, TSS_PATH, background=background, **options)
        report_results(f"genome_great_{background}", summarize_top_terms(sm.get.great(query)))
        print(f"tl.great took {seconds:.1f} s")
    seconds, _ = time_call(sm.tl.snpsea, query, *SNPSEA_PATHS)
    report_results("genome_tissues", sm.get.snpsea(query).groupby("cell_type", observed=True).head(2))
    print(f"tl.snpsea took {seconds:.1f} s")
    for name in ("great", "snpsea"):
        getattr(sm.pl, name)(query).figure.savefig(RESULTS_DIRECTORY / f"genome_{name}.png", dpi=120)
    report_results("genome_shuffled", [count_peaks_under_permutation(query, reference, seed) for seed in range(3)])


if __name__ == "__main__":
    main()
