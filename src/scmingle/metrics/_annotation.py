"""The scores of the MINGLE paper. Cells whose true label or prediction is missing are excluded."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.stats import entropy
from sklearn.metrics import cohen_kappa_score, f1_score, jaccard_score, precision_recall_fscore_support

from .._data.labels import encode_labels


def _encode_label_pairs(truth: ArrayLike, predictions: ArrayLike) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return the true and predicted codes of the cells that have both, and the classes, true ones first."""
    true_labels = encode_labels(pd.Series(truth))
    predicted_labels = encode_labels(pd.Series(predictions))
    if len(true_labels.codes) != len(predicted_labels.codes):
        raise ValueError(
            f"truth and calls must have equal lengths; got {len(true_labels.codes)} true labels but "
            f"{len(predicted_labels.codes)} predictions."
        )
    classes = pd.Index([*true_labels.classes, *predicted_labels.classes], dtype=object).unique()
    is_complete = (true_labels.codes >= 0) & (predicted_labels.codes >= 0)
    if not is_complete.any():
        raise ValueError("No cell has both a true label and a prediction.")
    predicted_codes = classes.get_indexer(predicted_labels.classes)[predicted_labels.codes[is_complete]]
    return true_labels.codes[is_complete], predicted_codes, classes


def compute_confusion_counts(truth: ArrayLike, predictions: ArrayLike) -> pd.DataFrame:
    """Count cells by true type (rows) and prediction (columns). The columns begin with the true types, in order."""
    y_true, y_pred, classes = _encode_label_pairs(truth, predictions)
    shape = (y_true.max() + 1, len(classes))
    counts = sp.coo_matrix((np.ones(len(y_true), np.int64), (y_true, y_pred)), shape).toarray()
    return pd.DataFrame(counts, classes[: len(counts)], classes)


def scores_by_type(truth: ArrayLike, calls: ArrayLike) -> pd.DataFrame:
    """Compute each true type's ``n_cells``, ``precision``, ``recall``, ``f1`` and most frequent ``confused_with``.

    >>> scores_by_type(["B", "B", "T"], ["B", "T", "T"])["recall"].tolist()
    [0.5, 1.0]
    """
    y_true, y_pred, classes = _encode_label_pairs(truth, calls)
    true_types = np.unique(y_true)
    precision, recall, f1, n_cells = precision_recall_fscore_support(
        y_true, y_pred, labels=true_types, average=None, zero_division=0
    )
    counts = compute_confusion_counts(truth, calls).to_numpy()
    error_counts = (counts * (1 - np.eye(*counts.shape)))[true_types]
    confused_with = np.where(error_counts.any(axis=1), classes[error_counts.argmax(axis=1)], None)
    scores = {"precision": precision, "recall": recall, "f1": f1, "confused_with": confused_with}
    return pd.DataFrame({"cell_type": classes[true_types], "n_cells": n_cells.astype(np.int64), **scores})


def annotation_scores(truth: ArrayLike, calls: ArrayLike) -> dict[str, float]:
    """Compute the paper's ``accuracy``, ``macro_f1``, ``kappa`` and ``jaccard``. Averages are over the true types.

    >>> annotation_scores(["B", "B", "T", "T"], ["B", "B", "T", "B"])["kappa"]
    0.5
    """
    y_true, y_pred, _ = _encode_label_pairs(truth, calls)
    macro_options = {"labels": np.unique(y_true), "average": "macro", "zero_division": 0}
    return {
        "accuracy": float(np.mean(y_true == y_pred)),
        "macro_f1": float(f1_score(y_true, y_pred, **macro_options)),
        "kappa": float(cohen_kappa_score(y_true, y_pred)) if len(np.union1d(y_true, y_pred)) > 1 else float("nan"),
        "jaccard": float(jaccard_score(y_true, y_pred, **macro_options)),
    }


def rare_type_scores(truth: ArrayLike, calls: ArrayLike) -> dict[str, float]:
    """Compute the ``precision``, ``recall`` and ``f1`` of the type with the fewest cells.

    >>> rare_type_scores(["B", "T", "T"], ["B", "B", "T"])["precision"]
    0.5
    """
    table = scores_by_type(truth, calls)
    return {score: float(table.loc[table["n_cells"].idxmin(), score]) for score in ("precision", "recall", "f1")}


def novel_type_scores(
    truth: ArrayLike, calls: ArrayLike, known_types: ArrayLike, *, novel_label: str = "Novel"
) -> dict[str, float]:
    """Compute the ``precision``, ``recall`` and ``f1`` of ``Novel``, for cells of none of the ``known_types``.

    >>> novel_type_scores(["B", "NK", "NK"], ["B", "Novel", "B"], ["B", "T"])["recall"]
    0.5
    """
    y_true, y_pred, classes = _encode_label_pairs(truth, calls)
    is_novel = ~classes.isin(encode_labels(pd.Series(known_types)).classes)[y_true]
    is_predicted_novel = classes[y_pred] == novel_label
    scores = precision_recall_fscore_support(is_novel, is_predicted_novel, average="binary", zero_division=0)
    return dict(zip(("precision", "recall", "f1"), map(float, scores[:3]), strict=True))


def imbalance_degree(labels: ArrayLike) -> float:
    """Compute one minus the normalized entropy of the cell type proportions, which is 0 if they are equal.

    >>> round(imbalance_degree(["B"] * 9 + ["T"]), 2)
    0.53
    """
    codes, classes = encode_labels(pd.Series(labels))
    if len(classes) < 2:
        raise ValueError(f"labels must contain at least two types; got {list(classes)}.")
    return float(1 - entropy(np.bincount(codes[codes >= 0]), base=len(classes)))


def calibration_error(is_right: ArrayLike, confidence: ArrayLike, *, n_bins: int = 10) -> float:
    """Compute the expected calibration error: the mean of ``|confidence - accuracy|`` over equal-width bins.

    >>> calibration_error([True, False], [0.75, 0.75])
    0.25
    """
    is_correct = np.asarray(is_right, float)
    confidence = np.asarray(confidence, float)
    is_valid = ~np.isnan(confidence)
    bins = np.minimum(confidence[is_valid] * n_bins, n_bins - 1).astype(int)
    # ECE = sum over bins of |sum over the bin's cells of (confidence - is_correct)| / n_cells
    return float(np.abs(np.bincount(bins, (confidence - is_correct)[is_valid])).sum() / is_valid.sum())
