"""Feature matching is independent of the naming convention and the order of the features."""

import warnings

import jobs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from jobs import ANNOTATE, FIT_REFERENCE, LDA_PROJECT, MODEL_JOBS, get_job_name

import scmingle as sm


def parse_coordinates(adata):
    return adata.var_names.str.extract(r"(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)").astype({"start": int, "end": int})


def rename_peaks(adata, template, shift=0):
    adata.var_names = [
        template.format(chrom=chrom, bare_chrom=chrom[3:], start=start + shift, end=end + shift)
        for chrom, start, end in parse_coordinates(adata).itertuples(index=False)
    ]
    return adata


def build_anndata(adata, matrix, feature_names):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        return AnnData(sp.csr_matrix(matrix), obs=adata.obs, var=pd.DataFrame(index=list(feature_names)))


def compute_accuracy(query, reference=None):
    sm.tl.annotate(
        query, jobs.get_fitted_reference() if reference is None else sm.tl.fit_reference(reference, "cell_type")
    )
    return np.mean(query.obs["mingle"].astype(str) == query.obs["cell_type"].astype(str))


@pytest.mark.parametrize("job", [ANNOTATE, FIT_REFERENCE], ids=get_job_name)
@pytest.mark.parametrize(
    "template", ["{chrom}-{start}-{end}", "{bare_chrom}:{start}-{end}", "GRCh38-{chrom}_{start}_{end}"]
)
def test_peak_naming_convention_does_not_change_result(job, template):
    job.assert_matches_baseline(rename_peaks(job.make_input(), template))


@pytest.mark.parametrize("job", [ANNOTATE, FIT_REFERENCE], ids=get_job_name)
def test_coordinates_are_read_from_var_columns(job):
    adata = job.make_input()
    adata.var = parse_coordinates(adata).set_axis([f"peak_{index}" for index in range(adata.n_vars)])
    job.assert_matches_baseline(adata)


def test_contig_names_may_contain_separators():
    query = rename_peaks(jobs.make_query(), "NC_0000{bare_chrom}.11_{start}_{end}")
    reference = rename_peaks(jobs.make_reference(), "NC_0000{bare_chrom}.11:{start}-{end}")
    assert compute_accuracy(query, reference) > 0.95


def test_peak_subset_is_aligned():
    assert compute_accuracy(jobs.make_query()[:, ::-1][:, 100:].copy()) > 0.95


def test_gene_subset_is_aligned():
    theta = LDA_PROJECT.run(jobs.make_rna()[:, ::-1][:, 30:].copy())
    np.testing.assert_array_equal(theta.argmax(axis=1), LDA_PROJECT.get_expected_result().argmax(axis=1))


def test_shifted_peaks_are_mapped_by_overlap(caplog):
    with caplog.at_level("INFO", "scmingle"):
        ANNOTATE.assert_matches_baseline(rename_peaks(jobs.make_query(), "{chrom}:{start}-{end}", shift=120))
    assert "100.0% of the reference's and 100.0% of the data's were mapped" in caplog.text


def convert_to_tiles(adata, shift=0):
    peaks = parse_coordinates(adata)
    tile_indices = (peaks["chrom"].str[3:].astype(int) - 1) * 100 + (peaks["start"] + 250 + shift) // 2000
    mapping = sp.csr_matrix((np.ones(adata.n_vars), (np.arange(adata.n_vars), tile_indices)), (adata.n_vars, 1900))
    names = [f"chr{tile // 100 + 1}:{tile % 100 * 2000}-{tile % 100 * 2000 + 2000}" for tile in range(1900)]
    return build_anndata(adata, adata.X @ mapping, names)


def test_tiles_are_mapped_onto_peaks():
    assert compute_accuracy(convert_to_tiles(jobs.make_query())) > 0.95


@pytest.mark.parametrize(
    "shift_coordinates",
    [lambda query: rename_peaks(query, "{chrom}:{start}-{end}", 31_000), lambda query: convert_to_tiles(query, 31_000)],
    ids=["peaks", "tiles"],
)
def test_assembly_mismatch_raises_value_error(shift_coordinates):
    with pytest.raises(ValueError, match="liftover"):
        compute_accuracy(shift_coordinates(jobs.make_query()))


def test_unrelated_datasets_with_numbered_peaks_raise_value_error():
    query = sm.datasets.simulate_peaks(90, n_peaks=400, depth=100, rng=1)
    reference = jobs.make_reference()
    query.var_names = reference.var_names = [f"peak_{index}" for index in range(400)]
    with pytest.raises(ValueError, match="liftover"):
        compute_accuracy(query, reference)


def test_gene_identifier_mismatch_raises_unless_feature_key_is_set():
    adata = jobs.make_rna()
    adata.var["symbol"] = adata.var_names
    adata.var_names = [f"ENSG{index:011}" for index in range(adata.n_vars)]
    with pytest.raises(ValueError, match=r"'ENSG0\d+'.*'GENE\d+'.*feature_key"):
        LDA_PROJECT.run(adata)
    LDA_PROJECT.assert_matches_baseline(adata, feature_key="symbol")


def test_gene_name_matching_is_case_insensitive():
    adata = jobs.make_rna()
    adata.var_names = adata.var_names.str.capitalize()
    LDA_PROJECT.assert_matches_baseline(adata)


@pytest.mark.parametrize("job", MODEL_JOBS, ids=get_job_name)
def test_duplicate_features_are_summed_with_warning(job):
    baseline = job.make_input()
    dense = baseline.X.toarray()
    duplicate_counts = dense[:, :5] // 2
    dense[:, :5] -= duplicate_counts
    with pytest.warns(UserWarning, match="5 features are duplicates"):
        job.assert_matches_baseline(
            build_anndata(
                baseline, np.hstack([dense, duplicate_counts]), [*baseline.var_names, *baseline.var_names[:5]]
            )
        )


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("job", jobs.ALL_JOBS, ids=get_job_name)
def test_duplicate_cell_names_do_not_change_result(job):
    adata = job.make_input()
    adata.obs_names = [f"cell{index % 7}" for index in range(adata.n_obs)]
    job.assert_matches_baseline(adata)
