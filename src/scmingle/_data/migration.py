"""Migration of stored results to the schema that readers expect."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

_TOPIC_FIT_DEFAULTS: Mapping[str, Any] = {
    "feature_kind": "genes",
    "floor": 0,
    "n_cells": None,
    "component_noise": None,
}


def migrate_result(record: Mapping[str, Any], key: str, obs_columns: Container[str]) -> dict[str, Any]:
    """Return a shallow copy of ``record``, the contents of ``uns[key]``, with every field of the current schema.

    A field is absent if release 0.1.0 stored the result, or if it did not apply to the call. The defaults are:

    - Every result: ``sources`` and ``warnings`` are empty, and ``made_by`` is inferred from the other fields.
    - A topic fit or projection: ``feature_kind`` is ``"genes"``, and ``floor``, the probability of a gene without
      counts, is 0. ``n_cells`` and ``component_noise`` are ``None``. ``mean_nnz_per_cell`` is the stored
      ``features_per_cell``, or ``None``.
    - An annotation: ``reference_id`` is ``""``, which matches no reference.
    - An annotation or its specific peaks: ``group_key`` names the column of ``obs`` that holds the predicted groups.
      Release 0.1.0 did not split novel cells into groups, so its groups are the predicted labels.

    A table that needs the counts, such as ``agreement``, cannot be reconstructed and stays absent.
    """
    result = {"sources": {}, "warnings": np.array([], dtype=object), **record}
    made_by = result.setdefault("made_by", _infer_function_name(record, key))
    if made_by in ("tl.lda_topics", "tl.lda_project"):
        result = {**_TOPIC_FIT_DEFAULTS, **result}
        result["mean_nnz_per_cell"] = record.get("features_per_cell")
    elif made_by == "tl.annotate":
        result.setdefault("reference_id", "")
        result["group_key"] = _find_group_key(key, obs_columns)
    elif made_by == "tl.specific_peaks":
        result["group_key"] = _find_group_key(key.removesuffix("_peaks"), obs_columns)
    return result


def _infer_function_name(record: Mapping[str, Any], key: str) -> str:
    """Return the name of the function that writes these fields, or ``key`` if the fields do not identify one."""
    if "functions" in record:
        return "tl.lda_project" if "coverage" in record else "tl.lda_topics"
    if "classes" in record:
        return "tl.specific_peaks" if "table" in record else "tl.annotate"
    return key


def _find_group_key(annotation_key: str, obs_columns: Container[str]) -> str:
    group_key = f"{annotation_key}_group"
    return group_key if group_key in obs_columns else annotation_key
