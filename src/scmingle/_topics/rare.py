"""Add topics for cell types that are too rare for PCA to detect, and that the initialization therefore misses.

The cells of such a type have a high deviance under the fit, so candidates come from clustering the outliers.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._runtime.reporting import logger
from .._stats.groups import compute_group_means, get_group_indices
from .._stats.kmeans import run_bisecting_kmeans
from .model import InitialParameters
from .outliers import find_outliers_in_sample
from .parameters import TopicParameters
from .pca import fit_sqrt_pca
from .sample import CellSample
from .solver import EMSettings, EMSolution, run_topic_em

# EM updates are multiplicative, so a proportion must not start at zero.
_MIN_INITIAL_PROPORTION = 1e-4
# Keeps the mean profile defined for a topic that is dominant in no cell.
_EPSILON = 1e-6


class _CandidateTopic(NamedTuple):
    """A topic for some cells of the sample."""

    gain: float
    """The increase in their log-likelihood, in nats."""
    cells: np.ndarray
    gene_probabilities: np.ndarray


def add_rare_topics(
    sample: CellSample,
    solution: EMSolution,
    settings: EMSettings,
    rng: np.random.Generator,
    parameters: TopicParameters,
    *,
    is_n_topics_fixed: bool,
) -> EMSolution:
    """Add a topic for each rare type. If ``is_n_topics_fixed``, two similar topics are merged for each new one."""
    if len(sample) < parameters.min_cells_for_rare_search:
        return solution
    initial_solution = solution
    trial_settings = settings.limit_passes(parameters.trial_iterations)
    for _ in range(parameters.rare_search_rounds):
        candidates = _find_rare_types(sample, solution, rng, parameters)
        base_solution = solution
        if is_n_topics_fixed:
            base_solution, n_merges = _merge_redundant_topics(sample, solution, candidates, settings, parameters)
            candidates = candidates[:n_merges]
        if not candidates:
            break
        theta, initial = _append_topics(base_solution, candidates, parameters.initial_rare_proportion)
        solution = run_topic_em(sample, theta, initial, trial_settings, parameters).prepend_trace(solution)
    if solution is initial_solution:
        return solution
    initial = solution.model.to_initial_parameters()
    return run_topic_em(sample, solution.theta, initial, settings, parameters).prepend_trace(solution)


def find_small_topic_groups(theta: np.ndarray, parameters: TopicParameters) -> list[np.ndarray]:
    """Group the cells by dominant topic, and return the groups that may be too small for PCA to detect."""
    n_cells, n_topics = theta.shape
    if n_cells < parameters.min_cells_for_rare_search:
        return []
    max_size = n_cells / parameters.cells_per_outlier
    groups = get_group_indices(theta.argmax(axis=1), n_topics)
    return [cells for cells in groups if parameters.min_rare_type_size <= len(cells) <= max_size]


def _find_rare_types(
    sample: CellSample, solution: EMSolution, rng: np.random.Generator, parameters: TopicParameters
) -> list[_CandidateTopic]:
    """Cluster the outliers, and return the topics of the clusters whose gain is sufficient, by decreasing gain."""
    n_outliers = len(sample) // parameters.cells_per_outlier
    outliers = find_outliers_in_sample(sample, solution.theta, solution.model, n_outliers)
    pca = fit_sqrt_pca(sample.select_cells(outliers), parameters.outlier_components, rng, parameters)
    n_clusters = max(pca.n_significant + 1, parameters.min_outlier_clusters)
    labels = run_bisecting_kmeans(pca.all_scores, n_clusters, parameters.trial_iterations, sample.n_jobs)
    pseudo_count = parameters.fold_change_pseudo_count
    candidates = [
        _fit_candidate_topic(sample, outliers[rows], solution, pseudo_count)
        for rows in get_group_indices(labels, n_clusters)
        if len(rows) >= parameters.min_rare_type_size
    ]
    accepted: list[_CandidateTopic] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.gain):
        # Selection bias: under the null, the gain of similar cells is about the description length of the selection.
        selection_bias = len(candidate.cells) * np.log(len(sample) / len(candidate.cells))
        min_gain = parameters.min_rare_gain * sample.depths[candidate.cells].sum()
        if candidate.gain < max(parameters.selection_bias_factor * selection_bias, min_gain):
            continue
        # The clustering may have split one type.
        for index, previous in enumerate(accepted):
            merged = _fit_candidate_topic(sample, np.append(previous.cells, candidate.cells), solution, pseudo_count)
            if merged.gain > previous.gain + candidate.gain:
                accepted[index] = merged
                break
        else:
            accepted.append(candidate)
    return accepted


def _fit_candidate_topic(
    sample: CellSample, cells: np.ndarray, solution: EMSolution, pseudo_count: float
) -> _CandidateTopic:
    """Estimate a topic from the pseudobulk fold changes of ``cells``, and its gain by leave-one-out."""
    model = solution.model
    cluster = sample.select_cells(cells)
    mean_theta = compute_group_means(solution.theta[cells], cluster.batches, sample.n_batches, cluster.depths)
    topic_counts = mean_theta * cluster.gene_totals.sum(axis=0)[:, None]  # (n_batches, n_topics)
    exposures = topic_counts * model.build_training_topics().normalizers
    baseline_counts = np.einsum("gk,bk->gb", model.beta, exposures)  # (n_genes, n_batches), without batch effects
    observed = cluster.gene_totals.sum(axis=1)
    expected = (baseline_counts * model.effects).sum(axis=1)
    fold_changes = (observed + pseudo_count) / (expected + pseudo_count)

    entries = cluster.counts.tocoo()
    remaining_fractions = 1 - cluster.depths[entries.row] / cluster.depths.sum()
    leave_one_out_observed = observed[entries.col] - entries.data
    leave_one_out_expected = expected[entries.col] * remaining_fractions
    leave_one_out_fold_changes = (leave_one_out_observed + pseudo_count) / (leave_one_out_expected + pseudo_count)
    # The Poisson log-likelihood ratio
    gain = (entries.data * np.log(leave_one_out_fold_changes)).sum() - (expected * (fold_changes - 1)).sum()
    profile = baseline_counts.sum(axis=1) * fold_changes
    return _CandidateTopic(gain, cells, profile / profile.sum())


def _append_topics(
    solution: EMSolution, candidates: list[_CandidateTopic], initial_proportion: float
) -> tuple[np.ndarray, InitialParameters]:
    """Return the initial ``theta`` and topics of a fit that also has ``candidates``."""
    theta = np.pad(solution.theta, ((0, 0), (0, len(candidates))), constant_values=_MIN_INITIAL_PROPORTION)
    for topic, candidate in enumerate(candidates, solution.model.n_topics):
        logger.info("Found a rare type of about %d in %d cells.", len(candidate.cells), len(theta))
        theta[candidate.cells] *= 1 - initial_proportion
        theta[candidate.cells, topic] = initial_proportion
    beta, effects, is_rare = solution.model.to_initial_parameters()
    beta = np.column_stack([beta, *(candidate.gene_probabilities for candidate in candidates)])
    return theta, InitialParameters(beta, effects, np.append(is_rare, [True] * len(candidates)))


def _merge_redundant_topics(
    sample: CellSample,
    solution: EMSolution,
    candidates: list[_CandidateTopic],
    settings: EMSettings,
    parameters: TopicParameters,
) -> tuple[EMSolution, int]:
    """Merge one pair of topics per candidate while the loss is small. Return the fit and the number of merges."""
    candidates = candidates[: solution.model.n_topics - 1]
    trial_settings = settings.limit_passes(parameters.merge_trial_passes)
    min_log_likelihood = solution.trace[-1] - parameters.max_merge_loss / sample.depths.mean()
    for n_merges, candidate in enumerate(candidates):
        theta, initial = _merge_most_similar_pair(solution.theta, solution.model.to_initial_parameters())
        merged = run_topic_em(sample, theta, initial, trial_settings, parameters)
        min_log_likelihood -= candidate.gain / sample.depths.sum()
        if merged.trace[-1] < min_log_likelihood:
            return solution, n_merges
        solution = merged
    return solution, len(candidates)


def _merge_most_similar_pair(theta: np.ndarray, topics: InitialParameters) -> tuple[np.ndarray, InitialParameters]:
    """Merge the two topics whose cells have the most similar fitted expression.

    Two topics of one cell type can differ widely, whereas the cells in which they are dominant do not.
    """
    beta, effects, is_rare = topics
    n_topics = beta.shape[1]
    mean_theta = compute_group_means(theta, theta.argmax(axis=1), n_topics)
    profiles = beta @ (mean_theta.T + _EPSILON * np.eye(n_topics))  # (n_genes, n_topics)
    sqrt_frequencies = np.sqrt(profiles / profiles.sum(axis=0))
    similarities = sqrt_frequencies.T @ sqrt_frequencies  # Bhattacharyya coefficients
    pair = list(max(combinations(range(n_topics), 2), key=lambda pair: similarities[pair]))
    weights = theta[:, pair].sum(axis=0, dtype=np.float64)
    theta = np.column_stack([np.delete(theta, pair, axis=1), theta[:, pair].sum(axis=1)])
    beta = np.column_stack([np.delete(beta, pair, axis=1), np.average(beta[:, pair], axis=1, weights=weights)])
    is_rare = np.append(np.delete(is_rare, pair), is_rare[pair].all())
    return theta, InitialParameters(beta, effects, is_rare)
