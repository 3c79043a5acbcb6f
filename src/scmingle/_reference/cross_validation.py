"""Stratified folds of a reference, and predictions for a held-out fold."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from .._annotation.recipes import Recipe
from .._backend.modality import Modality
from .._stats.duplicates import compute_minhash_signatures, find_duplicates
from .annotation_input import build_annotation_input
from .feature_alignment import align_features, pair_modalities
from .summary import CellTypes, summarize_reference


def assign_folds(
    modality: Modality, label_codes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's fold (-1 if it has no label), and a mask of the cells that duplicate another.

    A duplicate in the training set would leak its representative's label, so both are assigned to the same fold.
    """
    representatives = np.arange(modality.n_cells)
    signatures = modality.blocks.map(compute_minhash_signatures, modality.is_binary)
    representatives[modality.cell_indices] = modality.cell_indices[find_duplicates(signatures)]
    is_duplicate = representatives != np.arange(modality.n_cells)
    # StratifiedGroupKFold loops over the groups in Python, and nearly every cell is a group. Splitting only the
    # representatives is several hundred times faster.
    folds = np.full(modality.n_cells, -1)
    folds[~is_duplicate] = _split_stratified(label_codes[~is_duplicate], n_folds, rng)
    return np.where(label_codes >= 0, folds[representatives], -1), is_duplicate


def _split_stratified(label_codes: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each cell's fold. The number of folds is at most the size of the largest class, as scikit-learn needs."""
    max_class_size = int(np.unique_counts(label_codes).counts.max())
    if max_class_size == 1:
        return np.arange(len(label_codes)) % n_folds
    splitter = StratifiedKFold(min(n_folds, max_class_size), shuffle=True, random_state=int(rng.integers(2**31)))
    folds = np.empty(len(label_codes), int)
    # scikit-learn warns about classes with fewer cells than folds, which are valid here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold, (_, test_indices) in enumerate(splitter.split(label_codes, label_codes)):
            folds[test_indices] = fold
    return folds


def predict_held_out(
    modalities: Sequence[Modality], labels: CellTypes, is_held_out: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Annotate the held-out cells from the others.

    Return each held-out cell's most probable type, as an index in ``labels.classes``, and its probability. A cell
    without counts gets -1 and NaN.
    """
    training_labels = labels._replace(codes=np.where(is_held_out, -1, labels.codes))
    summary = summarize_reference(modalities, training_labels, rng).drop_empty_types().drop_duplicates()
    # Both sets of cells come from one matrix, so the feature match needs no validation.
    aligned = align_features(summary, pair_modalities(summary, modalities))
    aligned, annotation_input = build_annotation_input(aligned, modalities, rng, is_held_out)
    probabilities = recipe(annotation_input, rng).predictions.probabilities[is_held_out]
    has_counts = annotation_input.has_counts[is_held_out]
    class_indices = pd.Index(labels.classes).get_indexer(aligned.summary.classes)
    predicted = np.where(has_counts, class_indices[probabilities.argmax(axis=1)], -1)
    return predicted, np.where(has_counts, probabilities.max(axis=1), np.nan)
