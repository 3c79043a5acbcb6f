"""Selection and validation of the count matrix, which a core reads as row blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._backend.blocks import Block, RowBlocks
from .._backend.csr import build_column_map, build_subset_map
from .._backend.modality import FeatureKind, Features, Modality
from .._genome.names import find_first_indices
from .._io.datasets import restore_var_index
from .._runtime.reporting import format_values, logger, warn
from .._validation.counts import detect_transformation, has_constant_depth, is_integer_valued
from .._validation.values import InvalidValueError
from .containers import load_dataframe
from .features import MAX_CALLED_PEAKS, Mask, resolve_var_mask, select_features
from .matrices import BlockPreprocessor, is_dask_array, read_row_sample, to_row_major
from .matrix_blocks import MatrixBlocks, compute_indptr

NORMALIZED_DEPTH = 10_000.0
"""TPM and other depth-normalized values are scaled to this total per cell."""


@dataclass(frozen=True)
class Counts:
    """Validated counts of the selected features."""

    blocks: RowBlocks
    features: Features
    var_columns: np.ndarray
    """The column in ``blocks`` of each row of ``var``; -1 if the row is unused or duplicates an earlier one."""

    def expand_to_var(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """Reindex ``values`` from shape (n_features, ...) to (n_vars, ...), with ``fill`` for unused features."""
        is_used = self.var_columns >= 0
        expanded = np.zeros((len(self.var_columns), *values.shape[1:]), values.dtype)
        expanded[is_used] = values[self.var_columns[is_used]]
        if fill:  # Pages of zeros that are never written take no memory.
            expanded[~is_used] = fill
        return expanded

    def to_modality(self) -> Modality:
        """Wrap the counts as an unnamed modality that contains every cell."""
        n_cells = self.blocks.shape[0]
        return Modality("", self.features, self.blocks, np.arange(n_cells), n_cells)


def read_counts(
    adata: AnnData,
    preferred_kind: FeatureKind,
    *,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: str | None = None,
    check_counts: bool = True,
    n_jobs: int | None = None,
    all_raw_features: bool = False,
    option_prefix: str = "",
    protected_features: Sequence[pd.Index] | None = None,
) -> Counts:
    """Return ``X``, a layer or ``raw.X`` as row blocks.

    The features of ``preferred_kind`` are used if there are any. With ``use_raw``, only the features that are also in
    ``var`` are used, unless ``all_raw_features`` is set. ``option_prefix`` is prepended to the parameter names in
    error messages. If ``protected_features`` is not ``None``, a mostly empty matrix of millions of tiles is reduced to
    the tiles that have counts or are named in ``protected_features``.
    """
    if not adata.n_obs:
        raise ValueError("The data contain no cells.")
    matrix, matrix_name = _select_matrix(adata, layer, use_raw, option_prefix)
    var = load_dataframe(adata.var)
    mask = resolve_var_mask(var, mask_var)
    matrix_columns = np.arange(len(var))
    if use_raw and adata.raw is not None:
        var_names = var.index
        var = restore_var_index(load_dataframe(adata.raw.var))
        matrix_columns = find_first_indices(var_names, var.index)
        mask = var.index.isin(var_names[mask]) | (all_raw_features and mask_var is None)
    if protected_features is not None and mask.sum() > MAX_CALLED_PEAKS and feature_key is None:
        features, columns = _select_nonempty_features(matrix, var, preferred_kind, mask, protected_features, n_jobs)
    else:
        features, columns = select_features(var, preferred_kind, mask, feature_key)

    target_depth = _infer_target_depth(adata, matrix, matrix_name, check_counts, option_prefix)
    preprocessor = BlockPreprocessor(build_column_map(columns, len(features)), target_depth)
    blocks = _make_row_blocks(matrix, preprocessor, n_jobs)

    var_columns = np.where(matrix_columns >= 0, columns[matrix_columns], -1)
    used_rows = np.flatnonzero(var_columns >= 0)
    var_columns[used_rows[pd.Index(var_columns[used_rows]).duplicated()]] = -1
    return Counts(blocks, features, var_columns)


def read_recorded_counts(
    adata: AnnData, preferred_kind: FeatureKind, params: Mapping[str, Any], **options: Any
) -> Counts:
    """Read the matrix that a result's ``params`` name. It is not checked, as it may have been log-transformed since."""
    return read_counts(
        adata,
        preferred_kind,
        layer=params.get("layer"),
        use_raw=bool(params.get("use_raw")),
        check_counts=False,
        **options,
    )


def warn_about_empty_cells(is_empty: np.ndarray) -> None:
    """Warn that cells without counts have missing results. Raise ``ValueError`` if every cell is empty."""
    if is_empty.all():
        raise ValueError("No cell has any counts in the selected features.")
    if is_empty.any():
        warn(
            f"{is_empty.sum()} of {len(is_empty)} cells have no counts in the selected features; "
            "their results are missing values."
        )


