"""Read each cell type's set of peaks, from a stored result or from the user, and the background set."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .._backend.modality import compute_peak_totals
from .._genome.intervals import find_overlaps, normalize_contig_names
from .._genome.names import find_first_indices
from .._io.bed import read_bed
from .._io.peak_names import find_coordinates, is_peak_name, require_coordinates
from .._runtime.reporting import format_values, warn
from .containers import Data, Target, load_dataframe, resolve_modality
from .counts import read_recorded_counts
from .features import classify_features
from .labels import encode_labels, format_label
from .ranked_peaks import RankedPeaks, read_ranked_peaks

OTHER_PEAKS = "Other peaks"
"""The label of the background set: the peaks that are specific to no type."""
LIFTED_FROM = "lifted_from"
"""The column of ``var`` in which ``pp.liftover`` stores each peak's original name."""
_MAX_MISSING_FRACTION = 0.05
"""A later liftover or filter may remove this fraction of a stored set without a warning."""

type UserPeaks = Mapping[Any, Any] | pd.DataFrame | None


@dataclass(frozen=True)
class PeakSets:
    """The data's unique peaks, in an order that does not depend on that of ``var``, and the sets among them."""

    peaks: pd.DataFrame
    """``chrom`` (in the data's naming convention), ``start``, ``end`` and ``name``."""
    members: dict[str, np.ndarray]
    """Each set's increasing row indices in ``peaks``. ``OTHER_PEAKS`` is last, unless it is empty."""
    source: str | None
    """The key of the result that the sets come from."""
    var_rows: np.ndarray
    """Each peak's first row in ``var``."""
    ranked: pd.DataFrame | None
    """The result's table, indexed by the rows of ``peaks``, or by -1 for a peak that is missing from the data."""


