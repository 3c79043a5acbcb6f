"""The E-step of the topic model: each cell's topic proportions, and the sufficient statistics for the M-step."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..csr import get_csr_arrays
from .e_step_kernels import GENES_PER_TILE, update_cells, update_cells_tiled
from .simd import allocate_aligned_zeros, get_row_width, pad_columns
from .topic_matrix import TopicMatrix

# The tiled kernel avoids one horizontal sum and one division per gene, but first transposes each cell's rows of beta.
# That cost is amortized only over many iterations. A fit runs two per pass, and a projection runs 40, which take
# 35% to 70% longer without tiles.
_MIN_ITERATIONS_FOR_TILES = 32


class LeaveOneOut(NamedTuple):
    """The correction that subtracts a cell's counts from the topics before it is evaluated against them."""

    influence: np.ndarray
    """For each topic, the increase in a gene's probability from one count."""
    eta: float
    """The pseudo-count that remains on each gene."""
    max_fraction: float
    """The largest fraction of a topic that is subtracted."""


class UpdateThresholds(NamedTuple):
    """The restriction of a topic's sufficient statistics to cells with a minimum proportion of that topic."""

    min_proportions: np.ndarray
    below_threshold_weight: float
    """The factor on the topic's responsibilities in the other cells."""


@dataclass
class EStepParameters:
    """The quantities that are constant during an E-step."""

    beta: TopicMatrix
    """Shape ``(n_genes, n_topics)``."""
    normalizers: np.ndarray
    """Shape ``(n_batches, n_topics)``: the factors that make each topic's gene probabilities sum to 1 in each batch."""
    alpha: float
    """The total of a cell's pseudo-counts over all topics."""
    leave_one_out: LeaveOneOut | None = None
    thresholds: UpdateThresholds | None = None

    @property
    def n_topics(self) -> int:
        return self.beta.n_topics


@dataclass
class SufficientStatistics:
    """The input of the M-step, summed over cells. ``+=`` adds the statistics of further cells."""

    log_likelihood: float
    topic_counts: TopicMatrix
    """Expected counts, of shape ``(n_batches, n_topics)``."""
    gene_counts: TopicMatrix
    """Expected counts, of shape ``(n_genes, n_topics)``."""

    def __iadd__(self, other: SufficientStatistics) -> Self:
        self.log_likelihood += other.log_likelihood
        self.topic_counts.padded += other.topic_counts.padded
        self.gene_counts.padded += other.gene_counts.padded
        return self


class EStepResult(NamedTuple):
    """The output of ``run_e_step``."""

    theta: np.ndarray
    extrapolated: np.ndarray
    """The proportions from which the next iteration starts."""
    log_likelihoods: np.ndarray
    """Each cell's log-likelihood before the last iteration, without the term that depends only on batch effects."""
    statistics: SufficientStatistics | None


def run_e_step(
    counts: sp.csr_matrix,
    batches: np.ndarray,
    theta: np.ndarray,
    extrapolated: np.ndarray,
    parameters: EStepParameters,
    momenta: np.ndarray,
    *,
    return_statistics: bool = False,
) -> EStepResult:
    """Run one EM iteration on each cell's proportions for each value in ``momenta``.

    ``theta`` holds the current proportions, and ``extrapolated`` those from which the first iteration starts. Both have
    shape ``(n_cells, n_topics)``, and neither is modified.
    """
    n_topics = parameters.n_topics
    theta = pad_columns(theta)
    extrapolated = pad_columns(extrapolated)
    log_likelihoods = np.empty(len(theta))
    common_arguments = (
        get_row_width(theta),
        *get_csr_arrays(counts),
        batches,
        theta,
        extrapolated,
        log_likelihoods,
        parameters.beta.padded,
        pad_columns(parameters.normalizers),
        _make_topic_row(parameters.alpha / n_topics, n_topics),
        momenta,
    )
    statistics = None
    are_topics_fixed = not return_statistics and parameters.leave_one_out is None and parameters.thresholds is None
    if are_topics_fixed and len(momenta) >= _MIN_ITERATIONS_FOR_TILES:
        update_cells_tiled(*common_arguments, n_topics, *_allocate_tile_buffers(counts, n_topics))
    else:
        n_genes = counts.shape[1]
        gene_counts = TopicMatrix.allocate_zeros(n_genes if return_statistics else 0, n_topics)
        topic_counts = TopicMatrix.allocate_zeros(len(parameters.normalizers), n_topics)
        buffers = np.empty((2, n_genes), np.float32)
        corrections = _build_correction_arguments(parameters)
        update_cells(*common_arguments, *corrections, gene_counts.padded, topic_counts.padded, *buffers)
        if return_statistics:
            statistics = SufficientStatistics(log_likelihoods.sum(), topic_counts, gene_counts)
    return EStepResult(theta[:, :n_topics], extrapolated[:, :n_topics], log_likelihoods, statistics)


def _make_topic_row(values: np.ndarray | float, n_topics: int) -> np.ndarray:
    return pad_columns(np.full((1, n_topics), values))


def _build_correction_arguments(parameters: EStepParameters) -> tuple[Any, ...]:
    """Return the arguments of ``update_cells`` from ``influence`` to ``below_threshold_weight``."""
    influence, eta, max_fraction = parameters.leave_one_out or (None, 0, 0)
    min_proportions, below_threshold_weight = parameters.thresholds or (0.0, 1)
    return (
        None if influence is None else _make_topic_row(influence, parameters.n_topics),
        float(eta),
        float(max_fraction),
        _make_topic_row(min_proportions, parameters.n_topics),
        float(below_threshold_weight),
    )


def _allocate_tile_buffers(counts: sp.csr_matrix, n_topics: int) -> tuple[np.ndarray, ...]:
    max_nnz_per_cell = int(np.diff(counts.indptr).max(initial=0))
    n_tiles = max_nnz_per_cell // GENES_PER_TILE + 1
    return (
        allocate_aligned_zeros(n_tiles * (n_topics + 1), GENES_PER_TILE),
        allocate_aligned_zeros(n_tiles, GENES_PER_TILE),
        allocate_aligned_zeros(1, n_topics),
        allocate_aligned_zeros(1, n_topics),
    )
