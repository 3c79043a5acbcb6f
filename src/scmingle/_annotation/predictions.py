"""The output of a recipe, and prediction in batches for the cells outside the sample."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend.blocks import RowBlocks
from .._backend.modality import Modality
from .._runtime.reporting import track_progress

_PREDICTION_BATCH_SIZE = 20_000

NOVELTY_THRESHOLD = 0.5
"""A cell or cluster with a novelty above this is predicted to be novel."""


class Predictions(NamedTuple):
    """Arrays with one row for each cell."""

    probabilities: np.ndarray
    """The probability of each type, conditional on the cell being of a known type."""
    known_probability: np.ndarray
    """The probability that the cell is of a known type."""
    novelty: np.ndarray
    """A score from 0 to 1. In the default recipe, it is the probability of a novel type."""
    lineage: np.ndarray
    """A label that the cells of one lineage of the query share. The novel cells of a lineage form one group."""
    embedding: np.ndarray


class Annotation(NamedTuple):
    """The predictions for all query cells, and a sample of reference cells in the same embedding."""

    predictions: Predictions
    reference_embedding: np.ndarray
    reference_types: np.ndarray


def predict_all_cells(
    sample_predictions: Predictions,
    sampled_cells: np.ndarray,
    has_counts: np.ndarray,
    encoders: Sequence[tuple[Modality, Callable[[RowBlocks], Any]]],
    predict_batch: Callable[[np.ndarray, list[Any]], Predictions],
) -> Predictions:
    """Extend ``sample_predictions`` to the whole query. Cells without counts get NaN.

    Each of the ``encoders`` is applied to its modality. ``predict_batch`` receives the indices of a batch of unsampled
    cells, and their rows of each encoding.
    """
    predictions = Predictions(
        *(np.full((len(has_counts), *field.shape[1:]), np.nan, np.float32) for field in sample_predictions)
    )

    def store_batch(cell_indices: np.ndarray, batch_predictions: Predictions) -> None:
        for field, values in zip(predictions, batch_predictions, strict=True):
            field[cell_indices] = values

    store_batch(sampled_cells, sample_predictions)
    unsampled_cells = np.setdiff1d(np.flatnonzero(has_counts), sampled_cells, assume_unique=True)
    if len(unsampled_cells):
        encodings = [modality.expand_to_all_cells(encode(modality.blocks)) for modality, encode in encoders]
        n_batches = math.ceil(len(unsampled_cells) / _PREDICTION_BATCH_SIZE)
        for cell_indices in track_progress(np.array_split(unsampled_cells, n_batches), "Annotating"):
            store_batch(cell_indices, predict_batch(cell_indices, [encoding[cell_indices] for encoding in encodings]))
    return predictions
