"""Both workflows on the worker processes of a ``dask.distributed`` cluster."""

import os

import numpy as np
import pytest
from distributed import Client, LocalCluster
from forms import make_lazy_h5ad, replace_matrix, to_dask_array

import scmingle as sm
from scmingle._data.counts import read_counts

# sample_size is below the number of cells, so that the fit makes its passes on the workers.
TOPIC_OPTIONS = {"n_topics": 5, "sample_size": 1000}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rna():
    return sm.datasets.simulate_rna(4000, n_genes=300)


def test_kernels_run_on_workers_without_transferring_counts(client, rna, tmp_path):
    def count_transferred_bytes():
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    blocks = read_counts(make_lazy_h5ad(rna, tmp_path), "genes").blocks
    initial_bytes = count_transferred_bytes()
    process_ids, total = blocks.map_and_reduce(lambda block: (np.array([os.getpid()]), block.counts.sum(dtype=float)))
    assert total == rna.X.sum(dtype=float)
    assert set(process_ids) <= set(client.run(os.getpid).values())
    assert count_transferred_bytes() - initial_bytes < 0.05 * rna.X.data.nbytes


def test_distributed_topics_match_in_memory_topics(client, rna, tmp_path):
    expected = sm.tl.lda_topics(rna, copy=True, **TOPIC_OPTIONS)
    lazy = make_lazy_h5ad(rna, tmp_path)
    sm.tl.lda_topics(lazy, **TOPIC_OPTIONS)
    np.testing.assert_allclose(lazy.obsm["X_lda"], expected.obsm["X_lda"], atol=2e-3)
    for data in (lazy, expected):
        sm.tl.lda_project(data, expected, key_added="projected")
    np.testing.assert_allclose(lazy.obsm["X_projected"], expected.obsm["X_projected"], atol=1e-5)


def test_distributed_annotation_matches_in_memory_annotation(client):
    peaks = sm.datasets.simulate_peaks()
    reference = peaks[peaks.obs["batch"] == "batch 1"].copy()
    query = peaks[peaks.obs["batch"] == "batch 2"].copy()
    dask_reference = replace_matrix(reference, to_dask_array(reference.X, 100))
    dask_query = replace_matrix(query, to_dask_array(query.X, 100))
    for datasets in ((query, reference), (dask_query, dask_reference)):
        sm.tl.annotate(*datasets, "cell_type")
        sm.tl.specific_peaks(*datasets, "cell_type", n_peaks=50)
    assert dask_query.obs["mingle"].equals(query.obs["mingle"])
    np.testing.assert_allclose(dask_query.obsm["mingle_proba"], query.obsm["mingle_proba"], atol=0.01)
    np.testing.assert_allclose(dask_query.varm["mingle_importance"], query.varm["mingle_importance"], atol=0.01)


def test_worker_failure_during_fit_does_not_change_result(client, rna, tmp_path):
    read_log = tmp_path / "reads"
    exit_marker = tmp_path / "exited"

    def read_chunk_or_exit(chunk):
        with read_log.open("a") as log:
            log.write(".")
        if read_log.stat().st_size > 14 and not exit_marker.exists():  # During the fourth pass over four chunks.
            exit_marker.touch()
            os._exit(1)
        return chunk

    matrix = to_dask_array(rna.X, 1000)
    expected = replace_matrix(rna, matrix)
    actual = replace_matrix(rna, matrix.map_blocks(read_chunk_or_exit, meta=rna.X[:0]))
    for data in (expected, actual):
        sm.tl.lda_topics(data, **TOPIC_OPTIONS)
    assert exit_marker.exists()
    np.testing.assert_array_equal(actual.obsm["X_lda"], expected.obsm["X_lda"])
    np.testing.assert_array_equal(actual.varm["lda"], expected.varm["lda"])
