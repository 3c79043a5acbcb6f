"""Fit the topic model to cells in memory, by EM with momentum."""

from typing import NamedTuple

import numpy as np

from .._runtime.reporting import track_progress
from .initialization import initialize_topics
from .model import (
    InitialParameters,
    TopicModelState,
    TopicPriors,
    build_momentum_schedule,
    infer_block_proportions,
    update_block_proportions,
)
from .parameters import TopicParameters
from .sample import CellSample


class EMSettings(NamedTuple):
    """The priors and the stopping criteria. ``tol`` is in nats per transcript and pass."""

    priors: TopicPriors
    tol: float
    max_passes: int

    def limit_passes(self, n_passes: int) -> EMSettings:
        return self._replace(max_passes=min(n_passes, self.max_passes))


class EMSolution(NamedTuple):
    """The result of EM."""

    theta: np.ndarray
    model: TopicModelState
    trace: list[float]
    """The log-likelihood per transcript in each pass."""
    converged: bool

    def prepend_trace(self, previous: EMSolution) -> EMSolution:
        return self._replace(trace=previous.trace + self.trace)


def initialize_and_run_em(
    sample: CellSample, pca_scores: np.ndarray, n_topics: int, settings: EMSettings, parameters: TopicParameters
) -> EMSolution:
    """Fit ``n_topics`` topics, initialized from clusters of ``pca_scores``."""
    theta, initial = initialize_topics(sample, pca_scores, n_topics, settings.priors.is_sparse, parameters)
    return run_topic_em(sample, theta, initial, settings, parameters)


def run_topic_em(
    sample: CellSample, theta: np.ndarray, initial: InitialParameters, settings: EMSettings, parameters: TopicParameters
) -> EMSolution:
    """Optimize the proportions, the topics and the batch effects until the log-likelihood converges."""
    model = TopicModelState(initial, settings.priors, sample.gene_frequencies, sample.depths @ theta, parameters)
    extrapolated = theta
    window = parameters.convergence_window
    trace: list[float] = []
    # An iterator has no length, so the progress bar shows no total; most fits converge long before max_passes.
    schedule = iter(build_momentum_schedule(settings.max_passes, parameters))
    for momentum in track_progress(schedule, f"Fitting {model.n_topics} topics"):
        topics = model.build_training_topics(extrapolate=True)
        momenta = np.full(parameters.iterations_per_pass, momentum)
        (theta, extrapolated), statistics = sample.blocks.map_and_reduce(
            update_block_proportions, topics, momenta, by_row=[sample.batches, theta, extrapolated]
        )
        trace.append(model.update_topics(statistics, topics, sample.gene_totals, momentum))
        if len(trace) > window and np.ptp(trace[-window - 1 :]) < window * settings.tol:
            return EMSolution(theta, model, trace, converged=True)
    return EMSolution(theta, model, trace, converged=False)


def infer_sample_proportions(sample: CellSample, model: TopicModelState, parameters: TopicParameters) -> np.ndarray:
    """Return the ``theta`` of ``sample``, with the topics of ``model`` fixed."""
    momenta = build_momentum_schedule(parameters.inference_iterations, parameters)
    return sample.blocks.map(infer_block_proportions, model.freeze_topics(), momenta, by_row=[sample.batches])
