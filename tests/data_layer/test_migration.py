"""Migration of stored results to the current schema."""

from pathlib import Path

import anndata
import pytest

import scmingle as sm
from scmingle._data.containers import find_result
from scmingle._data.migration import migrate_result
from scmingle._data.topic_fits import read_stored_fit

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@pytest.fixture
def legacy_annotation():
    return anndata.read_h5ad(STORED_DIRECTORY / "annotated_format_1.h5ad")


@pytest.fixture
def legacy_topic_fit():
    return anndata.read_h5ad(STORED_DIRECTORY / "topics_format_1.h5ad")


def load_result(adata, key):
    return find_result(adata, None, key, "").get_result(key)


def test_legacy_annotation_receives_defaults(legacy_annotation):
    result = load_result(legacy_annotation, "mingle")
    assert result["made_by"] == "tl.annotate"
    assert result["reference_id"] == ""
    assert result["group_key"] == "mingle"
    assert result["sources"] == {}
    assert len(result["warnings"]) == 0


def test_legacy_annotation_has_no_agreement_table(legacy_annotation):
    with pytest.raises(KeyError, match=r"no entry 'agreement'\. Run tl\.annotate again"):
        sm.get.agreement(legacy_annotation)


def test_legacy_specific_peaks_are_grouped_by_predicted_label(legacy_annotation):
    result = load_result(legacy_annotation, "mingle_peaks")
    assert result["made_by"] == "tl.specific_peaks"
    assert result["group_key"] == "mingle"
    assert result["sources"]["fit"] == "mingle"


def test_legacy_topic_fit_receives_defaults(legacy_topic_fit):
    fit = read_stored_fit(legacy_topic_fit, None, "lda")
    assert fit.record["made_by"] == "tl.lda_topics"
    assert fit.record["n_cells"] is None
    assert fit.components is None
    assert fit.mean_nnz_per_cell == len(fit.get_gene_table()) / 10


def test_recorded_features_per_cell_is_used_if_present():
    adata = anndata.read_h5ad(STORED_DIRECTORY / "topics_release_2.h5ad")
    assert read_stored_fit(adata, None, "lda").mean_nnz_per_cell == adata.X.nnz / adata.n_obs


def test_projection_without_feature_kind_or_floor_receives_defaults():
    result = migrate_result({"functions": ["PF1"], "coverage": 1.0}, "lda", [])
    assert result["made_by"] == "tl.lda_project"
    assert result["feature_kind"] == "genes"
    assert result["floor"] == 0


def test_unidentified_result_uses_its_key_as_function_name(legacy_topic_fit):
    assert load_result(legacy_topic_fit, "representative_genes")["made_by"] == "representative_genes"


def test_group_column_is_used_if_present():
    adata = anndata.read_h5ad(STORED_DIRECTORY / "annotated_release_2.h5ad")
    for key in ("mingle", "mingle_peaks"):
        assert load_result(adata, key)["group_key"] == "mingle_group"


@pytest.mark.parametrize("name", ["annotated_format_1", "topics_format_1", "annotated_release_2", "topics_release_2"])
def test_migration_preserves_stored_fields_and_is_idempotent(name):
    adata = anndata.read_h5ad(STORED_DIRECTORY / f"{name}.h5ad")
    for key, record in adata.uns.items():
        stored_fields = dict(record)
        result = load_result(adata, key)
        assert adata.uns[key].keys() == stored_fields.keys()
        assert all(result[field] is value is adata.uns[key][field] for field, value in stored_fields.items())
        remigrated = migrate_result(result, key, adata.obs.columns)
        assert remigrated.keys() == result.keys()
        assert all(remigrated[field] is value or remigrated[field] == value for field, value in result.items())
