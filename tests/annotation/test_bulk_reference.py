"""References of bulk samples, with one row or several replicates for each type."""

import anndata
import numpy as np
import pandas as pd
import pytest

import scmingle as sm


@pytest.fixture
def cells():
    return sm.datasets.simulate_peaks(3000, n_batches=1, type_shares=[1] * 5)


@pytest.fixture
def query(cells):
    return cells[2400:].copy()


def sum_by_type(cells, n_replicates=1):
    """Return ``n_replicates`` rows of summed counts for each type."""
    rows = {
        (cell_type, replicate): np.asarray(cells.X[indices[replicate::n_replicates]].sum(axis=0)).ravel()
        for cell_type, indices in cells.obs.groupby("cell_type", observed=True).indices.items()
        for replicate in range(n_replicates)
    }
    obs = pd.DataFrame({"cell_type": [cell_type for cell_type, _ in rows]}, index=[str(key) for key in rows])
    return anndata.AnnData(np.array(list(rows.values()), np.float32), obs, cells.var[[]])


def compute_accuracy(obs):
    return (obs["mingle"].astype(str) == obs["cell_type"].astype(str)).mean()


@pytest.mark.parametrize("n_replicates", [1, 3])
@pytest.mark.parametrize("is_tpm", [False, True])
def test_bulk_reference_writes_same_slots_as_single_cells(cells, query, n_replicates, is_tpm):
    bulk = sum_by_type(cells[:2400], n_replicates)
    if is_tpm:
        bulk.X *= 1e6 / bulk.X.sum(axis=1, keepdims=True)
    expected = sm.tl.annotate(query, cells[:600], "cell_type", copy=True)
    sm.tl.annotate(query, bulk, "cell_type")
    assert compute_accuracy(query.obs) > 0.97
    for slot in ("obs", "obsm", "uns"):
        assert set(getattr(query, slot)) == set(getattr(expected, slot))
    assert set(sm.get.agreement(query)["verdict"]) == {"matches"}


def test_saved_bulk_reference_yields_identical_predictions(cells, query, tmp_path):
    bulk = sum_by_type(cells[:2400])
    sm.tl.fit_reference(bulk, "cell_type").save(tmp_path / "bulk.h5ad")
    result = sm.tl.annotate(query, sm.Reference.load(tmp_path / "bulk.h5ad"), copy=True)
    pd.testing.assert_frame_equal(result.obs, sm.tl.annotate(query, bulk, "cell_type", copy=True).obs)


def test_specific_peaks_from_bulk_reference_are_enriched_in_their_type(cells, query):
    bulk = sum_by_type(cells[:2400])
    sm.tl.specific_peaks(query, bulk, "cell_type")
    table = sm.get.specific_peaks(query)
    frequencies = bulk.to_df().div(bulk.X.sum(axis=1), axis=0).set_axis(bulk.obs["cell_type"])
    enrichments = (frequencies / frequencies.mean()).stack()
    assert table["cell_type"].nunique() == 5
    assert (enrichments.loc[list(zip(table["cell_type"], table["peak"], strict=True))] > 1).mean() > 0.97


def test_bulk_reference_may_have_thirty_types_of_one_row():
    cells = sm.datasets.simulate_peaks(6000, n_types=30, n_batches=1, type_strength=20, type_shares=[1] * 30)
    query = cells[cells.obs["cell_type"].isin(["type 1", "type 9", "type 20"])][::2]
    assert compute_accuracy(sm.tl.annotate(query, sum_by_type(cells), "cell_type", copy=True).obs) > 0.97


def test_bulk_rna_annotates_rna_cells(real_data):
    cells = anndata.read_h5ad(real_data / "rna" / "baron_human.h5ad")
    obs = sm.tl.annotate(cells[::2], sum_by_type(cells[1::2]), "cell_type", copy=True).obs
    assert compute_accuracy(obs) > 0.9


@pytest.mark.filterwarnings("ignore:.*(features are shared|have no counts)")
def test_sorted_bulk_blood_annotates_marrow_lineages(real_data):
    bulk = anndata.read_h5ad(real_data / "bulk" / "heme_atac_18types.h5ad")
    marrow = anndata.read_h5ad(real_data / "atac" / "granja_bmmc_97k.h5ad")[::3]
    obs = sm.tl.annotate(marrow, bulk, "cell_type", copy=True).obs
    confusion = pd.crosstab(obs["cell_type"], obs["mingle"], normalize="index")
    for label, prediction in {"B": "B", "NK": "NK", "CD14.Mono.2": "Mono", "CLP.2": "CLP"}.items():
        assert confusion.loc[label, prediction] > 0.8
