"""Compare ``tl.ldsc`` on simulated genotypes with its definition and with the true parameters."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import scmingle as sm
from scmingle._genome.ldsc.scores import compute_ld_scores, compute_window_starts
from scmingle._io.panel import open_genotypes

bed_reader = pytest.importorskip("bed_reader")
pytestmark = pytest.mark.filterwarnings("ignore:Only .* unreliable below")

N_SNPS = 30_000
# With a much larger sample, LDSC would exclude the strongest SNPs as outliers and underestimate the heritability.
GWAS_SAMPLE_SIZE = 25_000
HERITABILITY = 0.4
PEAK_VARIANCE_RATIO = 6


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    """SNPs 1 kb apart, in blocks of perfect LD. The 10% that are in peaks have a higher effect size variance."""
    directory = tmp_path_factory.mktemp("ldsc")
    rng = np.random.default_rng(0)
    ld_blocks = np.repeat(np.arange(N_SNPS), rng.integers(1, 8, N_SNPS))[:N_SNPS]
    snp_names = [f"rs{index}" for index in range(N_SNPS)]
    positions = np.arange(N_SNPS) * 1000 + 1
    metadata = {
        "chromosome": ["1"] * N_SNPS,
        "sid": snp_names,
        "bp_position": positions,
        "cm_position": positions / 1e4,
    }
    dosages = rng.binomial(2, 0.4, (500, ld_blocks[-1] + 1))[:, ld_blocks].astype(np.int8)
    bed_reader.to_bed(directory / "panel.1.bed", dosages, metadata)

    peak_starts = np.sort(rng.choice(N_SNPS // 10, N_SNPS // 100, replace=False)) * 10_000
    is_in_peak = np.isin(positions // 10_000 * 10_000, peak_starts)
    variances = np.where(is_in_peak, PEAK_VARIANCE_RATIO, 1.0)
    variances *= HERITABILITY / variances.sum()
    z_scores = rng.normal(0, np.sqrt(1 + GWAS_SAMPLE_SIZE * np.bincount(ld_blocks, variances)))[ld_blocks]
    trait = pd.DataFrame({"SNP": snp_names, "Z": z_scores, "N": GWAS_SAMPLE_SIZE})
    trait.to_csv(directory / "trait.sumstats", sep="\t", index=False)
    return SimpleNamespace(
        directory=directory,
        ld_blocks=ld_blocks,
        trait=trait,
        peaks=pd.DataFrame({"chrom": "chr1", "start": peak_starts, "end": peak_starts + 10_000}),
        enrichment=variances[is_in_peak].mean() / variances.mean(),
    )


@pytest.fixture
def adata(simulation, adata_factory):
    return adata_factory(simulation.peaks)


def run_ldsc(adata, simulation, **options):
    defaults = {
        "sumstats": simulation.directory / "trait.sumstats",
        "panel": simulation.directory / "panel.",
        "peaks": {"peaks": adata.var_names},
    }
    sm.tl.ldsc(adata, **defaults | options)
    return sm.get.ldsc(adata)


def test_true_heritability_and_enrichment_are_recovered(adata, simulation):
    estimates = run_ldsc(adata, simulation).iloc[0]
    assert estimates["prop_snps"] == pytest.approx(0.1)
    assert estimates["h2"] == pytest.approx(HERITABILITY, abs=3 * estimates["h2_se"])
    assert estimates["enrichment"] == pytest.approx(simulation.enrichment, abs=3 * estimates["enrichment_se"])
    assert estimates["h2_se"] < HERITABILITY / 8
    assert estimates["enrichment_se"] < simulation.enrichment / 8


def write_baseline(simulation, directory, dropped_columns=(), position_offset=0):
    """Write two annotations: all SNPs, and alternating runs of 50 SNPs.

    Under perfect LD, a SNP's LD score is the number of annotated SNPs in its block.
    """
    positions = np.arange(N_SNPS) * 1000 + 1 + position_offset
    snps = pd.DataFrame({"CHR": 1, "BP": positions, "SNP": simulation.trait["SNP"]})
    annotations = pd.DataFrame({"base": 1, "alternating": np.arange(N_SNPS) // 50 % 2})
    ld_scores = annotations.groupby(simulation.ld_blocks).transform("sum").add_suffix("L2")
    annotation_table = snps.assign(CM=0).join(annotations).drop(columns=[*dropped_columns])
    annotation_table.to_csv(directory / "base.1.annot", sep="\t", index=False)
    snps.join(ld_scores).to_csv(directory / "base.1.l2.ldscore", sep="\t", index=False)
    annotations.sum().to_frame().T.to_csv(directory / "base.1.l2.M_5_50", sep="\t", index=False, header=False)
    return directory / "base."


@pytest.mark.parametrize("dropped_columns", [[], ["CHR", "BP", "SNP", "CM"]], ids=["full", "thin"])
def test_uninformative_baseline_preserves_enrichment(adata, simulation, tmp_path, dropped_columns):
    estimates = run_ldsc(adata, simulation, baseline=write_baseline(simulation, tmp_path, dropped_columns)).iloc[0]
    assert estimates["enrichment"] == pytest.approx(simulation.enrichment, abs=3 * estimates["enrichment_se"])
    assert estimates["enrichment"] == pytest.approx(run_ldsc(adata, simulation).iloc[0]["enrichment"], rel=0.02)


def test_baseline_from_another_assembly_raises_value_error(adata, simulation, tmp_path):
    with pytest.raises(ValueError, match=r"base\.1\.annot, line 2: the panel has another SNP"):
        run_ldsc(adata, simulation, baseline=write_baseline(simulation, tmp_path, position_offset=1000))


@pytest.mark.parametrize("annotated_fraction", [0.1, 0.8])
def test_ld_scores_with_missing_genotypes_match_definition(tmp_path, annotated_fraction):
    rng = np.random.default_rng(0)
    n_samples = 61
    n_snps = 1500
    dosages = np.where(rng.random((n_samples, n_snps)) < 0.05, np.nan, rng.binomial(2, 0.4, (n_samples, n_snps)))
    bed_reader.to_bed(tmp_path / "panel.bed", dosages)
    snps = np.arange(n_snps)
    contigs = snps // 900
    positions = snps.astype(float)
    annotations = rng.random((n_snps, 2)) < annotated_fraction
    target_rows = np.flatnonzero(rng.random(n_snps) < 0.8)

    r2 = np.corrcoef(np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages).T) ** 2
    is_in_window = (np.abs(positions - positions[:, None]) <= 300) & (contigs == contigs[:, None])
    expected = (((r2 - (1 - r2) / (n_samples - 2)) * is_in_window) @ annotations)[target_rows]

    genotypes = open_genotypes(tmp_path / "panel", "", n_snps)
    window_starts = compute_window_starts(contigs, positions, 300, 1)
    serial_scores = compute_ld_scores(genotypes, snps, window_starts, annotations, target_rows, n_jobs=1)
    parallel_scores = compute_ld_scores(genotypes, snps, window_starts, annotations, target_rows, n_jobs=2)
    np.testing.assert_allclose(serial_scores, expected, atol=1e-4)
    np.testing.assert_array_equal(serial_scores, parallel_scores)


def test_ld_score_peak_memory_is_below_panel_size(tmp_path):
    n_snps = 50_000
    dosages = np.random.default_rng(0).integers(3, size=(400, n_snps), dtype=np.int8)
    bed_reader.to_bed(tmp_path / "panel.bed", dosages)
    genotypes = open_genotypes(tmp_path / "panel", "", n_snps)
    snps = np.arange(n_snps)
    tracemalloc.start()
    ld_scores = compute_ld_scores(genotypes, snps, np.zeros_like(snps), np.ones((n_snps, 1), bool), snps[::100], 1)
    peak_memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_memory < dosages.nbytes  # One byte per genotype.
    assert np.mean(ld_scores) == pytest.approx(1, abs=0.2)  # An unlinked SNP is in LD only with itself.


def test_estimates_are_independent_of_other_sets_and_traits(adata, simulation, tmp_path, round_trip):
    half_sumstats = tmp_path / "half.sumstats"
    simulation.trait.iloc[::2].to_csv(half_sumstats, sep=" ", index=False)
    weights = tmp_path / "w."
    weight_table = simulation.trait[["SNP"]].assign(CHR=1, BP=1, L2=4)[["CHR", "SNP", "BP", "L2"]]
    weight_table.to_csv(f"{weights}1.l2.ldscore", sep="\t", index=False)
    expected = run_ldsc(
        adata, simulation, peaks={"odd": adata.var_names[1::2]}, sumstats=half_sumstats, weights=weights
    )

    all_sumstats = [simulation.directory / "trait.sumstats", half_sumstats]
    run_ldsc(adata, simulation, peaks={"T/NK": adata.var_names[::2]}, sumstats=all_sumstats, weights=weights)
    reloaded = round_trip(adata)
    table = sm.get.ldsc(reloaded).set_index(["cell_type", "trait"])
    assert table.index.tolist() == [(label, trait) for label in ("T/NK", "Other peaks") for trait in ("trait", "half")]
    np.testing.assert_allclose(table.iloc[3].astype(float), expected.iloc[0, 2:].astype(float), rtol=1e-3)
    assert [bar.get_height() for bar in sm.pl.ldsc(reloaded).patches] == table["enrichment"].tolist()


def test_set_without_snps_has_nan_estimates(simulation, adata_factory):
    adata = adata_factory(["chr1:20100000-22000000", "chr5:100-600"])
    with pytest.warns(UserWarning, match="Too few common SNPs .* 'Other peaks'"):
        table = run_ldsc(adata, simulation, peaks={"a": adata.var_names[:1]})
    assert table["enrichment"].isna().tolist() == [False, True]


def test_set_within_one_jackknife_block_has_nan_estimates(simulation, adata_factory):
    adata = adata_factory(["chr1:20100000-22000000", "chr1:70000-70001"])
    with pytest.warns(UserWarning, match="Too few common SNPs .* 'one SNP'"):
        table = run_ldsc(adata, simulation, peaks={"one SNP": adata.var_names[1:]}, window_kb=1e-3)
    assert table["enrichment"].isna().tolist() == [True, False]


def test_invalid_input_files_raise_descriptive_errors(adata, simulation, file_factory):
    with pytest.raises(FileNotFoundError, match=r"plink\.1\.bim"):
        run_ldsc(adata, simulation, panel=simulation.directory / "plink.")
    with pytest.raises(ValueError, match=r"raw\.txt, line 1: expected a column 'Z'"):
        run_ldsc(adata, simulation, sumstats=file_factory("raw.txt", "SNP BETA SE N\nrs1 0.1 0.2 9\n"))
    with pytest.raises(ValueError, match=r"t\.sumstats, line 3: Z is 'x'"):
        run_ldsc(adata, simulation, sumstats=file_factory("t.sumstats", "SNP Z N\nrs1 1 9\nrs2 x 9\n"))
    with pytest.raises(ValueError, match=r"Only 0 SNPs .* named '1:500'"):
        run_ldsc(adata, simulation, sumstats=file_factory("t.sumstats", "SNP Z N\n1:500 1 9\n"))
    assert "ldsc" not in adata.uns


def test_peak_beyond_genome_wide_panel_raises_value_error(simulation, adata_factory, file_factory, tmp_path):
    for chromosome in range(1, 23):
        for suffix in ("bed", "fam", "bim"):
            text = f"{chromosome} rs1 0 100 A G\n{chromosome} rs2 90 81000000 A G\n"
            file_factory(f"genome.{chromosome}.{suffix}", text)
    with pytest.raises(ValueError, match=r"genome\.17\.bim, line 2: .* another assembly"):
        run_ldsc(adata_factory(["chr17:83000000-83000500"]), simulation, panel=tmp_path / "genome.")
