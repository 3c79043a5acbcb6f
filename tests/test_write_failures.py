"""A full disk, a signal or a concurrent run leaves existing files unchanged."""

import errno
import os
import signal
import subprocess
import sys

import anndata
import jobs
import mudata
import pytest

import scmingle as sm
from scmingle._io.datasets import write_data
from scmingle._io.writing import DeferredErrorFile
from scmingle.cli import main
from scmingle.cli._output import stage_outputs

TOPICS_ARGUMENTS = ["topics", "genes.h5ad", "--n-topics", "3", "--out", "out", "--overwrite"]

SAVE_REFERENCE_SCRIPT = """
import resource, sys
import scmingle as sm

reference = sm.Reference.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
reference.save(sys.argv[1])
"""

# The 100,000 cell names overflow HDF5's metadata cache, so that it reads back what it wrote after the error.
FILE_SIZE_LIMITS_SCRIPT = """
import pathlib, resource, sys
import anndata, mudata, numpy as np, scipy.sparse as sp
from scmingle._io.datasets import write_data
from scmingle._io.writing import write_atomically

small, large = (anndata.AnnData(sp.random(n_cells, 20, 0.1, "csr", rng=0)) for n_cells in (100, 100_000))
large.obs_names = [f"{index:080}" for index in range(large.n_obs)]
hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
path = pathlib.Path(sys.argv[1])
for data in (small, large, mudata.MuData({"rna": small})):
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
    write_data(data, path)
    content = path.read_bytes()
    for limit in np.linspace(0, len(content) - 1, 6, dtype=int):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard_limit))
        try:
            with write_atomically(path) as temporary_path:
                write_data(data, temporary_path)
        except OSError as error:
            print(error.errno, path.read_bytes() == content)
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs.make_rna().write_h5ad("genes.h5ad")
    return tmp_path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def run_script(script, path):
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)


def test_output_that_is_an_input_file_is_not_overwritten(working_directory, capsys):
    (working_directory / "genes.h5ad").rename("topics.h5ad")
    (working_directory / "link.h5ad").symlink_to("topics.h5ad")
    original_files = read_files(working_directory)
    assert main(["topics", "link.h5ad", "--out", ".", "--overwrite"]) == 1
    assert "would replace the input" in capsys.readouterr().err
    assert read_files(working_directory) == original_files


def test_concurrent_run_on_locked_directory_exits_with_status_1(working_directory, capsys):
    with stage_outputs(working_directory / "out", [], False):
        assert main(TOPICS_ARGUMENTS) == 1
    assert "Another run is writing" in capsys.readouterr().err
    assert main(TOPICS_ARGUMENTS) == 0


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_hdf5_write_exits_and_preserves_previous_results(working_directory, monkeypatch, signal_number):
    assert main(TOPICS_ARGUMENTS) == 0
    original_files = read_files(working_directory / "out")
    pending_signals = [signal_number]
    original_write = DeferredErrorFile.write

    def send_signal_and_write(file, data):
        try:
            if pending_signals:
                os.kill(os.getpid(), pending_signals.pop())
        except BaseException:  # h5py's finalizers suppress exceptions in the same way.
            pass
        return original_write(file, data)

    monkeypatch.setattr(DeferredErrorFile, "write", send_signal_and_write)
    # A shell's background job starts with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        status = main([*TOPICS_ARGUMENTS, "--n-clusters", "2"])
    except SystemExit as error:
        status = error.code
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert status == 128 + signal_number
    assert read_files(working_directory / "out") == original_files


def test_file_size_limit_raises_os_error_at_any_offset_without_crash(tmp_path):
    process = run_script(FILE_SIZE_LIMITS_SCRIPT, tmp_path / "data.h5")
    assert process.returncode == 0
    assert "Exception ignored" not in process.stderr
    assert process.stdout.splitlines() == [f"{errno.EFBIG} True"] * 18
    assert list(read_files(tmp_path)) == ["data.h5"]


def test_file_size_limit_during_reference_save_preserves_existing_file(tmp_path):
    path = tmp_path / "reference.h5ad"
    sm.tl.fit_reference(jobs.make_reference(), "cell_type").save(path)
    original_files = read_files(tmp_path)
    process = run_script(SAVE_REFERENCE_SCRIPT, path)
    assert process.returncode == 1
    assert f"OSError: [Errno {errno.EFBIG}] Could not write reference.h5ad: File too large." in process.stderr
    assert read_files(tmp_path) == original_files


def test_serialization_error_is_not_reported_as_os_error(tmp_path):
    adata = jobs.make_rna()
    adata.obsm["a/b"] = adata.X[:, :2]
    with pytest.raises(ValueError, match="Forward slashes"):
        write_data(adata, tmp_path / "data.h5ad")


def test_write_data_round_trips_h5ad_and_h5mu(tmp_path):
    adata = jobs.make_rna()
    adata.raw = adata.copy()
    write_data(adata, tmp_path / "data.h5ad")
    write_data(mudata.MuData({"rna": adata}), tmp_path / "data.h5mu")
    assert (tmp_path / "data.h5mu").read_bytes().startswith(b"MuData")
    for loaded in (anndata.read_h5ad(tmp_path / "data.h5ad"), mudata.read_h5mu(tmp_path / "data.h5mu")["rna"]):
        assert (loaded.X != adata.X).nnz == (loaded.raw.X != adata.X).nnz == 0
        assert loaded.obs.to_dict() == adata.obs.to_dict()
