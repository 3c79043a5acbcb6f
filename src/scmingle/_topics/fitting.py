"""Fit topics to any number of cells: run EM on a sample of bounded size, then a few passes over all cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._backend import EStepParameters, SufficientStatistics
from .._backend.blocks import Block, RowBlocks
from .._backend.csr import build_subset_map
from .._runtime.reporting import logger, track_progress
from .._runtime.threads import limit_blas_threads
from .._stats.groups import sample_rows_stratified
from .batches import estimate_gene_weights, remove_residual_batch_effects
from .model import (
    TopicModelState,
    apply_gene_weights,
    build_fixed_topics,
    build_momentum_schedule,
    make_uniform_proportions,
    rescale_proportions,
    update_block_proportions,
)
from .outliers import find_outliers_in_all_cells
from .parameters import DEFAULT_TOPIC_PARAMETERS, TopicParameters
from .pca import PCAResult, fit_sqrt_pca
from .rare import add_rare_topics, find_small_topic_groups
from .sample import CellSample, compute_block_totals
from .selection import select_n_topics
from .solver import EMSettings, EMSolution, infer_sample_proportions, initialize_and_run_em
from .stability import compute_topic_stability

# The sample takes 8 bytes per non-zero, and twice that while its blocks are concatenated.
_MAX_SAMPLE_NNZ = 50_000_000
_MAX_SAMPLE_CELLS = 100_000
# A sparse matrix product takes as long for one column as for 16.
_COMPONENT_BATCH_SIZE = 16


class CountTotals(NamedTuple):
    """The marginal totals of a count matrix."""

    depths: np.ndarray
    """Each cell's total count."""
    gene_totals: np.ndarray
    """Shape ``(n_genes, n_batches)``."""
    nnz: int

    @property
    def is_expressed(self) -> np.ndarray:
        return self.gene_totals.sum(axis=1) > 0

    @property
    def n_nonempty_cells(self) -> int:
        return int(np.count_nonzero(self.depths))

    @property
    def mean_nnz_per_cell(self) -> float:
        """The mean over the cells that have counts."""
        return self.nnz / self.n_nonempty_cells


class TopicFit(NamedTuple):
    """A fitted model, with topics in order of decreasing weight. Cells without counts have rows of NaN."""

    theta: np.ndarray
    beta: np.ndarray
    effects: np.ndarray
    gene_weights: np.ndarray
    floor: np.ndarray | None
    """Each topic's probability for the genes without counts, if there are any."""
    trace: pd.DataFrame
    converged: bool
    selection: pd.DataFrame | None
    pca_scores: np.ndarray
    noise_variances: np.ndarray
    """The upper bound on each principal component's variance under the null."""
    stability: np.ndarray | None


def compute_count_totals(blocks: RowBlocks, batches: np.ndarray) -> CountTotals:
    n_batches = int(batches.max()) + 1
    depths, (gene_totals, nnz) = blocks.map_and_reduce(_summarize_block, n_batches, by_row=[batches])
    return CountTotals(depths, gene_totals, nnz)


def _summarize_block(block: Block, batches: np.ndarray, n_batches: int) -> tuple[np.ndarray, tuple[np.ndarray, int]]:
    depths, gene_totals = compute_block_totals(block, batches, n_batches)
    return depths, (gene_totals, int(block.counts.nnz))


