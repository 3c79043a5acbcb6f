"""Test for differences in topic proportions between conditions.

``conditions``, ``groups`` and ``samples`` hold an integer code for each cell, or -1 if its label is missing.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind, ttest_rel

from .._stats.enrichment import adjust_p_values
from .._stats.groups import compute_group_means, get_group_indices
from .parameters import DEFAULT_TOPIC_PARAMETERS, TopicParameters


def has_replicated_condition(conditions: np.ndarray, samples: np.ndarray) -> bool:
    """Return whether any condition has at least two samples."""
    is_labeled = (samples >= 0) & (conditions >= 0)
    return bool((pd.Series(samples[is_labeled]).groupby(conditions[is_labeled]).nunique() >= 2).any())


def compare_topic_proportions(
    theta: np.ndarray,
    conditions: np.ndarray,
    groups: np.ndarray,
    samples: np.ndarray | None,
    reference: int | None,
    parameters: TopicParameters = DEFAULT_TOPIC_PARAMETERS,
) -> pd.DataFrame:
    """Within each group, test each condition against ``reference``, or against all others if that is ``None``.

    The table has one row per ``group``, ``function`` and ``condition``, all as integer codes. It is empty if no group
    allows a comparison.
    """
    is_labeled = conditions >= 0
    if samples is not None:
        is_labeled &= samples >= 0
    # After the shift by 1, the first list holds the cells with a missing label.
    cells_by_group = get_group_indices(np.where(is_labeled, groups, -1) + 1, groups.max() + 2)[1:]
    tables = []
    for group, cells in enumerate(cells_by_group):
        group_conditions = conditions[cells]
        for condition in np.unique(group_conditions):
            is_reference = group_conditions != condition if reference is None else group_conditions == reference
            if condition == reference or not is_reference.any():
                continue
            condition_cells = cells[group_conditions == condition]
            reference_cells = cells[is_reference]
            condition_theta = theta[condition_cells].astype(np.float64)
            reference_theta = theta[reference_cells].astype(np.float64)
            if samples is None:
                columns = _compare_cells(condition_theta, reference_theta)
            else:
                columns = _compare_samples(
                    _compute_sample_means(condition_theta, samples[condition_cells], parameters.min_cells_per_sample),
                    _compute_sample_means(reference_theta, samples[reference_cells], parameters.min_cells_per_sample),
                )
            codes = {"group": group, "function": np.arange(theta.shape[1]), "condition": condition}
            tables.append(pd.DataFrame(codes | columns))
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    is_tested = table["p_value"].notna()
    table.loc[is_tested, "p_adjusted"] = adjust_p_values(table.loc[is_tested, "p_value"])
    return table


def _compare_cells(condition: np.ndarray, reference: np.ndarray) -> dict[str, object]:
    """Run Welch's t-test with cells as pseudoreplicates."""
    p_values = _run_t_test(condition, reference, equal_var=False)
    return _build_columns(condition, reference, "cells, which are not replicates", p_values)


def _compare_samples(condition_means: pd.DataFrame, reference_means: pd.DataFrame) -> dict[str, object]:
    """Run Student's t-test on the log-transformed sample means; paired, if most samples are in both tables."""
    paired_samples = condition_means.index.intersection(reference_means.index)
    is_paired = 2 * len(paired_samples) > len(condition_means.index.union(reference_means.index))
    if is_paired:
        condition_means = condition_means.loc[paired_samples]
        reference_means = reference_means.loc[paired_samples]
    condition = np.asarray(condition_means)
    reference = np.asarray(reference_means)
    p_values = _run_t_test(np.log(condition), np.log(reference), is_paired=is_paired)
    return _build_columns(condition, reference, "paired samples" if is_paired else "samples", p_values)


def _compute_sample_means(theta: np.ndarray, samples: np.ndarray, min_cells: int) -> pd.DataFrame:
    """Return the mean proportions of each sample with at least ``min_cells`` rows in ``theta``."""
    cell_counts = np.bincount(samples)
    return pd.DataFrame(compute_group_means(theta, samples, len(cell_counts)))[cell_counts >= min_cells]


def _run_t_test(
    condition: np.ndarray, reference: np.ndarray, *, is_paired: bool = False, equal_var: bool = True
) -> np.ndarray:
    """Return the p-value of each column."""
    if min(len(condition), len(reference)) < 2:
        return np.full(condition.shape[1], np.nan)
    with warnings.catch_warnings():
        # scipy warns about constant columns, whose p-value is NaN.
        warnings.simplefilter("ignore", RuntimeWarning)
        if is_paired:
            return ttest_rel(condition, reference).pvalue
        return ttest_ind(condition, reference, equal_var=equal_var).pvalue


def _build_columns(
    condition: np.ndarray, reference: np.ndarray, replicates: str, p_values: np.ndarray
) -> dict[str, object]:
    condition_mean = condition.mean(axis=0) if len(condition) else np.nan
    reference_mean = reference.mean(axis=0) if len(reference) else np.nan
    return {
        "mean_share": condition_mean,
        "reference_share": reference_mean,
        "effect": condition_mean - reference_mean,
        "log2_fold_change": np.log2(condition_mean / reference_mean),
        "p_value": p_values,
        "p_adjusted": np.nan,
        "replicates": replicates,
        "n_condition": len(condition),
        "n_reference": len(reference),
    }
