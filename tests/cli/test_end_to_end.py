"""Saved references, liftover, cluster votes, specific peaks and reports, from the command line and from Python."""

import json
from html.parser import HTMLParser
from pathlib import Path

import anndata
import mudata
import pandas as pd
import pytest

import scmingle as sm
from scmingle.cli import main

SCRIPT_LABEL = "<script>alert('&')</script>"


@pytest.fixture(autouse=True)
def adata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = sm.datasets.simulate_peaks(n_types=3)
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"type 1": SCRIPT_LABEL, "type 2": "=1+1"})
    for start, name in enumerate(["query", "first", "second"]):
        adata[start::3].copy().write_h5ad(f"{name}.h5ad")
    return adata


def run_cli(command):
    return main(command.split())


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.links = []
        self.texts = []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def read_summary():
    return json.loads(Path("out/summary.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)


def test_reference_update_matches_python_and_does_not_overwrite_input(adata, capsys):
    assert run_cli("reference first.h5ad --label-key cell_type --out one") == 0
    assert run_cli("reference second.h5ad --update one/reference.h5ad --out two") == 0
    expected = sm.tl.fit_reference(adata[1::3], "cell_type").update(adata[2::3])
    pd.testing.assert_series_equal(sm.Reference.load("two/reference.h5ad").n_cells, expected.n_cells)
    assert pd.read_csv("two/types.csv")["n_cells"].tolist() == expected.n_cells.tolist()
    assert run_cli("reference second.h5ad --update one/reference.h5ad --out one --overwrite") == 1
    assert run_cli("reference first.h5ad --out three") == 1
    assert "--label-key" in capsys.readouterr().err


def test_annotate_with_liftover_votes_and_specific_peaks_matches_python(adata):
    query = anndata.read_h5ad("query.h5ad")
    coordinates = query.var_names.str.extract(r"(.*):(\d+)-(\d+)").to_numpy()
    query.var_names = [f"{chrom}:{int(start) + 70_700}-{int(end) + 70_700}" for chrom, start, end in coordinates]
    query.write_h5ad("query.h5ad")
    chain_template = "chain 1 {0} 9000000 + 70700 8070700 {0} 9000000 + 0 8000000 {1}\n8000000\n\n"
    Path("shift.chain").write_text("".join(chain_template.format(f"chr{index}", index) for index in range(1, 20)))
    command = "annotate query.h5ad first.h5ad --label-key cell_type --chain shift.chain --out out --overwrite"
    Path("out/specific_peaks").mkdir(parents=True)
    Path("out/specific_peaks.csv").write_text("cell_type,peak\nstale/type,chr1:1-2\n")
    for name in ("stale_type.bed", "user_file.bed"):
        Path("out/specific_peaks", name).touch()
    assert run_cli(f"{command} --groupby cell_type --batch-key batch --n-peaks 10") == 0

    expected = sm.tl.annotate(adata[::3], adata[1::3], "cell_type", batch_key="batch", copy=True)
    sm.tl.specific_peaks(expected, adata[1::3], "cell_type", 10)
    assert pd.read_csv("out/specific_peaks.csv")["peak"].tolist() == sm.get.specific_peaks(expected)["peak"].tolist()
    assert pd.read_csv("out/calls.csv")["mingle_vote"].str.lstrip("'").tolist() == query.obs["cell_type"].tolist()
    bed_names = {path.name for path in sm.get.write_peak_beds(expected, "beds").values()}
    assert {path.name for path in Path("out/specific_peaks").iterdir()} == bed_names | {"user_file.bed"}
    assert [row["n_peaks"] for row in read_summary()["top_peaks"]] == [10] * 3


@pytest.mark.filterwarnings("default:3 of 200 cells")
def test_annotation_report_escapes_labels_and_matches_python_report():
    query = anndata.read_h5ad("query.h5ad")
    query.X.data[: query.X.indptr[3]] = 0
    query.write_h5ad("query.h5ad")
    assert run_cli("annotate query.h5ad first.h5ad --label-key cell_type --specific-peaks --out out") == 0
    page = ParsedPage("out/report.html")
    result = anndata.read_h5ad("out/annotated.h5ad")
    assert SCRIPT_LABEL in page.texts
    assert "script" not in page.tags
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 4
    (warning,) = read_summary()["warnings"]
    assert page.texts.index(warning) < page.texts.index("Predicted types") < page.texts.index("Versions")
    assert warning.startswith("3 of 200 cells have no counts")
    assert (read_summary()["status"], read_summary()["n_empty"]) == ("good", 3)
    group_sizes = {row["cell_type"]: row["n_cells"] for row in read_summary()["groups"]}
    assert group_sizes == result.obs["mingle"].value_counts().to_dict()

    report_path = sm.pl.report(mudata.MuData({"atac": result}), "page.html")
    assert report_path.read_bytes() == Path("out/report.html").read_bytes()
    with pytest.raises(FileExistsError):
        sm.pl.report(result, "page.html")


@pytest.mark.filterwarnings("default:About .* match no type")
def test_unrelated_reference_yields_poor_status():
    unrelated = sm.datasets.simulate_peaks(n_types=3, rng=1)
    unrelated.var_names = anndata.read_h5ad("query.h5ad").var_names
    unrelated.write_h5ad("other.h5ad")
    assert run_cli("annotate query.h5ad other.h5ad --label-key cell_type --out out") == 0
    assert read_summary()["status"] == "poor"


def test_topics_report_lists_clusters_and_omits_local_paths(tmp_path):
    genes = sm.datasets.simulate_rna(300, n_genes=500, n_types=3, de_strength=1)
    genes.write_h5ad("genes.h5ad")
    pd.DataFrame({SCRIPT_LABEL: genes.var_names[genes.varm["fold_change"][:, 0] > 1.3]}).to_csv(
        "markers.csv", index=False
    )
    assert run_cli(f"topics genes.h5ad --n-topics 3 --markers {tmp_path}/markers.csv --columns wide --out out") == 0
    result = anndata.read_h5ad("out/topics.h5ad")
    clusters = pd.DataFrame(read_summary()["clusters"]).set_index("cluster")
    assert clusters["n_cells"].to_dict() == result.obs["kmedoids"].value_counts().to_dict()
    assert sorted(clusters["marker_type"]) == [SCRIPT_LABEL, "unassigned", "unassigned"]
    proportions = sm.get.functions(result).groupby(result.obs["kmedoids"], observed=True).mean()
    assert clusters["leading_topic"].to_dict() == proportions.idxmax(axis=1).to_dict()
    assert read_summary()["topics"][0]["top_genes"][0] == sm.get.representative_genes(result)["gene"][0]
    text = sm.pl.report(result, "page.html").read_text(encoding="utf-8")
    assert text == Path("out/report.html").read_text(encoding="utf-8")
    assert tmp_path.name not in text

    sm.tl.lda_topics(result, 4)
    assert "Clusters" not in ParsedPage(sm.pl.report(result, "refitted.html")).texts
