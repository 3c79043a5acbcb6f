"""The parameters of the topic model, and its E-step and M-step.

A transcript of a cell in batch ``b`` is drawn from topic ``k`` with probability ``theta[k]``, and then from gene ``g``
with probability proportional to ``beta[g, k] * effects[g, b]``. With one batch, the effects are 1 and the model is LDA.

In sparse data, such as peaks, each cell is evaluated against topics from which its counts are subtracted. Without this
leave-one-out correction, each rare feature would tie its few cells to their initial topic.
"""

from typing import NamedTuple

import numpy as np

from .._backend import (
    EStepParameters,
    LeaveOneOut,
    SufficientStatistics,
    TopicMatrix,
    UpdateThresholds,
    run_e_step,
    run_m_step,
)
from .._backend.blocks import Block
from .._backend.csr import scale_columns
from .parameters import TopicParameters


class TopicPriors(NamedTuple):
    """Dirichlet pseudo-counts: ``alpha`` per cell, divided among the topics, and ``eta`` per gene and topic."""

    alpha: float
    eta: float
    is_sparse: bool = False
    """Whether one cell can dominate a topic's counts of most features."""


class InitialParameters(NamedTuple):
    """The topics from which a fit starts."""

    beta: np.ndarray
    effects: np.ndarray
    is_rare: np.ndarray
    """Whether each topic belongs to a rare type."""


class TopicModelState:
    """The gene-level parameters during a fit: ``beta``, its extrapolation and the batch effects."""

    def __init__(
        self,
        initial: InitialParameters,
        priors: TopicPriors,
        gene_frequencies: np.ndarray,
        topic_totals: np.ndarray | float,
        parameters: TopicParameters,
    ) -> None:
        """``topic_totals`` is the total count from which each initial topic was estimated."""
        n_genes, self.n_topics = initial.beta.shape
        self.effects = initial.effects
        self.priors = priors
        self.gene_frequencies = gene_frequencies
        self._parameters = parameters
        self._is_rare = initial.is_rare
        self._beta = TopicMatrix.from_array(initial.beta)
        self._extrapolated = TopicMatrix.from_array(initial.beta)
        self._topic_totals = topic_totals
        background = priors.is_sparse * parameters.background_prior_factor * n_genes * gene_frequencies
        self._pseudo_counts = (priors.eta * (1 + background)).astype(np.float32)

    @property
    def beta(self) -> np.ndarray:
        return self._beta.values

    def to_initial_parameters(self) -> InitialParameters:
        """Return the current parameters, for a warm start."""
        return InitialParameters(self.beta, self.effects, self._is_rare)

    def build_training_topics(self, *, extrapolate: bool = False) -> EStepParameters:
        """Return the E-step parameters for the cells in the fit. The next M-step modifies their ``beta`` in place."""
        beta = self._extrapolated if extrapolate else self._beta
        leave_one_out = None
        if self.priors.is_sparse:
            influence = 1 / (self._topic_totals + self._pseudo_counts.sum())
            leave_one_out = LeaveOneOut(influence, self.priors.eta, self._parameters.max_left_out_fraction)
        min_proportions = self._parameters.min_rare_proportion * self._is_rare
        thresholds = UpdateThresholds(min_proportions, self._parameters.below_threshold_weight)
        normalizers = _compute_normalizers(beta, self.effects)
        return EStepParameters(beta, normalizers, self.priors.alpha, leave_one_out, thresholds)

    def freeze_topics(self, genes: np.ndarray | slice = slice(None)) -> EStepParameters:
        """Return the E-step parameters on ``genes``, for cells that are not in the fit."""
        return build_fixed_topics(self.beta[genes], self.effects[genes], self.priors.alpha)

    def update_topics(
        self, statistics: SufficientStatistics, topics: EStepParameters, gene_totals: np.ndarray, momentum: float
    ) -> float:
        """Run the M-step after an E-step with ``topics``, and return that E-step's log-likelihood per transcript.

        ``gene_totals`` holds the counts of the same cells, with shape ``(n_genes, n_batches)``.
        """
        exposures = statistics.topic_counts.values * topics.normalizers  # (n_batches, n_topics)
        run_m_step(self._beta, self._extrapolated, statistics, exposures, self.effects, self._pseudo_counts, momentum)
        self._topic_totals = exposures.sum(axis=0)
        log_likelihood = statistics.log_likelihood
        if self.effects.shape[1] > 1:
            log_likelihood += (gene_totals * np.log(self.effects)).sum()
            expected_totals = self._beta.sum_over_topics(exposures)
            self.effects = estimate_gene_batch_effects(gene_totals, expected_totals, self._parameters)
        return float(log_likelihood / gene_totals.sum())


