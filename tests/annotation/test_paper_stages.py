"""The stages of the paper's recipe, against direct implementations of their formulas."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from scmingle._annotation.paper.contrastive import compute_contrastive_loss, sample_contrastive_pairs
from scmingle._annotation.paper.gcn import GCNConv, GraphNetwork, _convert_to_csr_tensor
from scmingle._annotation.paper.graph import build_cell_graph
from scmingle._annotation.paper.hulls import TypeHulls
from scmingle._annotation.paper.layers import SparseFeatures

CPU = torch.device("cpu")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_positives_have_the_same_label_and_negatives_a_different_one(rng):
    labels = rng.permutation([0] * 20 + [1] * 2 + [2])
    positives, negatives = sample_contrastive_pairs(labels, rng)
    assert (labels[positives] == labels).all()
    assert (labels[negatives] != labels).all()
    assert ((positives == np.arange(23)) == (labels == 2)).all()


def test_contrastive_loss_matches_the_published_formula(rng):
    positive, negative = rng.uniform(-1, 1, (2, 50))
    expected = -np.log((np.exp(positive) + np.exp(negative)).sum() / np.exp(negative).sum())
    assert compute_contrastive_loss(torch.tensor(positive), torch.tensor(negative)).item() == pytest.approx(expected)


def test_sparse_layer_matches_default_gcnconv_in_output_and_gradient(rng):
    embedding = rng.normal(size=(40, 5))
    features = sp.csr_matrix(rng.poisson(0.3, (40, 90)).astype(np.float32))
    has_edge = np.zeros((40, 40), bool)
    for n_cells in (25, 40):
        neighbors = cdist(embedding[:n_cells], embedding[:n_cells]).argsort(axis=1)[:, 1:4]
        has_edge[np.arange(n_cells)[:, None], neighbors] = True
    network = GraphNetwork([90, 4], rng)
    weight = network.layers[0].lin.weight
    default_layer = GCNConv(90, 4)
    default_layer.lin.weight.data = weight.detach().T.clone()

    expected = default_layer(torch.tensor(features.toarray()), torch.tensor(np.argwhere(has_edge | has_edge.T).T))
    adjacency = _convert_to_csr_tensor(build_cell_graph(embedding, 25, 3, 1).adjacency, CPU)
    actual = network(SparseFeatures(features, CPU), adjacency)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    (actual.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(weight.grad.T, default_layer.lin.weight.grad, atol=1e-4, rtol=1e-3)


def test_cell_graph_is_the_normalized_union_of_both_knn_graphs(rng):
    embedding = rng.normal(size=(40, 5))
    edges = np.eye(40, dtype=bool)
    for n_cells in (25, 40):
        neighbors = cdist(embedding[:n_cells], embedding[:n_cells]).argsort(axis=1)[:, 1:4]
        edges[np.arange(n_cells)[:, None], neighbors] = True
    edges |= edges.T
    degrees = edges.sum(axis=1)
    expected = edges / np.sqrt(np.outer(degrees, degrees))
    np.testing.assert_allclose(build_cell_graph(embedding, 25, 3, 1).adjacency.toarray(), expected, atol=1e-6)


def test_extending_the_graph_does_not_change_the_logits_of_existing_nodes(rng):
    features = sp.csr_matrix(rng.poisson(0.3, (50, 90)).astype(np.float32))
    graph = build_cell_graph(rng.normal(size=(40, 5)), 25, 3, 1)
    network = GraphNetwork([90, 8, 4], rng).requires_grad_(False)
    logits = network.predict_logits(features, graph.extend_adjacency(rng.normal(size=(10, 5)), 1))
    np.testing.assert_allclose(logits[:40], network.predict_logits(features[:40], graph.adjacency), atol=1e-6)


def test_network_initialization_does_not_advance_the_global_torch_generator(rng):
    expected = torch.get_rng_state()
    GraphNetwork([90, 8, 4], rng)
    assert torch.equal(torch.get_rng_state(), expected)


def test_hull_membership_matches_delaunay_triangulation(rng):
    training_points = rng.normal(size=(120, 8))
    labels = np.arange(120) % 2
    query_points = rng.normal(size=(300, 8))
    is_inside = [
        Delaunay(training_points[labels == label, subspace]).find_simplex(query_points[:, subspace]) >= 0
        for label in (0, 1)
        for subspace in (slice(4), slice(4, 8))
    ]
    distances = TypeHulls(training_points, labels, 4).compute_min_distances(query_points)
    np.testing.assert_array_equal(distances > 0, ~np.any(is_inside, axis=0))


def test_rank_deficient_type_uses_its_bounding_box():
    hulls = TypeHulls(np.array([[0.0, 0, 0, 0], [1, 1, 1, 1]]), np.zeros(2, int), 4)
    assert hulls.compute_min_distances(np.array([[0.5, 0.1, 0.9, 1], [0.5, 0.5, 3, 0.5]])).tolist() == [0, 2]
