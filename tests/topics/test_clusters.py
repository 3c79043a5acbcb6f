from dataclasses import replace
from functools import partial

import anndata
import kmedoids
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import scmingle as sm
from scmingle._clustering.automatic import find_clusters
from scmingle._clustering.distinctness import ClusteringInput
from scmingle._clustering.parameters import DEFAULT_CLUSTERING_PARAMETERS


def compute_hellinger_distances(left, right):
    return cdist(np.sqrt(left), np.sqrt(right)) / np.sqrt(2)


def simulate_proportions(n_cells, n_topics=8):
    """Draw topic proportions from a mixture of Dirichlet distributions, each concentrated on one topic."""
    rng = np.random.default_rng(0)
    cell_types = rng.choice(n_topics, n_cells, p=rng.dirichlet(np.full(n_topics, 3)))
    weights = rng.gamma(1.0 + 8 * np.eye(n_topics)[cell_types])
    return weights / weights.sum(axis=1, keepdims=True)


def simulate_poisson_noise(rng):
    generator = np.random.default_rng(rng)
    rates = generator.lognormal(0, 0.7, (800, 1)) * generator.lognormal(-1, 1.5, 1000)
    return anndata.AnnData(generator.poisson(rates))


def fit_automatic_clusters(adata, n_topics=None, **options):
    sm.tl.lda_topics(adata, n_topics, **options)
    sm.tl.kmedoids(adata)
    return adata.obs["kmedoids"]


def compute_max_f1(adata):
    """Return each cell type's highest F1 score over the clusters."""
    table = pd.crosstab(adata.obs["cell_type"], adata.obs["kmedoids"])
    return (2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum(axis=0).to_numpy())).max(axis=1)


def test_hellinger_distances_match_scipy(stored_fit_factory):
    theta = np.vstack([simulate_proportions(600), np.eye(8)[[0, 0, 1]]])
    distances = sm.tl.hellinger_distances(stored_fit_factory(theta), copy=True).obsp["hellinger"]
    np.testing.assert_allclose(distances, compute_hellinger_distances(theta, theta), atol=1e-6)
    np.testing.assert_array_equal(distances, distances.T)
    assert distances[-3, -2] == 0


def test_hellinger_distances_above_max_cells_raises_value_error(stored_fit_factory):
    with pytest.raises(ValueError, match=r"pp\.hellinger_neighbors"):
        sm.tl.hellinger_distances(stored_fit_factory(simulate_proportions(20_001)))


@pytest.mark.parametrize(("n_cells", "n_clusters"), [(300, 1), (300, 3), (1000, 25), (5000, 8), (6000, 45)])
def test_kmedoids_loss_matches_fasterpam(stored_fit_factory, n_cells, n_clusters):
    theta = simulate_proportions(n_cells)
    adata = sm.tl.kmedoids(stored_fit_factory(theta), n_clusters, copy=True)
    labels = adata.obs["kmedoids"].cat.codes.to_numpy()
    is_medoid = adata.obs["kmedoids_medoid"].to_numpy()
    medoid_distances = compute_hellinger_distances(theta, theta[is_medoid])
    np.testing.assert_array_equal(labels, labels[is_medoid][medoid_distances.argmin(axis=1)])
    assert (np.diff(np.bincount(labels)) <= 0).all()
    assert adata.uns["kmedoids"]["loss"] == pytest.approx(medoid_distances.min(axis=1).sum(), rel=1e-5)

    baseline = kmedoids.fasterpam(compute_hellinger_distances(theta, theta), n_clusters, random_state=0, n_cpu=1)
    assert adata.uns["kmedoids"]["loss"] <= 1.005 * baseline.loss


@pytest.mark.parametrize("n_clusters", [None, 6])
def test_clusters_are_independent_of_n_jobs(stored_fit_factory, n_clusters):
    adata = stored_fit_factory(simulate_proportions(4000))
    serial_obs, parallel_obs = (sm.tl.kmedoids(adata, n_clusters, n_jobs=n_jobs, copy=True).obs for n_jobs in (1, 3))
    assert serial_obs.equals(parallel_obs)


