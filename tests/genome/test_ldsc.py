"""Compare ``tl.ldsc`` with saved outputs of the original LDSC program."""

import re

import numpy as np
import pandas as pd
import pytest

import scmingle as sm
from scmingle._genome.ldsc.regression import compute_heritability_enrichment, fit_ld_score_regression
from scmingle._genome.ldsc.scores import compute_ld_scores, compute_window_starts
from scmingle._io.bed import read_bed
from scmingle._io.ldsc import read_annotation_sums, read_bim, read_ld_scores, read_sumstats
from scmingle._io.panel import open_genotypes

bed_reader = pytest.importorskip("bed_reader")
pytestmark = pytest.mark.filterwarnings("ignore:Only .* unreliable below")

LDSC_COLUMN_NAMES = {
    "prop_snps": "Prop._SNPs",
    "prop_h2": "Prop._h2",
    "prop_h2_se": "Prop._h2_std_error",
    "enrichment": "Enrichment",
    "enrichment_se": "Enrichment_std_error",
    "enrichment_p": "Enrichment_p",
    "coefficient": "Coefficient",
    "coefficient_se": "Coefficient_std_error",
}


@pytest.fixture(scope="module")
def ldsc_directory(genome_directory):
    return genome_directory / "ldsc/real"


@pytest.fixture
def adata(ldsc_directory, adata_factory):
    return adata_factory(read_bed(ldsc_directory / "peaks_hg19.bed"))


def run_ldsc(adata, ldsc_directory, **options):
    defaults = {
        "sumstats": ldsc_directory / "trait.sumstats.gz",
        "panel": ldsc_directory / "1000G.subset.",
        "weights": ldsc_directory / "expected/w.",
        "peaks": {"peaks": adata.var_names},
    }
    sm.tl.ldsc(adata, **defaults | options)
    return sm.get.ldsc(adata)


def assert_matches_ldsc(table, ldsc_directory):
    row = table.iloc[0]
    expected = pd.read_csv(ldsc_directory / "expected/h2.results", sep="\t", index_col=0).loc["peaksL2_0"]
    np.testing.assert_allclose(
        row[list(LDSC_COLUMN_NAMES)].astype(float), expected[list(LDSC_COLUMN_NAMES.values())], rtol=1e-4
    )
    assert (round(row["enrichment"], 3), round(row["enrichment_se"], 3), row["n_snps"]) == (7.671, 2.437, 6489)


def test_enrichment_from_genotypes_matches_ldsc(adata, ldsc_directory):
    assert_matches_ldsc(run_ldsc(adata, ldsc_directory, flank=2000), ldsc_directory)


def test_enrichment_with_baseline_files_matches_ldsc(adata, ldsc_directory, tmp_path):
    for chromosome in (1, 22):
        for suffix in (".annot.gz", ".l2.ldscore.gz"):
            table = pd.read_csv(ldsc_directory / f"expected/ref.{chromosome}{suffix}", sep="\t")
            table = table.drop(columns=["peaks", "peaksL2"], errors="ignore")
            table.to_csv(tmp_path / f"chr{chromosome}_base{suffix}", sep="\t", index=False)
        sums = (ldsc_directory / f"expected/ref.{chromosome}.l2.M_5_50").read_text().split()
        (tmp_path / f"chr{chromosome}_base.l2.M_5_50").write_text(f"{sums[0]}\t{sums[2]}\n")
    table = run_ldsc(
        adata, ldsc_directory, baseline=tmp_path / "chr@_base", frequencies=ldsc_directory / "expected/frq."
    )
    assert_matches_ldsc(table, ldsc_directory)


def test_peak_set_identical_to_baseline_annotation_is_fitted_once(adata, ldsc_directory):
    assert_matches_ldsc(run_ldsc(adata, ldsc_directory, baseline=ldsc_directory / "expected/ref."), ldsc_directory)


def test_coefficient_matches_ldsc_cell_type_analysis(adata, ldsc_directory):
    expected = pd.read_csv(
        ldsc_directory / "expected/cts_peaks_given_base.cell_type_results.txt", sep="\t", index_col=0
    )
    actual = run_ldsc(adata, ldsc_directory)[["coefficient", "coefficient_se", "coefficient_p"]]
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize(("output_prefix", "chunk_size"), [("ref", 50), ("ref_chunk1", 1)])
def test_ld_scores_match_ldsc(ldsc_directory, output_prefix, chunk_size):
    snps = read_bim(ldsc_directory / "1000G.subset.22.bim")
    genotypes = open_genotypes(ldsc_directory / "1000G.subset.", "22", len(snps))
    annotations = pd.read_csv(ldsc_directory / "expected/ref.22.annot.gz", sep="\t").iloc[:, 4:].to_numpy()
    window_starts = compute_window_starts(snps["chrom"].to_numpy(), snps["cm"].to_numpy(), 1, chunk_size)
    all_rows = np.arange(len(snps))
    actual = compute_ld_scores(genotypes, all_rows, window_starts, annotations, all_rows)
    expected = pd.read_csv(ldsc_directory / f"expected/{output_prefix}.22.l2.ldscore.gz", sep="\t").iloc[:, 3:]
    np.testing.assert_allclose(actual, expected, atol=0.0006)


@pytest.mark.parametrize("study_index", range(5))
def test_regression_on_upstream_simulation_matches_ldsc(genome_directory, study_index):
    directory = genome_directory / "ldsc/upstream_test"
    ld_scores = read_ld_scores(directory / "simulate_test/ldscore/twold_onefile.l2.ldscore")
    weight_ld_scores = read_ld_scores(directory / "simulate_test/ldscore/w.l2.ldscore").to_numpy()[:, 0]
    trait = read_sumstats(directory / f"simulate_test/sumstats/{study_index}").loc[ld_scores.index]
    z_scores, sample_sizes = trait.to_numpy().T
    sums = read_annotation_sums(directory / "simulate_test/ldscore/twold_onefile.l2.M_5_50")
    fit = fit_ld_score_regression(
        z_scores, sample_sizes, ld_scores.to_numpy(), np.arange(1000), np.arange(2), weight_ld_scores, sums
    )
    actual = compute_heritability_enrichment(fit, sums, np.diag(sums), sums.sum()).loc[0, ["h2", "h2_se", "intercept"]]
    log_text = (directory / f"expected/twold.{study_index}.log").read_text()
    expected = re.search(r"scale h2: (\S+) \((\S+)\).*Intercept: (\S+)", log_text, re.DOTALL).groups()
    np.testing.assert_allclose(actual.astype(float), np.array(expected, float), atol=1e-4)


def test_enrichment_with_default_weights_is_within_one_percent_of_ldsc(adata, ldsc_directory):
    table = run_ldsc(adata, ldsc_directory, flank=2000, weights=None)
    assert table.loc[0, "enrichment"] == pytest.approx(7.671, rel=0.01)
