"""Calibrated class probabilities from the discriminant embedding, fitted on leave-one-out reference cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from ..._stats.groups import compute_group_means
from ..parameters import AnnotationParameters
from .discriminant import MIN_EXPONENT, estimate_class_priors

_N_PRIOR_ITERATIONS = 100


class LogisticClassifier(NamedTuple):
    """A multinomial logistic regression whose logits are proportional to each cell's precision."""

    coefficients: np.ndarray
    """(Dimensions + 1) x types. The last row holds the intercepts."""
    log_prior: np.ndarray | float = 0.0
    log_inverse_temperature: tuple[float, float] = (0.0, 0.0)
    """Its intercept, and its slope in a cell's uncertainty (1 - maximum probability)."""

    @classmethod
    def fit(
        cls, embedding: np.ndarray, precision: np.ndarray, labels: np.ndarray, parameters: AnnotationParameters
    ) -> LogisticClassifier:
        """Fit with balanced class weights, starting from the discriminant's coefficients.

        The discriminant assumes that all types have the same covariance. Logistic regression corrects for that.
        """
        type_sizes = np.bincount(labels)
        n_types = len(type_sizes)
        centroids = compute_group_means(embedding, labels, n_types, precision)
        weights = (1 / n_types / type_sizes)[labels].astype(np.float32)
        design = np.column_stack([embedding, np.ones(len(embedding), np.float32)]) * precision[:, None]
        coefficients = np.vstack([centroids.T, -0.5 * (centroids**2).sum(axis=1)])
        coefficients *= _fit_logit_scale(design @ coefficients, labels, weights, parameters.label_smoothing_count)
        if parameters.use_logistic_regression:
            coefficients = _fit_logistic_regression(
                coefficients, design, labels, weights, parameters.ridge_penalty, parameters.max_logistic_iterations
            )
        return cls(coefficients.astype(np.float32))

    def calibrate(
        self,
        reference_probabilities: np.ndarray,
        reference_labels: np.ndarray,
        n_cells_per_type: np.ndarray,
        predicted_counts: np.ndarray,
        parameters: AnnotationParameters,
    ) -> LogisticClassifier:
        """Return a copy with fitted class priors and temperature.

        ``reference_probabilities`` are the reference's probabilities under a uniform prior. ``predicted_counts`` is the
        sum of the same probabilities over the query cells of known types.
        """
        # Estimate the composition that, through the reference's confusion matrix, explains the query's predictions.
        confusion = compute_group_means(reference_probabilities, reference_labels, len(n_cells_per_type))
        pseudocounts = parameters.prior_pseudocount * n_cells_per_type / n_cells_per_type.sum() + 0.5
        priors = estimate_class_priors(confusion.T + 1e-9, predicted_counts, pseudocounts, _N_PRIOR_ITERATIONS)
        classifier = self._replace(log_prior=parameters.prior_exponent * np.log(priors, dtype=np.float32))
        # The confidence must be calibrated for the query's composition, so the reference is reweighted to match it.
        weights = (priors / np.bincount(reference_labels))[reference_labels]
        log_inverse_temperature = _fit_temperature(
            classifier._apply_calibration(reference_probabilities),
            reference_labels,
            weights,
            parameters.label_smoothing_count,
        )
        return classifier._replace(log_inverse_temperature=log_inverse_temperature)

    def predict_uniform_prior_proba(self, embedding: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return softmax((embedding @ self.coefficients[:-1] + self.coefficients[-1]) * precision[:, None], axis=1)

    def predict_proba(self, embedding: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return self._apply_calibration(self.predict_uniform_prior_proba(embedding, precision))

    def _apply_calibration(self, probabilities: np.ndarray) -> np.ndarray:
        log_posterior = log_softmax(np.log(probabilities + 1e-30) + self.log_prior, axis=1)
        uncertainty = 1 - np.exp(log_posterior.max(axis=1))
        return softmax(_compute_inverse_temperatures(self.log_inverse_temperature, uncertainty) * log_posterior, axis=1)


def _compute_inverse_temperatures(coefficients: Sequence[float] | np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
    intercept, slope = coefficients
    return np.exp(np.float32(intercept) + np.float32(slope) * uncertainty)[:, None]


def _fit_logit_scale(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, smoothing_count: float) -> float:
    """Return the factor on ``logits`` that minimizes the weighted cross-entropy with smoothed labels."""
    logits = logits - logits.max(axis=1, keepdims=True)
    smoothing = smoothing_count / (len(labels) + 1)
    label_logits = logits[np.arange(len(labels)), labels]
    mean_target_logit = weights @ ((1 - smoothing) * label_logits + smoothing * logits.mean(axis=1))

    def compute_cross_entropy(log_scale: float) -> float:
        scale = np.float32(np.exp(log_scale))
        log_normalizers = np.log(np.exp(np.maximum(scale * logits, MIN_EXPONENT)).sum(axis=1))
        return weights @ log_normalizers - scale * mean_target_logit

    return float(np.exp(minimize_scalar(compute_cross_entropy, bounds=(-8, 6), options={"xatol": 0.02}).x))


def _fit_logistic_regression(
    initial_coefficients: np.ndarray,
    design: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    ridge_penalty: float,
    max_iterations: int,
) -> np.ndarray:
    """Minimize the weighted cross-entropy, with an L2 penalty on the deviation from ``initial_coefficients``."""
    penalty = ridge_penalty / len(labels)
    label_entries = (np.arange(len(labels)), labels)
    shape = initial_coefficients.shape

    def compute_loss_and_gradient(deviation: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ (initial_coefficients + deviation.reshape(shape)).astype(np.float32)
        logits -= logits.max(axis=1, keepdims=True)
        # residuals = weights * (softmax(logits) - one_hot(labels))
        residuals = np.exp(np.maximum(logits, MIN_EXPONENT))
        normalizers = residuals.sum(axis=1)
        residuals *= (weights / normalizers)[:, None]
        residuals[label_entries] -= weights
        cross_entropy = weights @ (np.log(normalizers) - logits[label_entries]).astype(float)
        return cross_entropy + penalty * deviation @ deviation / 2, (design.T @ residuals).ravel() + penalty * deviation

    result = minimize(
        compute_loss_and_gradient,
        np.zeros(initial_coefficients.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_iterations},
    )
    return initial_coefficients + result.x.reshape(shape)


def _fit_temperature(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, smoothing_count: float
) -> tuple[float, float]:
    """Fit ``log_inverse_temperature`` to minimize the log loss of the top probability as a predictor of correctness."""
    smoothing = smoothing_count / (len(labels) + 1)
    targets = np.where(probabilities.argmax(axis=1) == labels, 1 - smoothing, smoothing)
    uncertainty = 1 - probabilities.max(axis=1)
    logits = np.log(probabilities + 1e-30)
    logits -= logits.max(axis=1, keepdims=True)
    penalty = 1 / len(labels)

    def compute_log_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scaled_logits = _compute_inverse_temperatures(coefficients, uncertainty) * logits
        odds = np.exp(np.maximum(scaled_logits, MIN_EXPONENT))
        confidence = np.minimum(1 / odds.sum(axis=1, dtype=float), 1 - 1e-6)
        loss = -weights @ (targets * np.log(confidence) + (1 - targets) * np.log1p(-confidence))
        # The derivative of the loss with respect to each cell's log inverse temperature.
        derivatives = weights * (targets - confidence) / (1 - confidence) * confidence
        derivatives *= (odds * scaled_logits).sum(axis=1)
        gradient = np.array([derivatives.sum(), derivatives @ uncertainty])
        return loss + penalty * coefficients @ coefficients / 2, gradient + penalty * coefficients

    result = minimize(compute_log_loss, np.zeros(2), jac=True, bounds=[(-2, 2), (-3, 3)], options={"ftol": 1e-5})
    return float(result.x[0]), float(result.x[1])
