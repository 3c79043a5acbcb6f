"""Infer the topic proportions of new cells, with the topics fixed."""

import numpy as np

from .._backend import EStepParameters
from .._backend.blocks import Block, RowBlocks
from .model import (
    apply_gene_weights,
    build_fixed_topics,
    build_momentum_schedule,
    infer_block_proportions,
    rescale_proportions,
)
from .parameters import DEFAULT_TOPIC_PARAMETERS, TopicParameters


def has_enough_shared_genes(
    n_shared: int, n_query_genes: int, n_fitted_genes: int, parameters: TopicParameters = DEFAULT_TOPIC_PARAMETERS
) -> bool:
    return n_shared >= parameters.min_matched_fraction * min(n_query_genes, n_fitted_genes)


def compute_topic_coverage(shared_beta: np.ndarray) -> float:
    """Return the probability mass of the shared genes, averaged over the topics."""
    return float(shared_beta.sum(axis=0, dtype=np.float64).mean())


def build_query_beta(shared_beta: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return the topics on the query's genes: normalized over the shared ones, and zero elsewhere."""
    beta = np.zeros((len(is_shared), shared_beta.shape[1]), np.float32)
    beta[is_shared] = shared_beta / shared_beta.sum(axis=0, dtype=np.float64)
    return beta


def project_onto_topics(
    blocks: RowBlocks,
    batches: np.ndarray,
    shared_beta: np.ndarray,
    effects: np.ndarray,
    gene_weights: np.ndarray | None,
    alpha: float,
    parameters: TopicParameters = DEFAULT_TOPIC_PARAMETERS,
) -> np.ndarray:
    """Return ``theta`` for cells measured on a subset of the fitted genes, with NaN for cells without counts.

    ``shared_beta``, ``effects`` and ``gene_weights`` have one row for each feature of ``blocks``.
    """
    if gene_weights is not None:
        effects = effects * gene_weights[:, None]
    topics = build_fixed_topics(shared_beta, np.ascontiguousarray(effects, np.float32), alpha)
    momenta = build_momentum_schedule(parameters.projection_iterations, parameters)
    return blocks.map(_project_block, gene_weights, topics, momenta, by_row=[batches])


def _project_block(
    block: Block, batches: np.ndarray, gene_weights: np.ndarray | None, topics: EStepParameters, momenta: np.ndarray
) -> np.ndarray:
    theta = infer_block_proportions(apply_gene_weights(block, gene_weights), batches, topics, momenta)
    theta[np.diff(block.counts.indptr) == 0] = np.nan
    return rescale_proportions(theta, topics.normalizers, batches)
