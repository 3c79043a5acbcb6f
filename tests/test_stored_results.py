"""Results and references stored by each release. The files contain simulated cells and must never be rewritten.

``*_format_1.h5ad`` are from release 0.1.0, and ``*_release_2.h5ad`` are from commit 634152f.
"""

from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from forms import write_zarr

import scmingle as sm

STORED_DIRECTORY = Path(__file__).with_name("stored")

parametrize_releases = pytest.mark.parametrize("release", ["format_1", "release_2"])


@pytest.fixture(params=["h5ad", "h5mu", "zarr", "mudata zarr"])
def stored_data_loader(request, tmp_path):
    """A function that converts a stored h5ad file to one file format, and reads it back."""

    def load_stored_data(name):
        adata = anndata.read_h5ad(STORED_DIRECTORY / f"{name}.h5ad")
        match request.param:
            case "h5mu":
                mudata.MuData({"counts": adata}).write(tmp_path / "converted.h5mu")
                return mudata.read_h5mu(tmp_path / "converted.h5mu")
            case "zarr":
                return anndata.read_zarr(write_zarr(adata, tmp_path / "converted.zarr"))
            case "mudata zarr":
                return mudata.read_zarr(write_zarr(mudata.MuData({"counts": adata}), tmp_path / "converted.zarr"))
        return adata

    return load_stored_data


def get_anndata(data):
    return data.mod["counts"] if isinstance(data, mudata.MuData) else data


def get_result_fields(data):
    return {key: sorted(record) for key, record in get_anndata(data).uns.items() if isinstance(record, dict)}


@parametrize_releases
def test_stored_annotation_is_readable_without_modification(stored_data_loader, release):
    data = stored_data_loader(f"annotated_{release}")
    original_fields = get_result_fields(data)
    assert sm.get.specific_peaks(data).groupby("cell_type", observed=True).size().tolist() == [5, 5]
    assert sm.get.cross_validation(data)["n_cells"].sum() == data.n_obs
    for plot in (sm.pl.confidence, sm.pl.novelty, sm.pl.joint_embedding, sm.pl.specific_peaks):
        assert plot(data).has_data()
    assert get_result_fields(data) == original_fields


def test_stored_agreement_table_is_readable(stored_data_loader):
    data = stored_data_loader("annotated_release_2")
    assert sm.get.agreement(data)["n_cells"].sum() == data.n_obs
    assert sm.pl.agreement(data).has_data()


@parametrize_releases
def test_stored_topic_fit_is_usable_and_refit_invalidates_derived_tables(stored_data_loader, release):
    data = stored_data_loader(f"topics_{release}")
    adata = get_anndata(data)
    original_fields = get_result_fields(data)
    assert len(sm.get.representative_genes(data)) == 10 * adata.obs["kmedoids"].nunique()
    projected = get_anndata(sm.tl.lda_project(data, data, key_added="projected", copy=True))
    assert abs(projected.obsm["X_projected"] - adata.obsm["X_lda"]).max() < 0.05
    assert sm.pl.function_heatmap(data).has_data()
    assert get_anndata(sm.tl.kmedoids(data, key_added="automatic", copy=True)).obs["automatic"].notna().all()
    assert get_result_fields(data) == original_fields
    sm.tl.lda_topics(data, 2)
    with pytest.raises(ValueError, match="out of date"):
        sm.get.representative_genes(data)


@parametrize_releases
def test_report_of_stored_topic_fit_lists_its_parameters(release, tmp_path):
    sm.pl.report(anndata.read_h5ad(STORED_DIRECTORY / f"topics_{release}.h5ad"), tmp_path / "report.html")
    assert "tl.lda_topics: n_topics" in (tmp_path / "report.html").read_text(encoding="utf-8")


@parametrize_releases
def test_saved_reference_loads_and_annotates_its_sampled_cells(release):
    path = STORED_DIRECTORY / f"reference_{release}.h5ad"
    reference = sm.Reference.load(path)
    stored = anndata.read_h5ad(path)
    assert list(reference.classes) == ["type 1", "type 2"]
    assert reference.n_cells.sum() == stored.n_obs
    query = anndata.AnnData(stored.X, var=pd.DataFrame(index=stored.uns["scmingle_reference"]["feature_names"]))
    sm.tl.annotate(query, reference)
    assert np.mean(query.obs["mingle_best"].cat.codes.to_numpy() == stored.obs["type"].to_numpy()) > 0.9


@parametrize_releases
def test_saved_reference_loads_after_conversion_to_other_format_and_back(stored_data_loader, release, tmp_path):
    expected = sm.Reference.load(STORED_DIRECTORY / f"reference_{release}.h5ad")
    get_anndata(stored_data_loader(f"reference_{release}")).write_h5ad(tmp_path / "reference.h5ad")
    actual = sm.Reference.load(tmp_path / "reference.h5ad")
    pd.testing.assert_series_equal(actual.n_cells, expected.n_cells)
    pd.testing.assert_frame_equal(actual.regions, expected.regions)


def test_specific_peaks_reuses_stored_annotation_of_saved_reference(stored_data_loader):
    reference = sm.Reference.load(STORED_DIRECTORY / "reference_release_2.h5ad")
    data = stored_data_loader("annotated_release_2")
    expected_peaks = sm.get.specific_peaks(data)["peak"].tolist()
    sm.tl.specific_peaks(data, reference, n_peaks=5)
    assert get_anndata(data).uns["mingle_peaks"]["sources"]["fit"] == "mingle"
    assert sm.get.specific_peaks(data)["peak"].tolist() == expected_peaks
