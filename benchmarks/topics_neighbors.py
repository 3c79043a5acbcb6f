"""Measure the time and recall of the neighbor graph, on real data and on 10,000 to 1,000,000 simulated cells."""

import numpy as np
from anndata import AnnData
from common import load_dataset, report_results, time_call
from sklearn.neighbors import NearestNeighbors

import scmingle as sm

SIMULATION_SIZES = (10_000, 100_000, 1_000_000)


def simulate_sparse_mixtures(n_cells, rng):
    """Return topic proportions in which three of 45 topics dominate each cell."""
    proportions = rng.gamma(0.5, 0.004, (n_cells, 45))
    for weights in rng.dirichlet([14, 3, 3], n_cells).T:
        proportions[np.arange(n_cells), rng.integers(45, size=n_cells)] += weights
    return proportions / proportions.sum(axis=1, keepdims=True)


def simulate_unstructured_mixtures(n_cells, rng):
    """Return unclustered proportions of 20 topics, which is the worst case for the neighbor search."""
    return rng.dirichlet([0.3] * 20, n_cells)


SIMULATORS = {"sparse mixtures": simulate_sparse_mixtures, "unstructured": simulate_unstructured_mixtures}


def build_topic_result(proportions):
    """Return an AnnData that stores ``proportions`` like a result of ``tl.lda_topics``."""
    metadata = {"functions": [f"PF{index + 1}" for index in range(proportions.shape[1])], "fit_id": "simulated"}
    return AnnData(shape=(len(proportions), 0), obsm={"X_lda": proportions.astype(np.float32)}, uns={"lda": metadata})


def evaluate_neighbor_graph(adata):
    """Return the time, and the recall of the exact nearest neighbors of about 1,000 cells."""
    n_repeats = 3 if adata.n_obs <= 100_000 else 1
    seconds = min(time_call(sm.pp.hellinger_neighbors, adata)[0] for _ in range(n_repeats))
    embedding = adata.obsm["X_lda_hellinger"]
    row_indices = np.arange(0, adata.n_obs, adata.n_obs // 1000)
    exact_search = NearestNeighbors(n_neighbors=15, algorithm="brute").fit(embedding)
    exact_neighbors = exact_search.kneighbors(embedding[row_indices])[1][:, 1:]
    graph_neighbors = adata.obsp["distances"][row_indices].indices.reshape(len(row_indices), -1)
    recall = (exact_neighbors[:, :, None] == graph_neighbors[:, None]).any(axis=2).mean()
    return {"cells": adata.n_obs, "s": seconds, "recall": recall}


def main():
    rng = np.random.default_rng(0)
    rows = [
        {"dataset": name, **evaluate_neighbor_graph(sm.tl.lda_topics(load_dataset(name), copy=True))}
        for name in ("rna/kang_full", "atac/granja_bmmc")
    ]
    for name, simulator in SIMULATORS.items():
        for n_cells in SIMULATION_SIZES:
            rows.append({"dataset": name, **evaluate_neighbor_graph(build_topic_result(simulator(n_cells, rng)))})
    report_results("topics_neighbors", rows)


if __name__ == "__main__":
    main()