def stack_by_type(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate one table for each set, with the set's label in a first column ``cell_type``."""
    stacked = pd.concat(tables.values(), ignore_index=True)
    row_counts = [len(table) for table in tables.values()]
    stacked.insert(0, "cell_type", np.repeat(np.array(list(tables), dtype=object), row_counts))
    return stacked


def get_peak_rows(var: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the indices of the rows of ``var`` that are peaks, and their coordinates."""
    is_peak = classify_features(var) == "peaks"
    rows = np.flatnonzero(is_peak) if is_peak.any() else np.arange(len(var))
    return rows, require_coordinates(var.iloc[rows])


def read_peak_sets(
    data: Data, mod: str | None, key: str, peaks: UserPeaks = None, *, copy: bool = False
) -> tuple[Target, PeakSets]:
    """Return the object that holds the peaks, and the sets in ``peaks`` or, by default, those of the result ``key``."""
    if peaks is None:
        ranked = read_ranked_peaks(data, mod, key, copy=copy)
        return ranked.target, build_ranked_peak_sets(ranked)
    target = resolve_modality(data, mod, "peaks", copy=copy)
    return target, _build_peak_sets(target, peaks, None)


def build_ranked_peak_sets(ranked: RankedPeaks) -> PeakSets:
    """Match the peaks of a stored result to the data's current ``var``."""
    if ranked.table.empty:
        raise ValueError(
            f"In the result {ranked.source!r}, no peak is specific to any group. Pass custom sets as peaks=."
        )
    return _build_peak_sets(ranked.target, ranked.table, ranked.source)


def _build_peak_sets(target: Target, peaks: Any, source: str | None) -> PeakSets:
    """Match ``peaks`` to ``var``. They are the table of the result ``source``, or the user's if that is ``None``."""
    var = load_dataframe(target.adata.var)
    var_rows, coordinates = get_peak_rows(var)
    intervals = normalize_contig_names(coordinates)
    # For each of var_rows, the index of its interval among the sorted unique intervals.
    unique_indices = intervals.groupby(["chrom", "start", "end"]).ngroup().to_numpy()
    first_occurrences = np.unique(unique_indices, return_index=True)[1]
    peak_names = var.index[var_rows]
    name_variants = [peak_names]
    if LIFTED_FROM in var:
        name_variants.append(pd.Index(var[LIFTED_FROM].iloc[var_rows]))

    members = {}
    for label, requested in _split_by_label(peaks).items():
        if source:
            matched_rows, n_missing = _match_by_name(requested, name_variants)
        else:
            matched_rows, n_missing = _match_by_name_or_position(requested, name_variants, intervals)
        if n_missing > (_MAX_MISSING_FRACTION * len(requested) if source else 0):
            warn(f"{n_missing} of the {len(requested)} peaks of {label!r} are not in the data; they are skipped.")
        if len(matched_rows):
            members[label] = np.unique(unique_indices[matched_rows])

    # The files of get.write_peak_beds include the background set.
    user_background = members.pop(OTHER_PEAKS, None)
    if not members:
        raise ValueError(f"No peak of any set is in the data, whose peaks are named {format_values(peak_names, 3)}.")
    background = np.setdiff1d(np.arange(len(first_occurrences)), np.concatenate(list(members.values())))
    if user_background is not None and not np.array_equal(user_background, background):
        raise ValueError(
            f"The label {OTHER_PEAKS!r} is reserved for all peaks that are in no set; give that set another label."
        )
    if len(background):
        members[OTHER_PEAKS] = background

    ranked_table = None
    if source:
        ranked_names = pd.Index(peaks["peak"].astype(object))
        ranked_rows = find_first_indices(ranked_names, _select_name_variant(ranked_names, name_variants))
        ranked_table = peaks.set_axis(np.append(unique_indices, -1)[ranked_rows])
    named_coordinates = coordinates.assign(name=np.asarray(peak_names, dtype=object))
    unique_peaks = named_coordinates.iloc[first_occurrences].reset_index(drop=True)
    return PeakSets(unique_peaks, members, source, var_rows[first_occurrences], ranked_table)


def _split_by_label(peaks: Any) -> dict[str, pd.DataFrame]:
    """Return each set as a table like ``var``, with names in the index or coordinates in columns."""
    if isinstance(peaks, Mapping):
        return {format_label(label): _read_peak_table(peak_set) for label, peak_set in peaks.items()}
    if not isinstance(peaks, pd.DataFrame) or "cell_type" not in peaks:
        raise TypeError(
            "peaks must map each cell type to its peaks' names or to a BED file, "
            "or be a table with the columns 'cell_type' and 'peak'."
        )
    codes, classes = encode_labels(peaks["cell_type"])
    return {label: _read_peak_table(peaks[codes == code]) for code, label in enumerate(classes)}


def _read_peak_table(peak_set: Any) -> pd.DataFrame:
    """Convert a BED path, a table, a peak name or an iterable of names to a table like ``var``."""
    if isinstance(peak_set, str | PathLike) and not is_peak_name([peak_set])[0]:
        peak_set = read_bed(peak_set)
    if isinstance(peak_set, pd.DataFrame):
        if "peak" not in peak_set:
            return require_coordinates(peak_set)
        peak_set = peak_set["peak"]
    return pd.DataFrame(index=pd.Index([peak_set] if isinstance(peak_set, str) else list(peak_set), dtype=object))


def _select_name_variant(requested_names: pd.Index, name_variants: list[pd.Index]) -> pd.Index:
    """Return the peaks' current names, or their names before liftover if more of those match."""
    return max(name_variants, key=lambda names: requested_names.isin(names).sum())


def _match_by_name(requested: pd.DataFrame, name_variants: list[pd.Index]) -> tuple[np.ndarray, int]:
    """Return the indices of the data's peaks that are requested, and the number of requested peaks without a match."""
    names = _select_name_variant(requested.index, name_variants)
    return np.flatnonzero(names.isin(requested.index)), int((~requested.index.isin(names)).sum())


def _match_by_name_or_position(
    requested: pd.DataFrame, name_variants: list[pd.Index], intervals: pd.DataFrame
) -> tuple[np.ndarray, int]:
    """Match like ``_match_by_name`` if most names match, and otherwise by position.

    A region matches the peak with identical coordinates or, if there is none, every peak that it overlaps.
    """
    matched_rows, n_missing = _match_by_name(requested, name_variants)
    regions = find_coordinates(requested)
    if regions is None or len(matched_rows) > n_missing:
        return matched_rows, n_missing
    region_rows, peak_rows, overlap_lengths = find_overlaps(normalize_contig_names(regions), intervals)
    region_widths = (regions["end"] - regions["start"]).to_numpy()[region_rows]
    peak_widths = (intervals["end"] - intervals["start"]).to_numpy()[peak_rows]
    is_identical = (overlap_lengths == region_widths) & (overlap_lengths == peak_widths)
    has_identical_peak = np.isin(region_rows, region_rows[is_identical])
    return peak_rows[is_identical | ~has_identical_peak], len(regions) - len(np.unique(region_rows))


def count_open_cells(target: Target, peak_sets: PeakSets, layer: str | None, n_jobs: int | None) -> np.ndarray:
    """Return the number of cells in which each peak is accessible, or zeros if the data hold no counts."""
    adata = target.adata
    params = adata.uns[peak_sets.source]["params"] if peak_sets.source and layer is None else {"layer": layer}
    if not adata.n_obs or not (params.get("layer") or params.get("use_raw") or adata.X is not None):
        return np.zeros(len(peak_sets.peaks))
    counts = read_recorded_counts(adata, "peaks", params, n_jobs=n_jobs)
    n_accessible_cells, _ = counts.blocks.map_reduce(compute_peak_totals, by_row=[np.ones(adata.n_obs)])
    return counts.expand_to_var(n_accessible_cells)[peak_sets.var_rows]
