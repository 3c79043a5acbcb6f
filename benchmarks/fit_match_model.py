"""Fit the match model, and write its coefficients into the package: fit_match_model.py [--reuse-tasks].

It also fits the model once without each study, reports the scores on that study's queries, and saves those coefficients
in ``results/``, where the other benchmarks read them.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS_DIRECTORY, report_results
from joblib import Parallel, delayed
from match_coefficients import get_held_out_path
from match_labels import DATASETS
from match_tasks import MAX_SORTED_TYPES, build_tasks, get_correct_types
from scipy.optimize import minimize
from scipy.special import expit, softmax

from scmingle._annotation.matching import match_model
from scmingle._annotation.parameters import DEFAULT_RECIPE_PARAMETERS

KNOWN_PREDICTORS = [
    "log correlation",
    "squared correlation",
    "top correlation",
    "correlation deficit",
    "top distance of genes",
    "log uncentered gap",
    "slope",
    "log distance ratio",
    "log distance ratio x residual",
    "shared fraction deficit",
    "inverse cell count",
    "log feature count",
    "log type count",
    "heterogeneity",
]
SORTED_PREDICTORS = ["heterogeneity", "type dispersion"]
KNOWN_IF_SORTED_PREDICTORS = ["log uncentered gap", "log top distance"]
NOVEL_PRIOR = 0.25
# This is above 0.5, so that a sorted sample has a high confidence only if its match is as close as within a study.
SORTED_ABSENT_PRIOR = 0.67
MIN_MIXED_CELLS = 30
LABEL_ERROR_RATE = 0.03
RIDGE_PENALTY = 1e-3
# Known cells that get a wrong type are errors whether or not they are predicted novel, so they count less.
MISASSIGNED_WEIGHT = 0.3
# A reference of another tissue makes every cluster of a task novel, and would otherwise dominate the novel examples.
UNRELATED_TASK_WEIGHT = 0.4
# Within a data set, the search for novel subtypes finds what this model misses, so a false novel call costs more.
WITHIN_KNOWN_WEIGHT = 2
TASKS_PATH = RESULTS_DIRECTORY / "match_tasks.pickle"


def get_studies(task):
    return DATASETS[task.query_name].study, DATASETS[task.reference_name].study


def compute_task_weights(tasks):
    """Return weights whose sum for each pair of studies is the fourth root of its number of tasks."""
    keys = pd.Series([(*get_studies(task), task.query_name == task.reference_name) for task in tasks])
    return keys.map(keys.value_counts().to_dict()).to_numpy() ** -0.75


def get_label_weights(task):
    """Return clusters x labels, where each label with more than a few cells has a total weight of about 1."""
    counts = task.label_counts.to_numpy()
    return counts / (counts.sum(axis=0) + 10)


def build_type_examples(tasks):
    """Return a table with a row for each cluster and label, its predictors, and its mask of correct types."""
    max_types = max(len(task.reference_labels) for task in tasks)
    rows = []
    designs = []
    masks = []
    for task, task_weight in zip(tasks, compute_task_weights(tasks), strict=True):
        is_correct, _, _ = get_correct_types(task)
        weights = get_label_weights(task) * is_correct.any(axis=1)
        weights /= max(weights.sum(), 1e-9)
        clusters, labels = np.nonzero(weights > 0.005)
        predictors = match_model.compute_type_predictors(task.statistics, DEFAULT_RECIPE_PARAMETERS)
        padding = (0, max_types - is_correct.shape[1])
        designs.append(np.pad(np.dstack(list(predictors.values()))[clusters], ((0, 0), padding, (0, 0))))
        masks.append(np.pad(is_correct[labels].astype(np.int8), ((0, 0), padding), constant_values=-1))
        rows += [(*get_studies(task), task_weight * weight) for weight in weights[clusters, labels]]
    table = pd.DataFrame(rows, columns=["query_study", "reference_study", "weight"])
    return table, list(predictors), np.concatenate(designs, dtype=np.float32), np.concatenate(masks)


def fit_type_coefficients(design, masks, weights, initial):
    """Maximize the likelihood of the set of correct types. ``masks`` is 1 for those, and -1 for padding."""
    weights = weights / weights.sum()

    def compute_loss(coefficients):
        probabilities = softmax(np.where(masks < 0, -np.inf, design @ coefficients.astype(np.float32)), axis=1)
        correct = probabilities.sum(axis=1, where=masks > 0)
        likelihoods = LABEL_ERROR_RATE + (1 - LABEL_ERROR_RATE) * correct
        residuals = probabilities * ((masks > 0) - correct[:, None])
        residuals *= (weights * (1 - LABEL_ERROR_RATE) / likelihoods)[:, None]
        gradient = -residuals.ravel() @ design.reshape(-1, len(coefficients))
        penalty = RIDGE_PENALTY / 10
        loss = penalty * coefficients @ coefficients / 2 - weights @ np.log(likelihoods)
        return loss, gradient + penalty * coefficients

    return minimize(compute_loss, initial, jac=True, options={"gtol": 3e-4}).x


def build_novelty_examples(tasks, type_coefficients):
    """Return a table with a row for each cluster: its predictors, and its weight in each class of example.

    ``related`` is the class of types that the reference lacks, but of which it has a relative.
    """
    tables = []
    for task, task_weight in zip(tasks, compute_task_weights(tasks), strict=True):
        type_predictors = match_model.compute_type_predictors(task.statistics, DEFAULT_RECIPE_PARAMETERS)
        probabilities = softmax(np.dstack(list(type_predictors.values())) @ type_coefficients, axis=1)
        is_correct, is_novel, is_related = get_correct_types(task)
        is_known = is_correct.any(axis=1)
        n_cells = task.statistics.group_sizes.sum()
        is_sorted = len(is_known) == 1 and n_cells >= match_model.MIN_SORTED_CELLS
        weights = get_label_weights(task)
        weights /= max(weights[:, is_known | is_novel | (is_related & is_sorted)].sum(), 1e-9)
        known = weights @ is_known
        correct = (weights * is_correct[:, probabilities.argmax(axis=1)].T).sum(axis=1)
        novel = weights @ is_novel
        novel *= (1 if known.sum() > 0.1 else UNRELATED_TASK_WEIGHT) / (novel.sum() + 0.05)
        query_study, reference_study = get_studies(task)
        columns = match_model.compute_novelty_predictors(task.statistics, probabilities, DEFAULT_RECIPE_PARAMETERS) | {
            "known": task_weight * (correct + MISASSIGNED_WEIGHT * (known - correct)),
            "novel": task_weight * novel,
            "related": task_weight * (weights @ is_related) * is_sorted,
            "query_study": query_study,
            "reference_study": reference_study,
            "is_sorted": is_sorted,
            "is_within_study": task.query_name == task.reference_name,
            "is_mixed": len(is_known) > MAX_SORTED_TYPES and n_cells >= MIN_MIXED_CELLS,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).query("known + novel + related > 1e-5")


def fit_logistic_coefficients(predictors, positive_weights, negative_weights):
    """Fit a logistic regression that allows for label errors, with a ridge penalty on the standardized predictors."""
    positive, negative = np.array([positive_weights, negative_weights]) / np.sum(positive_weights + negative_weights)
    values = predictors.to_numpy(float)
    means = (positive + negative) @ values
    scales = np.sqrt((positive + negative) @ (values - means) ** 2)
    scales[scales < 1e-9] = np.inf  # A predictor that is constant for this kind of pair gets the coefficient 0.
    design = np.column_stack([np.ones(len(values)), (values - means) / scales])
    penalties = RIDGE_PENALTY * (np.arange(design.shape[1]) > 0)

    def compute_loss(coefficients):
        probabilities = expit(design @ coefficients)
        likelihoods = LABEL_ERROR_RATE + (1 - 2 * LABEL_ERROR_RATE) * probabilities
        loss = penalties @ coefficients**2 / 2 - positive @ np.log(likelihoods) - negative @ np.log(1 - likelihoods)
        derivatives = (1 - 2 * LABEL_ERROR_RATE) * probabilities * (1 - probabilities)
        residuals = (negative / (1 - likelihoods) - positive / likelihoods) * derivatives
        return loss, penalties * coefficients + residuals @ design

    intercept, *slopes = minimize(compute_loss, np.zeros(design.shape[1]), jac=True).x
    slopes /= scales
    return pd.Series([intercept - slopes @ means, *slopes], ["intercept", *predictors.columns])


def predict_logistic(examples, coefficients):
    return expit(examples[coefficients.index].to_numpy(float) @ coefficients.to_numpy())


def fit_novelty_coefficients(examples):
    """Return the coefficients of each binary score."""
    known = (1 - NOVEL_PRIOR) * examples["known"] / examples["known"].sum()
    novel = NOVEL_PRIOR * examples["novel"] / examples["novel"].sum()
    costs = np.where(examples["is_within_study"], WITHIN_KNOWN_WEIGHT, 1)
    known_fit = fit_logistic_coefficients(examples[KNOWN_PREDICTORS], costs * known, novel)

    is_sorted = examples["is_sorted"]
    sorted_weights, mixed_weights = known * is_sorted, known * examples["is_mixed"]
    sorted_fit = fit_logistic_coefficients(
        examples[SORTED_PREDICTORS], sorted_weights / sorted_weights.sum(), mixed_weights / mixed_weights.sum()
    )

    accepted = examples[is_sorted & (predict_logistic(examples, known_fit) > 0.5)]
    absent = accepted["novel"] + accepted["related"]
    absent_prior = SORTED_ABSENT_PRIOR if examples["is_within_study"].any() else 0.5
    known_if_sorted_fit = fit_logistic_coefficients(
        accepted[KNOWN_IF_SORTED_PREDICTORS],
        (1 - absent_prior) * accepted["known"] / accepted["known"].sum(),
        absent_prior * absent / absent.sum(),
    )
    return {"known": known_fit, "sorted": sorted_fit, "known if sorted": known_if_sorted_fit}


def excludes_study(table, study):
    return ((table["query_study"] != study) & (table["reference_study"] != study)).to_numpy()


def fit_kind(tasks):
    """Return the coefficients by excluded study (``None`` for the full fit), and each cluster's held-out novelty."""
    # Within a data set, the classifier of cells determines the type.
    cross_study_tasks = [task for task in tasks if task.query_name != task.reference_name]
    type_table, names, design, masks = build_type_examples(cross_study_tasks)
    type_weights = type_table["weight"].to_numpy()
    full_type_fit = fit_type_coefficients(design, masks, type_weights, np.ones(len(names)))
    examples = build_novelty_examples(tasks, full_type_fit)
    fits = {}
    for study in [None, *examples["query_study"].unique()]:
        rows = excludes_study(type_table, study)
        type_fit = fit_type_coefficients(design[rows], masks[rows], type_weights[rows], full_type_fit)
        novelty_fit = fit_novelty_coefficients(examples[excludes_study(examples, study)])
        fits[study] = pd.concat({"type": pd.Series(type_fit, names), **novelty_fit})
        is_held_out = examples["query_study"] == study
        examples.loc[is_held_out, "novelty"] = 1 - predict_logistic(examples[is_held_out], novelty_fit["known"])
    return fits, examples