def build_fixed_topics(beta: np.ndarray, effects: np.ndarray, alpha: float) -> EStepParameters:
    """Return the E-step parameters for new cells."""
    matrix = TopicMatrix.from_array(beta)
    return EStepParameters(matrix, _compute_normalizers(matrix, effects), alpha)


def _compute_normalizers(beta: TopicMatrix, effects: np.ndarray) -> np.ndarray:
    """Return ``1 / sum_g(effects[g, b] * beta[g, k])``, with shape ``(n_batches, n_topics)``."""
    return (1 / beta.sum_over_rows(effects)).astype(np.float32)


def estimate_gene_batch_effects(observed: np.ndarray, expected: np.ndarray, parameters: TopicParameters) -> np.ndarray:
    """Return the shrunken ratios of observed to expected counts, with shape ``(n_genes, n_batches)``."""
    pseudo_count = parameters.batch_effect_pseudo_count
    return np.ascontiguousarray((observed + pseudo_count) / (expected + pseudo_count), np.float32)


def build_momentum_schedule(n_iterations: int, parameters: TopicParameters) -> np.ndarray:
    """Return ``min(t / (t + 2), max_momentum)`` for each iteration ``t``."""
    iterations = np.arange(n_iterations)
    return np.minimum(iterations / (iterations + 2), parameters.max_momentum).astype(np.float32)


def make_uniform_proportions(n_cells: int, n_topics: int) -> np.ndarray:
    """Return a read-only ``theta`` that takes no memory."""
    return np.broadcast_to(np.float32(1 / n_topics), (n_cells, n_topics))


def apply_gene_weights(block: Block, gene_weights: np.ndarray | None) -> Block:
    """Multiply each gene's counts by its weight, unless ``gene_weights`` is ``None``."""
    if gene_weights is None:
        return block
    return block._replace(counts=scale_columns(block.counts, gene_weights))


def rescale_proportions(theta: np.ndarray, normalizers: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Convert proportions of the observed counts to proportions on all genes, unweighted, in the average batch.

    The observed counts underrepresent a topic whose genes are mostly missing or down-weighted.
    """
    proportions = normalizers[batches]
    proportions *= theta
    proportions /= proportions.sum(axis=1, keepdims=True)
    return proportions


def update_block_proportions(
    block: Block,
    batches: np.ndarray,
    theta: np.ndarray,
    extrapolated: np.ndarray,
    topics: EStepParameters,
    momenta: np.ndarray,
) -> tuple[tuple[np.ndarray, np.ndarray], SufficientStatistics | None]:
    """Return a block's updated ``theta`` and ``extrapolated``, and its statistics for the M-step."""
    result = run_e_step(block.counts, batches, theta, extrapolated, topics, momenta, return_statistics=True)
    return (result.theta, result.extrapolated), result.statistics


def infer_block_proportions(
    block: Block, batches: np.ndarray, topics: EStepParameters, momenta: np.ndarray
) -> np.ndarray:
    """Return a block's ``theta`` after EM from uniform proportions."""
    uniform = make_uniform_proportions(len(batches), topics.n_topics)
    return run_e_step(block.counts, batches, uniform, uniform, topics, momenta).theta


def compute_cell_log_likelihoods(
    block: Block, batches: np.ndarray, theta: np.ndarray, topics: EStepParameters
) -> np.ndarray:
    """Return each cell's log-likelihood at ``theta``, without the term that depends only on the batch effects."""
    return run_e_step(block.counts, batches, theta, theta, topics, np.zeros(1, np.float32)).log_likelihoods
