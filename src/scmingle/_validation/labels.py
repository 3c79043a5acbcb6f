"""Checks of cell type labels and batch labels, encoded as integers with -1 for a missing label."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._backend.modality import Modality
from .._reference.summary import has_dense_rows
from .._runtime.reporting import format_values

_MAX_BATCHES = 1000
_MAX_CLASSES_WITHOUT_SIZE_CHECK = 20
_N_DENSITY_ROWS = 100


def validate_batch_codes(codes: np.ndarray, n_batches: int, batch_key: str) -> None:
    """Raise ``ValueError`` if a cell has no batch, or if ``obs[batch_key]`` has too many values to be a batch."""
    if n_missing := (codes < 0).sum():
        raise ValueError(f"{n_missing} cells have no batch in obs[{batch_key!r}]. Assign a batch, or remove the cells.")
    if n_batches > min(_MAX_BATCHES, len(codes) / 2):
        raise ValueError(
            f"obs[{batch_key!r}] has {n_batches} distinct values among {len(codes)} cells. "
            f"A batch is a group of cells, such as a sample, and the limit is {_MAX_BATCHES} batches."
        )


def validate_cell_type_codes(codes: np.ndarray, classes: np.ndarray, label_key: str, modality: Modality) -> None:
    """Raise ``ValueError`` if ``obs[label_key]`` is empty, or if single cells have unique labels such as barcodes."""
    if not len(classes):
        raise ValueError(f"No cell has a label in {label_key!r}.")
    if (
        len(classes) > _MAX_CLASSES_WITHOUT_SIZE_CHECK
        and np.median(np.bincount(codes[codes >= 0])) == 1
        and not has_dense_rows(modality.take(np.flatnonzero(codes >= 0)[:_N_DENSITY_ROWS]))
    ):
        raise ValueError(
            f"Most of the {len(classes)} values of {label_key!r} ({format_values(classes, 3)}) occur in one cell only. "
            "Check that label_key names the column of cell types."
        )


def find_confounded_classes(class_codes: np.ndarray, batch_codes: np.ndarray, min_fraction: float = 0.02) -> np.ndarray:
    """Return the indices of the smallest set of classes that has no batch in common with the other classes.

    The result is empty if common batches connect all classes. A class occurs in its largest batch and in each batch
    with at least ``min_fraction`` of its cells, so that a few mislabelled cells do not connect it to a batch.
    """
    is_labeled = class_codes >= 0
    # Shape (n_classes, n_batches).
    contingency_table = sp.coo_matrix(
        (np.ones(is_labeled.sum()), (class_codes[is_labeled], batch_codes[is_labeled]))
    ).toarray()
    is_present = contingency_table >= min_fraction * contingency_table.sum(axis=1, keepdims=True)
    is_present[np.arange(len(contingency_table)), contingency_table.argmax(axis=1)] = True
    n_components, component_labels = connected_components(is_present @ is_present.T, directed=False)
    if n_components == 1:
        return np.array([], dtype=np.intp)
    return np.flatnonzero(component_labels == np.bincount(component_labels).argmin())
