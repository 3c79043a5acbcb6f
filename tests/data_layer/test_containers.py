"""Modality selection and slot writes."""

import itertools

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from forms import MATRIX_FORMATS

import scmingle as sm
from scmingle._data import slots
from scmingle._data.containers import make_target, resolve_modality
from scmingle._data.labels import make_categorical

pytestmark = pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")


@pytest.fixture
def rna():
    return sm.datasets.simulate_rna(20, n_genes=30)


@pytest.fixture
def multiome(rna):
    return mudata.MuData({"first": rna, "second": sm.datasets.simulate_peaks(20, n_peaks=40)[::-2].copy()})


def write_example_slots(target):
    n_obs, n_vars = target.adata.shape
    target.write(
        obs={"label": make_categorical(np.arange(n_obs) % 2, ["a/b", "c"]), "flag": np.ones(n_obs, bool)},
        obsm={"X_new": np.ones((n_obs, 2))},
        varm={"new": np.ones((n_vars, 2))},
        uns={"new": {"a": 1}},
    )


@pytest.mark.parametrize(
    "matrix_format", [name for name in MATRIX_FORMATS if name.startswith(("view", "backed", "lazy", "dask"))]
)
def test_written_slots_are_readable_in_every_matrix_format(rna, matrix_format, tmp_path):
    target = resolve_modality(MATRIX_FORMATS[matrix_format](rna, tmp_path), None, "genes")
    write_example_slots(target)
    assert target.get_column("label").tolist() == ["a/b", "c"] * 10
    assert target.get_column("label").dtype == "category"
    assert target.get_column("cell_type").tolist() == rna.obs["cell_type"].tolist()
    assert target.adata.obsm["X_new"].sum() == 40
    target.write(obs={"flag": None})
    assert "flag" not in target.adata.obs.columns


@pytest.mark.parametrize("matrix_format", ["view", "lazy zarr", "lazy h5ad", "dask sparse"])
def test_copy_does_not_modify_input(rna, matrix_format, tmp_path):
    data = MATRIX_FORMATS[matrix_format](rna, tmp_path)
    target = resolve_modality(data, None, "genes", copy=True)
    write_example_slots(target)
    assert "label" in target.return_value.obs.columns
    assert "label" not in data.obs.columns
    assert dict(data.obsm) == {}
    assert dict(data.uns) == {}


@pytest.mark.parametrize("matrix_format", ["backed csr", "backed zarr"])
def test_copy_of_backed_object_raises_value_error(rna, matrix_format, tmp_path):
    with pytest.raises(ValueError, match="to_memory"):
        resolve_modality(MATRIX_FORMATS[matrix_format](rna, tmp_path), None, "genes", copy=True)


def test_modality_columns_are_aligned_to_mudata_obs_by_cell_name(multiome, tmp_path):
    write_example_slots(resolve_modality(multiome, None, "peaks"))
    multiome.write(tmp_path / "result.h5mu")
    for mdata in (multiome, mudata.read_h5mu(tmp_path / "result.h5mu")):
        modality_labels = mdata.mod["second"].obs["label"]
        assert mdata.obs["second:label"].dropna().to_dict() == modality_labels.to_dict()
        assert mdata.obs["second:flag"].isna().sum() == 10


@pytest.mark.parametrize("mod", ["first", None])
@pytest.mark.parametrize("copy", [False, True])
def test_write_to_mudata_view_does_not_modify_parent(multiome, mod, copy):
    original_columns = multiome.obs.columns.tolist()
    target = make_target(multiome[:8], mod, copy=copy)
    write_example_slots(target)
    assert target.data.obs["first:label" if mod else "label"].tolist() == ["a/b", "c"] * 4
    assert target.adata.uns["new"] == {"a": 1}
    assert target.adata.obsm["X_new"].shape == (8, 2)
    assert multiome.obs.columns.tolist() == original_columns
    for parent in (multiome, multiome.mod["first"]):
        assert "new" not in parent.uns
        assert "X_new" not in parent.obsm
        assert "label" not in parent.obs


def test_backed_mudata_accepts_slot_writes(multiome, tmp_path):
    multiome.write(tmp_path / "multiome.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "multiome.h5mu", backed="r")
    write_example_slots(resolve_modality(mdata, None, "genes"))
    assert mdata.obs["first:label"].notna().all()


def test_get_column_searches_mudata_obs_and_other_modalities(multiome, rna):
    multiome.obs["barcode"] = multiome.obs_names
    target = resolve_modality(multiome, None, "peaks")
    assert target.get_column("barcode").tolist() == target.adata.obs_names.tolist()
    assert target.get_column("first:cell_type").tolist() == rna.obs["cell_type"].iloc[::-2].tolist()
    with pytest.raises(KeyError, match=r"no column 'celltype'.*'cell_type'"):
        target.get_column("celltype")


def test_ambiguous_modality_raises_unless_name_or_feature_type_resolves_it(rna):
    antibodies = AnnData(np.ones((20, 2)), obs=rna.obs[[]], var=pd.DataFrame(index=["CD3", "CD19"]))
    with pytest.raises(ValueError, match="Set mod to one of 'first', 'second'"):
        resolve_modality(mudata.MuData({"first": rna, "second": antibodies}), None, "genes")
    assert resolve_modality(mudata.MuData({"prot": antibodies, "rna": rna}), None, "genes").mod == "rna"
    antibodies.var["feature_types"] = "Antibody Capture"
    assert resolve_modality(mudata.MuData({"first": antibodies, "second": rna}), None, "genes").mod == "second"


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize("n_applied_updates", range(1, 10))
def test_keyboard_interrupt_during_write_restores_all_slots(multiome, n_applied_updates, is_view, monkeypatch):
    write_example_slots(make_target(multiome, "first", copy=False))
    mdata = multiome[:8] if is_view else multiome
    expected = mdata.copy()
    apply_update = slots._apply_update
    update_counter = itertools.count(1)

    def apply_and_interrupt(update):
        apply_update(update)
        if next(update_counter) == n_applied_updates:
            raise KeyboardInterrupt

    monkeypatch.setattr(slots, "_apply_update", apply_and_interrupt)
    target = make_target(mdata, "first", copy=False)
    zeros = np.zeros(target.adata.n_obs)
    with pytest.raises(KeyboardInterrupt):
        target.write(
            obs={"label": None, "flag": zeros, "score": zeros},
            obsm={"X_new": zeros[:, None]},
            varm={"new": None},
            uns={"new": {"a": 2}},
        )
    pd.testing.assert_frame_equal(mdata.obs, expected.obs)
    pd.testing.assert_frame_equal(target.adata.obs, expected.mod["first"].obs)
    np.testing.assert_array_equal(target.adata.obsm["X_new"], expected.mod["first"].obsm["X_new"])
    np.testing.assert_array_equal(target.adata.varm["new"], expected.mod["first"].varm["new"])
    assert target.adata.uns["new"] == {"a": 1}


def test_value_of_wrong_shape_rolls_back_earlier_writes(rna):
    original_repr = repr(rna)
    with pytest.raises(ValueError, match="shape"):
        make_target(rna, None, copy=False).write(obs={"score": np.zeros(rna.n_obs)}, obsm={"X_new": np.ones((3, 2))})
    assert repr(rna) == original_repr
