import hashlib
import shutil
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata
import mudata
import pandas as pd
import pytest

import scmingle as sm
from scmingle.datasets import _download

PUBLIC_BASE_URL = _download.BASE_URL


@pytest.fixture
def server_directory(tmp_path, monkeypatch):
    """The document root of a loopback HTTP server that replaces the download host."""
    directory = tmp_path / "server"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(_download, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SCMINGLE_CACHE", str(tmp_path / "cache"))
        yield directory
        server.shutdown()


@pytest.fixture
def stub_file(server_directory, monkeypatch):
    """A small file on the server, registered with its checksum as the file of pbmc_facs."""
    server_directory.mkdir()
    path = server_directory / "pbmc_facs.RData"
    path.write_bytes(b"cells")
    source = _download.RemoteSource("", {path.name: hashlib.sha256(b"cells").hexdigest()})
    monkeypatch.setitem(_download.SOURCES, "pbmc_facs", source)
    return path


@pytest.fixture
def local_mirror(server_directory, real_data):
    """Copies of all published files on the server."""
    for dataset, source in _download.SOURCES.items():
        mirror_directory = server_directory / source.directory
        mirror_directory.mkdir(parents=True, exist_ok=True)
        data_directory = real_data / ("genome/genes" if dataset.startswith("gene_starts") else "upstream")
        for file_name in source.checksums:
            shutil.copyfile(data_directory / file_name, mirror_directory / file_name)


def assert_datasets_equal(actual, expected):
    assert (actual.X != expected.X).nnz == 0
    assert actual.var_names.tolist() == expected.var_names.tolist()
    for column in expected.obs:
        assert actual.obs[column].tolist() == expected.obs[column].tolist()
    assert actual.uns["source"]["study"]


def test_urls_and_checksums_match_registry(real_data):
    registry = pd.read_csv(real_data / "upstream" / "REGISTRY.tsv", sep="\t")
    checksums_by_url = {
        PUBLIC_BASE_URL + source.directory + file_name: checksum
        for dataset, source in _download.SOURCES.items()
        if not dataset.startswith("gene_starts")
        for file_name, checksum in source.checksums.items()
    }
    assert checksums_by_url == dict(zip(registry["url"], registry["sha256"], strict=True))


def test_snare_cortex_matches_converted_file(local_mirror, real_data, tmp_path):
    mdata = sm.datasets.snare_cortex()
    for mod in ("rna", "atac"):
        assert_datasets_equal(mdata.mod[mod], mudata.read_h5ad(real_data / "atac" / "snare_cortex.h5mu", mod))
    assert mdata.obs["cell_type"].equals(mdata.mod["rna"].obs["cell_type"])
    mdata.write(tmp_path / "output.h5mu")


def test_buenrostro_hematopoiesis_matches_converted_file(local_mirror, real_data):
    expected = anndata.read_h5ad(real_data / "atac" / "buenrostro_bm0828.h5ad")
    assert_datasets_equal(sm.datasets.buenrostro_hematopoiesis(), expected)


def test_pbmc_facs_matches_converted_file(local_mirror, real_data, tmp_path):
    adata = sm.datasets.pbmc_facs()
    expected = anndata.read_h5ad(real_data / "rna" / "zheng_pbmc_facs.h5ad")
    assert_datasets_equal(adata, expected)
    assert adata.obs_names.tolist() == expected.obs_names.tolist()
    assert adata.var["ensembl_id"].tolist() == expected.var["ensembl_id"].tolist()
    adata.write_h5ad(tmp_path / "output.h5ad")


def test_gene_starts_returns_published_file_for_each_assembly_alias(local_mirror, real_data, subtests):
    for alias, assembly in {"hg38": "hg38", "GRCh37": "hg19", "MM10": "mm10", "mm9": "mm9"}.items():
        with subtests.test(alias=alias):
            expected_path = real_data / "genome" / "genes" / f"GREATv4.genes.{assembly}.tsv.gz"
            assert sm.datasets.gene_starts(alias).read_bytes() == expected_path.read_bytes()


def test_unsupported_assembly_raises_value_error_that_suggests_gtf():
    with pytest.raises(ValueError, match="For 'mm39', pass its GTF"):
        sm.datasets.gene_starts("mm39")


def test_cached_file_is_not_downloaded_again(stub_file, tmp_path):
    cache_directory = tmp_path / "custom_cache"
    paths = _download.fetch_files("pbmc_facs", cache_directory)
    stub_file.unlink()
    assert _download.fetch_files("pbmc_facs", cache_directory) == paths
    assert paths["pbmc_facs.RData"].parent == cache_directory / "pbmc_facs"


def test_connection_failure_raises_os_error_with_url_and_cache_directory(stub_file, tmp_path, monkeypatch):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setattr(_download, "BASE_URL", f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}/")
        with pytest.raises(OSError, match=r"pbmc_facs\.RData") as error:
            sm.datasets.pbmc_facs()
    assert str(tmp_path / "cache" / "pbmc_facs") in str(error.value)


def test_checksum_mismatch_raises_value_error_and_caches_nothing(stub_file, tmp_path):
    stub_file.write_text("modified content")
    with pytest.raises(ValueError, match="SHA256"):
        sm.datasets.pbmc_facs()
    assert not list((tmp_path / "cache").rglob("*.RData"))


def test_missing_extra_raises_error_with_install_command(stub_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[datasets\]'"):
        sm.datasets.pbmc_facs()
