import anndata
import numpy as np
import pandas as pd
import pytest

import scmingle as sm

CHAIN_TEXT = """\
chain 9 chr1 1000 + 0 300 chrA 1000 + 100 450 1
100 50 100
150

chain 8 chr1 1000 + 300 500 chrB 600 - 0 200 2
200

chain 7 chr1 1000 + 450 500 chr3 600 + 0 50 3
50
"""


@pytest.fixture
def chain_path(file_factory):
    return file_factory("a.chain", CHAIN_TEXT)


def get_name_mapping(lifted):
    return dict(zip(lifted.var["lifted_from"], lifted.var_names, strict=True))


def get_unmapped_reasons(lifted):
    return lifted.uns["liftover"]["lost"].set_index("peak")["reason"]


def test_peaks_are_mapped_or_reported_with_liftover_reason(adata_factory, chain_path):
    expected = {
        "chr1:10-20": "chrA:110-120",
        "chr1:0-300": "Partially deleted in new",
        "chr1:110-140": "Deleted in new",
        "chr1:280-320": "Split in new",
        "chr1:310-330": "chrB:570-590",
        "chr1:460-470": "Duplicated in new",
        "chr9:0-10": "Deleted in new",
    }
    adata = adata_factory(expected)
    with pytest.warns(UserWarning, match="2 of 7 peaks .* 71% are unmapped: 2 deleted in new"):
        lifted = sm.pp.liftover(adata, chain_path, min_match=0.95)
    assert {**get_unmapped_reasons(lifted), **get_name_mapping(lifted)} == expected
    np.testing.assert_array_equal(lifted.X.toarray(), adata.X.toarray()[:, [0, 4]])
    assert list(adata.var_names) == list(expected)
    assert not adata.uns
    assert adata.var.empty
    assert sm.pp.liftover(adata[:, 1], chain_path, min_match=0.8).var_names.tolist() == ["chrA:100-450"]


def test_single_base_intervals_match_ucsc_server(genome_directory, adata_factory):
    points = pd.read_csv(genome_directory / "liftover/hg17ToHg18.testpoints.txt.gz", sep="\t", header=None, dtype=str)

    def format_names(chroms, starts):
        pairs = zip(chroms, starts, strict=True)
        return [None if chrom == "-" else f"{chrom}:{start}-{int(start) + 1}" for chrom, start in pairs]

    names = format_names(points[0], points[1])
    expected = format_names(points[2], points[3])
    chain = genome_directory / "liftover/hg17ToHg18.over.chain.gz"
    with pytest.warns(UserWarning, match="are unmapped"):
        name_mapping = get_name_mapping(sm.pp.liftover(adata_factory(dict.fromkeys(names)), chain))
    assert len(expected) == 10_000
    assert [name_mapping.get(name) for name in names] == expected


@pytest.mark.parametrize(("min_match", "effective_min_match"), [(0.95, 0.95), (0.5, 0.5), (None, 0.1)])
def test_human_to_mouse_matches_expected_table(genome_directory, adata_factory, min_match, effective_min_match):
    expected = pd.read_csv(genome_directory / "liftover/atac_peaks_hg19_chr16q.to_mm9.expected.tsv", sep="\t")
    adata = adata_factory(expected)
    with pytest.warns(UserWarning, match="are unmapped"):
        lifted = sm.pp.liftover(adata, genome_directory / "liftover/hg19.mm9.rBest.chain.gz", min_match=min_match)
    reasons = get_unmapped_reasons(lifted).str.replace(r"(ly deleted)? in new", "", regex=True)
    outcomes = pd.concat([pd.Series(get_name_mapping(lifted)), reasons])
    assert outcomes[adata.var_names].tolist() == expected[f"minMatch_{effective_min_match}"].tolist()


def test_inverse_chain_restores_peaks_and_wrong_direction_raises_value_error(genome_directory, real_data):
    adata = anndata.read_h5ad(real_data / "atac/leukemia.h5ad")
    inverse_chain = genome_directory / "liftover/hg38ToHg19.over.chain.gz"
    lifted = sm.pp.liftover(adata, genome_directory / "liftover/hg19ToHg38.over.chain.gz")
    restored = sm.pp.liftover(lifted, inverse_chain)
    original_names = lifted.var.loc[restored.var["lifted_from"], "lifted_from"].str.replace(r"\W|_", " ", regex=True)
    restored_names = restored.var_names.str.replace(r"\W|_", " ", regex=True)
    assert (original_names.to_numpy() == restored_names).sum() > 0.99 * adata.n_vars
    with pytest.raises(ValueError, match=r"hg38ToHg19.over.chain.gz, line \d+: .* another assembly"):
        sm.pp.liftover(adata, inverse_chain)


