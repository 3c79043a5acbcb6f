"""The command matches the Python functions for every input format, and reports each error on one line."""

import gzip
import signal
import subprocess
import sys
from pathlib import Path

import anndata
import jobs
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from forms import write_zarr
from multiome import simulate_tissue

import scmingle as sm
from scmingle._io.datasets import read_data
from scmingle.cli import main

TOPICS_COMMAND = "topics genes.h5ad --n-topics 3 --n-clusters 3 --out out"
ANNOTATE_COMMAND = "annotate query.h5ad reference.h5ad --out out"


@pytest.fixture(autouse=True)
def _input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs.make_rna().write_h5ad("genes.h5ad")
    jobs.make_query().write_h5ad("query.h5ad")
    jobs.make_reference().write_h5ad("reference.h5ad")


def run_cli(command):
    return main(command.split())


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_demo_recovers_simulated_labels(capsys):
    assert run_cli("demo") == 0
    assert "simulated" in capsys.readouterr().out
    scores = pd.read_csv("scmingle-demo/scores.csv", index_col="score")["value"]
    assert scores[["macro_f1", "hidden cells called Novel", "adjusted Rand index"]].min() > 0.9
    cells = anndata.read_h5ad("scmingle-demo/annotated.h5ad").obs.astype(str).query("cell_type != 'type 7'")
    assert scores["accuracy"] == pytest.approx(np.mean(cells["mingle"] == cells["cell_type"]))


@pytest.mark.parametrize("reference", ["reference.h5ad --label-key cell_type", "saved.h5ad"])
def test_annotate_output_matches_python_predictions(reference):
    jobs.get_fitted_reference().save("saved.h5ad")
    assert run_cli(f"annotate query.h5ad {reference} --out out") == 0
    assert set(read_outputs()) == {
        "annotated.h5ad",
        "calls.csv",
        "confidence.png",
        "novelty.png",
        "report.html",
        "summary.json",
    }
    expected = sm.tl.annotate(jobs.make_query(), jobs.get_fitted_reference(), copy=True).obs
    for predictions in (pd.read_csv("out/calls.csv", index_col="cell"), anndata.read_h5ad("out/annotated.h5ad").obs):
        assert predictions["mingle"].to_dict() == expected["mingle"].to_dict()
        np.testing.assert_allclose(predictions["mingle_confidence"], expected["mingle_confidence"], atol=1e-3)


def test_annotate_with_rna_reference_recovers_cell_types():
    multiome = simulate_tissue()
    multiome.atac.write_h5ad("atac.h5ad")
    multiome.rna.write_h5ad("rna.h5ad")
    multiome.write_genes("genes.tsv")
    assert run_cli("annotate atac.h5ad rna.h5ad --label-key cell_type --genes genes.tsv --out out") == 0
    assert np.mean(pd.read_csv("out/calls.csv")["mingle_group"].to_numpy() == multiome.atac.obs["cell_type"]) > 0.97


def test_topics_annotates_clusters_of_modality_and_escapes_formulas():
    genes = sm.datasets.simulate_rna(90, n_genes=1500, n_types=3, de_strength=0.7)
    mudata.MuData({"atac": jobs.make_query(), "rna": genes}).write("both.h5mu")
    means = genes.to_df().groupby(genes.obs["cell_type"], observed=True).mean().T + 1
    names = {"type 1": "=1+1", "type 2": "β/cell", "type 3": "T"}
    markers = {name: (means[label] / means.sum(axis=1)).nlargest(30).index for label, name in names.items()}
    pd.DataFrame(markers).to_csv("markers.csv", index=False)

    assert run_cli("topics both.h5mu --n-topics 3 --n-clusters 3 --markers markers.csv --out out") == 0
    predictions = pd.read_csv("out/calls.csv")
    expected = genes.obs["cell_type"].map(names).tolist()
    assert predictions["marker_type"].tolist() == [name.replace("=", "'=") for name in expected]
    assert mudata.read_h5mu("out/topics.h5mu").mod["rna"].obs["marker_type"].tolist() == expected
    np.testing.assert_allclose(predictions[["PF1", "PF2", "PF3"]], jobs.run_lda_topics(genes), atol=1e-5)


