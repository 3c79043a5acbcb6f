"""Disable each stage of the default recipe, and then all of them: annotation_ablations.py [STAGE ...].

Every score is a mean over three seeds, except for the accuracy loss from query composition, which uses one.
"""

import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from annotation_composition import compute_mean_losses
from annotation_pairs import average_over_pairs, evaluate_pairs, load_development_pairs
from annotation_parameters import annotate_with_parameters
from annotation_tasks import (
    ATAC_DATASETS,
    compute_macro_f1,
    downsample_nonzeros,
    get_labels,
    split_by_batch,
    split_into_folds,
)
from common import load_dataset, report_results

import scmingle as sm
from scmingle._annotation.parameters import DEFAULT_RECIPE_PARAMETERS

SEEDS = range(3)
MIN_LARGE_REFERENCE_CELLS = 1000
STAGE_FLAGS = {
    "depth matching": "use_depth_matching",
    "cluster novelty": "use_cluster_novelty",
    "batch shift": "use_batch_shift",
    "novel subtypes": "use_novel_subtypes",
    "kNN smoothing": "use_knn_smoothing",
    "self-training": "use_self_training",
    "logistic correction": "use_logistic_regression",
    "prior and calibration": "use_calibration",
}
ABLATIONS = {
    "none": DEFAULT_RECIPE_PARAMETERS,
    **{stage: replace(DEFAULT_RECIPE_PARAMETERS, **{flag: False}) for stage, flag in STAGE_FLAGS.items()},
    "all": replace(DEFAULT_RECIPE_PARAMETERS, **dict.fromkeys(STAGE_FLAGS.values(), False)),
}


def load_folds(name):
    """Return the five folds of a data set, or only the first if its reference is large."""
    splits = list(split_into_folds(load_dataset(f"atac/{name}")))
    first_reference, _ = splits[0]
    return splits[:1] if first_reference.n_obs >= MIN_LARGE_REFERENCE_CELLS else splits


@cache
def load_tasks():
    """Return, for each task, one list of ``(reference, query)`` splits per data set."""
    rng = np.random.default_rng(0)
    within_study = [load_folds(name) for name in ATAC_DATASETS]
    return {
        "within study": within_study,
        "quarter depth": [
            [(reference, downsample_nonzeros(query, rng)) for reference, query in splits] for splits in within_study
        ],
        "batches": [
            list(split_by_batch(load_dataset(f"atac/{name}"))) for name in ("buenrostro_2donors", "granja_bmmc")
        ],
        "RNA batches": [list(split_by_batch(load_dataset(f"rna/{name}"))) for name in ("baron_mouse", "kang_ifnb")],
    }


def compute_mean_macro_f1(annotate, splits):
    scores = [
        compute_macro_f1(query, annotate(query, reference, rng=seed)["mingle_best"].to_numpy())
        for reference, query in splits
        for seed in SEEDS
    ]
    return np.mean(scores)


def compute_mean_novel_f1(annotate, reference, query):
    """Return the F1 of ``Novel``, averaged over the seeds and over each type that is removed from the reference."""
    scores = []
    for held_out_type in np.unique(get_labels(reference)):
        reduced_reference = reference[get_labels(reference) != held_out_type]
        for seed in SEEDS:
            predictions = annotate(query, reduced_reference, rng=seed)["mingle"]
            scores.append(
                sm.metrics.novel_type_scores(get_labels(query), predictions, get_labels(reduced_reference))["f1"]
            )
    return np.mean(scores)


def evaluate_parameters(parameters):
    annotate = partial(annotate_with_parameters, parameters=parameters)
    tasks = load_tasks()
    row = {
        task: np.mean([compute_mean_macro_f1(annotate, splits) for splits in datasets])
        for task, datasets in tasks.items()
    }
    row["novel F1"] = np.mean([compute_mean_novel_f1(annotate, *splits[0]) for splits in tasks["within study"][:4]])
    row |= (
        average_over_pairs(evaluate_pairs(load_development_pairs(), SEEDS, annotate))
        .add_prefix("cross-study ")
        .to_dict()
    )
    row["accuracy loss from query composition"] = pd.DataFrame(compute_mean_losses([0], annotate)).mean().mean()
    return row


if __name__ == "__main__":
    stages = sys.argv[1:] or ABLATIONS
    rows = [{"disabled stage": stage, **evaluate_parameters(ABLATIONS[stage])} for stage in stages]
    report_results("annotation_ablations", rows)
