"""Reading of one or several modalities of a reference or a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from .._backend.modality import FeatureKind, Features, Modality
from .._reference.summary import CellTypes
from .._runtime.reporting import warn
from .._validation.labels import validate_cell_type_codes
from .containers import (
    Data,
    Target,
    get_cell_indices,
    get_modalities,
    load_dataframe,
    make_target,
    resolve_modality,
    validate_container,
)
from .counts import Counts, read_counts
from .features import Mask, contains_feature_kind
from .labels import encode_labels, format_label

ModalityNames = str | Sequence[str] | None
PerModalityKey = str | Mapping[str, str] | None


class CountOptions(NamedTuple):
    """The options that select the counts of a data set. A mapping specifies an option for each modality."""

    mod: ModalityNames = None
    layer: PerModalityKey = None
    use_raw: bool = False
    mask_var: Mask = None
    feature_key: PerModalityKey = None
    check_counts: bool = True
    n_jobs: int | None = None
    option_prefix: str = ""
    """Prepended to the parameter names in error messages."""
    protected_features: Sequence[pd.Index] | None = None
    """If not ``None``, empty tiles may be dropped unless they are named here."""

    def make_reference_options(
        self, mod: ModalityNames, layer: PerModalityKey, use_raw: bool, feature_key: PerModalityKey
    ) -> CountOptions:
        """Return the options for the reference, which inherit ``check_counts`` and ``n_jobs``."""
        return CountOptions(
            mod=mod,
            layer=layer,
            use_raw=use_raw,
            feature_key=feature_key,
            check_counts=self.check_counts,
            n_jobs=self.n_jobs,
            option_prefix="reference_",
        )

    def keep_features_of(self, *feature_sets: Features) -> CountOptions:
        """Allow dropping empty tiles, except those of the other data set, where a zero count is informative."""
        return self._replace(protected_features=[features.names for features in feature_sets])

    @property
    def modalities(self) -> list[str | None]:
        """``mod`` as a list."""
        if self.mod is None or isinstance(self.mod, str):
            return [self.mod]
        if not self.mod or len(set(self.mod)) < len(self.mod):
            raise ValueError(f"{self.option_prefix}mod must name each modality once; got {self.mod!r}.")
        return list(self.mod)


@dataclass(frozen=True)
class Inputs:
    """The counts of each modality, and the object that receives the results."""

    target: Target
    counts: list[Counts]
    modalities: list[Modality]

    @property
    def modality_names(self) -> list[str]:
        return [modality.name for modality in self.modalities]


def read_inputs(
    data: Data, options: CountOptions, preferred_kinds: Sequence[FeatureKind], *, copy: bool = False
) -> Inputs:
    """Read the modalities in ``options.mod``. Modality ``i`` uses ``preferred_kinds[i]``, or else the last kind."""
    target, adatas, cell_indices = _select_modalities(data, options, preferred_kinds[0], copy)
    counts_by_modality = []
    modalities = []
    for index, (name, adata) in enumerate(adatas.items()):
        counts = read_counts(
            adata,
            preferred_kinds[min(index, len(preferred_kinds) - 1)],
            layer=_get_modality_option(options.layer, name),
            use_raw=options.use_raw,
            mask_var=_get_modality_option(options.mask_var, name),
            feature_key=_get_modality_option(options.feature_key, name),
            check_counts=options.check_counts,
            n_jobs=options.n_jobs,
            all_raw_features=True,
            option_prefix=options.option_prefix,
            protected_features=options.protected_features,
        )
        counts_by_modality.append(counts)
        modalities.append(Modality(name, counts.features, counts.blocks, cell_indices[index], target.adata.n_obs))
    return Inputs(target, counts_by_modality, modalities)


def _select_modalities(
    data: Data, options: CountOptions, preferred_kind: FeatureKind, copy: bool
) -> tuple[Target, dict[str, Any], list[np.ndarray]]:
    """Return the target, the selected modalities by name, and the indices of their cells in the target."""
    mods = options.modalities
    mod_option = f"{options.option_prefix}mod"
    if len(mods) == 1:
        target = resolve_modality(data, mods[0], preferred_kind, copy=copy, mod_option=mod_option)
        return target, {target.mod or "": target.adata}, [np.arange(target.adata.n_obs)]
    for mod in mods:
        validate_container(data, mod, mod_option)
    target = make_target(data, None, copy=copy)
    adatas = {name: get_modalities(target.data)[name] for name in map(str, mods)}
    cell_indices = [get_cell_indices(adata.obs_names, target.data.obs_names) for adata in adatas.values()]
    if any((indices < 0).any() for indices in cell_indices):
        raise ValueError("A modality contains cells that are not in mdata.obs_names. Call mdata.update() first.")
    return target, adatas, cell_indices


def _get_modality_option(option: Any, modality_name: str) -> Any:
    return option.get(modality_name) if isinstance(option, Mapping) else option


def read_inputs_like(
    data: Data, options: CountOptions, reference_kinds: Mapping[str, FeatureKind], *, copy: bool = False
) -> Inputs:
    """Read the modalities that correspond to a reference's, whose names and kinds are ``reference_kinds``."""
    validate_container(data, None)
    if (
        options.mod is None
        and isinstance(data, MuData)
        and set(reference_kinds) <= set(data.mod)
        and all(infer_feature_kind(data, name) == kind for name, kind in reference_kinds.items())
    ):
        options = options._replace(mod=list(reference_kinds))
    default_kind: FeatureKind = "peaks" if "peaks" in reference_kinds.values() else "genes"
    preferred_kinds = [reference_kinds.get(str(mod), default_kind) for mod in options.modalities]
    return read_inputs(data, options, preferred_kinds, copy=copy)


def infer_feature_kind(data: Data, mod: str | None) -> FeatureKind:
    """Return the kind of feature that annotation would use: peaks if there are any, and else genes."""
    return "peaks" if has_feature_kind(data, mod, "peaks") else "genes"


def has_feature_kind(data: Data, mod: str | None, kind: FeatureKind) -> bool:
    """Return whether the modality ``mod``, or any modality if it is ``None``, has a feature of ``kind``."""
    validate_container(data, mod)
    adatas = [adata for name, adata in data.mod.items() if mod in (None, name)] if isinstance(data, MuData) else [data]
    return any(contains_feature_kind(load_dataframe(adata.var), kind) for adata in adatas)


def read_labels(inputs: Inputs, label_key: str) -> CellTypes:
    """Return the cell type labels of a reference, with their colours."""
    column = inputs.target.get_column(label_key)
    codes, classes = encode_labels(column)
    validate_cell_type_codes(codes, classes, label_key, inputs.modalities[0])
    if n_missing := (codes < 0).sum():
        warn(f"{n_missing} reference cells have no label in {label_key!r}; they are excluded.")
    colors = _read_category_colors(inputs.target, column, f"{label_key}_colors")
    return CellTypes(codes, classes, np.array([str(colors.get(name, "")) for name in classes], object), label_key)


def _read_category_colors(target: Target, column: pd.Series, colors_key: str) -> dict[str, str]:
    palette = target.adata.uns.get(colors_key, target.data.uns.get(colors_key, []))
    categories = map(format_label, column.cat.categories) if column.dtype == "category" else []
    return {name: color for name, color in zip(categories, palette, strict=False) if isinstance(color, str)}
