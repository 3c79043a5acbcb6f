"""Find regions of the discriminant space with an excess of query cells over reference cells.

This detects novel subtypes, which are too near a known type for the cluster-level test, provided that the batch effect
is smaller still. The query is modelled as a mixture of the known types and of further Gaussian components. A component
is fitted from each neighborhood that is enriched in query cells, with the reference cells as the control.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy
from sklearn.preprocessing import normalize

from ..._backend import find_nearest_neighbors
from ..classifier.discriminant import compute_scaled_likelihoods, estimate_class_priors

MIN_COMPONENT_SIZE = 3

_NEIGHBORHOOD_SIZES = (24, 8)
_MAX_SEARCH_DIMENSIONS = 96
_MAX_STARTS = 60
_MAX_FAILED_STARTS = 14
# With more iterations, a component would converge to an adjacent type.
_N_EM_ITERATIONS = 3
_INITIAL_MIXTURE_WEIGHT = 0.1
# A component can start at any of n cells, and the maximum of n G statistics is about 2 log n under the null. A
# component must exceed that by this margin.
_MIN_G_STATISTIC_MARGIN = 2.0
# The maximum fraction of a component's cells that the control may explain.
_MAX_EXPECTED_FRACTION = 0.5


class EmbeddedCells(NamedTuple):
    """Cells in discriminant space, with their cached likelihoods under the known types."""

    embedding: np.ndarray
    precision: np.ndarray
    likelihoods: np.ndarray
    log_scales: np.ndarray
    squared_norms: np.ndarray

    @classmethod
    def from_embedding(cls, embedding: np.ndarray, precision: np.ndarray, centroids: np.ndarray) -> EmbeddedCells:
        likelihoods, log_scales = compute_scaled_likelihoods(embedding, precision, centroids)
        return cls(embedding, precision, likelihoods, log_scales, (embedding**2).sum(axis=1))


class GaussianComponent(NamedTuple):
    """A mixture component in addition to the known types."""

    mean: np.ndarray
    weight: float
    type_weights: np.ndarray
    """The mixture weights of the known types."""

    def compute_log_odds(self, cells: EmbeddedCells, leverage: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each cell's log odds of membership, at the leave-one-out mean ``mean + leverage * (mean - cell)``."""
        log_likelihoods = cells.embedding @ self.mean - 0.5 * self.mean @ self.mean
        log_likelihoods = (1 + leverage) ** 2 * log_likelihoods - leverage * (1 + leverage / 2) * cells.squared_norms
        known_log_likelihoods = np.log(cells.likelihoods @ self.type_weights) + cells.log_scales
        return log_likelihoods * cells.precision + np.float32(np.log(self.weight)) - known_log_likelihoods


class ComponentCandidate(NamedTuple):
    """A component, with the leave-one-out log odds of the query cells that it was fitted on."""

    component: GaussianComponent
    log_odds: np.ndarray
    g_statistic: float