def write_coefficients(fits_by_kind, study, path):
    table = pd.DataFrame({kind: fits.get(study, fits[None]) for kind, fits in fits_by_kind.items()})
    (table.rename_axis(["score", "predictor"]).round(3) + 0.0).to_csv(path, sep="\t")


def build_tasks_without_warnings(query_name):
    warnings.simplefilter("ignore", UserWarning)
    return build_tasks(query_name)


def main():
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    if "--reuse-tasks" not in sys.argv:
        names = [name for name in DATASETS if not name.startswith("bulk")]
        task_lists = Parallel(n_jobs=2, verbose=10)(map(delayed(build_tasks_without_warnings), names))
        TASKS_PATH.write_bytes(pickle.dumps([task for tasks in task_lists for task in tasks]))
    tasks = pickle.loads(TASKS_PATH.read_bytes())
    fits_by_kind = {}
    scores = []
    for kind in ("peaks", "genes", "peaks_from_genes"):
        kind_tasks = [task for task in tasks if task.statistics.kind == kind]
        fits_by_kind[kind], examples = fit_kind(kind_tasks)
        for is_within_study, rows in examples.groupby("is_within_study"):
            is_novel = rows["novelty"] > 0.5
            scores.append(
                {
                    "kind": kind,
                    "within a data set": is_within_study,
                    "tasks": sum((task.query_name == task.reference_name) == is_within_study for task in kind_tasks),
                    "recall of novel cells": np.average(is_novel, weights=rows["novel"]),
                    "false novel rate": np.average(is_novel, weights=rows["known"]),
                }
            )
    report_results("match_model", scores)
    write_coefficients(fits_by_kind, None, Path(match_model.__file__).with_suffix(".tsv"))
    for study in {dataset.study for dataset in DATASETS.values()}:
        write_coefficients(fits_by_kind, study, get_held_out_path(study))


if __name__ == "__main__":
    main()
