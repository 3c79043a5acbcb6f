from dataclasses import replace
from typing import NamedTuple

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import adjusted_rand_score

import scmingle as sm
from scmingle._backend.blocks import MemoryBlocks
from scmingle._backend.numba import e_step_kernels
from scmingle._topics.fitting import compute_count_totals, fit_topics
from scmingle._topics.model import TopicPriors
from scmingle._topics.parameters import DEFAULT_TOPIC_PARAMETERS
from scmingle._topics.solver import EMSettings


class Simulation(NamedTuple):
    adata: anndata.AnnData
    held_out_counts: np.ndarray
    theta: np.ndarray
    beta: np.ndarray


def simulate_lda(n_cells, n_topics, n_genes=200, depth=600):
    rng = np.random.default_rng(0)
    theta = rng.dirichlet(np.full(n_topics, 0.3), n_cells)
    beta = rng.dirichlet(np.full(n_genes, 0.3), n_topics).T
    rates = depth * theta @ beta.T
    training_counts = rng.poisson(rates)
    held_out_counts = rng.poisson(rates)
    return Simulation(anndata.AnnData(sp.csr_matrix(training_counts)), held_out_counts, theta, beta)


def compute_mean_log_likelihood(counts, theta, beta):
    return (counts * np.log(theta @ beta.T)).sum() / counts.sum()


def score_fit(counts, adata):
    return compute_mean_log_likelihood(counts, adata.obsm["X_lda"], adata.varm["lda"])


def test_fit_recovers_simulated_topics_and_proportions():
    adata, _, theta, beta = simulate_lda(600, 5)
    sm.tl.lda_topics(adata, 5)
    similarities = np.sqrt(beta.T) @ np.sqrt(adata.varm["lda"])
    true_indices, fitted_indices = linear_sum_assignment(similarities, maximize=True)
    assert similarities[true_indices, fitted_indices].min() > 0.99
    assert np.abs(adata.obsm["X_lda"][:, fitted_indices] - theta).mean() < 0.025


def test_held_out_likelihood_is_at_least_that_of_scikit_learn():
    adata, held_out_counts, *_ = simulate_lda(300, 6)
    baseline = LatentDirichletAllocation(6, random_state=0)
    baseline_theta = baseline.fit_transform(adata.X)
    baseline_beta = baseline.components_.T / baseline.components_.sum(axis=1)
    sm.tl.lda_topics(adata, 6)
    baseline_score = compute_mean_log_likelihood(held_out_counts, baseline_theta, baseline_beta)
    assert score_fit(held_out_counts, adata) >= baseline_score


