"""The M-step of the topic model: each topic's gene probabilities."""

import numpy as np

from .e_step import SufficientStatistics
from .e_step_kernels import extrapolate_step
from .jit import jit
from .simd import LANES, broadcast, load, pad_columns, store
from .topic_matrix import TopicMatrix


def run_m_step(
    beta: TopicMatrix,
    extrapolated: TopicMatrix,
    statistics: SufficientStatistics,
    exposures: np.ndarray,
    effects: np.ndarray,
    pseudo_counts: np.ndarray,
    momentum: float,
) -> None:
    """Update ``beta`` and its extrapolation in place.

    ``exposures`` has shape ``(n_batches, n_topics)`` and ``effects`` has shape ``(n_genes, n_batches)``::

        beta[g, k] = (gene_counts[g, k] + pseudo_counts[g]) / ((effects @ exposures)[g, k] + sum(pseudo_counts))
    """
    _update_genes(
        statistics.gene_counts.padded,
        pad_columns(exposures),
        effects,
        pseudo_counts,
        float(momentum),
        beta.padded,
        extrapolated.padded,
    )


@jit
def _update_genes(
    gene_counts: np.ndarray,
    exposures: np.ndarray,
    effects: np.ndarray,
    pseudo_counts: np.ndarray,
    momentum: float,
    beta: np.ndarray,
    extrapolated: np.ndarray,
) -> None:
    prior_exposure = broadcast(pseudo_counts.sum())
    for gene in range(len(beta)):
        for offset in range(0, beta.shape[1], LANES):
            exposure = prior_exposure
            for batch in range(len(exposures)):
                exposure += broadcast(effects[gene, batch]) * load(exposures, batch, offset)
            rate = (load(gene_counts, gene, offset) + broadcast(pseudo_counts[gene])) / exposure
            store(extrapolated, gene, offset, extrapolate_step(rate, load(beta, gene, offset), momentum))
            store(beta, gene, offset, rate)
