"""Label dtypes, minimal input sizes, and modalities with different cells."""

import jobs
import mudata
import numpy as np
import pandas as pd
import pytest
from forms import replace_matrix

import scmingle as sm


def replace_labels(adata, make_labels):
    adata.obs["cell_type"] = make_labels(adata.obs["cell_type"].cat.codes.to_numpy())
    return adata


def annotate_query(reference, query=None, **options):
    return sm.tl.annotate(jobs.make_query() if query is None else query, reference, "cell_type", copy=True, **options)


@pytest.mark.parametrize(
    "make_labels",
    [
        lambda codes: np.array(["0", "1", "2"], object)[codes],
        lambda codes: codes,
        lambda codes: codes.astype(float),
        lambda codes: pd.Categorical(codes, [0, 7, 1, 2]),
    ],
    ids=["text", "integer", "float", "unused category"],
)
def test_label_dtype_does_not_change_probabilities(make_labels):
    result = annotate_query(replace_labels(jobs.make_reference(), make_labels))
    assert list(result.uns["mingle"]["classes"]) == ["0", "1", "2"]
    np.testing.assert_allclose(result.obsm["mingle_proba"], jobs.ANNOTATE.get_expected_result(), atol=1e-3)


def test_predictions_inherit_reference_category_order_and_colors():
    reference = replace_labels(jobs.make_reference(), lambda codes: pd.Categorical.from_codes(codes + 1, list("xcab")))
    reference.uns["cell_type_colors"] = ["#000000", "#ff0000", "#00ff00", "#0000ff"]
    result = annotate_query(reference)
    assert result.obs["mingle"].cat.categories[:3].tolist() == ["c", "a", "b"]
    assert list(result.uns["mingle_colors"][:3]) == ["#ff0000", "#00ff00", "#0000ff"]


@pytest.mark.parametrize("missing_value", [None, np.nan, "nan", ""])
def test_unlabeled_cells_are_excluded_with_warning(missing_value):
    reference = replace_labels(
        jobs.make_reference(), lambda codes: np.array([*[missing_value] * 4, *map(str, codes[4:])], object)
    )
    with pytest.warns(UserWarning, match=r"\b4\b"):
        assert list(annotate_query(reference).uns["mingle"]["classes"]) == ["0", "1", "2"]
    with pytest.warns(UserWarning, match=r"\b4\b"):
        assert set(sm.pp.balance_classes(reference, "cell_type").obs["cell_type"]) == {"0", "1", "2"}


def test_class_named_novel_requires_different_novel_label():
    reference = replace_labels(jobs.make_reference(), lambda codes: np.array(["a", "Novel", "c"])[codes])
    with pytest.raises(ValueError, match="novel_label"):
        annotate_query(reference)
    assert (annotate_query(reference, novel_label="New").obs["mingle"] == "Novel").sum() >= 25


def test_single_cell_class_is_predicted():
    reference = jobs.make_reference()
    is_rare = (reference.obs["cell_type"] == "type 3").to_numpy()
    result = annotate_query(reference[~is_rare | (np.cumsum(is_rare) == 1)].copy())
    assert np.isfinite(result.obsm["mingle_proba"]).all()
    assert (result.obs["mingle_best"] == "type 3").any()


@pytest.mark.parametrize("n_cells", [1, 2, 4])
def test_tiny_query_is_annotated_and_projected(n_cells):
    query = jobs.make_query()[:n_cells].copy()
    jobs.run_specific_peaks(query)
    assert query.obs["mingle_best"].tolist() == query.obs["cell_type"].tolist()
    theta = jobs.run_lda_project(jobs.make_rna()[:n_cells].copy())
    np.testing.assert_allclose(theta, jobs.LDA_PROJECT.get_expected_result()[:n_cells], atol=1e-4)


def test_reference_smaller_than_neighbor_count_yields_probabilities():
    reference = jobs.make_reference()
    result = annotate_query(reference[~reference.obs["cell_type"].duplicated()].copy(), jobs.make_query()[:3].copy())
    np.testing.assert_allclose(result.obsm["mingle_proba"].sum(axis=1), 1, atol=1e-5)


def test_error_messages_list_available_values():
    with pytest.raises(ValueError, match="'T cell'"):
        annotate_query(replace_labels(jobs.make_reference(), lambda codes: "T cell"))
    with pytest.raises(KeyError, match=r"'celltype'.*'cell_type', 'batch'"):
        sm.tl.annotate(jobs.make_query(), jobs.make_reference(), "celltype")
    with pytest.raises(KeyError, match=r"'lad'.*'lda'"):
        sm.tl.kmedoids(jobs.get_topic_fit(), 3, key="lad")
    with pytest.raises(ValueError, match="120"):
        sm.tl.kmedoids(jobs.get_topic_fit(), 121)


def test_identical_cells_yield_distinct_medoids_and_no_empty_cluster():
    rna = jobs.make_rna()
    adata = replace_matrix(rna, rna.X[np.arange(rna.n_obs) % 2])
    sm.tl.lda_topics(adata, 3)
    sm.tl.kmedoids(adata, 5)
    assert adata.obs.groupby("kmedoids", observed=False)["kmedoids_medoid"].sum().tolist() == [1] * 5


def test_modalities_with_different_cells_are_aligned_by_cell_name():
    query = jobs.make_query()
    mdata = mudata.MuData({"expression": jobs.make_rna(), "accessibility": query})
    assert mdata.n_obs > max(modality.n_obs for modality in mdata.mod.values())
    reference = mudata.MuData({"x": jobs.make_reference()})
    reference.obs["truth"] = reference.mod["x"].obs["cell_type"]

    sm.tl.annotate(mdata, reference, "truth")
    jobs.run_topic_workflow(mdata)
    for mod, key in [("accessibility", "mingle"), ("expression", "kmedoids"), ("expression", "marker_type")]:
        assert mdata.obs[f"{mod}:{key}"].dropna().to_dict() == mdata.mod[mod].obs[key].to_dict()
    np.testing.assert_allclose(
        mdata.mod["accessibility"].obsm["mingle_proba"], jobs.ANNOTATE.get_expected_result(), atol=1e-3
    )
    np.testing.assert_array_equal(mdata.mod["expression"].obsm["X_lda"], jobs.LDA_TOPICS.get_expected_result())
