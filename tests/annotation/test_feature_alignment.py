"""Annotation of a query whose features differ from the reference's."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmingle as sm
from scmingle._io.peak_names import find_coordinates, format_peak_names

TILE_WIDTH = 20_000


def run_liftover(cells, real_data, chain_name):
    return sm.pp.liftover(cells, real_data / "genome" / "liftover" / f"{chain_name}.over.chain.gz")


def convert_to_tiles(cells):
    """Assign each peak to the tile that contains its midpoint, on tiles that cover the chromosomes."""
    peaks = find_coordinates(cells.var)
    n_tiles = peaks.groupby("chrom")["end"].max() // TILE_WIDTH + 1
    starts = np.concatenate([np.arange(tile_count) * TILE_WIDTH for tile_count in n_tiles])
    tiles = pd.DataFrame({"chrom": n_tiles.index.repeat(n_tiles), "start": starts, "end": starts + TILE_WIDTH})
    columns = peaks["chrom"].map(n_tiles.cumsum() - n_tiles) + (peaks["start"] + peaks["end"]) // 2 // TILE_WIDTH
    mapping = sp.csr_matrix((np.ones(len(peaks)), (np.arange(len(peaks)), columns)), (len(peaks), len(tiles)))
    return anndata.AnnData(cells.X @ mapping, cells.obs.copy(), pd.DataFrame(index=format_peak_names(tiles)))


def test_shifted_and_dropped_peaks_preserve_macro_f1(low_depth_split, macro_f1):
    reference, query = low_depth_split
    rng = np.random.default_rng(0)
    peaks = find_coordinates(query.var)
    shifted_query = query.copy()
    shifts = (rng.uniform(-0.25, 0.25, len(peaks)) * (peaks["end"] - peaks["start"])).astype(int)
    shifted_query.var_names = format_peak_names(peaks.assign(start=peaks["start"] + shifts, end=peaks["end"] + shifts))
    shifted_query = shifted_query[:, rng.random(len(peaks)) > 0.1]
    assert macro_f1(shifted_query, reference) >= macro_f1(query, reference) - 0.03
    mapped_fraction = sm.tl.annotate(shifted_query, reference, "cell_type", copy=True).uns["mingle"]["mapped_share"]
    assert mapped_fraction == pytest.approx(shifted_query.n_vars / query.n_vars, abs=0.005)


def test_peaks_missing_from_query_are_treated_as_unobserved(simulated):
    reference, query = simulated
    query_subset = query[:, :1000]
    actual, expected = (
        sm.tl.annotate(query_subset, cells, "cell_type", copy=True).obsm["mingle_proba"]
        for cells in (reference, reference[:, :1000])
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_tiles_are_accepted_as_query_or_reference(simulated, macro_f1):
    reference, query = simulated
    assert macro_f1(convert_to_tiles(query), reference) >= 0.85
    assert macro_f1(query, convert_to_tiles(reference)) >= 0.85


def test_assembly_mismatch_raises_value_error_and_liftover_restores_predictions(leukemia, real_data):
    reference, query = leukemia
    hg38_query = run_liftover(query, real_data, "hg19ToHg38")
    for pair in ((hg38_query, reference), (hg38_query[:1], reference), (convert_to_tiles(hg38_query), reference)):
        with pytest.raises(ValueError, match=r"match is spurious.*pp\.liftover"):
            sm.tl.annotate(*pair, "cell_type", copy=True)
    with pytest.raises(ValueError, match="match is spurious"):
        sm.tl.annotate(convert_to_tiles(hg38_query), convert_to_tiles(reference), "cell_type")
    expected, actual = (
        sm.tl.annotate(cells, reference, "cell_type", copy=True).obs["mingle"].astype(str)
        for cells in (query, run_liftover(hg38_query, real_data, "hg38ToHg19"))
    )
    assert (expected == actual).mean() > 0.95


def test_uniformly_accessible_peaks_pass_feature_validation(macro_f1):
    rng = np.random.default_rng(0)
    types = np.arange(300) % 3
    rates = np.where(types[:, None] == np.arange(600) % 3, 0.3, 0.05)

    def simulate_cells(shift):
        names = [f"chr1:{1000 * peak + shift}-{1000 * peak + shift + 500}" for peak in range(600)]
        obs = pd.DataFrame({"cell_type": types}, [f"cell{index}" for index in range(300)])
        return anndata.AnnData(sp.csr_matrix(rng.poisson(rates)), obs, pd.DataFrame(index=names))

    assert macro_f1(simulate_cells(100), simulate_cells(0)) > 0.95


def test_gene_query_with_peak_reference_raises_value_error(simulated):
    with pytest.raises(ValueError, match="The reference holds peaks"):
        sm.tl.annotate(sm.datasets.simulate_rna(), simulated[0], "cell_type")


def test_empty_tiles_are_dropped_without_accuracy_loss(monkeypatch, macro_f1, tmp_path):
    cells = sm.datasets.simulate_peaks()
    tile_indices = np.sort(np.random.default_rng(0).choice(60_000, cells.n_vars, replace=False))
    counts = sp.csr_matrix((cells.X.data, tile_indices[cells.X.indices], cells.X.indptr), (cells.n_obs, 60_000))
    tiles = pd.DataFrame(index=[f"chr1:{500 * tile}-{500 * tile + 500}" for tile in range(60_000)])
    reference, query = (anndata.AnnData(counts[offset::2], cells.obs[offset::2], tiles) for offset in (0, 1))
    all_tiles_f1 = macro_f1(query, reference)

    monkeypatch.setattr("scmingle._data.counts.MAX_CALLED_PEAKS", 50_000)
    sm.tl.fit_reference(reference, "cell_type").save(tmp_path / "saved.h5ad")
    loaded_reference = sm.Reference.load(tmp_path / "saved.h5ad")
    assert loaded_reference.regions.index.tolist() == tiles.index[reference.X.getnnz(axis=0) > 0].tolist()
    assert macro_f1(query, loaded_reference) == macro_f1(query, reference) >= all_tiles_f1 - 0.01
    assert sm.tl.annotate(query[:1], loaded_reference, copy=True).uns["mingle"]["mapped_share"] == 1
    sm.tl.specific_peaks(query, loaded_reference, n_peaks=10)
    table = sm.get.specific_peaks(query)
    true_types = cells.var["specific_to"].set_axis(tiles.index[tile_indices])[table["peak"].astype(str)]
    assert np.mean(true_types.astype(str).to_numpy() == table["cell_type"].astype(str).to_numpy()) > 0.8
    assert loaded_reference.update(query).n_cells.sum() == cells.n_obs
