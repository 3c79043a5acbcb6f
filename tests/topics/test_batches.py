from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import scmingle as sm


def compute_batch_mixing(adata):
    """Return the fraction of each cell's neighbors from another batch, which is 0.5 for two equal, mixed batches."""
    neighbors = NearestNeighbors(n_neighbors=15).fit(np.sqrt(adata.obsm["X_lda"])).kneighbors()[1]
    batches = np.asarray(adata.obs["batch"], object)
    return (batches[neighbors] != batches[:, None]).mean(axis=1)


@pytest.fixture
def two_batches():
    """In batch b, a third of the genes are downsampled to 20%. Type 4 occurs only in batch b."""
    rng = np.random.default_rng(0)
    adata = sm.datasets.simulate_rna(800, n_genes=400, n_types=4, de_strength=0.7)
    is_batch_b = (np.arange(800) % 2 == 1) | (adata.obs["cell_type"] == "type 4").to_numpy()
    adata.obs["batch"] = np.where(is_batch_b, "b", "a")
    adata.var["capture_rate"] = np.where(rng.random(400) < 0.33, 0.2, 1)
    probabilities = np.where(is_batch_b[:, None], adata.var["capture_rate"].to_numpy(), 1)
    adata.X = sp.csr_matrix(rng.binomial(adata.X.toarray().astype(int), probabilities))
    return adata


@pytest.mark.parametrize("sample_size", [None, 300])
def test_batch_key_removes_batch_effect_and_preserves_batch_specific_type(two_batches, sample_size):
    adata = two_batches
    assert compute_batch_mixing(sm.tl.lda_topics(adata, 4, copy=True)).mean() < 0.05
    sm.tl.lda_topics(adata, 4, batch_key="batch", sample_size=sample_size)
    assert compute_batch_mixing(adata)[adata.obs["cell_type"] != "type 4"].mean() > 0.35
    assert adjusted_rand_score(adata.obs["cell_type"], adata.obsm["X_lda"].argmax(axis=1)) > 0.99

    is_abundant = adata.X.sum(axis=0).A1 > 1000
    effects = adata.varm["lda_batch_effects"][is_abundant]
    log_ratios = np.log(effects[:, 1] / effects[:, 0])
    assert np.corrcoef(log_ratios, adata.var["capture_rate"][is_abundant])[0, 1] > 0.95


def test_fitted_parameters_reconstruct_gene_totals_of_each_batch(two_batches):
    adata = sm.tl.lda_topics(two_batches, 4, batch_key="batch", copy=True)
    for batch, effects in zip(adata.uns["lda"]["batches"], adata.varm["lda_batch_effects"].T, strict=True):
        cells = adata[adata.obs["batch"] == batch]
        rates = cells.obsm["X_lda"] @ cells.varm["lda"].T * effects
        expected = (cells.X.sum(axis=1).A1 / rates.sum(axis=1)) @ rates
        observed = cells.X.sum(axis=0).A1
        np.testing.assert_allclose(expected[observed > 500], observed[observed > 500], rtol=0.05)


def test_projection_applies_fitted_batch_effects(two_batches):
    query = two_batches.copy()
    sm.tl.lda_topics(two_batches, 4, batch_key="batch")
    sm.tl.lda_project(query, two_batches)
    assert np.abs(query.obsm["X_lda"] - two_batches.obsm["X_lda"]).mean() < 0.005


def test_refit_without_batch_key_removes_batch_slots(two_batches):
    sm.tl.lda_topics(two_batches, 4, batch_key="batch")
    sm.tl.lda_topics(two_batches, 4)
    assert set(two_batches.varm) == {"fold_change", "lda"}


@pytest.mark.parametrize(("batches", "message"), [([None, "a"] * 200, "no batch"), (range(400), "400 distinct values")])
def test_incomplete_or_continuous_batch_key_raises_value_error(fitted_adata, batches, message):
    fitted_adata.obs["batch"] = batches
    with pytest.raises(ValueError, match=message):
        sm.tl.lda_topics(fitted_adata, 4, batch_key="batch")


def test_batch_key_mixes_control_and_stimulated_cells_and_increases_ari(rna_loader):
    adata = rna_loader("kang_ifnb")
    scores = {None: [], "batch": []}
    for batch_key, seed in product(scores, range(4)):
        sm.tl.lda_topics(adata, 12, batch_key=batch_key, rng=seed)
        sm.tl.kmedoids(adata)
        scores[batch_key].append(adjusted_rand_score(adata.obs["cell_type"], adata.obs["kmedoids"]))
    assert compute_batch_mixing(adata).mean() > 0.3
    assert np.mean(scores["batch"]) > np.mean(scores[None]) + 0.1
