"""Selection of the AnnData, modality or MuData that a call reads and writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._backend.modality import FeatureKind
from .._runtime.reporting import format_values, logger
from .features import contains_feature_kind
from .migration import migrate_result
from .slots import SlotUpdate, apply_slot_updates

type Data = AnnData | MuData
type Slots = Mapping[str, Any] | None

_CONVENTIONAL_MODALITY_NAMES = {"peaks": {"atac", "peaks"}, "genes": {"rna", "gex"}}


def load_dataframe(table: Any) -> pd.DataFrame:
    """Return ``obs`` or ``var`` as a DataFrame, loading it if ``read_lazy`` left it on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def get_modalities(data: Data) -> Mapping[str, Any]:
    """Return the modalities of a MuData by name, or an empty mapping for an AnnData."""
    return data.mod if isinstance(data, MuData) else {}


@dataclass(frozen=True)
class Target:
    """The object that a call reads and writes: an AnnData, one modality of a MuData, or a MuData's global slots."""

    data: Data
    """The user's object, or its copy."""
    mod: str | None = None
    is_copy: bool = False

    @property
    def adata(self) -> Any:
        """The selected modality, or ``data`` if ``mod`` is ``None``."""
        return self.data if self.mod is None else get_modalities(self.data)[self.mod]

    @property
    def return_value(self) -> Data | None:
        """The return value of a function with a ``copy`` parameter."""
        return self.data if self.is_copy else None

    def has_column(self, name: str | None) -> bool:
        return name in self.adata.obs.columns or name in self.data.obs.columns

    def get_column(self, name: str) -> pd.Series:
        """Return a per-cell column from the modality, from ``mdata.obs`` or from another modality, in that order."""
        if name in self.adata.obs:
            return _load_obs_column(self.adata, name)
        if self.mod is not None and name in self.data.obs:
            return _align_cells(self.data.obs[name], self.adata.obs_names)
        for mod, modality in get_modalities(self.data).items():
            unprefixed_name = str(name).removeprefix(f"{mod}:")
            if unprefixed_name in modality.obs and (self.mod is None or unprefixed_name != name):
                return _align_cells(_load_obs_column(modality, unprefixed_name), self.adata.obs_names)
        available_columns = dict.fromkeys([*self.adata.obs.columns, *self.data.obs.columns])
        raise KeyError(f"There is no column {name!r} in obs, which has {format_values(available_columns, 20)}.")

    def get_result(self, key: str) -> dict[str, Any]:
        """Return the result stored in ``uns[key]``, migrated to the current schema. ``uns`` is not modified."""
        return migrate_result(self.adata.uns[key], key, {*self.adata.obs.columns, *self.data.obs.columns})

    def write(
        self,
        *,
        obs: Slots = None,
        obsm: Slots = None,
        obsp: Slots = None,
        var: Slots = None,
        varm: Slots = None,
        layers: Slots = None,
        uns: Slots = None,
    ) -> None:
        """Store all entries by row position, or none if an exception occurs. A value of ``None`` deletes its entry."""
        slots = {"obs": obs, "obsm": obsm, "obsp": obsp, "var": var, "varm": varm, "layers": layers, "uns": uns}
        updates = [
            SlotUpdate(self.data, self.mod, slot, key, value)
            for slot, entries in slots.items()
            for key, value in (entries or {}).items()
        ]
        if self.mod is not None:
            for key, column in (obs or {}).items():
                if column is not None:
                    column = _align_cells(pd.Series(column, self.adata.obs_names), self.data.obs_names).array
                updates.append(SlotUpdate(self.data, None, "obs", f"{self.mod}:{key}", column))
        # The on-disk tables of read_lazy support neither column deletion nor plotting.
        for slot in ("obs", "var"):
            if slots[slot] and not isinstance(table := getattr(self.adata, slot), pd.DataFrame):
                setattr(self.adata, slot, load_dataframe(table))
        apply_slot_updates(updates)


def _load_obs_column(adata: AnnData, name: str) -> pd.Series:
    return adata.obs[name] if isinstance(adata.obs, pd.DataFrame) else load_dataframe(adata.obs[[name]])[name]


def _align_cells(column: pd.Series, cell_names: pd.Index) -> pd.Series:
    """Reindex ``column`` by ``cell_names``, with missing values for absent cells."""
    if column.index.equals(cell_names):
        return column
    row_indices = get_cell_indices(cell_names, column.index)
    if column.dtype == bool and (row_indices < 0).any():
        column = column.astype("boolean")
    return pd.Series(column.array.take(row_indices, allow_fill=True), cell_names)


