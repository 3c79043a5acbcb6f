"""Every matrix format yields the same result as in-memory CSR, and invalid values raise an informative error."""

import jobs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData, concat
from forms import MATRIX_FORMATS, replace_matrix
from jobs import (
    ALL_JOBS,
    ANNOTATE,
    COUNT_READERS,
    LDA_PROJECT,
    LDA_TOPICS,
    MODEL_JOBS,
    TFIDF,
    get_job_name,
    to_dense_array,
)
from sklearn.preprocessing import normalize

import scmingle as sm

pytestmark = pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
parametrize_count_readers = pytest.mark.parametrize("job", COUNT_READERS, ids=get_job_name)


def log_normalize(counts):
    return (1e4 * normalize(counts, "l1")).log1p()


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
@pytest.mark.parametrize("job", ALL_JOBS, ids=get_job_name)
def test_matrix_format_does_not_change_result_or_input(job, matrix_format, tmp_path):
    adata = MATRIX_FORMATS[matrix_format](job.make_input(), tmp_path)
    job.assert_matches_baseline(adata)
    np.testing.assert_array_equal(to_dense_array(adata.X), job.make_input().X.toarray())


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
def test_filter_peaks_retains_frequent_peaks_in_every_matrix_format(matrix_format, tmp_path):
    baseline = jobs.make_query()
    adata = MATRIX_FORMATS[matrix_format](baseline, tmp_path)
    expected = baseline[:, baseline.X.getnnz(axis=0) >= 0.25 * baseline.n_obs]
    if adata.isbacked:  # Columns cannot be removed from a matrix in an open h5ad file.
        with pytest.raises(ValueError, match="to_memory"):
            sm.pp.filter_peaks(adata, min_fraction=0.25)
        return
    sm.pp.filter_peaks(adata, min_fraction=0.25)
    assert adata.var_names.tolist() == expected.var_names.tolist()
    np.testing.assert_array_equal(to_dense_array(adata.X), expected.X.toarray())


@pytest.mark.parametrize("job", ALL_JOBS, ids=get_job_name)
def test_parent_of_view_is_unchanged(job):
    parent = job.make_input()
    job.assert_matches_baseline(parent[: parent.n_obs])
    assert repr(parent) == repr(job.make_input())


@parametrize_count_readers
def test_layer_or_raw_is_read_instead_of_x(job):
    baseline = job.make_input()
    job.assert_matches_baseline(replace_matrix(baseline, None, layers={"counts": baseline.X}), layer="counts")
    adata = replace_matrix(baseline, log_normalize(baseline.X), layers={"counts": baseline.X})
    adata.uns["log1p"] = {"base": None}
    adata.raw = baseline
    job.assert_matches_baseline(adata.copy(), layer="counts")
    if job is not TFIDF:  # It writes a layer, whose shape may differ from that of raw.
        job.assert_matches_baseline(adata, use_raw=True)


@parametrize_count_readers
@pytest.mark.parametrize(
    "transform",
    [log_normalize, normalize, lambda counts: counts.toarray() - counts.toarray().mean(axis=0)],
    ids=["log-transformed", "unit norm", "centered"],
)
def test_transformed_values_raise_error_that_lists_count_sources(job, transform):
    baseline = job.make_input()
    adata = replace_matrix(baseline, transform(baseline.X), layers={"umi": baseline.X})
    adata.raw = baseline
    with pytest.raises(ValueError, match="layer='umi' or use_raw=True"):
        job.run(adata)


@parametrize_count_readers
def test_integer_values_are_accepted_despite_log1p_flag(job):
    adata = job.make_input()
    adata.uns["log1p"] = {"base": None}
    job.assert_matches_baseline(adata)


@parametrize_count_readers
def test_non_integer_values_are_accepted_unless_log1p_flag_is_set(job):
    adata = job.make_input()
    adata.X.data *= np.random.default_rng(0).uniform(0.9, 1, adata.X.nnz).astype(np.float32)
    expected = job.run(adata.copy())
    adata.uns["log1p"] = {"base": None}
    with pytest.raises(ValueError, match="check_counts=False"):
        job.run(adata)
    np.testing.assert_allclose(job.run(adata, check_counts=False), expected, atol=job.tolerance)


def test_tpm_and_counts_per_10k_yield_equal_topics():
    proportions = normalize(jobs.make_rna().X, "l1")
    tpm = replace_matrix(jobs.make_rna(), 1e6 * proportions)
    per_10k = replace_matrix(jobs.make_rna(), 1e4 * proportions)
    np.testing.assert_allclose(jobs.run_lda_topics(tpm), jobs.run_lda_topics(per_10k), atol=0.01)


