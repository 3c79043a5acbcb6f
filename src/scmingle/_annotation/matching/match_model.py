"""The fitted model that turns the statistics of a query cluster into probabilities of types and of novelty.

Its scores are linear: ``type`` is a multinomial logit; ``known``, ``sorted`` and ``known if sorted`` are binary logits.
``benchmarks/fit_match_model.py`` writes the coefficients.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from ..parameters import AnnotationParameters
from .statistics import PairStatistics, compute_upper_quantile

type Predictors = dict[str, np.ndarray]

MIN_SORTED_CELLS = 10
"""The scores for sorted samples are neither fitted on nor applied to a smaller query."""

# Offsets that keep a logarithm or a ratio bounded where its argument is near zero.
_CORRELATION_OFFSET = 0.05
_DISTANCE_OFFSET = 0.02
# Bounds that keep one predictor from dominating a score.
_MAX_SLOPE = 1.5
_MAX_DEFICIT = 0.5
_HILL_EXPONENT = 4


class Matches(NamedTuple):
    """Arrays with one row for each query group."""

    probabilities: np.ndarray
    """The probability of each reference type, conditional on the group being of a known type."""
    novelty: np.ndarray
    """The probability that it is unrelated to every reference type."""
    identifiability: np.ndarray
    """The probability that it is of a known type if it is not novel.

    This is low for a sorted sample with a distant match, where a batch effect and a related type look the same.
    """


@cache
def load_coefficients() -> pd.DataFrame:
    """Return the package's table, indexed by score and predictor, with a column for each kind of pair."""
    with files(__package__).joinpath("match_model.tsv").open() as handle:
        return pd.read_table(handle, index_col=["score", "predictor"])


def predict_matches(statistics: PairStatistics, parameters: AnnotationParameters) -> Matches:
    coefficients = load_coefficients()[statistics.kind]

    def compute_score(name: str, predictors: Predictors) -> np.ndarray:
        return np.sum([weight * predictors[predictor] for predictor, weight in coefficients[name].items()], axis=0)

    probabilities = softmax(compute_score("type", compute_type_predictors(statistics, parameters)), axis=1)
    predictors = compute_novelty_predictors(statistics, probabilities, parameters)
    novelty = expit(-compute_score("known", predictors))
    confounding = expit(compute_score("sorted", predictors)) * expit(-compute_score("known if sorted", predictors))
    confounding *= statistics.group_sizes.sum() >= MIN_SORTED_CELLS
    # A group that differs from a mixture of types by no more than noise shows neither novelty nor a batch effect.
    # The noise of a single cell is unknown, so that argument is not applied to an outlier among other groups.
    is_outlier = (statistics.group_sizes < 2) & (len(novelty) > 1)
    residual_ratios = np.where(is_outlier, np.inf, statistics.residual_ratios)
    novelty *= _compute_hill_function(residual_ratios / parameters.cluster_residual_ratio)
    confounding *= _compute_hill_function(residual_ratios / parameters.sorted_residual_ratio)
    return Matches(probabilities, novelty, 1 - confounding)


def _compute_hill_function(values: np.ndarray) -> np.ndarray:
    return 1 - 1 / (1 + values**_HILL_EXPONENT)


def compute_type_predictors(statistics: PairStatistics, parameters: AnnotationParameters) -> Predictors:
    """Return arrays of groups x types. Correlations are in units of those of the query's best groups."""
    best_correlations = statistics.correlations.max(axis=1)
    unit = compute_upper_quantile(best_correlations, statistics.group_sizes, parameters.top_quantile)
    unit = max(unit, _CORRELATION_OFFSET)
    centered = statistics.correlations / unit
    uncentered = statistics.uncentered_correlations / unit
    deviations = uncentered - uncentered.mean(axis=1, keepdims=True)
    z_scores = deviations / (deviations.std(axis=1, keepdims=True) + 2 * _CORRELATION_OFFSET)
    # A type that scores high for every group of a heterogeneous query does so through the platform effect.
    mean_z_scores = np.average(z_scores, axis=0, weights=np.sqrt(statistics.group_sizes))
    predictors = {
        "correlation": centered,
        "correlation x heterogeneity": centered * statistics.heterogeneity,
        "correlation x reliability": centered * statistics.centered_reliabilities[:, None],
        "uncentered z-score": z_scores,
        "mean z-score": mean_z_scores,
        "mean z-score x heterogeneity": mean_z_scores * statistics.heterogeneity,
        "log type reliability": np.log(statistics.type_reliabilities),
    }
    return {name: np.broadcast_to(values, centered.shape) for name, values in predictors.items()}


def compute_novelty_predictors(
    statistics: PairStatistics, type_probabilities: np.ndarray, parameters: AnnotationParameters
) -> Predictors:
    """Return arrays with one value for each group, which describe its match with its most probable type."""
    n_groups, n_types = type_probabilities.shape
    best = np.arange(n_groups), type_probabilities.argmax(axis=1)

    def compute_top(values: np.ndarray) -> float:
        return compute_upper_quantile(values, statistics.group_sizes, parameters.top_quantile)

    correlations = statistics.correlations[best]
    top_correlation = compute_top(correlations)
    distances = np.minimum(statistics.distances[best], statistics.distances.min(axis=1) + _DISTANCE_OFFSET)
    top_distance = -compute_top(-distances)
    batch_distances = np.maximum(statistics.batch_distances, top_distance)
    log_distance_ratios = np.log1p(np.maximum(distances - batch_distances, 0) / (batch_distances + _DISTANCE_OFFSET))
    shared_fractions = statistics.log_shared_fractions
    group_weights = np.sqrt(statistics.group_sizes) / np.sqrt(statistics.group_sizes).sum()
    type_deviations = np.abs(type_probabilities - group_weights @ type_probabilities).sum(axis=1)
    predictors = {
        "intercept": 1,
        "log correlation": np.log(np.maximum(correlations, 0) + _CORRELATION_OFFSET),
        "squared correlation": correlations**2,
        "top correlation": top_correlation,
        "correlation deficit": np.maximum(top_correlation - correlations, 0) * statistics.centered_reliabilities,
        "log uncentered gap": np.log(1 - statistics.uncentered_correlations[best] + _CORRELATION_OFFSET),
        "slope": np.clip(statistics.slopes[best], 0, _MAX_SLOPE),
        # Clustering on noise also produces a distant group, so the ratio counts in proportion to the reliability.
        "log distance ratio": log_distance_ratios * statistics.profile_reliabilities,
        "log distance ratio x residual": log_distance_ratios * (1 - 1 / (1 + statistics.residual_ratios)),
        "log top distance": np.log(top_distance + _DISTANCE_OFFSET),
        # Between two sets of peaks, this distance depends mostly on how the peaks were called.
        "top distance of genes": top_distance * (statistics.kind == "genes"),
        "shared fraction deficit": np.clip(compute_top(shared_fractions) - shared_fractions, 0, _MAX_DEFICIT),
        "inverse cell count": 1 / np.maximum(statistics.smoothed_sizes, 1),
        "log feature count": np.log(statistics.n_features),
        "log type count": np.log(n_types),
        "heterogeneity": statistics.heterogeneity,
        "type dispersion": group_weights @ type_deviations,
    }
    return {name: np.broadcast_to(values, n_groups) for name, values in predictors.items()}
