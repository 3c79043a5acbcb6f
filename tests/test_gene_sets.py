import datetime
import gzip

import pandas as pd
import pytest

from scmingle._io.gene_sets import read_descriptions, read_gene_sets

GENE_SETS = {"CD4+/T, naïve": ["CD3E", "SEPT7"], "B": ["MS4A1"]}


@pytest.mark.parametrize(
    "source",
    [
        GENE_SETS,
        {"CD4+/T, naïve": "CD3E, SEPT7, CD3E", "B": {"MS4A1"}, "empty": []},
        pd.Series(GENE_SETS),
        pd.DataFrame({"CD4+/T, naïve": ["CD3E", "SEPT7"], "B": ["MS4A1", None]}),
        pd.DataFrame({"source": list(GENE_SETS), "target": list(GENE_SETS.values())}).explode("target"),
        pd.DataFrame({"genes": list(GENE_SETS.values())}, pd.Index(list(GENE_SETS), name="cell_type")),
    ],
)
def test_in_memory_sources_yield_same_gene_sets(source):
    assert read_gene_sets(source) == GENE_SETS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gmt", "CD4+/T, naïve\t\tCD3E,1.0\tSEPT7\t\n\nB\tna\tMS4A1\n"),
        ("a.gmt", "CD4+/T,\xa0nai\u0308ve\t\tCD3E\xa0\tSEPT7 ,1.0\nB\tna\tMS4A1\n"),
        ("a.gmt.gz", '"CD4+/T, naïve"\tx\tCD3E\tSEPT7\r\nB\t"x\tMS4A1\t\r\n'),
        ("a.csv", '"","CD4+/T, naïve","B"\n"1","CD3E","MS4A1"\n"2","SEPT7",NA\n'),
        ("a.csv", "\ufeffsep=;\r\nMy markers;\r\n;\r\nCD4+/T, naïve;B\r\n CD3E ;MS4A1\r\nSEPT7;\r\n;\r\n"),
        ("a.txt", "Cell Type\tp\tGene\nCD4+/T, naïve\t0,1\tCD3E,SEPT7\nCell Type\tp\tGene\nB\t0,2\tMS4A1"),
        ("a.csv", 'cell_type,marker1,marker2\n"CD4+/T, naïve",CD3E,SEPT7\nB,MS4A1\n'),
        ("a.csv", 'Markers,version 2\n\ncell_type,genes\n"CD4+/T, naïve",CD3E,SEPT7\nB,MS4A1\n'),
        ("a.csv", "type;genes\nCD4+/T, naïve;CD3E SEPT7\nB;['MS4A1']\n"),
        ("a.csv", "# sorted\n#;CD4+/T, naïve;B\n1;CD3E;MS4A1\n2;SEPT7;\n"),
        ("a.txt", "CD4+/T, naïve\t\tCD3E\tSEPT7\t\nB\t\tMS4A1\t\n"),
        (
            "a.txt",
            '"p" "cluster" "gene"\n"1" 0.1 "CD4+/T, naïve" "CD3E"\n"2" 0 "cd4+/t, naïve" "SEPT7"\n"3" 0 "B" "MS4A1"\n',
        ),
        ("a.tsv", "p\tcluster\tgene\nCD3E\t0\tCD4+/T, naïve\tCD3E,SEPT7\nMS4A1\t0\tB\tMS4A1\n"),
        ("a.csv", "avg_log2FC;cluster;gene\n1,5;CD4+/T, naïve;CD3E,SEPT7\n-2;B;CD3E\n2;B;MS4A1\n"),
        ("a.csv", "cell_type;gene;sign\nCD4+/T, naïve;CD3E,SEPT7;+\nB;CD3E;-\nB;MS4A1;+\n"),
        ("a.csv", "cell_type;cell_name;marker;Symbol\nNormal;CD4+/T, naïve;x;CD3E,SEPT7\nNormal;B;CD20;MS4A1\n"),
        (
            "a.csv",
            "High-hierarchy cell types;Low-hierarchy cell types;Curated markers\n"
            "T;CD4+/T, naïve;CD3E, SEPT7\nB cells;B;MS4A1\n",
        ),
    ],
)
def test_file_format_variants_yield_same_gene_sets(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    assert read_gene_sets(tmp_path / name) == GENE_SETS


def test_date_cells_are_dropped_with_warning_that_names_set_and_line(tmp_path):
    pytest.importorskip("openpyxl")
    table = pd.DataFrame({"T": ["CD3E", datetime.datetime(2024, 9, 7), "wingless"], "B": ["MS4A1", "1-Mar", None]})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.warns(UserWarning, match=r"2024-09-07.* \(T, line 3\).*1-Mar \(B, line 3\)"):
        assert read_gene_sets(tmp_path / "a.xlsx") == {"T": ["CD3E", "wingless"], "B": ["MS4A1"]}


def test_two_unknown_headers_parse_as_wide_only_if_both_columns_contain_genes():
    genes = pd.Index(["CD3E", "MS4A1", "CD2", "CD19"])
    long_table = pd.DataFrame({"population": ["T", "B"], "hugo": ["CD3E", "MS4A1"]})
    with pytest.raises(ValueError, match=r"'population' does not look.*columns=\(set, genes\)"):
        read_gene_sets(long_table, genes=genes)
    assert read_gene_sets(long_table, columns=("Population", "hugo")) == {"T": ["CD3E"], "B": ["MS4A1"]}
    wide = {"T": ["CD3E", "CD2"], "B": ["MS4A1", "CD19"]}
    assert read_gene_sets(pd.DataFrame(wide), genes=genes) == read_gene_sets(pd.DataFrame(wide), columns="wide") == wide
    with pytest.raises(KeyError, match="no column 'gene', only 'population', 'hugo'"):
        read_gene_sets(long_table, columns=("population", "gene"))


def test_workbook_ignores_notes_sheet_and_raises_for_two_tables(tmp_path):
    pytest.importorskip("openpyxl")
    table = pd.DataFrame({"CD4+/T,\xa0nai\u0308ve": ["CD3E", "SEPT7"], "B": ["MS4A1", None]})
    for name, first_sheet in (("one.xlsx", pd.DataFrame({"Notes": ["From a sort"]})), ("two.xlsx", table)):
        with pd.ExcelWriter(tmp_path / name) as workbook:
            first_sheet.to_excel(workbook, sheet_name="first", index=False)
            table.to_excel(workbook, sheet_name="second", index=False)
    assert read_gene_sets(tmp_path / "one.xlsx") == GENE_SETS
    with pytest.raises(ValueError, match="the sheets 'first', 'second'"):
        read_gene_sets(tmp_path / "two.xlsx")


def test_panglaodb_is_filtered_by_species_and_tissue(real_data):
    path = real_data / "markers/PanglaoDB_markers_27_Mar_2020.tsv"
    table = pd.read_csv(path, sep="\t")
    table = table[table["species"].str.contains("Hs") & table["organ"].isin(["Blood", "Liver"])]
    expected = {name: list(genes.unique()) for name, genes in table.groupby("cell type")["official gene symbol"]}
    assert read_gene_sets(path, species="human", tissue=["blood", "Liver"]) == expected
    with pytest.raises(ValueError, match=r"no tissue 'lung', only .*'lungs'"):
        read_gene_sets(path, tissue="lung")


def test_sctype_negative_markers_are_excluded(real_data):
    pytest.importorskip("openpyxl")
    sets = read_gene_sets(real_data / "markers/ScTypeDB_full.xlsx", tissue="Immune system")
    assert len(sets) == 34
    assert "CD2" in sets["Naive CD8+ T cells"]
    assert "CD95" not in sets["Naive CD8+ T cells"]


def test_published_wide_tables_yield_one_set_per_column(real_data, subtests):
    for name in ["SCINA_example_signatures.csv", "xCell_blood_wide.csv"]:
        with subtests.test(name=name):
            expected = {
                cell_type: genes.dropna().tolist()
                for cell_type, genes in pd.read_csv(real_data / "markers" / name).items()
            }
            assert read_gene_sets(real_data / "markers" / name) == expected


@pytest.mark.parametrize(
    ("descriptions", "is_informative"),
    [
        (["reproduction", "cell cycle"], True),
        (["na", "na"], False),
        (["xCell"] * 2, False),
        (["http://a", "http://b"], False),
    ],
)
def test_gmt_descriptions_are_returned_only_if_informative(tmp_path, descriptions, is_informative):
    descriptions_by_term = dict(zip(["GO:0000003", "GO:0007049"], descriptions, strict=True))
    (tmp_path / "sets.gmt").write_text(
        "".join(f"{name}\t{text}\tCDK1\tPCNA\n" for name, text in descriptions_by_term.items())
    )
    assert read_descriptions(tmp_path / "sets.gmt") == (descriptions_by_term if is_informative else {})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"T,CD3E\nT,CD3D\nT,CD2\nB,CD19\nB,MS4A1\n", r"Name the columns with columns=\(set, genes\)"),
        ("a.csv", b"cluster,cell_type,gene\n1,T,CD3E\n", "'cluster', 'cell_type' could name the sets.*columns="),
        ("a.csv", b"cell_type,gene\nCD3E,T,CD3E\n", "two headers over three columns"),
        ("a.txt", b"T: CD3E, CD3D\nB: MS4A1, CD19\n", "'T: CD3E' does not look like"),
        ("a.csv", b"T cell,CD3E,CD3D\nB cell,MS4A1,CD19\nNK,NKG7\n", "'T cell' does not look like"),
        ("a.txt", b"cell_type gene\nT CD3E\nB CD19\n", "'cell_type gene' does not look like"),
        ("a.csv", b"cell_type,gene\nT,CD3E\n,CD3D\n", "line 3: 'CD3D' belongs to no set"),
        ("a.csv", b"na\xefve,B\nCD3E,CD19\n", "not UTF-8"),
        ("a.gmt", b"T\t\tCD3E\nB CD19\n", "line 2: a GMT line"),
        ("a.csv", b'cell_type,gene\nT,"CD3E\nB,CD19\n', "line 2: a quotation mark is unbalanced"),
        ("a.xlsx", b"", "not an Excel workbook"),
        ("a.csv", b"", "contains no genes"),
    ],
)
def test_ambiguous_or_malformed_file_raises_value_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_gene_sets(tmp_path / name)
