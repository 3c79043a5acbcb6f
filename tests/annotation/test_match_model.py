"""The stages of the match model, on simulated cells whose rates are known."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from scmingle._annotation.matching.match_model import compute_type_predictors, load_coefficients, predict_matches
from scmingle._annotation.matching.pseudobulk import InnerProducts, aggregate_cells, aggregate_samples
from scmingle._annotation.matching.statistics import ReferenceProfiles, compare_profiles
from scmingle._annotation.matching.subpopulations import find_subpopulations
from scmingle._annotation.parameters import AnnotationParameters

PARAMETERS = AnnotationParameters()
N_PEAKS = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rates(rng):
    """Five types x peaks."""
    return 0.03 * rng.lognormal(0, 0.5, N_PEAKS) * rng.lognormal(0, 0.7, (5, N_PEAKS))


def simulate_cells(rng, rates, labels):
    return sp.csr_matrix(rng.random((len(labels), N_PEAKS)) < rates[labels], dtype=np.float32)


def simulate_pseudobulks(rng, rates, n_cells):
    labels = np.repeat(np.arange(len(rates)), n_cells)
    return aggregate_cells(simulate_cells(rng, rates, labels), labels, len(rates), is_binary=True)


def compare_rates(rng, query_rates, reference_rates, n_cells=60):
    reference = ReferenceProfiles("peaks", simulate_pseudobulks(rng, reference_rates, 100), None)
    query = simulate_pseudobulks(rng, query_rates, n_cells)
    return compare_profiles(query, reference, np.eye(len(query_rates)), PARAMETERS)


def test_halves_add_up_to_group_sums_and_skip_unlabelled_rows(rng):
    counts = rng.poisson(2, (8, 30))
    groups = np.array([0, 0, 0, 1, -1, 2, 2, 0])
    half_sums, sizes = aggregate_samples(sp.csr_matrix(counts, dtype=np.float32), groups, 3)
    np.testing.assert_allclose(half_sums.sum(axis=0), [counts[groups == group].sum(axis=0) for group in range(3)])
    np.testing.assert_array_equal(half_sums[0, 1], half_sums[1, 1])
    assert sizes.tolist() == [4, 1, 2]


def test_inner_products_separate_signal_from_noise(rng):
    profiles = rng.normal(size=(3, 100_000))
    products = InnerProducts.from_halves(profiles + 2 * rng.normal(size=(2, 3, 100_000)))
    np.testing.assert_allclose(products.signal / 1e5, profiles @ profiles.T / 1e5, atol=0.05)
    np.testing.assert_allclose(products.noise / 1e5, 2 * np.eye(3), atol=0.05)


@pytest.mark.parametrize("n_cells", [30, 300])
def test_matching_profiles_have_correlation_near_one_at_any_size(rng, rates, n_cells):
    statistics = compare_rates(rng, rates, rates, n_cells)
    assert statistics.correlations.diagonal().min() > 0.9
    assert statistics.correlations[~np.eye(5, dtype=bool)].max() < 0
    assert statistics.distances.diagonal().max() < 0.05


def test_residual_is_noise_for_a_mixture_of_types_but_not_for_an_absent_type(rng, rates):
    ratios = compare_rates(rng, np.array([rates[:2].mean(axis=0), rates[4]]), rates[:4]).residual_ratios
    assert ratios[0] < 0.15
    assert ratios[1] > 1


def test_batch_distance_explains_a_common_bias_but_not_an_absent_type(rng, rates):
    biased = compare_rates(rng, rates * rng.lognormal(0, 0.4, N_PEAKS), rates)
    np.testing.assert_allclose(biased.batch_distances, biased.distances.diagonal(), rtol=0.5)
    incomplete = compare_rates(rng, rates, rates[:4])
    assert incomplete.batch_distances[4] < 0.1 * incomplete.distances[4].min()


@pytest.mark.parametrize("bias_sigma", [0, 0.4])
def test_only_the_absent_type_is_novel(rng, rates, bias_sigma):
    statistics = compare_rates(rng, rates * rng.lognormal(0, bias_sigma, N_PEAKS), rates[:4])
    matches = predict_matches(statistics, PARAMETERS)
    assert matches.probabilities[:4].argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert matches.novelty[:4].max() < 0.1
    assert matches.novelty[4] > 0.5


def test_type_probabilities_are_the_softmax_of_the_coefficient_table(rng, rates):
    statistics = compare_rates(rng, rates[:3] + rates[2:], rates)
    predictors = compute_type_predictors(statistics, PARAMETERS)
    coefficients = load_coefficients()["peaks"]["type"]
    assert list(coefficients.index) == list(predictors)
    expected = softmax(np.dstack(list(predictors.values())) @ coefficients.to_numpy(), axis=1)
    np.testing.assert_allclose(predict_matches(statistics, PARAMETERS).probabilities, expected)


def test_sorted_sample_is_identifiable_only_if_its_match_is_close(rng, rates):
    related_rates = rates[:1] * rng.lognormal(0, 0.8, N_PEAKS)
    close, distant = (
        predict_matches(compare_rates(rng, query_rates, rates), PARAMETERS)
        for query_rates in (rates[:1], related_rates)
    )
    assert close.identifiability[0] > 0.95
    assert distant.identifiability[0] < 0.5


def test_label_is_divided_only_if_it_has_no_dominant_lineage(rng, rates):
    populations = np.repeat(np.arange(5), [60, 60, 60, 140, 40])
    labels = (populations >= 3).astype(int)
    embedding = (np.eye(5)[populations] + rng.normal(0, 0.05, (360, 5))).astype(np.float32)
    counts = simulate_cells(rng, rates, populations)
    subpopulations, parent_types = find_subpopulations(counts, True, embedding, labels, 1, PARAMETERS)
    assert parent_types.tolist() == [0, 1, 0, 0]
    assert (subpopulations[labels == 1] == 1).all()
    assert len(set(zip(populations, subpopulations, strict=True))) == 5
