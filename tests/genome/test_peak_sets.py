import pandas as pd
import pytest

import scmingle as sm
from scmingle._data.peak_sets import read_peak_sets

PEAK_NAMES = ["chr2:0-100", "chr1:200-300", "chr1:0-100", "chr1:250-400"]
EXPECTED_SETS = {"7": ["chr1:0-100", "chr1:200-300"], "Other peaks": ["chr1:250-400", "chr2:0-100"]}


def read_peak_names(data, peaks=None):
    _, peak_sets = read_peak_sets(data, None, "mingle", peaks)
    return {label: peak_sets.peaks["name"].iloc[rows].tolist() for label, rows in peak_sets.members.items()}


@pytest.fixture
def adata(adata_factory):
    """Four peaks, of which a stored result lists two as specific to the cell type 7."""
    adata = adata_factory(PEAK_NAMES)
    adata.uns["mingle_peaks"] = {"table": pd.DataFrame({"cell_type": "7", "peak": PEAK_NAMES[1:3]}), "fit_id": "a"}
    return adata


def test_all_peak_argument_formats_produce_identical_sets(adata, mudata_factory, file_factory):
    peak_arguments = [
        None,
        {7: PEAK_NAMES[1:3]},
        EXPECTED_SETS,
        {"7": ["1-200-300", "1_0_100"]},
        {"7": file_factory("a.bed", "chr1\t1\t100\nchr1\t200\t300\n")},
        pd.DataFrame({"cell_type": 7, "peak": PEAK_NAMES[1:3]}),
        pd.DataFrame({"cell_type": 7, "chrom": "chr1", "start": [0, 200], "end": [100, 300]}),
    ]
    for peaks in peak_arguments:
        assert read_peak_names(adata, peaks) == read_peak_names(mudata_factory(adata), peaks) == EXPECTED_SETS


def test_specific_peaks_are_matched_after_liftover(adata, file_factory):
    chains = (f"chain 1 {chrom} 900 + 0 500 {chrom} 900 + 7 507 1\n500\n" for chrom in ("chr1", "chr2"))
    lifted = sm.pp.liftover(adata, file_factory("a.chain", "".join(chains)))
    assert read_peak_names(lifted)["7"] == ["chr1:7-107", "chr1:207-307"]


def test_unknown_peaks_warn_and_raise_value_error_if_none_match(adata):
    with pytest.warns(UserWarning, match="1 of the 3 peaks of '7'"):
        assert read_peak_names(adata, {"7": [*PEAK_NAMES[1:3], "chr9:0-5"]}) == EXPECTED_SETS
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="No peak of any set"):
        read_peak_names(adata, {"7": ["peak_1"]})


def test_reserved_set_name_raises_value_error(adata):
    with pytest.raises(ValueError, match="give that set another"):
        read_peak_names(adata, {"7": PEAK_NAMES[1:3], "Other peaks": PEAK_NAMES[:1]})


def test_result_from_replaced_specific_peaks_raises_value_error(adata, file_factory):
    sm.tl.great(adata, {"term": ["A"]}, file_factory("genes.bed", "chr1\t0\t900\tA\t.\t+\n"))
    assert len(sm.get.great(adata)) == 2
    adata.uns["mingle_peaks"]["fit_id"] = "b"
    with pytest.raises(ValueError, match="out of date"):
        sm.get.great(adata)
