"""Compare the compiled E-step and M-step with reference implementations in NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp

from scmingle._backend import TopicMatrix, run_e_step
from scmingle._backend.blocks import Block
from scmingle._backend.numba import e_step_kernels
from scmingle._topics.model import (
    InitialParameters,
    TopicModelState,
    TopicPriors,
    build_fixed_topics,
    build_momentum_schedule,
    compute_cell_log_likelihoods,
    make_uniform_proportions,
)
from scmingle._topics.parameters import DEFAULT_TOPIC_PARAMETERS

N_CELLS = 30
N_GENES = 57
ALPHA = 5.0
ETA = 0.1


def extrapolate_step(current, previous, momentum):
    numerator = (1 + momentum) * current + (1 - momentum) * previous
    denominator = (1 - momentum) * current + (1 + momentum) * previous
    return current * numerator / denominator


def normalize_rows(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.fixture
def counts():
    dense = np.random.default_rng(0).poisson(0.8, (N_CELLS, N_GENES))
    dense[3] = 0
    return sp.csr_matrix(dense, dtype=np.float32)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("n_batches", [1, 3])
@pytest.mark.parametrize("n_topics", [2, 16, 17, 50])
def test_em_pass_matches_numpy_reference(counts, n_topics, n_batches, is_sparse):
    rng = np.random.default_rng(1)
    momentum = 0.5
    theta = rng.dirichlet(np.full(n_topics, 0.1), N_CELLS) + 1e-3
    beta = rng.dirichlet(np.ones(N_GENES), n_topics).T
    effects = rng.lognormal(0, 0.3, (N_GENES, n_batches)).astype(np.float32)
    batches = rng.integers(n_batches, size=N_CELLS).astype(np.int32)
    frequencies = rng.dirichlet(np.ones(N_GENES))
    topic_totals = rng.uniform(20, 200, n_topics)
    is_rare = np.arange(n_topics) % 3 == 1
    dense = counts.toarray()
    batch_indicators = np.eye(n_batches)[batches]

    initial = InitialParameters(beta, effects, is_rare)
    priors = TopicPriors(ALPHA, ETA, is_sparse)
    model = TopicModelState(initial, priors, frequencies, topic_totals, DEFAULT_TOPIC_PARAMETERS)
    topics = model.build_training_topics()
    result = run_e_step(counts, batches, theta, theta, topics, np.full(2, momentum, np.float32), return_statistics=True)
    initial_log_likelihoods = compute_cell_log_likelihoods(Block(0, counts), batches, theta, topics)
    model.update_topics(result.statistics, topics, dense.T @ batch_indicators, momentum)
    extrapolated_beta = model.build_training_topics(extrapolate=True).beta.values

    pseudo_counts = ETA * (1 + is_sparse * 5 * N_GENES * frequencies)
    influence = is_sparse / (topic_totals + pseudo_counts.sum())
    normalizers = 1 / (effects.T @ beta)
    extrapolated = theta
    log_likelihoods = []
    # The three-dimensional arrays have shape (n_cells, n_genes, n_topics).
    for _ in range(2):
        update_mask = ~is_rare | (extrapolated >= 0.25)
        contributions = dense[:, :, None] * (extrapolated * update_mask * influence)[:, None, :]
        remaining_mass = np.maximum(1 - contributions.sum(axis=1, keepdims=True), 0.1)
        leave_one_out_beta = np.maximum(beta - contributions, ETA * influence) / remaining_mass
        joint = (extrapolated * np.where(update_mask, 1, 0.9) * normalizers[batches])[:, None, :] * leave_one_out_beta
        log_likelihoods.append((dense * np.log(joint.sum(axis=2))).sum(axis=1))
        expected_counts = dense[:, :, None] * joint / joint.sum(axis=2, keepdims=True)
        previous_theta = theta
        theta = normalize_rows(expected_counts.sum(axis=1) + ALPHA / n_topics)
        extrapolated = normalize_rows(extrapolate_step(theta, previous_theta, momentum))
    expected_counts *= update_mask[:, None, :]
    exposures = effects @ (batch_indicators.T @ expected_counts.sum(axis=1) * normalizers)
    expected_beta = (expected_counts.sum(axis=0) + pseudo_counts[:, None]) / (exposures + pseudo_counts.sum())

    np.testing.assert_allclose(initial_log_likelihoods, log_likelihoods[0], rtol=1e-5)
    np.testing.assert_allclose(result.statistics.log_likelihood, log_likelihoods[1].sum(), rtol=1e-5)
    np.testing.assert_allclose(result.theta, theta, rtol=1e-4)
    np.testing.assert_allclose(result.extrapolated, extrapolated, rtol=1e-4)
    np.testing.assert_allclose(model.beta, expected_beta, rtol=1e-4)
    np.testing.assert_allclose(extrapolated_beta, extrapolate_step(expected_beta, beta, momentum), rtol=1e-4)


def test_sum_over_rows_matches_float64_matrix_product():
    values = np.random.default_rng(2).normal(size=(700, 40)).astype(np.float32)
    sums = TopicMatrix.from_array(values).sum_over_rows(values)
    np.testing.assert_allclose(sums, values.T.astype(float) @ values, atol=1e-3)


def test_log_approximation_is_accurate_over_range_of_rates():
    for value in np.geomspace(1e-30, 1e3, 200, dtype=np.float32):
        actual = e_step_kernels._compute_weighted_log_sum(np.ones(1, np.float32), np.array([value]))
        assert actual == pytest.approx(np.log(float(value)), abs=2e-5)


@pytest.mark.parametrize("n_topics", [2, 19])
def test_tiled_kernel_matches_general_kernel(n_topics):
    rng = np.random.default_rng(0)
    counts = sp.csr_matrix(rng.poisson(np.linspace(0, 2, N_CELLS)[:, None], (N_CELLS, 200)), dtype=np.float32)
    beta = rng.dirichlet([0.5] * 200, n_topics).T.astype(np.float32)
    effects = rng.lognormal(0, 0.3, (200, 2)).astype(np.float32)
    batches = np.arange(N_CELLS, dtype=np.int32) % 2
    uniform = make_uniform_proportions(N_CELLS, n_topics)
    momenta = build_momentum_schedule(DEFAULT_TOPIC_PARAMETERS.projection_iterations, DEFAULT_TOPIC_PARAMETERS)
    arguments = (counts, batches, uniform, uniform, build_fixed_topics(beta, effects, ALPHA), momenta)

    actual = run_e_step(*arguments)
    # Only the general kernel computes sufficient statistics.
    expected = run_e_step(*arguments, return_statistics=True)

    assert e_step_kernels.update_cells_tiled.signatures
    np.testing.assert_allclose(actual.theta, expected.theta, atol=1e-4)
    np.testing.assert_allclose(actual.extrapolated, expected.extrapolated, atol=1e-4)
    np.testing.assert_allclose(actual.log_likelihoods, expected.log_likelihoods, rtol=1e-5)
