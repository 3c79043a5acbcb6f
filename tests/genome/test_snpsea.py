import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.stats import binomtest, hypergeom, kstest

import scmingle as sm
from scmingle._genome.snpsea.loci import merge_loci
from scmingle._genome.snpsea.scoring import LocusScorer
from scmingle._io.expression import read_expression


@pytest.fixture(scope="module")
def snpsea_directory(genome_directory):
    return genome_directory / "snpsea"


@pytest.fixture(scope="module")
def expression(snpsea_directory):
    table, name_variants = read_expression(snpsea_directory / "HPA_35tissues.gct.gz")
    return table.set_axis(name_variants[0])


@pytest.mark.parametrize("run_name", ["height_single", "gm12878_myb_single"])
def test_locus_scores_match_snpsea(snpsea_directory, expression, run_name):
    run_directory = snpsea_directory / "expected" / run_name
    locus_genes = pd.read_csv(run_directory / "snp_genes.txt", sep="\t").dropna().set_index("snp")["genes"]
    loci = sp.csr_matrix([expression.index.isin(genes.split(",")) for genes in locus_genes])
    expected = pd.read_csv(run_directory / "snp_condition_scores.txt.gz", sep="\t")
    expected = expected.pivot(index="snp", columns="condition", values="score").loc[
        locus_genes.index, expression.columns
    ]
    scores = LocusScorer(expression.to_numpy(), "single").score_loci(loci)
    np.testing.assert_allclose(np.exp(-scores), expected, atol=1.5e-4)


@pytest.mark.parametrize(
    ("snp_set", "score", "n_loci"),
    [("height", "single", 140), ("gm12878_myb", "single", 251), ("gm12878_myb", "total", 251)],
)
def test_p_values_match_snpsea_within_sampling_error(snpsea_directory, adata_factory, tmp_path, snp_set, score, n_loci):
    intervals = pd.read_csv(snpsea_directory / "snp_intervals_25kb.bed.gz", sep="\t", header=None).drop_duplicates(3)

    def select_intervals(file_name):
        return intervals[intervals[3].isin(pd.read_csv(snpsea_directory / file_name, header=None)[0])]

    select_intervals("null_snps.txt.gz").to_csv(tmp_path / "null.bed", sep="\t", header=False, index=False)
    adata = adata_factory(select_intervals(f"{snp_set}.txt").drop_duplicates([0, 1, 2]))
    sm.tl.snpsea(
        adata,
        snpsea_directory / "HPA_35tissues.gct.gz",
        snpsea_directory / "genes_hg19.bed.gz",
        peaks={"all": adata.var_names},
        null_loci=tmp_path / "null.bed",
        score=score,
        max_draws=30_000,
    )
    actual = sm.get.snpsea(adata).set_index("tissue")
    expected = pd.read_csv(
        snpsea_directory / f"expected/{snp_set}_{score}/condition_pvalues.txt", sep="\t", index_col=0
    )
    assert (actual["n_loci"] == n_loci).all()
    for actual_row, expected_row in zip(actual.itertuples(), expected.loc[actual.index].itertuples(), strict=True):
        n_exceedances = round(actual_row.p_value * (actual_row.n_draws + 1)) - 1
        if total_exceedances := n_exceedances + expected_row.nulls_observed:
            draw_fraction = actual_row.n_draws / (actual_row.n_draws + expected_row.nulls_tested)
            assert binomtest(n_exceedances, total_exceedances, draw_fraction).pvalue > 1e-3


def test_random_peak_sets_have_uniform_p_values(adata_factory, file_factory):
    rng = np.random.default_rng(0)
    gene_starts = np.sort(rng.integers(10**8, size=1500))
    peak_starts = np.union1d(rng.integers(10**8, size=6000), np.maximum(gene_starts[::2] - 200, 0))
    lines = [f"chr1\t{start}\t{start + int(rng.lognormal(10, 1))}\tG{gene}\n" for gene, start in enumerate(gene_starts)]
    genes = file_factory("genes.bed", "".join(lines))
    expression = pd.DataFrame(rng.lognormal(0, 1, (1500, 4)), [f"G{gene}" for gene in range(1500)], list("abcd"))
    adata = adata_factory(pd.DataFrame({"chrom": "chr1", "start": peak_starts, "end": peak_starts + 500}))
    peak_sets = {index: rng.choice(adata.var_names, 400, replace=False) for index in range(120)}
    sm.tl.snpsea(adata, expression, genes, peaks=peak_sets, max_draws=100)
    table = sm.get.snpsea(adata).query("cell_type != 'Other peaks'")
    for _, tissue_table in table.groupby("tissue", observed=True):
        assert kstest(tissue_table["p_value"], "uniform").pvalue > 0.01
    assert table["z_score"].std() == pytest.approx(1, abs=0.1)


