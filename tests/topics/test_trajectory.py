import anndata
import numpy as np
import pytest
import scanpy as sc
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

import scmingle as sm


@pytest.fixture
def trajectory(stored_fit_factory):
    """Cells on a linear trajectory, along which four topics peak in sequence. The last cell has no counts."""
    rng = np.random.default_rng(0)
    time = np.linspace(0, 3, 200)
    weights = rng.gamma(0.5 + 200 * np.exp(-2 * (time[:, None] - np.arange(4)) ** 2))
    weights[-1] = np.nan
    stage = np.select([time < 0.2, time > 2.8], ["early", "late"], "middle")
    return stored_fit_factory(weights / weights.sum(axis=1, keepdims=True), time=time, stage=stage)


def test_neighbor_graph_matches_scanpy(stored_fit_factory):
    theta = np.random.default_rng(0).dirichlet(np.ones(6), 300)
    actual = sm.pp.hellinger_neighbors(stored_fit_factory(theta), copy=True)
    expected = anndata.AnnData(np.sqrt(theta / 2))
    sc.pp.neighbors(expected, use_rep="X")
    for slot in ("distances", "connectivities"):
        np.testing.assert_allclose(actual.obsp[slot].toarray(), expected.obsp[slot].toarray(), atol=1e-4)


def test_approximate_search_recall_exceeds_99_percent(stored_fit_factory):
    theta = np.random.default_rng(0).dirichlet(np.full(12, 0.3), 60_000)
    graph = sm.pp.hellinger_neighbors(stored_fit_factory(theta), copy=True).obsp["distances"]
    approximate_indices = graph.indices.reshape(-1, 14)[::100]
    _, exact_indices = NearestNeighbors(n_neighbors=15).fit(np.sqrt(theta)).kneighbors(np.sqrt(theta[::100]))
    assert (approximate_indices[:, :, None] == exact_indices[:, None, :]).any(axis=2).mean() > 0.99


def test_graph_connects_duplicate_cells_and_isolates_empty_cells(stored_fit_factory):
    adata = stored_fit_factory([[np.nan, np.nan]] + [[0.5, 0.5]] * 30)
    sm.pp.hellinger_neighbors(adata, n_neighbors=5, key_added="custom")
    connectivities = adata.obsp["custom_connectivities"].toarray()
    assert not connectivities[0].any()
    assert not connectivities.diagonal().any()
    assert (connectivities[1:].sum(axis=1) >= 4).all()


def test_tsne_of_hellinger_coordinates_preserves_neighbors(trajectory):
    sm.pp.hellinger_neighbors(trajectory)
    cells = trajectory[:-1:2].copy()
    sc.tl.tsne(cells, use_rep="X_lda_hellinger", perplexity=10, learning_rate=50)
    nearest_indices = NearestNeighbors(n_neighbors=1).fit(cells.obsm["X_tsne"]).kneighbors()[1].ravel()
    assert np.abs(nearest_indices - np.arange(100)).max() < 15


@pytest.mark.parametrize(("root", "direction"), [("cell0", 1), (198, -1), ("late", -1)])
def test_pseudotime_increases_with_distance_from_root(trajectory, root, direction):
    trajectory.obsm["X_umap"] = np.zeros((200, 2))
    sm.tl.lda_trajectory(trajectory, root)
    pseudotime = trajectory.obs["lda_pseudotime"]
    assert direction * spearmanr(pseudotime[:-1], trajectory.obs["time"][:-1]).statistic > 0.98
    assert pseudotime[trajectory.uns["lda_pseudotime"]["root_cell"]] == 0
    assert pseudotime.max() == 1
    is_empty = [False] * 199 + [True]
    assert pseudotime.isna().tolist() == is_empty
    assert np.isnan(trajectory.obsm["X_lda_umap"]).any(axis=1).tolist() == is_empty
    assert not (trajectory.obsm["X_umap"].any() or trajectory.obsp or "neighbors" in trajectory.uns)


def test_disconnected_cells_have_nan_pseudotime(trajectory):
    adata = trajectory[np.r_[:60, 130:199]].copy()
    with pytest.warns(UserWarning, match="60 cells are not connected"):
        sm.tl.lda_trajectory(adata, "late", n_neighbors=10)
    assert adata.obs["lda_pseudotime"].isna().tolist() == [True] * 60 + [False] * 69


@pytest.mark.parametrize(
    ("root", "options", "error", "message"),
    [
        ("stem", {}, KeyError, "neither a cell"),
        ("stem", {"groupby": "stage"}, KeyError, "'early', 'late'"),
        ("early", {}, ValueError, "Choose one with groupby"),
        ("cell199", {}, ValueError, "no counts"),
        (200, {}, ValueError, "must be <= 199"),
        (None, {}, TypeError, "root must be"),
    ],
)
def test_invalid_or_ambiguous_root_raises_error(trajectory, root, options, error, message):
    trajectory.obs["collection_time"] = ["early", "afternoon"] * 100
    with pytest.raises(error, match=message):
        sm.tl.lda_trajectory(trajectory, root, **options)


def test_paul15_pseudotime_orders_myeloid_and_erythroid_lineages(rna_loader):
    adata = sm.tl.lda_topics(rna_loader("paul15"), 12, copy=True)
    sm.tl.lda_trajectory(adata, "Multipotent progenitors")
    type_medians = adata.obs.groupby("cell_type", observed=True)["lda_pseudotime"].median()
    assert type_medians["Multipotent progenitors"] < type_medians["GMP"]
    assert type_medians["GMP"] < type_medians[["Monocytes", "Neutrophils"]].min()
    cluster_medians = adata.obs.groupby(adata.obs["paul_cluster"].astype(int))["lda_pseudotime"].median()
    assert cluster_medians[[7, 6, 5, 4, 3, 2]].is_monotonic_increasing  # the published order of erythroid maturation
