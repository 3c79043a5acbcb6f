"""Argument validation and cell labels that the simulators share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._data.labels import make_categorical


def validate_positive(**arguments: float) -> None:
    """Raise ``ValueError`` unless every argument is greater than 0."""
    for name, value in arguments.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive; got {value}.")


def broadcast_to_types(values: float | Sequence[float], n_types: int, parameter_name: str) -> np.ndarray:
    """Return a non-negative scalar or sequence as an array of shape ``(n_types,)``."""
    array = np.asarray(values, float)
    if array.shape not in {(), (n_types,)} or not (array >= 0).all():
        raise ValueError(
            f"{parameter_name} must be a non-negative number, or one for each of the {n_types} types; got {values!r}."
        )
    return np.broadcast_to(array, n_types)


def assign_cell_types(n_cells: int, type_weights: np.ndarray, generator: np.random.Generator) -> pd.Categorical:
    """Return shuffled labels with class sizes proportional to ``type_weights``, and at least one cell per type."""
    n_types = len(type_weights)
    if n_cells < n_types:
        raise ValueError(f"n_cells={n_cells} is too few for n_types={n_types}; each type needs at least one cell.")
    validate_positive(type_shares=type_weights.min())
    cumulative_sizes = np.rint(np.cumsum(type_weights) / type_weights.sum() * (n_cells - n_types)).astype(int)
    type_codes = np.repeat(np.arange(n_types), 1 + np.diff(cumulative_sizes, prepend=0))
    return make_categorical(generator.permutation(type_codes), make_numbered_names("type ", n_types))


def make_numbered_names(prefix: str, n_names: int) -> pd.Index:
    """Return the index ``<prefix>1``, ..., ``<prefix><n_names>``."""
    return pd.Index([f"{prefix}{index + 1}" for index in range(n_names)], dtype=object)