@pytest.mark.parametrize("convert_query", [lambda x: 2 * x, lambda x: x > 0], ids=["reads", "bool"])
@pytest.mark.parametrize("convert_reference", [lambda x: x, lambda x: x.sign()], ids=["fragments", "binary"])
def test_read_fragment_and_binary_counts_yield_equal_predictions(convert_query, convert_reference):
    query = replace_matrix(jobs.make_query(), convert_query(jobs.make_query().X))
    reference = replace_matrix(jobs.make_reference(), convert_reference(jobs.make_reference().X))
    sm.tl.annotate(query, reference, "cell_type")
    assert query.obs["mingle"].equals(
        sm.tl.annotate(jobs.make_query(), jobs.get_fitted_reference(), copy=True).obs["mingle"]
    )


@parametrize_count_readers
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_invalid_value_raises_with_its_position_and_writes_nothing(job, value):
    dense = job.make_input().X.toarray()
    dense[70, 5] = dense[80, 2] = value
    adata = replace_matrix(job.make_input(), sp.csr_matrix(dense))
    original_repr = repr(adata)
    with pytest.raises(ValueError, match="row 70, column 5"):
        job.run(adata)
    assert repr(adata) == original_repr


@pytest.mark.parametrize("job", [LDA_TOPICS, LDA_PROJECT, ANNOTATE], ids=get_job_name)
def test_empty_cells_have_missing_results_and_one_warning(job):
    dense = job.make_input().X.toarray()
    dense[[0, 17]] = 0
    adata = replace_matrix(job.make_input(), dense)
    with pytest.warns(UserWarning, match=f"2 of {adata.n_obs} cells") as recorded_warnings:
        result = job.run(adata)
    assert [warning.filename for warning in recorded_warnings if warning.category is UserWarning] == [jobs.__file__]
    assert np.flatnonzero(np.isnan(result).any(axis=1)).tolist() == [0, 17]
    if "mingle" in adata.obs:
        assert np.flatnonzero(adata.obs["mingle"].isna()).tolist() == [0, 17]


@pytest.mark.parametrize("job", [LDA_PROJECT, ANNOTATE], ids=get_job_name)
def test_cell_without_counts_in_shared_features_has_missing_result(job):
    adata = job.make_input()
    dense = np.column_stack([adata.X.toarray(), np.ones(adata.n_obs)])
    dense[4, :-1] = 0
    query_only_feature = "chrY:100-600" if job.make_input is jobs.make_query else "NEW"
    with pytest.warns(UserWarning, match="1 of"):
        result = job.run(AnnData(dense, var=pd.DataFrame(index=[*adata.var_names, query_only_feature])))
    assert np.flatnonzero(np.isnan(result).any(axis=1)).tolist() == [4]


@parametrize_count_readers
def test_all_zero_features_yield_finite_results(job):
    dense = job.make_input().X.toarray()
    dense[:, :10] = 0
    adata = replace_matrix(job.make_input(), dense)
    assert np.isfinite(job.run(adata)).all()
    assert all(np.isfinite(values).all() and len(values) == adata.n_vars for values in adata.varm.values())


@pytest.mark.parametrize("job", MODEL_JOBS, ids=get_job_name)
def test_each_job_selects_its_feature_kind_from_mixed_matrix(job, caplog):
    baseline = job.make_input()
    rng = np.random.default_rng(0)
    uses_genes = job.make_input is jobs.make_rna
    other_kind_names = ["chr1:100-600", "chr2:100-600"] if uses_genes else ["CD4", "CD19"]
    extra_features = AnnData(
        sp.csr_matrix(rng.poisson(50, (baseline.n_obs, 3)), dtype=np.float32), obs=baseline.obs[[]]
    )
    extra_features.var_names = [*other_kind_names, "CD3_TotalSeqB"]
    feature_type_names = ["Gene Expression", "Peaks"] if uses_genes else ["Peaks", "Gene Expression"]
    adata = concat([extra_features, baseline], axis=1, merge="first")
    adata.var["feature_types"] = (
        [feature_type_names[1]] * 2 + ["Antibody Capture"] + [feature_type_names[0]] * baseline.n_vars
    )
    with caplog.at_level("INFO", "scmingle"):
        job.assert_matches_baseline(adata)
    assert f"Using the {baseline.n_vars} " in caplog.text


@pytest.mark.parametrize("job", ALL_JOBS, ids=get_job_name)
def test_third_party_backed_object_raises_type_error(job):
    snapatac2_stub = type("AnnData", (), {"to_memory": lambda self: None})()
    with pytest.raises(TypeError, match=r"\.to_memory\(\)"):
        job.run(snapatac2_stub)
