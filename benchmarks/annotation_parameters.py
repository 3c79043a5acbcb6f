"""Run annotation and the mask explainer with non-default ``AnnotationParameters``, which the public API does not take.

With the default parameters, the results equal those of ``tl.annotate`` and ``tl.specific_peaks(recipe="paper")``.
"""

import numpy as np
import scipy.sparse as sp
from match_coefficients import use_held_out_coefficients

from scmingle._annotation.default_recipe import run_default_recipe
from scmingle._annotation.group_summary import assign_groups
from scmingle._annotation.peak_masks import compute_peak_masks
from scmingle._data.batches import read_batch_labels
from scmingle._data.labels import make_categorical
from scmingle._data.modalities import CountOptions
from scmingle._markers.specificity import select_top_peaks
from scmingle.tl._prepare_annotation import prepare_annotation
from scmingle.tl._read_inputs import read_query_and_reference


def _prepare_inputs(query, reference, seed, batch_key=None, check_counts=True):
    """Return the query's counts, the ``PreparedAnnotation``, and the generator for the remaining stages."""
    query_options = CountOptions(check_counts=check_counts)
    reference_options = query_options.make_reference_options(None, None, False, None)
    inputs, summary = read_query_and_reference(
        query, reference, "cell_type", query_options, reference_options, seed, copy=True, batch_key=batch_key
    )
    batches = read_batch_labels(inputs.target, batch_key).codes
    generator = np.random.default_rng(seed)
    prepared = prepare_annotation(summary, inputs.modalities, None, batches, generator, None)
    return inputs.counts[0], prepared, generator


def annotate_with_parameters(query, reference, *, parameters, rng=0, **options):
    """Return ``query.obs`` with the columns ``mingle``, ``mingle_best`` and ``mingle_confidence``.

    The reference must be of the query's modality. The options are ``batch_key`` and ``check_counts``.
    """
    _, prepared, generator = _prepare_inputs(query, reference, rng, **options)
    with use_held_out_coefficients(query, reference):
        predictions = run_default_recipe(prepared.annotation_input, generator, None, parameters).predictions
    classes = prepared.types.classes
    group_codes = assign_groups(predictions, len(classes))
    best_type_codes = np.where(group_codes >= 0, predictions.probabilities.argmax(axis=1), -1)
    return query.obs.assign(
        mingle=make_categorical(np.minimum(group_codes, len(classes)), [*classes, "Novel"]),
        mingle_best=make_categorical(best_type_codes, classes),
        mingle_confidence=predictions.known_probability * predictions.probabilities.max(axis=1),
    )


def select_mask_peaks(query, reference, n_peaks, parameters, rng=0):
    """Return the ``n_peaks`` peaks with the highest mask values for each type, like ``get.specific_peaks``."""
    counts, prepared, generator = _prepare_inputs(query, reference, rng)
    masks = compute_peak_masks(prepared.annotation_input, n_peaks, generator, "auto", None, parameters)
    scores = sp.csr_matrix(prepared.query_weights @ masks)
    columns, var_rows = np.unique(counts.var_columns, return_index=True)
    is_used = columns >= 0
    return select_top_peaks(
        scores[columns[is_used]], query.var_names[var_rows[is_used]], prepared.types.classes, n_peaks
    )
