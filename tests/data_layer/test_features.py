"""Feature classification and selection, and label encoding."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmingle as sm
from scmingle._data.counts import read_counts
from scmingle._data.features import classify_features, resolve_var_mask, select_features
from scmingle._data.labels import encode_labels
from scmingle._genome.names import match_names
from scmingle._io.peak_names import find_coordinates


@pytest.mark.parametrize("contig", ["chr1", "1", "chrUn_gl000220", "NC_000001.11", "GRCh38-chr1", "chr1_7_random"])
@pytest.mark.parametrize("template", ["{}:100000-100600", "{}-100000-100600", "{}_100000_100600", "{}:1e+05-100600"])
def test_last_two_numbers_of_peak_name_are_parsed_as_coordinates(contig, template):
    coordinates = find_coordinates(pd.DataFrame(index=[template.format(contig)]))
    assert coordinates.iloc[0].tolist() == [contig, 100_000, 100_600]


@pytest.mark.parametrize("names", [[], [""], ["peak_0"], ["chr1:5-9", "CD4"], ["chr1:9-5"], ["chr1:1-2\nchr1:3-4"]])
def test_invalid_peak_names_have_no_coordinates(names):
    assert find_coordinates(pd.DataFrame(index=names)) is None


def test_gene_symbols_with_two_numbers_are_classified_as_genes():
    var = pd.DataFrame(index=["IGHV4-30-4", "CD4", "IGHV3-30-33", "chr1:0-50", "chr1-100-600"])
    assert classify_features(var).tolist() == ["genes"] * 3 + ["peaks"] * 2


@pytest.fixture
def multiome_matrix():
    """A matrix in the layout of Cell Ranger ARC, with gene symbols that contain hyphens and digits."""
    peaks = sm.datasets.simulate_peaks(20, n_peaks=50).var_names
    genes = ["MIR1302-2HG", "AL627309.1", "IGHV4-30-4", "HLA-DRB1", "MT-CO1", "KRTAP5-10", "RP11-34P13.7"]
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * len(genes) + ["Peaks"] * 50}, [*genes, *peaks])
    return anndata.AnnData(sp.csr_matrix(np.random.default_rng(0).poisson(1, (20, len(var)))), var=var)


@pytest.mark.parametrize(("kind", "feature_type"), [("genes", "Gene Expression"), ("peaks", "Peaks")])
@pytest.mark.parametrize("has_feature_types", [True, False])
def test_read_counts_selects_requested_kind_from_multiome(
    multiome_matrix, kind, feature_type, has_feature_types, caplog
):
    adata = multiome_matrix
    expected = adata[:, adata.var["feature_types"] == feature_type].copy()
    if not has_feature_types:
        adata.var = adata.var[[]]
    with caplog.at_level("INFO", "scmingle"):
        counts = read_counts(adata, kind)
    assert sorted(counts.features.names) == sorted(expected.var_names)
    assert (counts.blocks.take(np.arange(adata.n_obs)) != expected[:, counts.features.names].X).nnz == 0
    assert f"Using the {expected.n_vars} {kind}" in caplog.text


def test_missing_feature_key_values_default_to_var_names():
    var = pd.DataFrame({"symbol": pd.Categorical(["CD4", None, None])}, ["E1", "E2", "E3"])
    assert select_features(var, "genes", np.ones(3, bool), "symbol")[0].names.tolist() == ["CD4", "E2", "E3"]


def test_series_mask_is_aligned_by_feature_name():
    mask = pd.Series([True, False, False], ["c", "b", "a"])
    assert resolve_var_mask(pd.DataFrame(index=["a", "b", "c"]), mask).tolist() == [False, False, True]


def test_name_matching_is_case_insensitive_unless_ambiguous():
    target_names = pd.Index(["CD4", "PISD", "Pisd", "Ab", "AB"])
    assert match_names(pd.Index(["Cd4", "Pisd", "ab", "none"]), target_names).tolist() == [0, 2, -1, -1]


@pytest.mark.parametrize(
    ("column", "expected_classes", "expected_codes"),
    [
        (["b", None, "a", "nan"], ["a", "b"], [1, -1, 0, -1]),
        ([10, 2, np.nan, 2], ["2", "10"], [1, 0, -1, 0]),
        (pd.array([10, 2, None, 2], "Int64"), ["2", "10"], [1, 0, -1, 0]),
        (pd.Categorical(["a", "z", "a", None], ["z", "unused", "a"]), ["z", "a"], [1, 0, 1, -1]),
    ],
)
def test_encode_labels_returns_strings_in_category_order(column, expected_classes, expected_codes):
    labels = encode_labels(pd.Series(column))
    assert labels.classes.tolist() == expected_classes
    assert labels.codes.tolist() == expected_codes


@pytest.mark.parametrize("token", ["", " ", "nan", "NaN", "<NA>", "None", "NA", "#N/A", "-2147483648"])
def test_missing_value_token_is_encoded_as_missing(token):
    assert encode_labels(pd.Series([token, "T"])).codes.tolist() == [-1, 0]


@pytest.mark.parametrize("label", ["-", ".", "NULL", "N/A", "n/a", "NaT"])
def test_table_placeholder_is_valid_label(label):
    assert encode_labels(pd.Series([label])).classes.tolist() == [label]
