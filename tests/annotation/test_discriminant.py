"""The linear discriminant, against scikit-learn and against explicit refits."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from scmingle._annotation.classifier.discriminant import compute_class_log_likelihoods, fit_discriminant_leave_one_out
from scmingle._annotation.parameters import AnnotationParameters


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_discriminant(features, labels, weights):
    min_shrinkage = AnnotationParameters().min_covariance_shrinkage
    return fit_discriminant_leave_one_out(features, labels, weights, np.arange(len(labels)), min_shrinkage)


def compute_centered_log_likelihoods(embedding, discriminant):
    log_likelihoods = compute_class_log_likelihoods(embedding, discriminant.centroids)
    return log_likelihoods - log_likelihoods.mean(axis=1, keepdims=True)


def test_predictions_match_scikit_learn(rng):
    labels = np.arange(3000) % 3
    features = (rng.normal(size=(3000, 4)) + rng.normal(size=(3, 4))[labels]) * [1, 5, 0.2, 2]
    discriminant, _ = fit_discriminant(features, labels, np.ones(3000))
    predicted = discriminant.predict(discriminant.transform(features), prior_exponent=0)
    expected = LinearDiscriminantAnalysis().fit(features, labels).predict(features)
    assert (predicted == expected).mean() > 0.99


def test_leave_one_out_embedding_approximates_a_refit_without_the_cell(rng):
    labels = np.arange(150) % 3
    features = rng.normal(size=(150, 20)) + 0.3 * rng.normal(size=(3, 20))[labels]
    expected = np.empty((150, 3))
    for cell_index in range(150):
        refit, _ = fit_discriminant(features, labels, 1.0 * (np.arange(150) != cell_index))
        expected[[cell_index]] = compute_centered_log_likelihoods(refit.transform(features[[cell_index]]), refit)

    discriminant, embedding = fit_discriminant(features, labels, np.ones(150))
    in_sample = compute_centered_log_likelihoods(discriminant.transform(features), discriminant)
    leave_one_out = compute_centered_log_likelihoods(embedding, discriminant)
    assert np.abs(leave_one_out - expected).mean() < 0.15 * np.abs(in_sample - expected).mean()
