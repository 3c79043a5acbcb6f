import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, kstest, ttest_ind, ttest_rel

import scmingle as sm


@pytest.fixture
def study_factory(stored_fit_factory):
    """A factory for samples with random sizes and random effects. Samples with an odd index are treated."""

    def simulate_study(n_samples=8, n_topics=6, fold_change=1, seed=0):
        """``fold_change`` applies to PF1 in treated T cells."""
        rng = np.random.default_rng(seed)
        samples = np.repeat(np.arange(n_samples), rng.integers(60, 400, n_samples))
        cell_types = rng.choice(["B", "T"], len(samples))
        is_treated = samples % 2 == 1
        abundances = rng.gamma(2, rng.lognormal(0, 0.3, (n_samples, n_topics))[samples])
        abundances[is_treated & (cell_types == "T"), 0] *= fold_change
        obs = {"sample": samples, "donor": samples // 2, "type": cell_types, "drug": np.where(is_treated, "yes", "no")}
        return stored_fit_factory(abundances / abundances.sum(axis=1, keepdims=True), **obs)

    return simulate_study


def run_comparison(adata, **options):
    return sm.get.compare_functions(sm.tl.compare_functions(adata, "drug", copy=True, **options))


@pytest.mark.parametrize(("sample_key", "t_test"), [("sample", ttest_ind), ("donor", ttest_rel)])
def test_p_values_match_t_test_on_sample_means(study_factory, sample_key, t_test):
    adata = study_factory(fold_change=6)
    table = run_comparison(adata, groupby="type", sample_key=sample_key, reference="no")
    means = sm.get.functions(adata)[adata.obs["type"] == "T"].groupby(adata.obs["sample"]).mean()
    treated = means.iloc[1::2]
    control = means.iloc[::2]
    t_cell_rows = table.query("group == 'T'")
    np.testing.assert_allclose(t_cell_rows["p_value"], t_test(np.log(treated), np.log(control)).pvalue, rtol=1e-3)
    np.testing.assert_allclose(t_cell_rows["effect"], treated.mean() - control.mean(), atol=1e-6)
    np.testing.assert_allclose(table["p_adjusted"], false_discovery_control(table["p_value"]))
    assert table.loc[table["effect"].idxmax(), ["group", "function", "condition"]].tolist() == ["T", "PF1", "yes"]


@pytest.mark.parametrize("sample_key", ["sample", "donor"])
def test_null_p_values_are_uniform_with_random_sample_effects(study_factory, sample_key):
    studies = (study_factory(6, 20, seed=seed) for seed in range(30))
    tables = [run_comparison(adata, sample_key=sample_key, reference="no") for adata in studies]
    assert kstest(pd.concat(tables)["p_value"], "uniform").statistic < 0.07


def test_missing_sample_key_runs_welch_test_and_warns_of_pseudoreplication(study_factory):
    adata = study_factory()
    with pytest.warns(UserWarning, match="Cells are not replicates"):
        sm.tl.compare_functions(adata, "drug")
    table = sm.get.compare_functions(adata)
    proportions = sm.get.functions(adata).groupby(adata.obs["drug"])
    expected = ttest_ind(proportions.get_group("yes"), proportions.get_group("no"), equal_var=False).pvalue
    np.testing.assert_allclose(table["p_value"], np.tile(expected, 2), rtol=1e-2)
    assert set(table["replicates"]) == {"cells, which are not replicates"}
    assert "not replicates" in sm.pl.compare_functions(adata).get_xlabel()


def test_group_with_too_few_samples_has_nan_p_values(study_factory):
    adata = study_factory()
    adata.obs["type"] = np.where(adata.obs["sample"] < 3, adata.obs["type"], "B")
    table = run_comparison(adata, groupby="type", sample_key="sample")
    assert table["p_adjusted"].isna().groupby(table["group"], observed=True).mean().to_dict() == {"B": 0, "T": 1}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sample_key": "drug"}, ValueError, "No condition has two samples"),
        ({"groupby": "sample", "sample_key": "sample"}, ValueError, "both a condition and its reference"),
        ({"reference": "control"}, KeyError, "only 'no', 'yes'"),
    ],
)
def test_invalid_design_raises_error(study_factory, options, error, message):
    with pytest.raises(error, match=message):
        run_comparison(study_factory(), **options)


def test_condition_used_as_batch_key_raises_value_error(study_factory):
    adata = study_factory()
    adata.uns["lda"]["params"]["batch_key"] = "drug"
    with pytest.raises(ValueError, match="removed its effect"):
        run_comparison(adata)


@pytest.mark.parametrize("column", ["drug", "type", "sample"])
def test_reading_table_after_obs_column_changes_raises_value_error(study_factory, column):
    adata = sm.tl.compare_functions(study_factory(), "drug", groupby="type", sample_key="sample", copy=True)
    adata.obs[column] = adata.obs[column].to_numpy()[::-1]
    with pytest.raises(ValueError, match=f"out of date.*{column}"):
        sm.get.compare_functions(adata)


@pytest.mark.filterwarnings("ignore:Cells are not replicates")
def test_largest_effect_is_interferon_topic_in_monocytes(rna_loader):
    adata = sm.tl.lda_topics(rna_loader("kang_full"), 16, copy=True)
    sm.tl.compare_functions(adata, "batch", groupby="cell_type", reference="CTRL")
    sm.tl.representative_genes(adata)
    top_row = sm.get.compare_functions(adata).nlargest(1, "effect").iloc[0]
    genes = sm.get.representative_genes(adata).query("function == @top_row.function")["gene"]
    assert top_row["group"].endswith("Mono")
    assert {"ISG15", "CXCL10", "IFITM3", "IFIT3", "RSAD2", "APOBEC3A"} & set(genes)