@limit_blas_threads()
def fit_topics(
    blocks: RowBlocks,
    batches: np.ndarray,
    totals: CountTotals,
    n_topics: int | None,
    settings: EMSettings,
    *,
    is_peak_matrix: bool,
    sample_size: int | None,
    n_refits: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: TopicParameters = DEFAULT_TOPIC_PARAMETERS,
) -> TopicFit:
    """Fit ``n_topics`` topics, or select their number if it is ``None``."""
    if is_peak_matrix or _has_sparse_counts(totals, n_topics, parameters):
        priors = settings.priors._replace(is_sparse=True)
        settings = settings._replace(priors=priors, tol=parameters.sparse_tol_factor * settings.tol)
    is_expressed = totals.is_expressed
    if not is_expressed.all():
        blocks = blocks.map_features(build_subset_map(is_expressed))
    n_batches = totals.gene_totals.shape[1]
    cells = np.flatnonzero(totals.depths)
    if sample_size is None:
        max_cells = min(_MAX_SAMPLE_CELLS, _MAX_SAMPLE_NNZ * len(cells) // totals.nnz)
        sample_size = max(max_cells, n_topics or 2)
    is_subsampled = sample_size < len(cells)
    rows = cells[sample_rows_stratified(len(cells), sample_size, rng)]
    sample = CellSample(blocks.take(rows), batches[rows], n_batches, n_jobs)

    gene_weights = estimate_gene_weights(sample, n_topics, settings, rng, parameters) if n_batches > 1 else None
    sample = sample.apply_gene_weights(gene_weights)
    pca = _fit_initial_pca(sample, n_topics, rng, parameters)
    pca_model = pca.model
    is_n_topics_fixed = n_topics is not None
    selection = None
    if n_topics is None:
        n_topics, selection = select_n_topics(sample, pca_model.scores, settings, rng, parameters)
        logger.info("Chose %d topics.", n_topics)
    solution = initialize_and_run_em(sample, pca_model.scores, n_topics, settings, parameters)
    n_sampled_cells = len(sample)

    if is_subsampled:
        n_outliers = n_sampled_cells // parameters.cells_per_outlier
        outliers = find_outliers_in_all_cells(blocks, batches, gene_weights, solution.model, n_outliers, parameters)
        outliers = np.setdiff1d(outliers, rows)
        if len(outliers):
            outlier_sample = CellSample(blocks.take(outliers), batches[outliers], n_batches, n_jobs)
            outlier_sample = outlier_sample.apply_gene_weights(gene_weights)
            outlier_theta = infer_sample_proportions(outlier_sample, solution.model, parameters)
            solution = solution._replace(theta=np.vstack([solution.theta, outlier_theta]))
            pca_model = pca_model.append_cells(outlier_sample)
            sample = sample.append_cells(outlier_sample)
            rows = np.append(rows, outliers)
    solution = add_rare_topics(sample, solution, settings, rng, parameters, is_n_topics_fixed=is_n_topics_fixed)
    small_groups = find_small_topic_groups(solution.theta, parameters)
    pca_model = pca_model.add_group_axes(sample, small_groups, pca.noise_variance)
    n_sample_passes = len(solution.trace)
    stability = None
    if n_refits:
        n_components = pca.n_significant + 2
        stability = compute_topic_stability(sample, solution.model, n_components, n_refits, settings, rng, parameters)
    del sample

    if is_subsampled:
        logger.info("Fitted %d sampled cells; refining the fit on all %d.", len(rows), len(cells))
        gene_totals = totals.gene_totals[is_expressed]
        solution = _refine_on_all_cells(blocks, batches, gene_weights, gene_totals, solution, parameters)
        theta = solution.theta
        pca_scores = pca_model.transform_cells(blocks, batches, gene_weights)
    else:
        theta = np.empty((len(batches), solution.model.n_topics), np.float32)
        theta[rows] = solution.theta
        pca_scores = np.empty((len(batches), len(pca_model.noise_variances)), np.float32)
    pca_scores[rows] = pca_model.scores
    if gene_weights is not None:
        pca_scores[cells] = remove_residual_batch_effects(pca_scores[cells], theta[cells], batches[cells])
    is_empty = totals.depths == 0
    theta[is_empty] = np.nan
    pca_scores[is_empty] = np.nan

    beta, effects, all_gene_weights = _expand_to_all_genes(solution.model, gene_weights, totals)
    if gene_weights is not None:
        topics = build_fixed_topics(beta, effects * all_gene_weights[:, None], settings.priors.alpha)
        theta = rescale_proportions(theta, topics.normalizers, batches)
    order = np.argsort(-theta.sum(axis=0, dtype=np.float64, where=~is_empty[:, None]), kind="stable")
    beta = beta.take(order, axis=1)
    cells_per_pass = [n_sampled_cells] * n_sample_passes + [len(cells)] * (len(solution.trace) - n_sample_passes)
    return TopicFit(
        theta=theta.take(order, axis=1),
        beta=beta,
        effects=effects,
        gene_weights=all_gene_weights,
        floor=None if is_expressed.all() else beta.min(axis=0),
        trace=pd.DataFrame({"log_likelihood": solution.trace, "n_cells": cells_per_pass}),
        converged=solution.converged,
        selection=selection,
        pca_scores=pca_scores,
        noise_variances=pca_model.noise_variances,
        stability=None if stability is None else stability[order],
    )


def _has_sparse_counts(totals: CountTotals, n_topics: int | None, parameters: TopicParameters) -> bool:
    beta_size = totals.is_expressed.sum() * (n_topics or parameters.typical_n_topics)
    return totals.gene_totals.sum() < parameters.min_counts_per_parameter * beta_size


def _fit_initial_pca(
    sample: CellSample, n_topics: int | None, rng: np.random.Generator, parameters: TopicParameters
) -> PCAResult:
    """Compute a few more components than ``n_topics`` or, if that is ``None``, enough that the last is noise."""
    if n_topics is not None:
        n_components = _COMPONENT_BATCH_SIZE * ((n_topics + 3) // _COMPONENT_BATCH_SIZE + 1)
        return fit_sqrt_pca(sample, n_components, rng, parameters)
    increment = 2 * _COMPONENT_BATCH_SIZE
    for n_components in range(increment, parameters.n_topics_grid[-1] + increment, increment):
        pca = fit_sqrt_pca(sample, n_components, rng, parameters, parameters.rank_estimation_iterations)
        if pca.n_significant < n_components:
            break
    return pca


def _refine_on_all_cells(
    blocks: RowBlocks,
    batches: np.ndarray,
    gene_weights: np.ndarray | None,
    gene_totals: np.ndarray,
    solution: EMSolution,
    parameters: TopicParameters,
) -> EMSolution:
    """Continue EM on all cells from the topics of a fit on a sample."""
    sample_model = solution.model
    # Infinite topic totals disable the leave-one-out correction in the first pass, when most cells are not in beta.
    model = TopicModelState(
        sample_model.to_initial_parameters(), sample_model.priors, sample_model.gene_frequencies, np.inf, parameters
    )
    if gene_weights is not None:
        gene_totals = gene_totals * gene_weights[:, None]
    theta = make_uniform_proportions(len(batches), model.n_topics)
    trace: list[float] = []
    schedule = build_momentum_schedule(parameters.max_full_passes, parameters)
    for momentum in track_progress(schedule, "Refining on all cells"):
        topics = model.build_training_topics(extrapolate=True)
        n_iterations = parameters.full_pass_iterations if trace else parameters.first_full_pass_iterations
        momenta = build_momentum_schedule(n_iterations, parameters)
        theta, statistics = blocks.map_and_reduce(_refine_block, gene_weights, topics, momenta, by_row=[batches, theta])
        trace.append(model.update_topics(statistics, topics, gene_totals, momentum))
        if len(trace) > 1 and trace[-1] - trace[-2] < parameters.full_pass_tol:
            break
    return EMSolution(theta, model, trace, solution.converged).prepend_trace(solution)


def _refine_block(
    block: Block,
    batches: np.ndarray,
    theta: np.ndarray,
    gene_weights: np.ndarray | None,
    topics: EStepParameters,
    momenta: np.ndarray,
) -> tuple[np.ndarray, SufficientStatistics | None]:
    """Run the E-step and discard the extrapolated proportions, which would double memory use and data transfer."""
    block = apply_gene_weights(block, gene_weights)
    (theta, _), statistics = update_block_proportions(block, batches, theta, theta, topics, momenta)
    return theta, statistics


def _expand_to_all_genes(
    model: TopicModelState, gene_weights: np.ndarray | None, totals: CountTotals
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the unweighted ``beta`` of the average batch, the batch effects relative to it, and the gene weights.

    A gene without counts gets approximately its prior probability.
    """
    is_expressed = totals.is_expressed
    mean_effects = np.average(model.effects, axis=1, weights=totals.gene_totals.sum(axis=0))[:, None]
    effects = np.ones(totals.gene_totals.shape, np.float32)
    effects[is_expressed] = model.effects / mean_effects
    all_gene_weights = np.ones(len(is_expressed), np.float32)
    if gene_weights is not None:
        all_gene_weights[is_expressed] = gene_weights
    expressed_beta = model.beta * mean_effects / all_gene_weights[is_expressed, None]
    prior_probability = model.priors.eta * model.n_topics / totals.depths.sum()
    beta = np.tile(np.minimum(expressed_beta.min(axis=0), prior_probability), (len(is_expressed), 1))
    beta[is_expressed] = expressed_beta
    return (beta / beta.sum(axis=0)).astype(np.float32), effects, all_gene_weights
