"""Property-based tests and file round trips."""

import warnings

import anndata
import jobs
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from forms import write_zarr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jobs import ALL_JOBS, get_job_name

import scmingle as sm

seeds = st.integers(1, 2**31)


@pytest.mark.parametrize("job", ALL_JOBS, ids=get_job_name)
@settings(max_examples=2)
@given(seed=seeds)
def test_feature_order_does_not_change_result(job, seed):
    baseline = job.make_input()
    job.assert_matches_baseline(baseline[:, np.random.default_rng(seed).permutation(baseline.n_vars)].copy())


def simulate_counts(seed, n_cells, n_features, mean):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean * rng.gamma(0.5, 2, n_features), (n_cells, n_features))
    counts[:4, :2] += 1
    return anndata.AnnData(sp.csr_matrix(counts))


@given(seeds, st.integers(4, 40), st.integers(2, 30), st.sampled_from([0.02, 1, 1e5]), st.integers(2, 4))
def test_topic_proportions_sum_to_one_and_counts_are_unchanged(seed, n_cells, n_genes, mean, n_topics):
    adata = simulate_counts(seed, n_cells, n_genes, mean)
    original_counts = adata.X.toarray()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(have no counts|still improving)")
        sm.tl.lda_topics(adata, n_topics)
    sm.tl.kmedoids(adata, 2)
    has_counts = original_counts.any(axis=1)
    np.testing.assert_allclose(adata.obsm["X_lda"].sum(axis=1), np.where(has_counts, 1, np.nan), atol=1e-5)
    np.testing.assert_allclose(adata.varm["lda"].sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(adata.obs["kmedoids"].notna(), has_counts)
    np.testing.assert_array_equal(adata.X.toarray(), original_counts)


@settings(max_examples=8)
@given(seeds, st.integers(4, 40), st.integers(2, 60), st.sampled_from([0.05, 1]), st.sampled_from(["default", "paper"]))
def test_probabilities_sum_to_one_and_reference_is_unchanged(seed, n_cells, n_peaks, mean, recipe):
    reference = simulate_counts(seed, n_cells, n_peaks, mean)
    reference.var_names = [f"chr1:{1000 * index}-{1000 * index + 500}" for index in range(n_peaks)]
    reference.obs["label"] = np.arange(n_cells) % 3
    query = reference.copy()
    original_reference = reference.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Random counts trigger many data warnings.
        sm.tl.annotate(query, reference, "label", recipe=recipe)
    has_prediction = query.obs["mingle"].notna().to_numpy()
    assert has_prediction[:4].all()
    np.testing.assert_allclose(query.obsm["mingle_proba"].sum(axis=1), np.where(has_prediction, 1, np.nan), atol=1e-5)
    assert query.obs["mingle_confidence"][has_prediction].between(0, 1).all()
    assert repr(reference) == repr(original_reference)
    assert (reference.X != original_reference.X).nnz == (query.X != original_reference.X).nnz == 0


def iterate_round_trips(mdata, mod, directory):
    mdata.mod[mod].write_h5ad(directory / "a.h5ad")
    yield anndata.read_h5ad(directory / "a.h5ad")
    yield anndata.read_zarr(write_zarr(mdata.mod[mod], directory / "a.zarr"))
    mdata.write(directory / "m.h5mu")
    yield mudata.read_h5mu(directory / "m.h5mu").mod[mod]
    yield mudata.read_zarr(write_zarr(mdata, directory / "m.zarr")).mod[mod]


def assert_same_results(restored, original):
    for name, column in original.obs.items():
        assert restored.obs[name].tolist() == column.tolist()
    for slot in ("obsm", "varm", "obsp"):
        for name, values in getattr(original, slot).items():
            np.testing.assert_array_equal(
                jobs.to_dense_array(getattr(restored, slot)[name]), jobs.to_dense_array(values)
            )
    assert restored.uns.keys() == original.uns.keys()
    for name, result in original.uns.items():
        if isinstance(result, dict):
            assert restored.uns[name]["params"] == result["params"]


def assert_same_table(restored, original):
    pd.testing.assert_frame_equal(restored.astype(object), original.astype(object))


label_strings = st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1, max_size=6)


@settings(max_examples=2)
@given(st.lists(label_strings, min_size=3, max_size=3, unique=True))
@example(["CD4+/CD25 T Reg", "a\\b $x^$", "细胞"])
def test_annotation_round_trips_through_every_file_format(tmp_path_factory, labels):
    reference = jobs.make_reference()
    mdata = mudata.MuData({"atac": jobs.make_query()})
    reference.obs["cell_type"] = reference.obs["cell_type"].cat.rename_categories(labels)
    sm.tl.annotate(mdata, reference, "cell_type")
    sm.tl.specific_peaks(mdata, reference, "cell_type", n_peaks=10)
    assert set(sm.get.specific_peaks(mdata)["cell_type"]) == set(labels)
    for restored in iterate_round_trips(mdata, "atac", tmp_path_factory.mktemp("files")):
        assert_same_results(restored, mdata.mod["atac"])
        assert list(restored.uns["mingle"]["classes"]) == labels
        assert_same_table(sm.get.specific_peaks(restored), sm.get.specific_peaks(mdata))


def test_topic_results_round_trip_through_every_file_format(tmp_path):
    mdata = mudata.MuData({"rna": jobs.make_rna()})
    jobs.run_topic_workflow(mdata)
    for restored in iterate_round_trips(mdata, "rna", tmp_path):
        assert_same_results(restored, mdata.mod["rna"])
        for actual, expected in zip(jobs.read_topic_tables(restored), jobs.read_topic_tables(mdata), strict=True):
            assert_same_table(actual, expected)
        projected = sm.tl.lda_project(jobs.make_rna(), restored, copy=True)
        np.testing.assert_array_equal(projected.obsm["X_lda"], jobs.LDA_PROJECT.get_expected_result())
