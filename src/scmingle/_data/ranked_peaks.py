"""Read the ranked peaks of each type from ``tl.specific_peaks``, or of each topic from a topic fit."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
import scipy.sparse as sp

from .._markers.memberships import score_topic_peaks
from .._markers.specificity import DEFAULT_N_PEAKS, select_top_peaks
from .containers import Data, Target, find_result, get_modalities, resolve_modality, validate_container
from .counts import read_recorded_counts
from .results import read_stored_table
from .topic_fits import StoredFit, read_stored_fit


class RankedPeaks(NamedTuple):
    """The specific peaks of a stored result."""

    target: Target
    table: pd.DataFrame
    """The columns ``cell_type``, ``peak``, ``score`` and ``rank``."""
    source: str
    """The key of the result in ``uns``."""


def read_ranked_peaks(data: Data, mod: str | None, key: str, *, copy: bool = False) -> RankedPeaks:
    """Rank the peaks of the topic fit ``key`` if there is one, and otherwise read ``uns[f"{key}_peaks"]``."""
    validate_container(data, mod)
    records = (container.uns.get(key) for container in (data, *get_modalities(data).values()))
    if any(isinstance(record, Mapping) and "functions" in record for record in records):
        fit = read_stored_fit(data, resolve_modality(data, mod, "peaks").mod, key, copy=copy)
        return RankedPeaks(fit.target, _read_topic_peaks(fit), key)
    result_key = f"{key}_peaks"
    table = read_stored_table(data, mod, result_key, "tl.specific_peaks")
    return RankedPeaks(find_result(data, mod, result_key, "tl.specific_peaks", copy=copy), table, result_key)


def _read_topic_peaks(fit: StoredFit) -> pd.DataFrame:
    if fit.record["feature_kind"] != "peaks":
        raise ValueError(f"The fit {fit.key!r} is of genes. Fit the peaks, or use tl.function_enrichment.")
    adata = fit.target.adata
    counts = read_recorded_counts(adata, "peaks", fit.record["params"], mask_var=adata.varm[fit.key].any(axis=1))
    # Without a significant principal component the topics only partition noise, so no peak is specific.
    is_one_population = fit.components is not None and not len(fit.components[1])
    if is_one_population:
        scores = sp.csc_matrix((len(counts.features), len(fit.topic_names)))
    else:
        scores = score_topic_peaks(counts.to_modality(), fit.theta, fit.has_result)
    return select_top_peaks(scores, counts.features.names, fit.topic_names, DEFAULT_N_PEAKS)
