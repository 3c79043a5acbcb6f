from pathlib import Path

import anndata
import h5py
import numpy as np
import pytest

import scmingle as sm
from scmingle._reference import summary


@pytest.fixture
def saved_path(simulated, tmp_path):
    sm.tl.fit_reference(simulated[0], "cell_type").save(tmp_path / "reference.h5ad")
    return tmp_path / "reference.h5ad"


def test_data_fitted_reference_and_loaded_reference_yield_identical_predictions(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "_MAX_CELLS_PER_TYPE", 60)
    cells, query = simulated
    fitted = sm.tl.fit_reference(cells, "cell_type")
    fitted.save(tmp_path / "reference.h5ad")
    assert anndata.read_h5ad(tmp_path / "reference.h5ad").n_obs < cells.n_obs
    expected, *results = (
        sm.tl.annotate(query, reference, "cell_type", copy=True)
        for reference in (cells, fitted, sm.Reference.load(tmp_path / "reference.h5ad"))
    )
    for result in results:
        np.testing.assert_array_equal(result.obsm["mingle_proba"], expected.obsm["mingle_proba"])
        assert result.obs.equals(expected.obs)


def test_truncated_file_raises_value_error(saved_path):
    saved_path.write_bytes(saved_path.read_bytes()[:20_000])
    with pytest.raises(ValueError, match="truncated"):
        sm.Reference.load(saved_path)


@pytest.mark.parametrize(
    ("hdf5_path", "message"), [("uns/scmingle_reference/format_version", "newer"), ("X/data", "edited")]
)
def test_newer_or_edited_file_raises_value_error(saved_path, hdf5_path, message):
    with h5py.File(saved_path, "r+") as file:
        file[hdf5_path][...] = 2
    with pytest.raises(ValueError, match=message):
        sm.Reference.load(saved_path)


def test_loading_ordinary_h5ad_raises_value_error(simulated, tmp_path):
    simulated[0].write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match="not a saved scmingle reference"):
        sm.Reference.load(tmp_path / "cells.h5ad")


def test_failed_save_preserves_existing_file(saved_path, monkeypatch):
    def write_and_fail(group, *args, **kwargs):
        group["partial"] = [0]
        raise OSError("disk full")

    original_bytes = saved_path.read_bytes()
    reference = sm.Reference.load(saved_path)
    monkeypatch.setattr(anndata.io, "write_elem", write_and_fail)
    with pytest.raises(OSError, match="disk full"):
        reference.save(saved_path)
    assert saved_path.read_bytes() == original_bytes
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_update_with_new_cells_and_type_matches_full_fit(low_depth_split, macro_f1):
    cells, query = low_depth_split
    is_initial = (np.arange(cells.n_obs) % 2 == 0) & (cells.obs["cell_type"] != "type 3")
    reference = sm.tl.fit_reference(cells[is_initial], "cell_type")
    reference.update(cells[~is_initial])
    assert reference.n_cells.to_dict() == cells.obs["cell_type"].value_counts().to_dict()
    updated_f1, full_fit_f1 = (
        np.mean([macro_f1(query, candidate, rng=seed) for seed in range(3)]) for candidate in (reference, cells)
    )
    assert updated_f1 >= full_fit_f1 - 0.02


def test_update_with_low_feature_coverage_raises_value_error(simulated):
    cells, new_cells = simulated
    reference = sm.tl.fit_reference(cells, "cell_type")
    with pytest.raises(ValueError, match="would be lost"):
        reference.update(new_cells[:, :600])
    assert reference.n_cells.sum() == cells.n_obs


def test_format_version_1_file_loads_and_annotates():
    """The file holds 60 simulated cells, and must not be regenerated: every later version has to read it."""
    path = Path(__file__).parents[1] / "stored" / "reference_format_1.h5ad"
    reference = sm.Reference.load(path)
    stored = anndata.read_h5ad(path)
    assert reference.n_cells.to_dict() == {"type 1": 40, "type 2": 20}
    stored.var_names = stored.uns["scmingle_reference"]["feature_names"]
    predicted = sm.tl.annotate(anndata.AnnData(stored.X, var=stored.var[[]]), reference, copy=True).obs["mingle_best"]
    assert (predicted.cat.codes.to_numpy() == stored.obs["type"].to_numpy()).mean() > 0.9
