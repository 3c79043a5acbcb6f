"""The check that a count matrix is finite and non-negative."""

import numpy as np
import scipy.sparse as sp


class InvalidValueError(ValueError):
    """A NaN, infinite or negative count. ``args`` holds the value, its row index and its column index."""

    def __str__(self) -> str:
        value, row, column = self.args
        advice = "the data look scaled" if value < 0 else "replace or remove such values"
        return f"Counts must be finite and non-negative, but row {row}, column {column} is {value:g}; {advice}."


def validate_count_values(rows: sp.csr_matrix, row_offset: int) -> None:
    """Raise ``InvalidValueError`` for the first invalid value. ``rows`` starts at row ``row_offset`` of the data."""
    values = rows.data
    if values.dtype.kind in "bu" or not len(values) or (values.min() >= 0 and np.isfinite(values.max())):
        return
    entry_index = np.flatnonzero(~np.isfinite(values) | (values < 0))[0]
    row_index = np.searchsorted(rows.indptr, entry_index, side="right") - 1
    raise InvalidValueError(float(values[entry_index]), int(row_offset + row_index), int(rows.indices[entry_index]))
