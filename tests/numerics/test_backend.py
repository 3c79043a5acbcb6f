"""The backend's primitives, against NumPy and scipy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from scmingle._backend import find_nearest_neighbors, matmul, sum_groups, transpose_matmul
from scmingle._backend.blocks import MemoryBlocks
from scmingle._backend.hashing import hash_rows
from scmingle._backend.numba.remap import remap_columns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def counts(rng):
    return sp.csr_matrix(rng.poisson(0.3, (40, 90)).astype(np.float32))


def compute_documented_hash(keys):
    products = [key * 0x9E3779B97F4A7C15 % 2**64 for key in keys]
    return sum(product ^ (product >> 29) for product in products) % 2**64


@pytest.mark.parametrize("n_columns", [3, 16, 40])
def test_sparse_products_match_dense_products(counts, rng, n_columns):
    by_feature = rng.normal(size=(90, n_columns))
    by_cell = rng.normal(size=(40, n_columns))
    blocks = MemoryBlocks(counts)
    np.testing.assert_allclose(matmul(blocks, by_feature), counts.toarray() @ by_feature, atol=1e-4)
    np.testing.assert_allclose(transpose_matmul(blocks, by_cell), counts.toarray().T @ by_cell, atol=1e-4)


@pytest.mark.parametrize("n_columns", [3, 32])
def test_tiled_products_match_scipy_for_any_thread_count(rng, n_columns):
    counts = sp.random(700, 30_000, 0.06, "csr", np.float32, rng)
    counts = sp.vstack([counts, sp.csr_matrix((2, 30_000), dtype=np.float32)], "csr")
    by_feature, by_cell = (rng.random((size, n_columns), np.float32) for size in counts.shape[::-1])
    np.testing.assert_allclose(matmul(MemoryBlocks(counts, 2), by_feature), counts @ by_feature, rtol=1e-4)
    serial, threaded = (transpose_matmul(MemoryBlocks(counts, n_jobs), by_cell) for n_jobs in (1, 3))
    np.testing.assert_array_equal(serial, threaded)
    np.testing.assert_allclose(serial, counts.T @ by_cell, rtol=1e-4)


def test_remap_columns_applies_mapping_weights(counts, rng):
    mapping = sp.random(90, 25, 0.1, "csr", np.float32, rng)
    expected = counts.toarray() @ mapping.toarray()
    np.testing.assert_allclose(remap_columns(counts, mapping).toarray(), expected, rtol=1e-5)


def test_group_sums_match_dense_sums(counts, rng):
    groups = rng.integers(-1, 3, 40)
    expected = np.column_stack([counts.toarray()[groups == group].sum(axis=0) for group in range(4)])
    np.testing.assert_array_equal(sum_groups(counts, groups, 4), expected)


def test_binary_row_hashes_match_file_format_specification():
    hashes = hash_rows(sp.csr_matrix([[1.0, 0, 5], [0, 0, 0]]), True).view(np.uint64)
    assert hashes.tolist() == [compute_documented_hash([1, 3]), 0]


def test_row_hashes_distinguish_counts_with_equal_sparsity_pattern(rng):
    panel = sp.csr_matrix(1 + rng.poisson(20, (5000, 12)).astype(np.float32))
    hashes = hash_rows(panel, False).view(np.uint64)
    assert len(set(hashes)) == 5000
    keys = [gene + 1 + (int(count) << 32) for gene, count in enumerate(panel[0].data)]
    assert int(hashes[0]) == compute_documented_hash(keys)


@pytest.mark.parametrize(("n_points", "k"), [(700, 6), (3, 5)])
def test_nearest_neighbors_match_full_distance_matrix(rng, n_points, k):
    queries = rng.normal(size=(50, 7))
    points = rng.normal(size=(n_points, 7))
    indices, squared_distances = find_nearest_neighbors(queries, points, k, 2)
    expected = cdist(queries, points, "sqeuclidean")
    np.testing.assert_array_equal(indices, expected.argsort(axis=1)[:, :k])
    np.testing.assert_allclose(squared_distances, np.sort(expected, axis=1)[:, :k], rtol=1e-4)
