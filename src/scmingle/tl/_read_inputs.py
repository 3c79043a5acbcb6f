"""Read a query and its reference, which is either labelled data or a ``Reference``."""

from os import PathLike

import numpy as np
from mudata import MuData

from .._data.batches import warn_if_confounded
from .._data.containers import Data, validate_container
from .._data.modalities import CountOptions, Inputs, infer_feature_kind, read_inputs, read_inputs_like, read_labels
from .._io.text import FilePath
from .._reference.file import REFERENCE_KEY
from .._reference.reference import Reference
from .._reference.summary import ReferenceSummary, summarize_reference


def read_query_and_reference(
    query: Data,
    reference: Data | Reference,
    label_key: str | None,
    query_options: CountOptions,
    reference_options: CountOptions,
    rng: int | np.random.Generator | None,
    *,
    copy: bool,
    genes: FilePath | None = None,
    batch_key: str | None = None,
    reference_batch_key: str | None = None,
) -> tuple[Inputs, ReferenceSummary]:
    """Return the query's counts and the reference's summary.

    ``reference_batch_key`` defaults to ``batch_key`` if the reference has that column.
    """
    if isinstance(reference, Reference):
        summary = reference.summary
        if (
            reference_options != query_options.make_reference_options(None, None, False, None)
            or reference_batch_key is not None
        ):
            raise ValueError("A Reference already holds its counts, so the reference_* options do not apply to it.")
        if label_key not in (None, summary.all_labels.key):
            raise ValueError(f"This Reference was fitted on {summary.all_labels.key!r}, not {label_key!r}.")
        query_options = query_options.keep_features_of(*summary.features)
        if genes is not None and len(summary.modalities) == 1:
            return read_inputs(query, query_options, ["peaks"], copy=copy), summary
        return read_inputs_like(query, query_options, summary.kinds, copy=copy), summary

    _validate_reference_data(reference)
    if label_key is None:
        raise TypeError("label_key must name the column of the reference's obs that holds the cell types.")
    if (
        reference_options.mod is None
        and genes is None
        and isinstance(reference, MuData)
        and set(query_options.modalities) <= set(reference.mod)
    ):
        reference_options = reference_options._replace(mod=query_options.mod)
    query_kinds = [infer_feature_kind(query, mod) for mod in query_options.modalities]
    reference_inputs = read_inputs(
        reference, reference_options.keep_features_of(), query_kinds if genes is None else ["genes"]
    )

    if query_options.mod is None and len(reference_inputs.modality_names) > 1 and isinstance(query, MuData):
        query_options = query_options._replace(mod=reference_inputs.modality_names)
    reference_features = [counts.features for counts in reference_inputs.counts]
    reference_kinds = [features.kind for features in reference_features]
    query_options = query_options.keep_features_of(*reference_features)
    query_inputs = read_inputs(query, query_options, reference_kinds if genes is None else ["peaks"], copy=copy)

    if not reference_batch_key:
        reference_batch_key = batch_key if reference_inputs.target.has_column(batch_key) else None
    return query_inputs, summarize_inputs(reference_inputs, label_key, reference_batch_key, rng)


def _validate_reference_data(reference: Data) -> None:
    if isinstance(reference, (str, PathLike)):
        raise TypeError(
            f"reference is the path {str(reference)!r}. Read a saved reference with scmingle.Reference.load, or "
            "labelled cells with anndata."
        )
    if REFERENCE_KEY in getattr(reference, "uns", {}):
        raise ValueError("A saved reference takes no label key, and is read with scmingle.Reference.load(path).")
    validate_container(reference, None)


def summarize_inputs(
    inputs: Inputs, label_key: str, batch_key: str | None, rng: int | np.random.Generator | None
) -> ReferenceSummary:
    """Summarize labelled data, and warn if its types are confounded with ``batch_key``."""
    labels = read_labels(inputs, label_key)
    warn_if_confounded(inputs.target, labels, batch_key)
    return summarize_reference(inputs.modalities, labels, np.random.default_rng(rng)).drop_empty_types()
