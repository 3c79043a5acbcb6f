"""Find the cells with the highest deviance under a topic model."""

import numpy as np

from .._backend import EStepParameters
from .._backend.blocks import Block, RowBlocks
from .._backend.csr import replace_values, sum_rows
from .._stats.groups import compute_group_means
from .model import (
    TopicModelState,
    apply_gene_weights,
    build_momentum_schedule,
    compute_cell_log_likelihoods,
    infer_block_proportions,
)
from .parameters import TopicParameters
from .sample import CellSample

_MIN_DEPTH = 1e-30
_MIN_DEVIANCE_PER_COUNT = 1e-6


def find_outliers_in_sample(
    sample: CellSample, theta: np.ndarray, model: TopicModelState, n_outliers: int
) -> np.ndarray:
    """Return the sorted indices of the outliers among the cells to which ``model`` was fitted."""
    topics = model.build_training_topics()
    deviances = sample.blocks.map(_compute_deviances, topics, np.log(model.effects), by_row=[sample.batches, theta])
    return _select_high_deviance_cells(theta, sample.depths, deviances, sample.batches, n_outliers)


def find_outliers_in_all_cells(
    blocks: RowBlocks,
    batches: np.ndarray,
    gene_weights: np.ndarray | None,
    model: TopicModelState,
    n_outliers: int,
    parameters: TopicParameters,
) -> np.ndarray:
    """Return the sorted indices of the outliers among all cells, since a sample has too few cells of a rare type."""
    momenta = build_momentum_schedule(parameters.trial_iterations, parameters)
    theta, depths, deviances = blocks.map(
        _evaluate_block, gene_weights, model.freeze_topics(), momenta, np.log(model.effects), by_row=[batches]
    )
    cells = np.flatnonzero(depths)
    return cells[_select_high_deviance_cells(theta[cells], depths[cells], deviances[cells], batches[cells], n_outliers)]


def _evaluate_block(
    block: Block,
    batches: np.ndarray,
    gene_weights: np.ndarray | None,
    topics: EStepParameters,
    momenta: np.ndarray,
    log_effects: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's proportions, depth and deviance."""
    block = apply_gene_weights(block, gene_weights)
    theta = infer_block_proportions(block, batches, topics, momenta)
    return theta, sum_rows(block.counts), _compute_deviances(block, batches, theta, topics, log_effects)


def _compute_deviances(
    block: Block, batches: np.ndarray, theta: np.ndarray, topics: EStepParameters, log_effects: np.ndarray
) -> np.ndarray:
    """Return each cell's log-likelihood ratio of the saturated model to the topic model: half of its deviance."""
    counts = block.counts
    depths = np.maximum(sum_rows(counts), _MIN_DEPTH)
    # The topic model's log-likelihood omits the batch effect term, so the saturated one must omit it too.
    log_counts = np.log(counts.data) - log_effects[counts.indices, np.repeat(batches, np.diff(counts.indptr))]
    saturated_log_likelihoods = sum_rows(replace_values(counts, counts.data * log_counts)) - depths * np.log(depths)
    return saturated_log_likelihoods - compute_cell_log_likelihoods(block, batches, theta, topics)


def _select_high_deviance_cells(
    theta: np.ndarray, depths: np.ndarray, deviances: np.ndarray, batches: np.ndarray, n_outliers: int
) -> np.ndarray:
    """Return the cells with the largest residuals in a regression of log deviance on depth, ``theta`` and batch."""
    log_depths = np.log(depths) - np.log(depths).mean()
    response = np.log(np.maximum(deviances / depths, _MIN_DEVIANCE_PER_COUNT))
    variables = np.column_stack([response, log_depths, log_depths**2, theta])
    variables -= compute_group_means(variables, batches, batches.max() + 1)[batches]
    gram_matrix = variables.T @ variables
    coefficients = np.linalg.lstsq(gram_matrix[1:, 1:], gram_matrix[1:, 0], rcond=1e-6)[0]
    residuals = variables[:, 0] - np.einsum("ck,k->c", variables[:, 1:], coefficients)
    depth_weights = np.sqrt(np.minimum(depths, np.median(depths)))
    return np.sort(np.argsort(-residuals * depth_weights, kind="stable")[:n_outliers])
