"""The enrichment tests report no significant result under the null."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import kstest

import scmingle as sm


def test_great_on_random_peaks_with_transcript_table_has_no_significant_term(adata_factory, file_factory):
    rng = np.random.default_rng(0)
    start_sites = np.arange(400) * 50_000 + 20_000
    header = "chrom\ttss\tstrand\tsymbol\n"
    gene_lines = [f"chr1\t{tss}\t+\tg{gene}\n" for gene, tss in enumerate(start_sites)]
    transcript_lines = [
        f"chr1\t{tss + 10 * transcript}\t+\tg{gene}\n"
        for gene, tss in enumerate(start_sites)
        for transcript in range(1 + gene % 9)
    ]
    genes = file_factory("genes.tsv", header + "".join(gene_lines))
    transcripts = file_factory("transcripts.tsv", header + "".join(transcript_lines))
    peak_starts = np.sort(np.r_[start_sites - 200, rng.choice(np.arange(0, 20_000_000, 1000), 3000, replace=False)])
    adata = adata_factory(pd.DataFrame({"chrom": "chr1", "start": peak_starts, "end": peak_starts + 500}))
    terms = {f"term {term}": [f"g{gene}" for gene in rng.choice(400, 15, replace=False)] for term in range(100)}
    peak_sets = {"random": rng.choice(adata.var_names, 300, replace=False)}

    gene_result = sm.tl.great(adata, terms, genes, peaks=peak_sets, copy=True)
    transcript_table = sm.get.great(sm.tl.great(adata, terms, transcripts, peaks=peak_sets, copy=True))
    pd.testing.assert_frame_equal(sm.get.great(gene_result), transcript_table)
    assert transcript_table[["q_value", "gene_q_value"]].min().min() > 0.05

    ax = sm.pl.great(gene_result)
    assert ax.get_xticklabels()[0].get_text() == "random (nothing significant)"
    assert not ax.collections[0].get_array().any()


@pytest.mark.filterwarnings("ignore:Only .* unreliable below")
def test_ldsc_on_random_subsets_of_enriched_peaks_is_significant_only_without_control(tmp_path, adata_factory):
    bed_reader = pytest.importorskip("bed_reader")
    rng = np.random.default_rng(0)
    n_snps = 8000
    dosages = np.repeat(rng.binomial(2, 0.4, (200, n_snps)), rng.integers(1, 6, n_snps), axis=1)[:, :n_snps]
    snp_names = [f"rs{index}" for index in range(n_snps)]
    positions = np.arange(n_snps) * 1000 + 1
    metadata = {
        "chromosome": ["1"] * n_snps,
        "sid": snp_names,
        "bp_position": positions,
        "cm_position": positions / 2e4,
    }
    bed_reader.to_bed(tmp_path / "panel.1.bed", dosages.astype(np.int8), metadata)
    peak_starts = np.sort(rng.choice(n_snps // 10, 160, replace=False)) * 10_000
    is_in_peak = np.isin(positions // 10_000 * 10_000, peak_starts)
    ld_blocks = np.cumsum(np.r_[True, (dosages[:, 1:] != dosages[:, :-1]).any(axis=0)])
    z_scores = rng.normal(0, np.sqrt(1 + 3 * np.bincount(ld_blocks, is_in_peak)))[ld_blocks]
    trait = pd.DataFrame({"SNP": snp_names, "Z": z_scores, "N": 50_000})
    trait.to_csv(tmp_path / "trait.sumstats", sep="\t", index=False)

    adata = adata_factory(pd.DataFrame({"chrom": "chr1", "start": peak_starts, "end": peak_starts + 10_000}))
    peak_sets = {f"subset {index}": rng.choice(adata.var_names, 40, replace=False) for index in range(12)}
    p_values = {}
    for control in (False, True):
        sm.tl.ldsc(adata, tmp_path / "trait.sumstats", tmp_path / "panel.", peaks=peak_sets, control=control)
        p_values[control] = sm.get.ldsc(adata).query("cell_type != 'Other peaks'")["coefficient_p"]
    assert p_values[False].median() < 0.001
    assert 0.15 < p_values[True].median() < 0.85


def test_snpsea_p_values_are_uniform_when_accessibility_confounds_expression(file_factory):
    """Accessible peaks are at genes of tissue a, and the sets differ from the background only in accessibility."""
    rng = np.random.default_rng(0)
    n_peaks = 2000
    accessibility = rng.beta(1, 6, n_peaks)
    starts = np.arange(n_peaks) * 50_000
    var = pd.DataFrame(index=pd.Index([f"chr1:{start}-{start + 500}" for start in starts], dtype=object))
    adata = anndata.AnnData(sp.csr_matrix(rng.random((300, n_peaks)) < accessibility, dtype=np.float32), var=var)
    gene_lines = (f"chr1\t{start}\t{start + 2000}\tg{gene}\n" for gene, start in enumerate(starts))
    genes = file_factory("genes.bed", "".join(gene_lines))
    expression = pd.DataFrame(rng.lognormal(size=(n_peaks, 4)), [f"g{gene}" for gene in range(n_peaks)], list("abcd"))
    expression["a"] *= 1 + 20 * accessibility
    probabilities = accessibility**2 / (accessibility**2).sum()
    peak_sets = {str(index): rng.choice(adata.var_names, 100, replace=False, p=probabilities) for index in range(40)}

    def compute_p_values(data):
        sm.tl.snpsea(data, expression, genes, peaks=peak_sets, max_draws=500)
        return sm.get.snpsea(data).query("tissue == 'a' and cell_type != 'Other peaks'")["p_value"]

    # Without counts, the null sets cannot be matched in accessibility.
    assert compute_p_values(anndata.AnnData(var=var)).median() < 0.01
    assert kstest(compute_p_values(adata), "uniform").statistic < 0.3
