"""Encoding of a column of labels as integer codes and class names."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._io.missing_values import MISSING_VALUE_TOKENS
from .._runtime.reporting import format_values

MAX_GROUPS = 1000

_R_INTEGER_NA = str(-(2**31))
_MISSING_LABELS = MISSING_VALUE_TOKENS | {_R_INTEGER_NA}


class Labels(NamedTuple):
    """The index in ``classes`` of each cell's label, or -1 if the label is missing."""

    codes: np.ndarray
    classes: np.ndarray

    def to_categorical(self) -> pd.Categorical:
        return make_categorical(self.codes, self.classes)


def encode_labels(column: pd.Series) -> Labels:
    """Encode ``column``. The classes are the labels that occur, as strings, in category order or else sorted."""
    categorical = pd.Categorical(column).remove_unused_categories()
    names = np.array([format_label(category) for category in categorical.categories], dtype=object)
    is_valid = np.array([name.strip() not in _MISSING_LABELS for name in names], bool)
    category_codes, classes = pd.factorize(pd.Series(names, dtype=object).where(is_valid))
    codes = np.append(category_codes, -1)[categorical.codes]
    return Labels(codes.astype(np.int32), np.asarray(classes, dtype=object))


def format_label(value: object) -> str:
    """Convert a label to a string. 1.0 becomes "1", because missing values turn an integer column into floats."""
    if isinstance(value, bytes):  # R's converters store strings as bytes.
        return value.decode()
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def make_categorical(codes: np.ndarray, classes: object) -> pd.Categorical:
    """Build a column for ``obs`` that anndata can write to disk under pandas 2 and 3."""
    return pd.Categorical.from_codes(codes, pd.Index(classes, dtype=object))


def encode_groups(column: pd.Series, groupby: str, min_groups: int) -> Labels:
    """Encode ``obs[groupby]``. Raise ``ValueError`` unless it has between ``min_groups`` and ``MAX_GROUPS`` groups."""
    labels = encode_labels(column)
    n_groups = len(labels.classes)
    if n_groups < min_groups:
        raise ValueError(
            f"obs[{groupby!r}] contains {format_values(labels.classes)}; {min_groups} or more groups are needed."
        )
    if n_groups > MAX_GROUPS:
        raise ValueError(f"obs[{groupby!r}] has {n_groups} distinct values; the limit is {MAX_GROUPS} groups.")
    return labels