def _select_matrix(adata: AnnData, layer: str | None, use_raw: bool, option_prefix: str) -> tuple[Any, str]:
    """Return the matrix that ``layer`` and ``use_raw`` select, in a row-major format, and its name."""
    if use_raw:
        if layer is not None:
            raise ValueError(f"{option_prefix}use_raw=True cannot be combined with {option_prefix}layer={layer!r}.")
        if adata.raw is None:
            raise ValueError(f"{option_prefix}use_raw=True, but the data have no .raw.")
        return to_row_major(adata.raw.X), "raw.X"
    if layer is not None:
        if layer not in _get_layer_names(adata):
            raise KeyError(f"There is no layer {layer!r}; the data have {format_values(_get_layer_names(adata))}.")
        return to_row_major(adata.layers[layer]), f"layers[{layer!r}]"
    matrix = adata.X
    if matrix is None:
        raise ValueError(f"X is None. {_suggest_count_sources(adata, option_prefix)}")
    return to_row_major(matrix), "X"


def _get_layer_names(adata: AnnData) -> list[str]:
    return [name for name in adata.layers if name is not None]


def _infer_target_depth(
    adata: AnnData, matrix: Any, matrix_name: str, check_counts: bool, option_prefix: str
) -> float | None:
    """Validate a sample of rows, and return the total to scale each cell to if ``matrix`` is depth-normalized."""
    try:
        rows = read_row_sample(matrix)
    except InvalidValueError as error:
        raise ValueError(f"{matrix_name}: {error} {_suggest_count_sources(adata, option_prefix)}") from None
    if is_integer_valued(rows):
        return None
    has_log1p_flag = "log1p" in adata.uns and matrix_name == "X"
    if check_counts and (failure_reason := detect_transformation(rows, has_log1p_flag=has_log1p_flag)):
        raise ValueError(
            f"Raw counts are needed, but the values in {matrix_name} {failure_reason}. "
            f"{_suggest_count_sources(adata, option_prefix)} If the values are counts, pass check_counts=False."
        )
    if not has_constant_depth(rows):
        return None
    logger.info("%s is depth-normalised; each cell is scaled to %d counts.", matrix_name, NORMALIZED_DEPTH)
    return NORMALIZED_DEPTH


def _suggest_count_sources(adata: AnnData, option_prefix: str) -> str:
    """Return a sentence that lists the options that select a matrix of integer counts."""
    matrices = {f"{option_prefix}layer={name!r}": adata.layers[name] for name in _get_layer_names(adata)}
    if adata.raw is not None:
        matrices[f"{option_prefix}use_raw=True"] = adata.raw.X
    options = [option for option, matrix in matrices.items() if _is_count_matrix(matrix)]
    return f"To read the stored counts, pass {' or '.join(options)}." if options else "No layer contains counts."


def _is_count_matrix(matrix: Any) -> bool:
    try:
        return is_integer_valued(read_row_sample(to_row_major(matrix)))
    except ValueError:
        return False


def _select_nonempty_features(
    matrix: Any,
    var: pd.DataFrame,
    preferred_kind: FeatureKind,
    mask: np.ndarray,
    protected_features: Sequence[pd.Index],
    n_jobs: int | None,
) -> tuple[Features, np.ndarray]:
    """Call ``select_features`` without the empty, unprotected features, if more than half of the features are empty."""
    identity_preprocessor = BlockPreprocessor(build_subset_map(np.ones_like(mask)), None)
    is_retained = _make_row_blocks(matrix, identity_preprocessor, n_jobs).map_reduce(_find_nonempty_columns)
    if not 0 < 2 * (is_retained & mask).sum() < mask.sum():
        return select_features(var, preferred_kind, mask)
    for names in protected_features:
        is_retained |= var.index.isin(names)
    retained_rows = np.flatnonzero(is_retained & mask)
    columns = np.full(len(var), -1)
    features, columns[retained_rows] = select_features(var.iloc[retained_rows], preferred_kind, mask[retained_rows])
    return features, columns


def _find_nonempty_columns(block: Block) -> np.ndarray:
    is_nonempty = np.zeros(block.counts.shape[1], bool)
    is_nonempty[block.counts.indices] = True
    return is_nonempty


def _make_row_blocks(matrix: Any, preprocessor: BlockPreprocessor, n_jobs: int | None) -> RowBlocks:
    if is_dask_array(matrix):
        from .dask_blocks import DaskBlocks

        return DaskBlocks(matrix, preprocessor, n_jobs)
    return MatrixBlocks(matrix, preprocessor, compute_indptr(matrix), n_jobs)
