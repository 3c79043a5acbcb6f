"""Row access to every type of matrix that an AnnData can store, and conversion of rows to a ``Block``."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._backend.blocks import Block
from .._backend.csr import make_csr_unchecked, slice_rows
from .._backend.numba.remap import remap_columns
from .._validation.values import InvalidValueError, validate_count_values

MAX_CACHED_NNZ = 100_000_000
"""Blocks are cached for matrices with up to this many stored values (800 MB). Larger ones are read on each pass."""

_ROWS_PER_SAMPLE_WINDOW = 60
_N_SAMPLE_WINDOWS = 3
_VALIDATION_BATCH_SIZE = 1000
_MIN_ROW_TOTAL = 1e-30


class BlockPreprocessor(NamedTuple):
    """Validates rows of the user's matrix, and converts them to a ``Block``."""

    mapping: sp.csr_matrix
    """Shape (n_input_features, n_output_features). The rows are multiplied by it."""
    target_depth: float | None
    """If not ``None``, each cell is scaled to this total."""

    def __call__(self, rows: Any, start: int) -> Block:
        rows = _convert_to_csr(rows)
        validate_count_values(rows, start)
        counts = remap_columns(rows, self.mapping)
        if self.target_depth is not None:
            totals = np.asarray(rows.sum(axis=1, dtype=np.float64)).ravel()
            counts.data *= np.repeat(self.target_depth / np.maximum(totals, _MIN_ROW_TOTAL), np.diff(counts.indptr))
        return Block(start, counts)

    def compose_mapping(self, mapping: sp.csr_matrix) -> BlockPreprocessor:
        """Return a preprocessor that applies ``mapping`` after this one's mapping."""
        return self._replace(mapping=sp.csr_matrix(self.mapping @ mapping))


def _convert_to_csr(rows: Any) -> sp.csr_matrix:
    if sp.issparse(rows):
        return rows.tocsr()
    dense = np.asarray(rows)
    n_rows, n_columns = dense.shape
    flat_indices = np.flatnonzero(dense != 0)  # Several times faster than scipy's conversion.
    indptr = np.searchsorted(flat_indices, np.arange(n_rows + 1) * n_columns)
    values = dense.ravel()[flat_indices].astype(np.float32)
    return make_csr_unchecked(values, flat_indices % n_columns, indptr, n_columns)


def is_dask_array(matrix: Any) -> bool:
    return hasattr(matrix, "__dask_graph__")


def read_row_range(matrix: Any, start: int, stop: int) -> sp.csr_matrix:
    """Read ``matrix[start:stop]`` into memory as CSR."""
    if sp.issparse(matrix) and matrix.format == "csr":
        return slice_rows(matrix, start, stop)
    rows = matrix[start:stop]
    return _convert_to_csr(rows.compute() if is_dask_array(rows) else rows)


def to_row_major(matrix: Any) -> Any:
    """Return ``matrix`` in a format with efficient row slicing."""
    if isinstance(matrix, pd.DataFrame):
        return matrix.to_numpy()
    if getattr(matrix, "format", "csr") == "csr":
        return matrix
    if sp.issparse(matrix):
        return matrix.tocsr()
    # Reading any one row of a backed CSC matrix requires reading all of it.
    nnz = matrix.group["data"].shape[0]
    if nnz > MAX_CACHED_NNZ:
        raise ValueError(
            f"The backed CSC matrix has {nnz:,} stored values; conversion to CSR is limited to {MAX_CACHED_NNZ:,}. "
            "Save it as CSR: adata = adata.to_memory(); adata.X = adata.X.tocsr(); adata.write_h5ad(...)."
        )
    return matrix.to_memory().tocsr()


def read_row_sample(matrix: Any) -> sp.csr_matrix:
    """Read a few rows from the start, middle and end of ``matrix``. Raise ``InvalidValueError`` for invalid counts."""
    n_rows = matrix.shape[0]
    is_small = n_rows < _N_SAMPLE_WINDOWS * _ROWS_PER_SAMPLE_WINDOW
    n_windows = 1 if is_small or is_dask_array(matrix) else _N_SAMPLE_WINDOWS
    windows = []
    for start in np.linspace(0, max(0, n_rows - _ROWS_PER_SAMPLE_WINDOW), n_windows).astype(int).tolist():
        window = read_row_range(matrix, start, min(n_rows, start + _ROWS_PER_SAMPLE_WINDOW))
        try:
            validate_count_values(window, start)
        except InvalidValueError:
            # The error must report the first invalid value of the matrix, which may precede this window.
            _validate_leading_rows(matrix, start)
            raise
        windows.append(window)
    return sp.csr_matrix(sp.vstack(windows), dtype=np.float64)


def _validate_leading_rows(matrix: Any, n_rows: int) -> None:
    for start in range(0, n_rows, _VALIDATION_BATCH_SIZE):
        validate_count_values(read_row_range(matrix, start, min(n_rows, start + _VALIDATION_BATCH_SIZE)), start)
