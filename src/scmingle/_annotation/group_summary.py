"""Names of the predicted groups, and the agreement of each group with the reference's types."""

import re

import numpy as np
import pandas as pd

from .._runtime.threads import limit_blas_threads
from .._stats.groups import compute_group_means
from .matching.match_model import predict_matches
from .matching.matcher import Matcher
from .parameters import DEFAULT_RECIPE_PARAMETERS, AnnotationParameters
from .predictions import NOVELTY_THRESHOLD, Predictions

_MIN_GROUP_SIZE = 3
# A group with a lower mean probability of being a known type is reported as uncertain.
_MIN_KNOWN_PROBABILITY = 0.6
# Bounds on the odds of a group's predicted type against the most probable other type.
_MIN_ODDS_FOR_MATCH = 2.0
_MAX_ODDS_FOR_MISMATCH = 0.1
# A group is heterogeneous if its second largest lineage has this fraction of its cells.
_MIN_SECOND_LINEAGE_FRACTION = 0.25


def assign_groups(predictions: Predictions, n_types: int) -> np.ndarray:
    """Return each cell's group index, or -1 for a cell without counts.

    The ``n_types`` reference types come first. The novel groups follow, in order of decreasing size.
    """
    groups = np.where(np.isnan(predictions.novelty), -1, predictions.probabilities.argmax(axis=1))
    is_novel = predictions.novelty > NOVELTY_THRESHOLD
    _, novel_codes, sizes = np.unique(predictions.lineage[is_novel], return_inverse=True, return_counts=True)
    size_ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    groups[is_novel] = n_types + size_ranks[novel_codes]
    return groups


def get_group_names(classes: np.ndarray, groups: np.ndarray, novel_label: str) -> np.ndarray:
    """Return the name of each group index from ``assign_groups``."""
    n_novel_groups = groups.max() + 1 - len(classes)
    novel_names = [f"{novel_label} {index + 1}" for index in range(n_novel_groups)]
    return np.array([*classes, *novel_names], dtype=object)


def validate_class_names(classes: np.ndarray, novel_label: str) -> None:
    for name in classes:
        if re.fullmatch(rf"{re.escape(novel_label)}( \d+)?", name):
            raise ValueError(
                f"The reference has a type called {name!r}, which conflicts with novel_label={novel_label!r}. "
                "Pass a different novel_label."
            )


@limit_blas_threads()
def build_agreement_table(
    matcher: Matcher,
    sampled_cells: np.ndarray,
    predictions: Predictions,
    groups: np.ndarray,
    group_names: np.ndarray,
    parameters: AnnotationParameters = DEFAULT_RECIPE_PARAMETERS,
) -> pd.DataFrame:
    """Return a table with a row for each non-empty group. ``group_names`` begins with the reference's types."""
    group_indices, group_sizes = np.unique(groups[groups >= 0], return_counts=True)
    n_groups = len(group_indices)
    rows = np.arange(n_groups)
    cell_rows = np.where(groups >= 0, np.searchsorted(group_indices, groups), -1)

    statistics = matcher.compare_groups(cell_rows[sampled_cells], np.eye(n_groups), parameters)
    is_estimable = statistics.smoothed_sizes >= _MIN_GROUP_SIZE
    is_cross_modality = statistics.kind == "peaks_from_genes"
    agreements = statistics.correlations if is_cross_modality else np.exp(-statistics.distances)
    nearest, runner_up = np.argsort(-agreements, axis=1, kind="stable")[:, :2].T
    agreements = np.where(is_estimable[:, None], np.maximum(agreements, 0), np.nan)

    n_types = predictions.probabilities.shape[1]
    is_novel = group_indices >= n_types
    is_predicted_type = group_indices[:, None] == np.arange(n_types)
    odds = _compute_odds(predict_matches(statistics, parameters).probabilities, is_predicted_type)
    cell_odds = _compute_odds(compute_group_means(predictions.probabilities, cell_rows, n_groups), is_predicted_type)
    known_probability = compute_group_means(predictions.known_probability[:, None], cell_rows, n_groups)[:, 0]
    is_heterogeneous = _count_second_lineage(cell_rows, predictions.lineage) >= np.maximum(
        _MIN_SECOND_LINEAGE_FRACTION * group_sizes, _MIN_GROUP_SIZE
    )
    verdicts = {
        "matches no reference type": is_novel,
        "too few cells to judge": ~is_estimable,
        "closer to another type": odds < _MAX_ODDS_FOR_MISMATCH,
        "uncertain: may be a type that the reference lacks": known_probability < _MIN_KNOWN_PROBABILITY,
        "holds several distinct populations": is_heterogeneous,
        "ambiguous": np.minimum(odds, cell_odds) < _MIN_ODDS_FOR_MATCH,
    }
    columns = {
        "cell_type": group_names[group_indices],
        "n_cells": group_sizes,
        "nearest": group_names[nearest],
        "agreement": agreements[rows, nearest],
        "runner_up": group_names[runner_up],
        "runner_up_agreement": agreements[rows, runner_up],
        "verdict": np.select(list(verdicts.values()), list(verdicts), "matches").astype(object),
    }
    return pd.DataFrame(columns)


def _compute_odds(probabilities: np.ndarray, is_predicted_type: np.ndarray) -> np.ndarray:
    """Return the odds of each row's predicted type against its most probable other type."""
    best_other_probabilities = probabilities.max(axis=1, where=~is_predicted_type, initial=1e-30)
    return probabilities.sum(axis=1, where=is_predicted_type) / best_other_probabilities


def _count_second_lineage(groups: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """Return the number of cells in each group's second largest lineage, skipping group -1."""
    has_group = groups >= 0
    counts = np.zeros((groups.max() + 1, int(lineages[has_group].max()) + 2))
    np.add.at(counts, (groups[has_group], lineages[has_group].astype(int)), 1)
    return np.sort(counts, axis=1)[:, -2]