@pytest.mark.parametrize("n_cells", [2000, 25_000])
def test_automatic_clusters_recover_imbalanced_cell_types(n_cells):
    adata = sm.datasets.simulate_rna(n_cells, n_genes=300, type_shares=[70, 15, 10, 4, 1], de_strength=0.7, depth=600)
    clusters = fit_automatic_clusters(adata, 8)
    assert clusters.nunique() == 5
    assert adjusted_rand_score(adata.obs["cell_type"], clusters) > 0.99
    assert clusters[adata.obs["kmedoids_medoid"]].nunique() == 5


@pytest.mark.parametrize("theta", [[[0.5, 0.5]], [[0.9, 0.1], [0.1, 0.9]], [[0.3, 0.7]] * 50])
def test_few_or_identical_cells_form_one_cluster(stored_fit_factory, theta):
    adata = sm.tl.kmedoids(stored_fit_factory(theta, [[0.7, 0.3], [0.3, 0.7]]), copy=True)
    assert adata.obs["kmedoids"].tolist() == ["C1"] * len(theta)


def test_high_min_marker_score_merges_all_clusters(fitted_adata):
    cells = ClusteringInput(
        points=fitted_adata.obsm["X_lda_pca"],
        noise_variances=fitted_adata.uns["lda"]["component_noise"],
        theta=fitted_adata.obsm["X_lda"],
        beta=fitted_adata.varm["lda"],
        features_per_cell=fitted_adata.uns["lda"]["features_per_cell"],
        batches=np.zeros(fitted_adata.n_obs, int),
    )
    strict_parameters = replace(DEFAULT_CLUSTERING_PARAMETERS, min_marker_score=100)
    default_labels, _ = find_clusters(cells, 1, np.random.default_rng(0), 1)
    strict_labels, _ = find_clusters(cells, 1, np.random.default_rng(0), 1, strict_parameters)
    assert len(np.unique(default_labels)) == 4
    assert len(np.unique(strict_labels)) == 1


def test_kmedoids_ari_on_sorted_pbmc_exceeds_published_value(rna_loader):
    adata = rna_loader("zheng_pbmc_facs").copy()
    scores = []
    for seed in range(3):
        sm.tl.lda_topics(adata, 19, rng=seed)
        sm.tl.kmedoids(adata, 9, rng=seed)
        scores.append(adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]))
    assert np.mean(scores) > 0.6  # The paper reports 0.55.


@pytest.mark.parametrize("n_topics", [None, 6])
@pytest.mark.parametrize("rng", range(3))
@pytest.mark.parametrize(
    "simulate_counts",
    [
        simulate_poisson_noise,
        partial(sm.datasets.simulate_rna, 600, n_genes=500, n_types=1),
        partial(sm.datasets.simulate_peaks, 600, n_types=1, n_batches=1),
    ],
)
def test_homogeneous_population_forms_one_cluster(simulate_counts, rng, n_topics):
    assert fit_automatic_clusters(simulate_counts(rng=rng), n_topics).nunique() == 1


def test_high_dimensional_low_depth_peaks_are_not_overfitted():
    adata = sm.datasets.simulate_peaks(1000, n_peaks=140_000, n_batches=1, depth=1100)
    clusterings = [fit_automatic_clusters(adata, 10, rng=rng) for rng in range(2)]
    assert (adata.obsm["X_lda"].max(axis=1) > 0.95).mean() < 0.2
    assert clusterings[0].nunique() == 5
    assert adjusted_rand_score(*clusterings) > 0.98
    assert compute_max_f1(adata).min() > 0.95


