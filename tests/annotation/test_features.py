"""The classifier's features, against direct implementations of their formulas."""

import numpy as np
import pytest
import scipy.sparse as sp

from scmingle._annotation.classifier.encoder import downsample_to_query_depth, fit_feature_encoder
from scmingle._annotation.classifier.features import ModalityImputer
from scmingle._annotation.inputs import SharedFeatureCounts
from scmingle._annotation.parameters import AnnotationParameters


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_counts(rng, n_cells, rate=0.3):
    return sp.csr_matrix(rng.poisson(rate, (n_cells, 90)).astype(np.float32))


@pytest.mark.parametrize("cell_index", [4, 35], ids=["reference", "query"])
def test_type_affinities_exclude_the_cell_itself(rng, cell_index):
    reference = simulate_counts(rng, 30)
    query = simulate_counts(rng, 10)
    labels = np.arange(30) % 3
    shared_counts = SharedFeatureCounts(reference, query, np.zeros((90, 3)), is_binary=True)
    modality = fit_feature_encoder(shared_counts, labels, rng, 1, AnnotationParameters())
    features, _ = modality.transform_leave_one_out(modality.counts, 1)

    is_open = sp.vstack([reference, query]).toarray() > 0
    is_other_cell = np.arange(30) != cell_index
    type_sums = np.array([is_open[:30][(labels == label) & is_other_cell].sum(axis=0) for label in range(3)])
    similarities = type_sums @ (is_open[cell_index] * modality.feature_weights) / is_open[cell_index].sum()
    expected = np.log(similarities / (type_sums.sum(axis=1) / is_open.sum()) + 1)
    np.testing.assert_allclose(features[cell_index, :3], expected, atol=1e-4)


def test_reference_is_downsampled_only_for_a_shallower_query(rng):
    reference = simulate_counts(rng, 200, rate=1)
    shallow_query = simulate_counts(rng, 200, rate=0.3)
    downsampled = downsample_to_query_depth(reference, shallow_query, 0.7, rng)
    assert downsampled.nnz == pytest.approx(shallow_query.nnz, rel=0.05)
    assert downsample_to_query_depth(reference, simulate_counts(rng, 200, rate=1), 0.7, rng) is None


def test_missing_modality_is_imputed_by_linear_regression(rng):
    predictors = rng.normal(size=(50, 3))
    expected = predictors @ rng.normal(size=(3, 2)) + 1
    imputer = ModalityImputer.fit([predictors, expected], np.ones((50, 2)))
    features = imputer.transform([predictors, np.zeros((50, 2))], np.tile([1, 0], (50, 1)))
    np.testing.assert_allclose(features, np.hstack([predictors, expected]), atol=1e-8)


def test_reference_without_complete_cells_raises_value_error():
    with pytest.raises(ValueError, match="at least 2 cells with counts in all of them; it has 0"):
        ModalityImputer.fit([np.ones((2, 3)), np.ones((2, 3))], np.eye(2))