def test_slots_hold_normalized_sorted_topics_and_likelihood_trace(fitted_adata):
    theta = fitted_adata.obsm["X_lda"]
    record = fitted_adata.uns["lda"]
    np.testing.assert_allclose(theta.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(fitted_adata.varm["lda"].sum(axis=0), 1, atol=1e-5)
    assert (np.diff(theta.sum(axis=0)) < 0).all()
    assert record["converged"]
    assert record["trace"]["log_likelihood"].iloc[-1] == pytest.approx(
        score_fit(fitted_adata.X.toarray(), fitted_adata), abs=1e-3
    )


@pytest.mark.parametrize("options", [{}, {"n_topics": 4, "sample_size": 900}, {"n_topics": 4, "batch_key": "parity"}])
def test_result_is_bit_identical_for_any_n_jobs(options):
    adata = sm.datasets.simulate_rna(2500, n_genes=700, n_types=3)  # Large enough for several row blocks
    adata.obs["parity"] = np.arange(adata.n_obs) % 2
    serial = sm.tl.lda_topics(adata, n_jobs=1, copy=True, **options)
    parallel = sm.tl.lda_topics(adata, n_jobs=3, copy=True, **options)
    np.testing.assert_array_equal(serial.obsm["X_lda"], parallel.obsm["X_lda"])
    np.testing.assert_array_equal(serial.varm["lda"], parallel.varm["lda"])


def test_n_topics_up_to_16_does_not_recompile_kernel(fitted_adata):
    signatures = list(e_step_kernels.update_cells.signatures)
    sm.tl.lda_topics(fitted_adata, 13)
    assert e_step_kernels.update_cells.signatures == signatures


@pytest.mark.parametrize("n_topics", [3, 8, 16])
def test_selection_recovers_simulated_n_topics(n_topics):
    adata = simulate_lda(1000, n_topics, n_genes=400).adata
    sm.tl.lda_topics(adata)
    curve = adata.uns["lda"]["selection"]
    assert adata.obsm["X_lda"].shape[1] == n_topics < curve["n_topics"].max()


def test_custom_parameters_reach_selection_and_full_passes():
    blocks = MemoryBlocks(simulate_lda(400, 4).adata.X.astype(np.float32), 1)
    batches = np.zeros(400, np.int32)
    fit = fit_topics(
        blocks,
        batches,
        compute_count_totals(blocks, batches),
        None,
        EMSettings(TopicPriors(alpha=5.0, eta=0.1), tol=1e-3, max_passes=50),
        is_peak_matrix=False,
        sample_size=200,
        n_refits=0,
        rng=np.random.default_rng(0),
        n_jobs=1,
        parameters=replace(DEFAULT_TOPIC_PARAMETERS, n_topics_grid=(1, 3), max_full_passes=1),
    )
    assert fit.selection["n_topics"].tolist() == [1, 3]
    assert (fit.trace["n_cells"] == 400).sum() == 1


def test_subsampled_fit_of_sorted_backed_file_matches_full_fit(tmp_path):
    adata, held_out_counts, theta, _ = simulate_lda(4000, 8)
    order = np.argsort(theta.argmax(axis=1))
    adata = adata[order].copy()
    held_out_counts = held_out_counts[order]
    adata.write_h5ad(tmp_path / "sorted.h5ad")
    backed = anndata.read_h5ad(tmp_path / "sorted.h5ad", backed="r")
    sm.tl.lda_topics(backed, 8, sample_size=400)
    backed.file.close()
    sm.tl.lda_topics(adata, 8)
    assert backed.uns["lda"]["trace"]["n_cells"].unique().tolist() == [400, 4000]
    assert score_fit(held_out_counts, backed) > score_fit(held_out_counts, adata) - 0.005


@pytest.mark.parametrize("options", [{"n_topics": 5}, {}, {"n_topics": 5, "sample_size": 10_000}])
def test_type_with_frequency_of_one_per_thousand_has_dedicated_topic(options):
    type_weights = [250, 250, 250, 249, 1]
    adata = sm.datasets.simulate_rna(15_000, n_genes=300, type_shares=type_weights, de_strength=0.8, depth=600)
    sm.tl.lda_topics(adata, **options)
    proportions = adata.obsm["X_lda"][:, -1]
    is_rare = (adata.obs["cell_type"] == "type 5").to_numpy()
    assert proportions[is_rare].mean() > 0.5
    assert proportions[is_rare].min() > np.quantile(proportions[~is_rare], 0.999)


def test_data_without_rare_type_adds_no_topic(caplog):
    adata = sm.datasets.simulate_rna(6000, n_genes=300, n_types=4, de_strength=0.8, depth=600)
    with caplog.at_level("INFO", "scmingle"):
        sm.tl.lda_topics(adata)
    assert "rare" not in caplog.text
    assert adata.obsm["X_lda"].shape[1] == 4


def test_identical_cells_have_finite_proportions():
    adata = anndata.AnnData(np.tile(np.arange(6, dtype=np.float32), (5000, 1)))
    sm.tl.lda_topics(adata, 3)
    np.testing.assert_allclose(adata.obsm["X_lda"] @ adata.varm["lda"].T, adata.X / 15, atol=0.01)


def test_topics_of_peak_matrix_recover_cell_types():
    adata = sm.datasets.simulate_peaks(400, n_peaks=3000, n_types=3, type_shares=[1, 1, 1], n_batches=1)
    sm.tl.lda_topics(adata, 3)
    assert adjusted_rand_score(adata.obs["cell_type"], adata.obsm["X_lda"].argmax(axis=1)) > 0.95


def test_reaching_max_passes_warns_of_non_convergence(fitted_adata):
    with pytest.warns(UserWarning, match="still improving after 2 passes"):
        sm.tl.lda_topics(fitted_adata, 4, max_passes=2)
    assert not fitted_adata.uns["lda"]["converged"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": 1}, "must be >= 2"),
        ({"n_topics": 2.5}, "instance of int"),
        ({"n_topics": 450}, "n_topics=450 requires at least 450 cells"),
        ({"n_topics": 5, "sample_size": 3}, "sample_size"),
        ({"alpha": 0}, "alpha"),
        ({"tol": float("nan")}, "tol"),
    ],
)
def test_invalid_option_raises_error(fitted_adata, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sm.tl.lda_topics(fitted_adata, **options)


def test_three_topics_separate_three_cell_lines(rna_loader, subtests):
    for seed in range(3):
        with subtests.test(seed=seed):
            adata = rna_loader("sc_celseq2")
            sm.tl.lda_topics(adata, 3, rng=seed)
            sm.tl.kmedoids(adata, 3, rng=seed)
            assert adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]) > 0.98