@pytest.mark.parametrize("sample_size", [None, 10_000])
def test_rare_type_of_40_in_100k_cells_has_topic_and_cluster(sample_size):
    type_sizes = [24_990] * 4 + [40]
    adata = sm.datasets.simulate_rna(100_000, n_genes=200, type_shares=type_sizes, de_strength=1, depth=400)
    assert fit_automatic_clusters(adata, sample_size=sample_size).nunique() == 5
    rare_topic_proportions = adata.obsm["X_lda"][:, -1]
    is_rare = (adata.obs["cell_type"] == "type 5").to_numpy()
    assert rare_topic_proportions[is_rare].mean() > 0.5
    assert rare_topic_proportions[~is_rare].mean() < 0.05
    assert compute_max_f1(adata).min() > 0.9


def test_resolution_produces_nested_coarser_and_finer_clusters():
    adata = sm.datasets.simulate_rna(800, n_genes=400, n_types=8, de_strength=0.7)
    default_clusters = fit_automatic_clusters(adata)
    coarse_clusters = sm.tl.kmedoids(adata, resolution=0.25, copy=True).obs["kmedoids"]
    fine_clusters = sm.tl.kmedoids(adata, resolution=4, copy=True).obs["kmedoids"]
    assert coarse_clusters.nunique() == 4
    assert default_clusters.nunique() == 8
    assert 12 <= fine_clusters.nunique() <= 16
    assert pd.crosstab(default_clusters, coarse_clusters, normalize="index").max(axis=1).min() > 0.95
    assert pd.crosstab(fine_clusters, default_clusters, normalize="index").max(axis=1).min() > 0.95


@pytest.mark.parametrize(
    "options", [{"resolution": 0}, {"resolution": float("nan")}, {"resolution": 2, "n_clusters": 3}]
)
def test_invalid_resolution_raises_value_error(fitted_adata, options):
    with pytest.raises(ValueError, match="resolution"):
        sm.tl.kmedoids(fitted_adata, **options)


def test_projected_cells_are_clustered_on_topic_proportions(fitted_adata):
    query = sm.tl.lda_project(fitted_adata, fitted_adata, copy=True)
    sm.tl.kmedoids(query)
    assert "X_lda_pca" not in query.obsm
    assert adjusted_rand_score(query.obs["cell_type"], query.obs["kmedoids"]) > 0.99


def test_automatic_clusters_recover_human_islet_cell_types(rna_loader):
    adata = rna_loader("baron_human")
    clusters = fit_automatic_clusters(adata)
    assert compute_max_f1(adata)[["alpha", "beta", "delta", "gamma"]].min() > 0.9
    assert adjusted_rand_score(adata.obs["cell_type"], clusters) > 0.9


@pytest.fixture(scope="module")
def mouse_pancreas_ari(rna_loader):
    adata = rna_loader("baron_mouse")
    return adjusted_rand_score(adata.obs["cell_type"], fit_automatic_clusters(adata))


def test_mouse_pancreas_ari_exceeds_lower_bound(mouse_pancreas_ari):
    assert mouse_pancreas_ari > 0.66  # The measured value is 0.674.


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="The beta cells are split into two clusters.")
def test_automatic_clusters_recover_mouse_pancreas_cell_types(mouse_pancreas_ari):
    assert mouse_pancreas_ari > 0.9


def test_automatic_clusters_recover_rare_pbmc_types(rna_loader):
    adata = rna_loader("pbmc3k")
    fit_automatic_clusters(adata)
    assert compute_max_f1(adata)[["DC", "Platelet", "NK", "FCGR3A+ Mono"]].min() > 0.8


def test_eca_and_ecp_match_closed_form():
    truth = ["a", "a", "a", "b", None]
    clusters = [1, 1, 2, 2, 2]
    assert sm.metrics.eca(truth, clusters) == pytest.approx((0 + np.log(2)) / 2)
    assert sm.metrics.ecp(truth, clusters) == pytest.approx((np.log(3) - 2 / 3 * np.log(2) + 0) / 2)


def test_eca_with_unequal_lengths_raises_value_error():
    with pytest.raises(ValueError, match="5 true labels but 4"):
        sm.metrics.eca(["a", "a", "a", "b", None], [1, 1, 2, 2])
