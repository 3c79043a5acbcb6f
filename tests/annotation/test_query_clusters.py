"""The query's duplicates, clusters and lineages."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from scmingle._annotation.matching.query_clusters import QueryClusters
from scmingle._annotation.parameters import AnnotationParameters
from scmingle._backend.blocks import Block
from scmingle._stats.duplicates import compute_minhash_signatures, find_duplicates


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def convert_to_csr(is_open):
    return sp.csr_matrix(is_open, dtype=np.float32)


def test_exact_and_masked_duplicates_map_to_their_representatives(rng):
    is_open = rng.random((200, 5000)) < 0.05
    counts = np.vstack([is_open, is_open[:20], is_open[20:60] & (rng.random((40, 5000)) > 0.15)])
    representatives = find_duplicates(compute_minhash_signatures(Block(0, convert_to_csr(counts)), True))
    np.testing.assert_array_equal(representatives, [*range(200), *range(60)])


def test_embedding_without_signal_components_has_unit_norm(rng):
    counts = convert_to_csr(np.kron(np.eye(12), np.ones(30)))  # No two cells share a peak.
    clusters = QueryClusters.fit(counts, True, rng, 1, AnnotationParameters())
    np.testing.assert_array_equal(clusters.embedding, np.ones((12, 1)))


def test_cell_without_counts_has_no_cluster(rng):
    is_open = rng.random((50, 500)) < 0.2
    is_open[7] = False
    clusters = QueryClusters.fit(convert_to_csr(is_open), True, rng, 1, AnnotationParameters())
    np.testing.assert_array_equal(np.flatnonzero(clusters.predict(clusters.embedding, 1) < 0), [7])


def test_clusters_of_one_population_are_one_lineage(rng):
    populations = np.arange(600) % 3
    rates = rng.lognormal(-2.5, 0.8, (3, 2000))
    counts = convert_to_csr(rng.random((600, 2000)) < rates[populations])
    clusters = QueryClusters.fit(counts, True, rng, 1, AnnotationParameters())
    assert len(clusters.centroids) > 10
    assert adjusted_rand_score(populations, clusters.lineages[clusters.labels]) == 1
