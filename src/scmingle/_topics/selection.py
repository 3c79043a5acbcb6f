"""Select the number of topics by document completion: half of a held-out cell's genes predict the other half.

Splitting transcripts instead of genes would favor topics that fit cell-specific noise, which is present in both halves.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._backend.csr import build_column_map
from .._backend.numba.remap import remap_columns
from .._runtime.reporting import track_progress
from .._stats.groups import sample_rows_stratified
from .model import (
    TopicModelState,
    build_momentum_schedule,
    compute_cell_log_likelihoods,
    infer_block_proportions,
    rescale_proportions,
)
from .parameters import TopicParameters
from .sample import CellSample
from .solver import EMSettings, initialize_and_run_em

# Cells are subsampled to this many non-zeros, but not below this many cells.
_MAX_NNZ = 8_000_000
_MIN_SUBSAMPLE_SIZE = 4000


class _GeneSubset(NamedTuple):
    """The held-out cells, restricted to ``genes``."""

    genes: np.ndarray
    cells: CellSample


def select_n_topics(
    sample: CellSample,
    pca_scores: np.ndarray,
    settings: EMSettings,
    rng: np.random.Generator,
    parameters: TopicParameters,
) -> tuple[int, pd.DataFrame | None]:
    """Return the number of topics with the best penalized held-out log-likelihood, and the unpenalized curve.

    The grid is searched in decreasing order, from just above the number of significant components, until no smaller
    number can have a higher penalized score.
    """
    n_genes = sample.counts.shape[1]
    stride = parameters.held_out_stride
    if len(sample) < stride or n_genes < 2:
        return 2, None
    max_cells = max(_MAX_NNZ * len(sample) // sample.counts.nnz, _MIN_SUBSAMPLE_SIZE)
    if len(sample) > max_cells:
        rows = sample_rows_stratified(len(sample), max_cells, rng)
        sample = sample.select_cells(rows)
        pca_scores = pca_scores[rows]

    # The split of the cells is stratified by depth, and that of the genes by frequency.
    depth_ranks = np.argsort(np.argsort(sample.depths, kind="stable"))
    is_held_out = depth_ranks % stride == stride // 2
    training = sample.select_cells(~is_held_out)
    training_scores = pca_scores[~is_held_out]
    held_out = sample.select_cells(is_held_out)
    gene_order = np.argsort(sample.gene_frequencies, kind="stable")
    first_half = _select_genes(held_out, np.sort(gene_order[0::2]))
    second_half = _select_genes(held_out, np.sort(gene_order[1::2]))

    trial_settings = settings.limit_passes(parameters.selection_passes)
    trial_settings = trial_settings._replace(tol=max(settings.tol, parameters.selection_tol))
    momenta = build_momentum_schedule(parameters.held_out_iterations, parameters)

    def score_candidate(n_topics: int) -> float:
        model = initialize_and_run_em(training, training_scores, n_topics, trial_settings, parameters).model
        log_likelihood = _score_completion(first_half, second_half, model, momenta)
        log_likelihood += _score_completion(second_half, first_half, model, momenta)
        return log_likelihood / held_out.depths.sum()

    candidates = _list_candidates(pca_scores.shape[1], min(len(training), n_genes), parameters.n_topics_grid)
    log_likelihoods = {1: score_candidate(1)}
    for n_topics in track_progress(candidates, "Selecting the number of topics"):
        log_likelihoods[n_topics] = score_candidate(int(n_topics))
        gains = pd.Series(log_likelihoods).sort_index() - log_likelihoods[1]
        penalty = parameters.complexity_penalty * gains.max()
        penalized_scores = gains - penalty * gains.index
        # A smaller number has a smaller gain, and is penalized for at least one topic.
        if gains[n_topics] < penalized_scores.max() - penalty:
            break
    curve = pd.Series(log_likelihoods, name="log_likelihood").sort_index()
    return max(int(penalized_scores.idxmax()), 2), curve.rename_axis("n_topics").reset_index()


def _list_candidates(n_components: int, max_topics: int, grid: tuple[int, ...]) -> np.ndarray:
    """Return the numbers of topics to evaluate, in decreasing order and without the baseline of one topic."""
    # The means of k clusters span k - 1 components.
    estimate = min(n_components + 1, grid[-1])
    candidates = np.union1d(grid[: np.searchsorted(grid, estimate, side="right") + 1], estimate)
    return candidates[(candidates > 1) & (candidates <= max_topics)][::-1]


def _select_genes(sample: CellSample, genes: np.ndarray) -> _GeneSubset:
    column_indices = np.full(sample.counts.shape[1], -1)
    column_indices[genes] = np.arange(len(genes))
    counts = remap_columns(sample.counts, build_column_map(column_indices, len(genes)))
    return _GeneSubset(genes, CellSample(counts, sample.batches, sample.n_batches, sample.n_jobs))


def _score_completion(observed: _GeneSubset, target: _GeneSubset, model: TopicModelState, momenta: np.ndarray) -> float:
    """Return the log-likelihood of ``target``, with proportions inferred from ``observed``."""
    batches = observed.cells.batches
    observed_topics = model.freeze_topics(observed.genes)
    target_topics = model.freeze_topics(target.genes)
    theta = observed.cells.blocks.map(infer_block_proportions, observed_topics, momenta, by_row=[batches])
    theta = rescale_proportions(theta, observed_topics.normalizers / target_topics.normalizers, batches)
    log_likelihoods = target.cells.blocks.map(compute_cell_log_likelihoods, target_topics, by_row=[batches, theta])
    return log_likelihoods.sum() + (target.cells.gene_totals * np.log(model.effects[target.genes])).sum()
