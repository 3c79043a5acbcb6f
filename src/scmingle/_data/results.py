"""Storage of results in serializable form, with the provenance that detects stale ones."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._backend.hashing import compute_fingerprint
from .._runtime.reporting import recorded_warnings
from .containers import Data, Slots, Target, find_result, get_modalities
from .labels import encode_labels

_SOURCE_COLUMN_FIELDS = ("column", "second_column", "third_column")


def write_result(
    target: Target,
    key: str,
    made_by: str,
    params: Mapping[str, Any],
    contents: Mapping[str, Any] | None = None,
    *,
    fit: str | None = None,
    columns: Sequence[str | None] = (),
    **slots: Slots,
) -> Data | None:
    """Store a result of the function ``made_by``, and return that function's return value.

    ``uns[key]`` receives the ``contents`` that are not ``None``, the ``params``, and fingerprints of the result's
    sources: the result ``uns[fit]`` and the ``columns`` of ``obs``. ``slots`` are passed to ``Target.write``.
    """
    sources: dict[str, str] = {}
    if fit is not None:
        sources |= {"fit": fit, "fit_id": str(target.adata.uns[fit]["fit_id"])}
    for field, column in zip(_SOURCE_COLUMN_FIELDS, filter(None, columns), strict=False):
        sources |= {field: column, f"{field}_id": _compute_column_fingerprint(target, column)}
    record = {
        name: _serialize_table(value) if isinstance(value, pd.DataFrame) else value
        for name, value in (contents or {}).items()
        if value is not None
    }
    record |= {"params": _serialize_params(params), "made_by": made_by, "sources": sources}
    if warning_messages := recorded_warnings.get():
        record["warnings"] = np.array(warning_messages, dtype=object)
    target.write(**slots | {"uns": {**(slots.get("uns") or {}), key: record}})
    return target.return_value


def _serialize_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the scalar and path parameters, which h5ad and zarr can store; the others are omitted."""
    values = {name: fspath(value) if isinstance(value, PathLike) else value for name, value in params.items()}
    return {name: value for name, value in values.items() if isinstance(value, str | bool | int | float | np.generic)}


def _serialize_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the index and the string columns to types that h5ad, h5mu and zarr store under pandas 2 and 3."""
    table = table.set_axis(pd.Index(np.arange(len(table)).astype(str), dtype=object))
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            values = column.array if column.dtype == "category" else pd.Categorical(column, column.dropna().unique())
            table[name] = values.rename_categories(pd.Index(values.categories.astype(str), dtype=object))
    return table


def _compute_column_fingerprint(target: Target, name: str) -> str:
    """Hash the (cell name, label) pairs of ``obs[name]``, independently of the order of cells and categories."""
    codes, classes = encode_labels(target.get_column(name))
    label_hashes = np.append(pd.util.hash_array(classes), np.uint64(0))[codes]
    cell_hashes = pd.util.hash_array(np.asarray(target.adata.obs_names, dtype=object))
    return compute_fingerprint((cell_hashes * (label_hashes | 1)).sum())


def require_current(target: Target, key: str, made_by: str) -> None:
    """Raise ``ValueError`` if a direct or indirect source of ``uns[key]`` has changed since it was computed."""
    sources = target.get_result(key)["sources"]
    if changed_source := _find_changed_source(target, sources):
        raise ValueError(f"The result {key!r} is out of date: {changed_source} has changed. Run {made_by} again.")
    if "fit" in sources:
        require_current(target, sources["fit"], f"the steps from that result to {made_by}")


def _find_changed_source(target: Target, sources: Mapping[str, str]) -> str | None:
    """Return the name of the first source whose fingerprint differs from the recorded one."""
    if "fit" in sources and target.adata.uns.get(sources["fit"], {}).get("fit_id") != sources["fit_id"]:
        return f"uns[{sources['fit']!r}]"
    for field in _SOURCE_COLUMN_FIELDS:
        if field in sources and _compute_column_fingerprint(target, sources[field]) != sources[f"{field}_id"]:
            return f"obs[{sources[field]!r}]"
    return None


def get_current_column(target: Target, name: str) -> pd.Series:
    """Return ``obs[name]``. Raise ``ValueError`` if it belongs to a stale result."""
    record = target.adata.uns.get(name)
    # Other packages also store an entry in uns under a column's name, such as "leiden", but without made_by.
    if isinstance(record, Mapping) and "made_by" in record:
        require_current(target, name, record["made_by"])
    return target.get_column(name)


def read_stored_table(data: Data, mod: str | None, key: str, made_by: str, name: str = "table") -> pd.DataFrame:
    """Return a copy of ``uns[key][name]``. Raise ``ValueError`` if the result is stale."""
    target = find_result(data, mod, key, made_by)
    result = target.get_result(key)
    if name not in result:
        raise KeyError(f"uns[{key!r}] is not a result of {made_by}, or has no entry {name!r}. Run {made_by} again.")
    require_current(target, key, made_by)
    return result[name].reset_index(drop=True)


def wrap_in_container(target: Target, adata: AnnData) -> Data:
    """Return ``adata``, or a copy of the target's MuData in which ``adata`` replaces the target modality.

    ``adata`` must contain the same cells as that modality.
    """
    if target.mod is None:
        return adata
    source = target.data
    modalities = {
        name: adata if name == target.mod else modality.to_memory(copy=True)
        for name, modality in get_modalities(source).items()
    }
    mdata = MuData(modalities)
    if not mdata.obs_names.equals(source.obs_names):
        mdata = mdata[source.obs_names].copy()
    mdata.obs = source.obs.copy()
    mdata.uns = deepcopy(dict(source.uns))
    for slot in ("obsm", "obsp"):
        for key, value in getattr(source, slot).items():
            getattr(mdata, slot)[key] = value.copy()
    return mdata
