"""Classification, selection and canonical ordering of the features in ``var``."""

import numpy as np
import pandas as pd

from .._backend.modality import FeatureKind, Features
from .._genome.intervals import get_contig_keys
from .._io.peak_names import find_coordinates, is_peak_name
from .._runtime.reporting import format_values, logger, warn

type Mask = str | np.ndarray | pd.Series | None

MAX_CALLED_PEAKS = 1_000_000
"""An upper bound on the size of a called peak set. More features than this are tiles, most of which may be empty."""

_KIND_BY_FEATURE_TYPE = {
    "peaks": "peaks",
    "atac": "peaks",
    "gene expression": "genes",
    "gex": "genes",
    "antibody capture": "other",
    "adt": "other",
}
_GENE_COLUMNS = {"gene_ids", "gene_id", "gene_name", "gene_symbols", "gene_symbol", "feature_name"}
_BARCODE_PATTERN = r"(?:.*[^A-Z])?[ACGT]{12,}(?:[^A-Z].*)?$"
_NUMBERED_PEAK_PATTERN = r"(?i)(peak|region|bin|tile|ccre)[-_. ]?\d+$"
_NUMBERED_NAME_PATTERN = r"\D{0,8}\d+$"
_N_LEADING_NAMES = 200
_TILE_SAMPLE_SIZE = 50_000


def classify_features(var: pd.DataFrame) -> np.ndarray:
    """Label each feature as ``"peaks"``, ``"genes"`` or ``"other"`` (antibodies, guides)."""
    for column in ("feature_types", "feature_type"):
        if column in var:
            codes, categories = pd.factorize(var[column])
            feature_types = [str(category).lower() for category in categories]
            if _KIND_BY_FEATURE_TYPE.keys() & feature_types:
                kinds = [_KIND_BY_FEATURE_TYPE.get(feature_type, "other") for feature_type in feature_types]
                return np.array([*kinds, "other"])[codes]  # The code of a missing value is -1.
    has_peak_name = is_peak_name(var.index)
    if has_peak_name.any() and not has_peak_name.all():
        return np.where(has_peak_name, "peaks", "genes")
    return np.full(len(var), "peaks" if has_peak_name.all() or _has_numbered_peaks(var) else "genes")


def contains_feature_kind(var: pd.DataFrame, kind: FeatureKind) -> bool:
    """Return whether any feature is of ``kind``. Tiles are subsampled, as millions of names take seconds to parse."""
    stride = len(var) // _TILE_SAMPLE_SIZE if len(var) > MAX_CALLED_PEAKS else 1
    return bool((classify_features(var.iloc[::stride]) == kind).any())


def _has_numbered_peaks(var: pd.DataFrame) -> bool:
    """Return whether features with numbers for names are peaks. Genes can have coordinate columns too."""
    names = _get_leading_names(var)
    if names.str.match(_NUMBERED_PEAK_PATTERN).all():
        return True
    # Peaks from R also have a strand, usually "*". Entrez gene IDs have "+" or "-", and are not consecutive.
    is_stranded = "strand" in var and var["strand"].isin(["+", "-", 1, -1]).all() and not _is_range_index(names)
    has_gene_metadata = is_stranded or bool(_GENE_COLUMNS & set(var))
    return names.str.match(_NUMBERED_NAME_PATTERN).all() and not has_gene_metadata and find_coordinates(var) is not None


def _get_leading_names(var: pd.DataFrame) -> pd.Index:
    return pd.Index(np.asarray(var.index[:_N_LEADING_NAMES], dtype=str))


def _is_range_index(names: pd.Index) -> bool:
    """Return whether ``names`` are the strings of consecutive integers from 0 or from 1."""
    return any(names.tolist() == list(map(str, range(start, start + len(names)))) for start in (0, 1))


def resolve_var_mask(var: pd.DataFrame, mask_var: Mask) -> np.ndarray:
    """Convert ``mask_var``, the name of a column of ``var`` or an array, to a new boolean array."""
    if mask_var is None:
        return np.ones(len(var), bool)
    if isinstance(mask_var, str):
        mask_var = get_var_column(var, mask_var)
    if isinstance(mask_var, pd.Series) and mask_var.index.is_unique and var.index.isin(mask_var.index).all():
        mask_var = mask_var.loc[var.index]
    mask = np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (len(var),):
        raise ValueError(
            f"mask_var must be a boolean array of shape ({len(var)},); got dtype {mask.dtype} and shape {mask.shape}."
        )
    return mask.copy()


