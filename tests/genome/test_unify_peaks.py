import numpy as np
import pandas as pd
import pytest

import scmingle as sm


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ["chr1:0-30"]), ({"max_gap": 0}, ["chr1:0-20", "chr1:21-30"])],
    ids=["Signac", "bedtools"],
)
def test_adjacent_peaks_are_merged_up_to_max_gap(adata_factory, options, expected):
    datasets = [adata_factory(["chr1-0-10", "chr1-21-30"]), adata_factory(["1:10-20"])]
    first, second = sm.pp.unify_peaks(datasets, **options)
    assert first.var_names.tolist() == second.var_names.tolist() == expected


@pytest.mark.filterwarnings(
    "ignore:The inplace keyword:DeprecationWarning:bioframe", "ignore:In a future version, the keys of `groups`"
)
def test_merged_peaks_match_bioframe_and_counts_are_summed(adata_factory):
    bioframe = pytest.importorskip("bioframe")
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame({"chrom": ["chr1", "chr2"] * 100, "start": rng.choice(30_000, 200, False)}) for _ in range(2)
    ]
    tables = [table.assign(end=table["start"] + 100) for table in tables]
    datasets = [adata_factory(table) for table in tables]
    merged = bioframe.merge(pd.concat(tables, ignore_index=True), min_dist=1)
    for table, original, unified in zip(tables, datasets, sm.pp.unify_peaks(datasets), strict=True):
        assert unified.var_names.tolist() == adata_factory(merged).var_names.tolist()
        membership = np.array(
            [
                (merged.chrom == chrom) & (merged.start <= start) & (end <= merged.end)
                for chrom, start, end in table.values
            ]
        )
        np.testing.assert_array_equal(unified.X.toarray(), original.X.toarray() @ membership)
        np.testing.assert_array_equal(unified.var["n_source_peaks"], membership.sum(axis=0))


def test_container_type_and_cell_annotations_are_preserved(adata_factory, mudata_factory, round_trip):
    adata = adata_factory(["chr1:0-10"])
    adata.obs["depth"] = np.arange(4)
    adata.obsm["X_umap"] = np.ones((4, 2))
    mdata = mudata_factory(adata_factory(["chr2:0-10"]))
    unified_adata, unified_mdata = sm.pp.unify_peaks([adata, mdata])
    unified_adata = round_trip(unified_adata)
    assert unified_adata.obs["depth"].tolist() == [0, 1, 2, 3]
    assert "X_umap" in unified_adata.obsm
    assert unified_mdata["atac"].var_names.tolist() == unified_adata.var_names.tolist() == ["chr1:0-10", "chr2:0-10"]
    assert unified_mdata["rna"].shape == (2, 2)
    assert mdata["atac"].n_vars == 1


def test_assembly_mismatch_warns(adata_factory):
    rng = np.random.default_rng(0)
    starts = np.sort(rng.choice(100_000, 5000, replace=False)) * 2000

    def build_shifted_adata(offset):
        return adata_factory(pd.DataFrame({"chrom": "chr1", "start": starts + offset, "end": starts + offset + 500}))

    assert (
        sm.pp.unify_peaks([build_shifted_adata(0), build_shifted_adata(rng.integers(0, 200, 5000))])[0].n_vars == 5000
    )
    with pytest.warns(UserWarning, match="different assemblies"):
        sm.pp.unify_peaks([build_shifted_adata(0), build_shifted_adata(1_234_100)])


def test_fixed_tiles_raise_value_error(adata_factory):
    tiles = adata_factory([f"chr1:{start}-{start + 500}" for start in range(0, 50_000, 500)])
    with pytest.raises(ValueError, match=r"datasets\[1\] .* fixed tiles"):
        sm.pp.unify_peaks([adata_factory(["chr1:100-600"]), tiles])