def test_merged_loci_equal_connected_components():
    rng = np.random.default_rng(0)
    peak_genes = sp.csr_matrix((rng.random((200, 150)) < 0.004) | np.eye(150, dtype=bool)[rng.integers(150, size=200)])
    peak_sets = np.array([rng.choice(200, 90, replace=False) for _ in range(5)])
    loci, set_offsets = merge_loci(peak_genes, peak_sets)
    for set_index, rows in enumerate(peak_sets):
        _, labels = connected_components(peak_genes[rows].T @ peak_genes[rows])
        expected = {frozenset(np.flatnonzero(labels == labels[gene])) for gene in peak_genes[rows].indices}
        actual = [frozenset(locus.indices) for locus in loci[set_offsets[set_index] : set_offsets[set_index + 1]]]
        assert len(actual) == len(expected)
        assert set(actual) == expected


@pytest.mark.parametrize(("method", "hits"), [("single", 1), ("total", 2)])
def test_binary_matrix_scores_match_hypergeometric_tail(method, hits):
    binary_expression = np.column_stack([np.arange(10) < 2, np.arange(10) > 6])
    scores = LocusScorer(binary_expression, method).score_loci(sp.csr_matrix([np.arange(10) < 3]))
    np.testing.assert_allclose(scores, [[-hypergeom.logsf(hits - 1, 10, 2, 3), 0]])


@pytest.fixture
def liver_input(adata_factory, file_factory):
    """Sixty genes with one peak each. The first ten are liver-specific, and the last has zero expression."""
    gene_ids = range(1, 61)
    genes = file_factory("genes.bed", "".join(f"1\t{gene}00000\t{gene}05000\tG{gene}\n" for gene in gene_ids))
    values = np.random.default_rng(0).uniform(1, 2, (60, 3))
    values[:10, 0] = 50
    values[-1] = 0
    expression = pd.DataFrame(values, [f"G{gene}" for gene in gene_ids], ["liver/gall", "skin", "blood"])
    adata = adata_factory([f"chr1:{gene}09000-{gene}09500" for gene in gene_ids])
    return adata, {"expression": expression, "genes": genes, "peaks": {"hep": adata.var_names[:10]}, "max_draws": 1500}


def test_true_tissue_ranks_first_in_table_and_plot_after_round_trip(liver_input, round_trip):
    adata, options = liver_input
    sm.tl.snpsea(adata, **options)
    reloaded = round_trip(adata)
    top_tissue = sm.get.snpsea(reloaded).iloc[0]
    assert top_tissue[["cell_type", "tissue", "n_loci", "p_value"]].tolist() == ["hep", "liver/gall", 10, 1 / 1501]
    assert top_tissue["score"] == pytest.approx(-np.log(np.arange(1, 11) / 60).sum())
    assert top_tissue["z_score"] > 4
    assert sm.pl.snpsea(reloaded, "hep").get_yticklabels()[0].get_text() == "liver/gall"
    assert [label.get_text() for label in sm.pl.snpsea(reloaded).get_xticklabels()] == ["hep", "Other peaks"]
    with pytest.raises(KeyError, match="no cell type 'B', only 'hep'"):
        sm.pl.snpsea(reloaded, "B")


def test_result_depends_on_seed_but_not_on_n_jobs_or_feature_order(liver_input):
    adata, options = liver_input
    options["peaks"] = {"subset": adata.var_names[5:25]}
    expected = sm.get.snpsea(sm.tl.snpsea(adata, **options, n_jobs=1, copy=True))
    pd.testing.assert_frame_equal(sm.get.snpsea(sm.tl.snpsea(adata[:, ::-1], **options, n_jobs=2, copy=True)), expected)
    assert not sm.get.snpsea(sm.tl.snpsea(adata, **options, rng=1, copy=True)).equals(expected)
    assert not adata.uns


def test_peaks_without_genes_raise_value_error(liver_input):
    adata, options = liver_input
    with pytest.raises(ValueError, match="No peak is within slop=100 bases"):
        sm.tl.snpsea(adata, **options, slop=100)
