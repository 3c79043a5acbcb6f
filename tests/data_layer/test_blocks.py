"""Row blocks of every matrix format."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from forms import MATRIX_FORMATS, make_noncanonical_csr, replace_matrix, to_dask_array
from hypothesis import given
from hypothesis import strategies as st

import scmingle as sm
from scmingle._backend import blocks as backend_blocks
from scmingle._backend.csr import build_column_map
from scmingle._backend.numba.remap import remap_columns
from scmingle._data import matrices, matrix_blocks
from scmingle._data.counts import read_counts
from scmingle._runtime.threads import get_thread_count, map_in_threads


@pytest.fixture(scope="module")
def rna():
    adata = sm.datasets.simulate_rna(200, n_genes=150)
    adata.X.data = np.minimum(adata.X.data, 255)
    return adata


@pytest.fixture(autouse=True)
def _small_block_size(monkeypatch):
    monkeypatch.setattr(backend_blocks, "_MAX_BLOCK_NNZ", 3000)


def compute_weighted_sums(block, weights, scale):
    cell_indices = block.start + np.arange(block.counts.shape[0])
    return (block.counts, cell_indices), (scale * (block.counts.T @ weights), len(cell_indices))


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
def test_every_matrix_format_yields_identical_rows(rna, matrix_format, tmp_path):
    counts = read_counts(MATRIX_FORMATS[matrix_format](rna, tmp_path), "genes", n_jobs=2)
    weights = np.linspace(0, 1, 200)
    expected = rna[:, counts.features.names].X.toarray()
    (rows, cell_indices), (sums, n_cells) = counts.blocks.map_and_reduce(compute_weighted_sums, 2, by_row=[weights])
    np.testing.assert_array_equal(rows.toarray(), expected)
    np.testing.assert_allclose(sums, 2 * weights @ expected)
    assert cell_indices.tolist() == list(range(200))
    assert n_cells == 200
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(counts.blocks.take(np.array([3, 199])).toarray(), expected[[3, 199]])
    pair_sums = counts.blocks.map_features(build_column_map(np.arange(150) // 2, 75)).take(np.arange(200))
    np.testing.assert_array_equal(pair_sums.toarray(), expected[:, ::2] + expected[:, 1::2])


def test_to_modality_contains_every_cell(rna):
    modality = read_counts(rna, "genes").to_modality()
    assert modality.n_cells == rna.n_obs
    np.testing.assert_array_equal(modality.compute_statistics().nnz_per_cell, rna.X.getnnz(axis=1))


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(1, 200), st.sampled_from([0, 0.01, 0.3]))
def test_remap_columns_equals_sparse_matrix_product(seed, n_features, n_columns, density):
    rng = np.random.default_rng(seed)
    rows = sp.csr_matrix(rng.poisson(0.4, (5, n_features)).astype(np.float32))
    mapping = sp.csr_matrix(rng.random((n_features, n_columns)) < density, dtype=np.float32)
    actual = remap_columns(make_noncanonical_csr(rows), mapping)
    expected = (rows @ mapping).sorted_indices()
    for attribute in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(actual, attribute), getattr(expected, attribute))


def test_out_of_bounds_column_index_raises_value_error():
    rows = sp.eye(3, format="csr")
    rows.indices[1] = 10**9
    with pytest.raises(ValueError, match="corrupt"):
        remap_columns(rows, build_column_map(np.arange(3), 3))


@pytest.mark.parametrize("convert", [sp.csr_matrix, np.asarray, to_dask_array], ids=["sparse", "dense", "dask"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
@pytest.mark.parametrize("row", [0, 65])
def test_error_reports_first_invalid_value(rna, convert, value, row):
    dense = rna.X.toarray()
    dense[row, 7] = value
    dense[row + 1 :, 3] = value
    with pytest.raises(ValueError, match=f"row {row}, column 7 is {value}"):
        read_counts(replace_matrix(rna, convert(dense)), "genes").blocks.take(np.arange(1))


def test_matrix_above_cache_limit_is_not_cached(rna, monkeypatch, tmp_path):
    monkeypatch.setattr(matrix_blocks, "MAX_CACHED_NNZ", 1000)
    blocks = read_counts(MATRIX_FORMATS["backed csr"](rna, tmp_path), "genes").blocks
    assert blocks.read_block(0) is not blocks.read_block(0)
    assert blocks.take(np.arange(200)).sum() == rna.X.sum()


def test_backed_csc_above_cache_limit_raises_value_error(rna, monkeypatch, tmp_path):
    monkeypatch.setattr(matrices, "MAX_CACHED_NNZ", 1000)
    with pytest.raises(ValueError, match="Save it as CSR"):
        read_counts(MATRIX_FORMATS["backed csc"](rna, tmp_path), "genes")


@pytest.mark.parametrize("n_jobs", [0, -2, 1.5, "all"])
def test_invalid_n_jobs_raises_value_error(n_jobs):
    with pytest.raises(ValueError, match="positive integer"):
        get_thread_count(n_jobs)


def test_map_in_threads_preserves_order_when_tasks_finish_out_of_order():
    later_task_finished = threading.Event()

    def run_task(index):
        if index == 0:
            assert later_task_finished.wait(60)
        later_task_finished.set()
        return sum(map_in_threads(abs, [index] * 3, 2))

    assert list(map_in_threads(run_task, range(9), 2)) == list(range(0, 27, 3))
