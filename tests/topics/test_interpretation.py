"""Test the LDA paper's equations on small inputs. The comments derive the expected values."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, hypergeom
from sklearn.metrics import adjusted_rand_score

import scmingle as sm

THETA = [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]]
BETA = np.array([[0.45, 0.30, 0.15, 0.06, 0.04], [0.55, 0.03, 0.10, 0.28, 0.04], [0.50, 0.02, 0.01, 0.07, 0.40]]).T


@pytest.fixture
def small_fit(stored_fit_factory):
    return stored_fit_factory(THETA, BETA, group=["x", "x", "y", "y"])


@pytest.fixture
def block_diagonal_fit(stored_fit_factory):
    """Three topics, each with one cluster and with 10 specific genes out of 60."""
    beta = np.full((60, 3), 0.001)
    beta[np.arange(30), np.arange(30) // 10] = 0.095
    adata = stored_fit_factory(0.85 * np.eye(3) + 0.05, beta, kmedoids=["C1", "C2", "C3"])
    adata.X = np.round(1000 * beta.T)
    return adata


def make_gene_names(*indices):
    return [f"g{index}" for index in indices]


def test_topics_above_largest_specificity_gap_are_representative(small_fit):
    # P is (.6, .3, .1) and (.1, .1, .8), so P' is (6/7, 3/4, 1/9) and (1/7, 1/4, 8/9).
    sm.tl.representative_functions(small_fit, "group")
    table = sm.get.representative_functions(small_fit)
    assert table[["group", "function"]].to_numpy().tolist() == [["x", "PF1"], ["x", "PF2"], ["y", "PF3"]]
    np.testing.assert_allclose(table[["mean_share", "specificity"]], [[0.6, 6 / 7], [0.3, 0.75], [0.8, 8 / 9]], 1e-6)
    assert len(sm.get.representative_functions(small_fit, all_functions=True)) == 6


def test_genes_with_smallest_rank_sum_are_representative(small_fit):
    # PF1's relevant genes are g0, g1, g2. Their ranks are 1, 2, 3 by beta, and 3, 1, 2 by beta' (.3, 6/7, 15/26).
    # PF2's are g0, g3, with ranks 3, 1 by beta' (11/30, 28/41). PF3's g0, g4 tie at 3; the more probable ranks first.
    sm.tl.representative_genes(small_fit, n_genes=2)
    table = sm.get.representative_genes(small_fit)
    assert table["gene"].tolist() == make_gene_names(1, 0, 3, 0, 0, 4)
    np.testing.assert_allclose(table["specificity"][:2], [6 / 7, 0.3])


def test_paper_recipe_averages_representative_topics_of_group(small_fit):
    # x is (.5, .165, .125, .17, .04) and y is PF3. x's relevant genes g0, g3, g1 rank 1, 2, 3, and 4, 3, 2 by beta'.
    sm.tl.representative_genes(small_fit, "group", n_genes=3, recipe="paper")
    table = sm.get.representative_genes(small_fit).query("group == 'x'")
    assert table["gene"].tolist() == make_gene_names(0, 3, 1)
    np.testing.assert_allclose(table[["probability", "specificity"]].T, [[0.5, 0.17, 0.165], [0.5, 17 / 24, 33 / 37]])


def test_data_without_counts_falls_back_to_paper_recipe(small_fit, caplog):
    paper_result = sm.tl.representative_genes(small_fit, "group", recipe="paper", copy=True)
    default_result = sm.tl.representative_genes(small_fit, "group", recipe="default", copy=True)
    pd.testing.assert_frame_equal(
        sm.get.representative_genes(paper_result), sm.get.representative_genes(default_result)
    )
    assert caplog.text.count("hold no counts") == 1


def test_cluster_assignment_matches_hypergeometric_test(block_diagonal_fit):
    markers = {
        "A/1": make_gene_names(*range(8), 40),
        "B": [*make_gene_names(*range(10, 16)), "absent"],
        "weak": make_gene_names(0, 20, 21, 50, 51),
    }
    sm.tl.annotate_clusters(block_diagonal_fit, markers, n_genes=10)
    assert block_diagonal_fit.obs["marker_type"].tolist() == ["A/1", "B", "unassigned"]
    table = sm.get.marker_tests(block_diagonal_fit).query("group == 'C1'")
    expected = hypergeom.sf(np.array([8, 1, 0]) - 1, 60, [9, 5, 6], 10)
    assert table["cell_type"].tolist() == ["A/1", "weak", "B"]
    np.testing.assert_allclose(table["p_value"], expected)
    np.testing.assert_allclose(table["p_adjusted"], false_discovery_control(expected))


def test_cluster_below_min_margin_is_unassigned(block_diagonal_fit):
    markers = {
        "A": make_gene_names(*range(6)),
        "A-like": make_gene_names(*range(1, 7), 40),
        "B": make_gene_names(*range(10, 18)),
    }
    sm.tl.annotate_clusters(block_diagonal_fit, markers, n_genes=10)
    assert block_diagonal_fit.obs["marker_type"].tolist() == ["unassigned", "B", "unassigned"]
    top_row = sm.get.marker_tests(block_diagonal_fit).iloc[0]
    assert (top_row["cell_type"], top_row["runner_up"]) == ("A", "A-like")
    assert top_row["margin"] == pytest.approx(np.log10(hypergeom.sf(5, 60, 7, 10) / hypergeom.sf(5, 60, 6, 10)))
    for options in ({"min_margin": 0.5}, {"recipe": "paper"}):
        sm.tl.annotate_clusters(block_diagonal_fit, markers, n_genes=10, **options)
        assert block_diagonal_fit.obs["marker_type"].iloc[0] == "A"


def test_default_recipe_ranks_upregulated_genes_and_ignores_outlier_cells(fitted_adata):
    counts = fitted_adata.X.toarray()
    outlier_cells = np.flatnonzero(fitted_adata.obs["cell_type"] == "type 1")[:5]
    counts[:, 0] = 0
    counts[outlier_cells, 0] = 3000
    fitted_adata.X = counts
    sm.tl.lda_topics(fitted_adata, 5)
    tables = {}
    for recipe in ("paper", "default"):
        sm.tl.representative_genes(fitted_adata, "cell_type", recipe=recipe)
        tables[recipe] = sm.get.representative_genes(fitted_adata)
    assert fitted_adata.var_names[0] in set(tables["paper"]["gene"])
    assert fitted_adata.var_names[0] not in set(tables["default"]["gene"])
    frequencies = counts / counts.sum(axis=1, keepdims=True)
    for row in tables["default"].itertuples():
        is_in_group = (fitted_adata.obs["cell_type"] == row.group).to_numpy()
        gene = fitted_adata.var_names.get_loc(row.gene)
        assert row.probability == pytest.approx(frequencies[is_in_group, gene].mean(), rel=1e-4)
        assert row.probability > frequencies[~is_in_group, gene].mean()
        assert row.share_inside == (counts[is_in_group, gene] > 0).mean()
        assert row.share_outside == (counts[~is_in_group, gene] > 0).mean()


def test_group_genes_accept_log_transformed_values_and_reject_scaled_values(fitted_adata):
    def find_group_genes(**options):
        table = sm.get.representative_genes(sm.tl.representative_genes(fitted_adata, "cell_type", copy=True, **options))
        return set(zip(table["group"], table["gene"], strict=True))

    expected = find_group_genes()
    fitted_adata.layers["counts"] = fitted_adata.X.copy()
    fitted_adata.X = fitted_adata.X.log1p()
    assert len(find_group_genes() & expected) > len(expected) / 2
    fitted_adata.X = fitted_adata.X.toarray() - 1
    with pytest.raises(ValueError, match=r"look scaled.*layer='counts'.*recipe='paper'"):
        find_group_genes()
    assert find_group_genes(layer="counts") == expected


def test_default_n_genes_is_reduced_for_small_panel(block_diagonal_fit):
    sm.tl.annotate_clusters(block_diagonal_fit, {"A": make_gene_names(*range(10))})
    assert block_diagonal_fit.obs["marker_type"].tolist() == ["A", "unassigned", "unassigned"]


def test_topic_enrichment_matches_hypergeometric_test_and_applies_min_size(block_diagonal_fit):
    gene_sets = {"second": make_gene_names(10, 11, 12, 45), "singleton": make_gene_names(0)}
    sm.tl.function_enrichment(block_diagonal_fit, gene_sets, n_genes=10, min_size=2)
    (row,) = sm.get.function_enrichment(block_diagonal_fit).itertuples()
    assert (row.function, row.gene_set, row.genes) == ("PF2", "second", "g10, g11, g12")
    assert (row.fold_enrichment, row.p_value) == pytest.approx((4.5, hypergeom.sf(2, 60, 4, 10)))


def test_results_derived_from_replaced_fit_raise_value_error(fitted_adata):
    sm.tl.kmedoids(fitted_adata, 4)
    sm.tl.representative_genes(fitted_adata)
    sm.tl.lda_topics(fitted_adata, 5)
    for function in (sm.get.representative_genes, sm.tl.representative_functions, sm.pl.function_heatmap):
        with pytest.raises(ValueError, match="out of date"):
            function(fitted_adata)


def test_markers_absent_from_data_raise_value_error(block_diagonal_fit):
    with pytest.raises(ValueError, match="CD3E"):
        sm.tl.annotate_clusters(block_diagonal_fit, {"T": ["CD3E"]})


def test_xcell_annotation_of_major_blood_types_reaches_published_ari(rna_loader, real_data):
    adata = rna_loader("zheng_pbmc_facs")
    major_types = ["B-cells", "CD4+ T-cells", "CD8+ T-cells", "NK cells", "Monocytes", "HSC"]
    markers = pd.read_csv(real_data / "markers" / "xCell_blood_wide.csv")[major_types]
    true_labels = [label[:4] for label in adata.obs["cell_type"]]  # The FACS marker, such as CD4+ or CD19
    scores = []
    for seed in range(8):
        sm.tl.lda_topics(adata, 19, rng=seed)
        sm.tl.kmedoids(adata, 6, rng=seed)
        sm.tl.annotate_clusters(adata, markers)
        scores.append(adjusted_rand_score(true_labels, adata.obs["marker_type"]))
    assert np.mean(scores) >= 0.76
