"""Access to a stored topic fit, and to the columns of ``obs`` for its cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._runtime.reporting import format_values
from .._validation.topic_fit import validate_single_fit, validate_topic_mass
from .containers import Data, Target, find_result, load_dataframe
from .features import get_var_column
from .labels import Labels, encode_groups, make_categorical
from .results import get_current_column

_ASSUMED_FEATURES_PER_NONZERO = 10


def make_topic_names(n_topics: int) -> np.ndarray:
    return np.array([f"PF{index + 1}" for index in range(n_topics)], dtype=object)


@dataclass(frozen=True)
class StoredFit:
    """The slots that ``tl.lda_topics`` or ``tl.lda_project`` wrote under ``key``.

    Per-cell arrays and columns cover only the cells for which ``has_result`` is true.
    """

    target: Target
    key: str

    @property
    def record(self) -> dict[str, Any]:
        """``uns[key]`` in the current schema."""
        return self.target.get_result(self.key)

    @property
    def topic_names(self) -> np.ndarray:
        return np.asarray(self.record["functions"], dtype=object)

    @cached_property
    def has_result(self) -> np.ndarray:
        """A mask of shape (n_obs,) that is false for the cells without counts."""
        has_result = ~np.isnan(self._get_array("obsm", f"X_{self.key}")[:, 0])
        if not has_result.any():
            raise ValueError(f"No cell has a result in obsm['X_{self.key}'].")
        return has_result

    @cached_property
    def theta(self) -> np.ndarray:
        """The topic proportions, of shape (n_cells, n_topics)."""
        theta = self._get_array("obsm", f"X_{self.key}")
        return theta if self.has_result.all() else theta[self.has_result]

    @property
    def components(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The principal component scores and the noise variance of each component, or ``None`` if not stored."""
        noise_variances = self.record["component_noise"]
        if noise_variances is None or f"X_{self.key}_pca" not in self.target.adata.obsm:
            return None
        return self._get_array("obsm", f"X_{self.key}_pca")[self.has_result], np.asarray(noise_variances)

    @property
    def mean_nnz_per_cell(self) -> float:
        """The mean number of non-zero counts per cell, estimated from the number of features if not stored."""
        recorded_mean = self.record["mean_nnz_per_cell"]
        return len(self.get_gene_table()) / _ASSUMED_FEATURES_PER_NONZERO if recorded_mean is None else recorded_mean

    def expand_to_obs(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """Reindex ``values`` from shape (n_cells, ...) to (n_obs, ...), with ``fill`` for cells without a result."""
        expanded = np.full((len(self.has_result), *values.shape[1:]), fill, values.dtype)
        expanded[self.has_result] = values
        return expanded

    def expand_labels_to_obs(self, codes: np.ndarray, classes: Any) -> pd.Categorical:
        return make_categorical(self.expand_to_obs(codes, -1), classes)

    def get_column(self, name: str) -> pd.Series:
        """Return ``obs[name]``. Raise ``ValueError`` if it belongs to a stale result."""
        return get_current_column(self.target, name)[self.has_result]

    def get_groups(self, groupby: str, min_groups: int = 1) -> Labels:
        """Return the encoded labels of ``obs[groupby]``, which must have ``min_groups`` groups or more."""
        return encode_groups(self.get_column(groupby), groupby, min_groups)

    def get_gene_table(self, feature_key: str | None = None, suffix: str = "") -> pd.DataFrame:
        """Return ``varm[key + suffix]``, by default ``beta``, for the genes with counts, sorted by name."""
        return self.index_by_gene(self._get_array("varm", self.key + suffix), feature_key, "mean" if suffix else "sum")

    def index_by_gene(self, values: np.ndarray, feature_key: str | None, aggregation: str) -> pd.DataFrame:
        """Index ``values``, of shape (n_vars, ...), like ``get_gene_table``. ``aggregation`` merges duplicate genes."""
        var = load_dataframe(self.target.adata.var)
        beta = self._get_array("varm", self.key)
        validate_topic_mass(beta, self.key)
        has_counts = beta.any(axis=1) & (beta != self.record["floor"]).any(axis=1)
        feature_key = feature_key or self.record["params"].get("feature_key")
        names = np.asarray(var.index if feature_key is None else get_var_column(var, feature_key), dtype=str)
        table = pd.DataFrame(values[has_counts], pd.Index(names[has_counts].astype(object), dtype=object))
        return table.sort_index() if table.index.is_unique else table.groupby(level=0).agg(aggregation)

    def _get_array(self, slot: str, name: str) -> np.ndarray:
        entries = getattr(self.target.adata, slot)
        if name not in entries:
            raise KeyError(f"There is no {slot}[{name!r}], only {format_values(entries)}. Run tl.lda_topics first.")
        return np.asarray(entries[name])


def read_stored_fit(data: Data, mod: str | None, key: str, *, copy: bool = False) -> StoredFit:
    """Return the topic fit or projection stored under ``key``."""
    fit = StoredFit(find_result(data, mod, key, "tl.lda_topics", copy=copy), key)
    if "functions" not in fit.record:
        raise KeyError(f"uns[{key!r}] is not a result of tl.lda_topics.")
    n_fitted_cells = fit.record["n_cells"]
    n_cells = fit.target.adata.n_obs
    if n_fitted_cells is not None and n_cells > n_fitted_cells:
        validate_single_fit(fit.theta, n_fitted_cells, n_cells, key)
    return fit