class NovelComponentSearch:
    """Fits components, and tests their excess over the control, which is reweighted to the query's composition."""

    def __init__(self, control: EmbeddedCells, control_labels: np.ndarray, query: EmbeddedCells) -> None:
        self.control = control
        self.query = query
        self.n_query = len(query.embedding)
        priors = estimate_class_priors(query.likelihoods)
        self.posterior = query.likelihoods * priors / (query.likelihoods @ priors)[:, None]
        query_cells_per_control = (priors * self.n_query / np.bincount(control_labels)).astype(np.float32)
        self.importance_weights = query_cells_per_control[control_labels]
        self.null_ratios = self.posterior @ query_cells_per_control

    def find_candidates(self, n_jobs: int | None) -> Iterator[ComponentCandidate]:
        """Yield each component that the control does not explain."""
        neighbors, enrichments = self._compute_query_enrichment(n_jobs)
        is_unvisited = np.ones(self.n_query, bool)
        min_g_statistic = _MIN_G_STATISTIC_MARGIN + 2 * np.log(self.n_query)
        n_failed_starts = 0
        for start_index in range(_MAX_STARTS):
            if n_failed_starts == _MAX_FAILED_STARTS or not is_unvisited.any():
                return
            size_index = start_index % len(_NEIGHBORHOOD_SIZES)
            seed_cell = np.flatnonzero(is_unvisited)[enrichments[size_index][is_unvisited].argmax()]
            seed_neighbors = neighbors[seed_cell, : _NEIGHBORHOOD_SIZES[size_index]]
            initial_members = np.append(seed_neighbors[seed_neighbors >= 0], seed_cell)
            is_unvisited[initial_members] = False
            component, log_odds, control_log_odds = self._run_em(initial_members)
            is_member = log_odds > 0
            n_failed_starts += 1
            if is_member.sum() >= MIN_COMPONENT_SIZE:
                g_statistic, expected_fraction = max(
                    self._compute_g_statistic(log_odds >= threshold, control_log_odds >= threshold)
                    for threshold in np.quantile(log_odds[is_member], [0, 0.25, 0.5], method="lower")
                )
                # Shallow cells cluster together through noise alone.
                g_statistic *= min(self.query.precision[is_member].mean(), 1)
                if g_statistic >= min_g_statistic and expected_fraction <= _MAX_EXPECTED_FRACTION:
                    n_failed_starts -= bool(is_unvisited[is_member].mean() > 0.5)
                    yield ComponentCandidate(component, log_odds, g_statistic)
                is_unvisited &= ~is_member

    def _compute_query_enrichment(self, n_jobs: int | None) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each query cell's neighbors (negative for control cells), and its enrichment at each size."""
        n_control = len(self.control.embedding)
        embedding = normalize(np.vstack([self.control.embedding, self.query.embedding]), copy=False)
        # This occurs with hundreds of types. The neighbors only initialize EM, so they can be approximate.
        if embedding.shape[1] > _MAX_SEARCH_DIMENSIONS:
            query = embedding[n_control:]
            embedding = embedding @ np.linalg.eigh(query.T @ query)[1][:, -_MAX_SEARCH_DIMENSIONS:]
        indices, _ = find_nearest_neighbors(embedding[n_control:], embedding, max(_NEIGHBORHOOD_SIZES) + 1, n_jobs)
        neighbors = indices[:, 1:] - n_control
        enrichments = []
        for n_neighbors in _NEIGHBORHOOD_SIZES:
            nearest = neighbors[:, :n_neighbors]
            is_query = nearest >= 0
            excess = is_query.mean(axis=1) - self.null_ratios / (1 + self.null_ratios)
            enrichments.append(
                np.where(is_query, excess[np.maximum(nearest, 0)], 0).mean(axis=1) + excess / n_neighbors
            )
        return neighbors, enrichments

    def _run_em(self, initial_members: np.ndarray) -> tuple[GaussianComponent, np.ndarray, np.ndarray]:
        """Fit a component by EM. Return it, with the log odds of the query cells and of the control cells.

        Its mean is that of the excess: control cells enter it with negative weights.
        """
        responsibilities = np.zeros(self.n_query, np.float32)
        responsibilities[initial_members] = 1
        control_weights = np.zeros(len(self.control.embedding), np.float32)
        mixture_weight = max(_INITIAL_MIXTURE_WEIGHT, float(responsibilities.mean()))
        for _ in range(_N_EM_ITERATIONS):
            query_weights = responsibilities * self.query.precision
            control_weights *= min(1, _MAX_EXPECTED_FRACTION * query_weights.sum() / max(control_weights.sum(), 1e-9))
            net_weight = query_weights.sum() - control_weights.sum()
            mean = (query_weights @ self.query.embedding - control_weights @ self.control.embedding) / net_weight
            type_weights = ((1 - responsibilities) @ self.posterior + 0.5) / self.n_query
            component = GaussianComponent(mean, mixture_weight, type_weights)

            query_leverage = query_weights / np.maximum(net_weight - query_weights, 0.3 * net_weight)
            control_leverage = -control_weights / (net_weight + control_weights)
            log_odds = component.compute_log_odds(self.query, query_leverage)
            control_log_odds = component.compute_log_odds(self.control, control_leverage)
            responsibilities = expit(log_odds)
            control_weights = expit(control_log_odds) * self.importance_weights * self.control.precision
            if responsibilities.sum() < 1:
                break
            mixture_weight = float(responsibilities.mean())
        return component, log_odds, control_log_odds

    def _compute_g_statistic(self, query_mask: np.ndarray, control_mask: np.ndarray) -> tuple[float, float]:
        """Return the signed G statistic for an excess of query cells in a region, and expected / observed cells."""
        observed = query_mask.sum()
        expected = self.importance_weights[control_mask].sum()
        null_ratio = self.null_ratios[query_mask].mean()
        counts = np.array([observed, expected / null_ratio])
        statistic = 2 * xlogy(counts, counts / counts.sum() * (1 + null_ratio) / [null_ratio, 1]).sum()
        return float(statistic * np.sign(observed - expected)), float((expected + null_ratio / 2) / observed)