def get_cell_indices(cell_names: pd.Index, obs_names: pd.Index) -> np.ndarray:
    """Return the index of each of ``cell_names`` in ``obs_names``, or -1. Duplicate names are matched in order."""
    if obs_names.is_unique and cell_names.is_unique:
        return obs_names.get_indexer(cell_names)
    return _enumerate_duplicates(obs_names).get_indexer(_enumerate_duplicates(cell_names))


def _enumerate_duplicates(names: pd.Index) -> pd.MultiIndex:
    """Pair each name with the number of its earlier occurrences, which makes the index unique."""
    return pd.MultiIndex.from_arrays([names, names.to_series().groupby(level=0).cumcount()])


def resolve_modality(
    data: Data, mod: str | None, preferred_kind: FeatureKind, *, copy: bool = False, mod_option: str = "mod"
) -> Target:
    """Select the modality ``mod`` or, by default, the one with features of ``preferred_kind``.

    ``mod_option`` is the name of the public parameter, for error messages.
    """
    validate_container(data, mod, mod_option)
    if isinstance(data, MuData) and mod is None:
        candidates = [
            name for name, adata in data.mod.items() if contains_feature_kind(load_dataframe(adata.var), preferred_kind)
        ]
        if len(candidates) > 1:  # Antibodies are named like genes, so the modality's name breaks the tie.
            conventional_names = _CONVENTIONAL_MODALITY_NAMES[preferred_kind]
            candidates = [name for name in candidates if name.lower() in conventional_names] or candidates
        mod = _require_single_modality(candidates or list(data.mod), f"the {preferred_kind}", mod_option)
        logger.info("Using the modality %r.", mod)
    return make_target(data, mod, copy=copy)


def find_result(data: Data, mod: str | None, key: str, made_by: str, *, copy: bool = False) -> Target:
    """Select the object that stores ``uns[key]``, a result of the function ``made_by``; see ``Target.get_result``."""
    validate_container(data, mod)
    if isinstance(data, MuData) and mod is None and key not in data.uns:
        candidates = [name for name, adata in data.mod.items() if key in adata.uns]
        mod = _require_single_modality(candidates, f"the result {key!r}", "mod") if candidates else None
    uns = Target(data, mod).adata.uns
    if not isinstance(uns.get(key), Mapping):
        raise KeyError(f"There is no result {key!r} in uns, which has {format_values(uns, 20)}. Run {made_by} first.")
    return make_target(data, mod, copy=copy)


def _require_single_modality(candidates: list[str], content_description: str, mod_option: str) -> str:
    if len(candidates) != 1:
        raise ValueError(
            f"Cannot infer which modality contains {content_description}. "
            f"Set {mod_option} to one of {format_values(candidates)}."
        )
    return candidates[0]


def validate_container(data: Any, mod: str | None, mod_option: str = "mod") -> None:
    """Check that ``data`` is an AnnData or a MuData, and that ``mod`` is ``None`` or one of its modalities."""
    if not isinstance(data, AnnData | MuData):
        advice = " Call .to_memory() on it first." if hasattr(data, "to_memory") else ""
        raise TypeError(f"Expected an AnnData or a MuData, got {type(data).__module__}.{type(data).__name__}.{advice}")
    if not isinstance(mod, str | None):
        raise TypeError(f"This function supports one modality, so {mod_option} must be a string; got {mod!r}.")
    if mod is not None and not isinstance(data, MuData):
        raise ValueError(f"{mod_option}={mod!r} names a modality, but the data are an AnnData, not a MuData.")
    if mod is not None and mod not in get_modalities(data):
        raise KeyError(f"There is no modality {mod!r}; the data have {format_values(get_modalities(data))}.")


def make_target(data: Data, mod: str | None, *, copy: bool) -> Target:
    """Wrap ``data``, or a copy of it, as a ``Target``."""
    advice = "Pass the whole object and update it in place, or call .to_memory()."
    if copy and (data.isbacked or hasattr(getattr(data, "X", None), "group")):
        raise ValueError(f"A backed object cannot be copied. {advice}")
    if data.isbacked and data.is_view:
        raise ValueError(f"A view of a backed object is not supported. {advice}")
    return Target(data.copy() if copy else data, mod, copy)