def test_topics_are_reproducible_across_seeds(rna_loader):
    adata = rna_loader("zheng_pbmc_facs")
    first_theta, second_theta = (sm.tl.lda_topics(adata, 19, rng=seed, copy=True).obsm["X_lda"] for seed in range(2))
    correlations = np.corrcoef(first_theta.T, second_theta.T)[:19, 19:]
    assert (correlations[linear_sum_assignment(correlations, maximize=True)] > 0.95).mean() >= 0.8


def test_stability_distinguishes_true_topics_from_redundant_topics():
    adata = simulate_lda(600, 4).adata
    fit_without_refits = sm.tl.lda_topics(adata, 4, copy=True)
    well_specified_fit = sm.tl.lda_topics(adata, 4, n_refits=3, copy=True)
    overparameterized_fit = sm.tl.lda_topics(adata, 8, n_refits=3, copy=True)
    np.testing.assert_array_equal(well_specified_fit.obsm["X_lda"], fit_without_refits.obsm["X_lda"])
    assert "stability" not in fit_without_refits.uns["lda"]
    assert well_specified_fit.uns["lda"]["stability"]["correlation"].min() > 0.99
    assert overparameterized_fit.uns["lda"]["stability"]["correlation"].min() < 0.9


def test_get_functions_returns_labeled_copy_of_proportions(fitted_adata):
    table = sm.get.functions(fitted_adata)
    assert table.index.tolist() == fitted_adata.obs_names.tolist()
    assert table.columns.tolist() == ["PF1", "PF2", "PF3", "PF4"]
    np.testing.assert_array_equal(table, fitted_adata.obsm["X_lda"])
    table.iloc[0] = 0
    assert fitted_adata.obsm["X_lda"][0].all()


@pytest.mark.parametrize("sample_size", [4, 399])
def test_extreme_sample_size_produces_valid_fit(fitted_adata, sample_size):
    sm.tl.lda_topics(fitted_adata, 4, sample_size=sample_size)
    assert np.isfinite(fitted_adata.obsm["X_lda_pca"]).all()
    np.testing.assert_allclose(fitted_adata.obsm["X_lda"].sum(axis=1), 1, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:zarr v3 autosharding")
@pytest.mark.parametrize("file_format", ["h5ad", "zarr"])
def test_fit_without_significant_components_round_trips_through_file(tmp_path, file_format):
    adata = sm.tl.lda_topics(sm.datasets.simulate_rna(200, n_genes=300, n_types=1), n_refits=1, copy=True)
    path = tmp_path / f"fit.{file_format}"
    getattr(adata, f"write_{file_format}")(path)
    restored = getattr(anndata, f"read_{file_format}")(path)
    sm.tl.kmedoids(restored)
    assert restored.obsm["X_lda_pca"].shape == (200, 0)
    assert restored.obs["kmedoids"].nunique() == 1
    assert sm.pl.cluster_selection(restored).get_xlabel() == "Clusters"