def test_ensembl_chain_matches_ucsc_chain(genome_directory, real_data, adata_factory):
    adata = adata_factory(anndata.read_h5ad(real_data / "atac/leukemia.h5ad", backed="r").var_names)
    ucsc_result = sm.pp.liftover(adata, genome_directory / "liftover/hg19ToHg38.over.chain.gz")
    ensembl_result = sm.pp.liftover(adata, genome_directory / "liftover/ensembl_GRCh37_to_GRCh38.chain.gz")
    assert ensembl_result.uns["liftover"]["params"]["min_match"] == 0.95
    assert ucsc_result.var_names.isin(ensembl_result.var_names).mean() > 0.99


@pytest.mark.parametrize(("name", "expected"), [("chr1-10-20", "chr7:15-25"), ("1_10_20", "7:15-25")])
@pytest.mark.parametrize("prefix", ["", "chr"])
def test_contig_naming_convention_is_preserved(adata_factory, file_factory, name, expected, prefix):
    chain = file_factory("a.chain", f"\ufeff#c\r\nchain 1 {prefix}1 99 + 0 50 {prefix}7 99 + 5 55\r\n50\t\t\r\n")
    assert sm.pp.liftover(adata_factory([name]), chain).var_names.tolist() == [expected]


def test_coordinate_columns_and_raw_are_lifted_and_genes_and_layers_preserved(adata_factory, chain_path, round_trip):
    adata = adata_factory(["CD3E", "chr1:10-20"])
    adata.var["feature_types"] = pd.Categorical.from_codes([0, 1], pd.Index(["Gene Expression", "Peaks"], dtype=object))
    adata.var["chrom"] = adata.var["feature_types"]
    adata.var["start"] = [5, 10]
    adata.var["end"] = [9, 20]
    adata.raw = adata.copy()
    adata.layers["counts"] = adata.X.copy()
    lifted = round_trip(sm.pp.liftover(adata, chain_path))
    assert lifted.var_names.tolist() == lifted.raw.var_names.tolist() == ["CD3E", "chrA:110-120"]
    assert lifted.var[["chrom", "start", "end"]].iloc[1].tolist() == ["chrA", 110, 120]
    assert (lifted.layers["counts"] != adata.X).nnz == 0


def test_mudata_and_backed_inputs_are_lifted_without_modification(adata_factory, mudata_factory, chain_path, tmp_path):
    mdata = mudata_factory(adata_factory(["chr1:10-20"]))
    mdata.obs["depth"] = np.arange(5)
    lifted = sm.pp.liftover(mdata, chain_path)
    assert lifted.var_names.tolist() == ["CD4", "CD8A", "chrA:110-120"]
    pd.testing.assert_frame_equal(lifted.obs, mdata.obs)
    assert mdata["atac"].var_names.tolist() == ["chr1:10-20"]
    mdata["atac"].write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert (sm.pp.liftover(backed, chain_path).X != mdata["atac"].X).nnz == 0
    assert not backed.uns
    assert backed.var_names.tolist() == ["chr1:10-20"]


@pytest.mark.parametrize(
    ("original_text", "replacement", "message"),
    [
        ("100 50 100", "100 50", "line 2: expected a block"),
        ("\n150\n", "\n151\n", "line 1: this chain's blocks do not add up"),
        ("600 - 0", "600 ? 0", "line 5: expected a header"),
        ("3\n50\n", "3\n", "line 9: .* truncated"),
    ],
)
def test_malformed_chain_raises_value_error_with_line_number(
    adata_factory, file_factory, original_text, replacement, message
):
    chain = file_factory("a.chain", CHAIN_TEXT.replace(original_text, replacement))
    with pytest.raises(ValueError, match=f"a.chain, {message}"):
        sm.pp.liftover(adata_factory(["chr1:10-20"]), chain)


def test_backed_raw_matches_in_memory_raw(adata_factory, chain_path, tmp_path):
    adata = adata_factory(["chr1:10-20", "chr1:30-40"])
    adata.raw = adata.copy()
    adata.write_h5ad(tmp_path / "peaks.h5ad")
    backed = anndata.read_h5ad(tmp_path / "peaks.h5ad", backed="r")
    actual = sm.pp.liftover(backed, chain_path).raw
    expected = sm.pp.liftover(adata, chain_path).raw
    assert actual.var_names[0] == "chrA:110-120"
    backed.file.close()
    assert actual.var_names.equals(expected.var_names)
    assert (actual.X != expected.X).nnz == 0