def get_var_column(var: pd.DataFrame, name: str) -> pd.Series:
    if name not in var:
        raise KeyError(f"There is no column {name!r} in var, which has {format_values(var.columns, 20)}.")
    return var[name]


def select_features(
    var: pd.DataFrame, preferred_kind: FeatureKind, mask: np.ndarray, feature_key: str | None = None
) -> tuple[Features, np.ndarray]:
    """Select the features in ``mask`` that are of ``preferred_kind``, or of the other kind if there are none.

    Return the sorted unique features, and the index among them of each row of ``var``, or -1 if it is not selected.
    """
    _validate_var(var)
    kinds = classify_features(var)
    if not mask.any():
        raise ValueError(f"None of the {len(var)} features is selected; check the shape of the data and mask_var.")
    fallback_kind: FeatureKind = "genes" if preferred_kind == "peaks" else "peaks"
    kind = next((kind for kind in (preferred_kind, fallback_kind) if (kinds[mask] == kind).any()), None)
    if kind is not None and (kinds[mask] != kind).any():
        logger.info("Using the %d %s among %d features.", (kinds[mask] == kind).sum(), kind, mask.sum())
        mask = mask & (kinds == kind)

    selected_var = var if mask.all() else var[mask]
    names = _resolve_feature_names(selected_var, feature_key)
    coordinates = None
    if kind == "peaks":
        coordinates = find_coordinates(selected_var.set_axis(names) if feature_key else selected_var)
    unique_rows, inverse_indices = _find_unique_features(names, coordinates)
    if len(unique_rows) < len(names):
        duplicates = np.delete(names, unique_rows)
        warn(f"{len(duplicates)} features are duplicates ({format_values(duplicates, 3)}); their counts are summed.")

    columns = np.full(len(var), -1)
    columns[mask] = inverse_indices
    if coordinates is not None:
        coordinates = coordinates.iloc[unique_rows].reset_index(drop=True)
    return Features(pd.Index(names[unique_rows].astype(object), dtype=object), kind or "genes", coordinates), columns


def _validate_var(var: pd.DataFrame) -> None:
    """Raise ``ValueError`` for a transposed matrix, or for tiles without end coordinates."""
    if len(var) and _get_leading_names(var).str.match(_BARCODE_PATTERN).all():
        raise ValueError(
            f"The features are named {format_values(var.index[:2])}, like cell barcodes. "
            "Cells must be the rows: transpose the data with adata.T."
        )
    if {"seqnames", "start"} <= set(var) and find_coordinates(var) is None and _is_range_index(var.index):
        raise ValueError("var has a 'start' column but no 'end' column, as for ArchR's tiles. Add var['end'].")


def _resolve_feature_names(var: pd.DataFrame, feature_key: str | None) -> np.ndarray:
    """Return ``var[feature_key]`` as strings, with ``var.index`` in place of missing values."""
    names = np.asarray(var.index, dtype=object)
    if feature_key is not None:
        column_values = get_var_column(var, feature_key).to_numpy(object, na_value="")
        names = np.where(column_values == "", names, column_values)
    return names.astype(str)


def _find_unique_features(names: np.ndarray, coordinates: pd.DataFrame | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and the inverse of ``np.unique``, by ``coordinates`` if there are any and else by ``names``."""
    if coordinates is None:
        return np.unique(names, return_index=True, return_inverse=True)[1:]
    contig_codes = pd.factorize(get_contig_keys(coordinates["chrom"]), sort=True)[0]
    sort_keys = np.stack([coordinates["end"], coordinates["start"], contig_codes])
    order = np.lexsort(sort_keys)
    is_first_occurrence = np.concatenate([[True], np.diff(sort_keys[:, order]).any(axis=0)])
    inverse_indices = np.empty(len(order), np.int64)
    inverse_indices[order] = np.cumsum(is_first_occurrence) - 1
    return order[is_first_occurrence], inverse_indices