def write_10x_directory(adata):
    Path("matrix").mkdir()
    with gzip.open("matrix/matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, adata.X.T)
    features = pd.DataFrame({"id": "ID" + adata.var_names, "name": adata.var_names, "type": "Gene Expression"})
    features.to_csv("matrix/features.tsv.gz", sep="\t", header=False, index=False)
    adata.obs[[]].to_csv("matrix/barcodes.tsv.gz", header=False)
    return Path("matrix")


@pytest.mark.parametrize(
    "write_dataset", [write_10x_directory, lambda adata: write_zarr(adata, Path("a.zarr"))], ids=["10x", "zarr"]
)
def test_directory_formats_yield_same_topics(write_dataset):
    assert run_cli(TOPICS_COMMAND.replace("genes.h5ad", str(write_dataset(jobs.make_rna())))) == 0
    np.testing.assert_allclose(anndata.read_h5ad("out/topics.h5ad").obsm["X_lda"], jobs.get_topic_fit().obsm["X_lda"])


def test_cell_ranger_peak_directory_matches_h5_file(real_data):
    tenx_directory = real_data / "genome" / "tenx" / "multiome_pbmc"
    directory_data = read_data(tenx_directory / "filtered_peak_bc_matrix")
    h5_data = read_data(tenx_directory / "filtered_peak_bc_matrix.h5")
    assert directory_data.to_df().to_dict() == h5_data.to_df().to_dict()
    assert set(read_data(tenx_directory / "filtered_feature_bc_matrix.h5").var["feature_types"]) == {
        "Gene Expression",
        "Peaks",
    }


def test_results_are_replaced_only_by_successful_run_with_overwrite(capsys):
    assert run_cli(TOPICS_COMMAND) == 0
    original_outputs = read_outputs()
    assert run_cli(f"{TOPICS_COMMAND} --n-clusters 2") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run_cli(f"{TOPICS_COMMAND} --n-clusters 1000 --overwrite") == 1
    assert read_outputs() == original_outputs
    assert run_cli(f"{TOPICS_COMMAND} --n-clusters 2 --overwrite") == 0
    assert pd.read_csv("out/calls.csv")["kmedoids"].nunique() == 2


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("topics missing.h5ad --out out", "no file missing.h5ad"),
        ("topics notes.txt --out out", "not an .h5ad"),
        ("topics truncated.h5ad --out out", "Could not read truncated.h5ad"),
        ("topics . --out out", "Could not read ."),
        ("topics log1p.h5ad --out out", "pass --layer 'counts'"),
        ("topics genes.h5ad --out notes.txt", "notes.txt"),
        (f"{TOPICS_COMMAND} --mod rna", "not a MuData"),
        (f"{TOPICS_COMMAND} --markers missing.csv", "missing.csv"),
        (f"{TOPICS_COMMAND} --species mouse", "--markers"),
        (f"{TOPICS_COMMAND} --n-jobs 0", "positive"),
        (ANNOTATE_COMMAND, "--label-key"),
        (f"{ANNOTATE_COMMAND} --label-key celltype", "'cell_type'"),
        (f"{ANNOTATE_COMMAND} --label-key cell_type --device abacus", "abacus"),
    ],
)
def test_user_error_prints_one_line_and_creates_no_output(command, expected_message, capsys):
    Path("notes.txt").write_text("no counts")
    Path("truncated.h5ad").write_bytes(Path("genes.h5ad").read_bytes()[:3000])
    anndata.AnnData(jobs.make_rna().X.log1p(), layers={"counts": jobs.make_rna().X}).write_h5ad("log1p.h5ad")
    assert run_cli(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("scmingle: error: ")
    assert expected_message in line
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "command", ["", "topics genes.h5ad", f"{TOPICS_COMMAND} --n-topics many", f"{TOPICS_COMMAND} --rng -1"]
)
def test_invalid_option_prints_one_line_and_exits_with_status_2(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_cli(command)
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_missing_extra_prints_install_command(monkeypatch, capsys):
    write_zarr(jobs.make_rna(), "genes.zarr")
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert run_cli("topics genes.zarr --out out") == 1
    assert "pip install '.[dask]'" in capsys.readouterr().err


SIGNAL_DURING_WRITE_SCRIPT = """
import signal, sys, anndata, scmingle.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
anndata.io.write_elem = lambda *_, **__: signal.raise_signal({signal_number})
sys.exit(scmingle.cli.main())
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_signal_exits_without_traceback_or_output(signal_number):
    script = SIGNAL_DURING_WRITE_SCRIPT.format(signal_number=int(signal_number))
    result = subprocess.run([sys.executable, "-c", script, *TOPICS_COMMAND.split()], capture_output=True, text=True)
    assert result.returncode == 128 + signal_number
    assert "Traceback" not in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("prefix", "features", "n_columns", "suffix"),
    [("", "features", 3, ""), ("GSM1_a_", "genes", 2, ".gz"), ("", "features", 2, ".gz")],
)
def test_matrix_directory_layouts_yield_same_data(prefix, features, n_columns, suffix):
    adata = jobs.make_rna()
    directory = Path("sample")
    directory.mkdir()
    with (gzip.open if suffix else open)(directory / f"{prefix}matrix.mtx{suffix}", "wb") as handle:
        scipy.io.mmwrite(handle, adata.X.T)
    table = pd.DataFrame({"id": "ID" + adata.var_names, "name": adata.var_names, "type": "Gene Expression"})
    for name, rows in {features: table.iloc[:, :n_columns], "barcodes": pd.Series(adata.obs_names)}.items():
        rows.to_csv(directory / f"{prefix}{name}.tsv{suffix}", sep="\t", header=False, index=False)
    loaded = read_data(directory)
    assert loaded.obs_names.tolist() == adata.obs_names.tolist()
    assert loaded.var_names.tolist() == adata.var_names.tolist()
    assert (loaded.X != adata.X).nnz == 0
    (directory / "GSM2_matrix.mtx").touch()
    with pytest.raises(ValueError, match=r"one sample's matrix\.mtx"):
        read_data(directory)
