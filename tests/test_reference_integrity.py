"""An edited reference file is detected, and results record the reference that they derive from."""

import h5py
import jobs
import pytest

import scmingle as sm


@pytest.mark.parametrize("has_labels_checksum", [True, False])
def test_edited_feature_kinds_raise_value_error_on_load(tmp_path, has_labels_checksum):
    sm.tl.fit_reference(jobs.make_reference(), "cell_type").save(tmp_path / "reference.h5ad")
    with h5py.File(tmp_path / "reference.h5ad", "r+") as file:
        file["uns/scmingle_reference/kinds"][0] = "genes"
        if not has_labels_checksum:  # as in files of version 0.1.0
            del file["uns/scmingle_reference/labels_checksum"]
    with pytest.raises(ValueError, match="was edited"):
        sm.Reference.load(tmp_path / "reference.h5ad")


def test_specific_peaks_record_annotation_as_source_only_for_same_reference():
    query = jobs.make_query()
    reference = jobs.make_reference()
    sm.tl.annotate(query, reference, "cell_type")
    for peak_reference, expected_source in ((reference, "mingle"), (reference[:-10].copy(), None)):
        sm.tl.specific_peaks(query, peak_reference, "cell_type", 10)
        assert query.uns["mingle_peaks"]["sources"].get("fit") == expected_source
