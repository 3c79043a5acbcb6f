from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_scalar

from .._annotation.group_summary import assign_groups, get_group_names, validate_class_names
from .._annotation.recipes import Recipe, get_recipe
from .._backend.hashing import compute_fingerprint
from .._data.batches import read_batch_labels
from .._data.containers import Data, Target, load_dataframe
from .._data.features import Mask
from .._data.gene_coordinates import load_gene_coordinates
from .._data.labels import encode_labels
from .._data.modalities import CountOptions
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._io.text import FilePath
from .._markers.memberships import encode_memberships, score_predicted_groups
from .._markers.specificity import DEFAULT_N_PEAKS, select_top_peaks
from .._reference.reference import Reference
from .._reference.shared_cells import aggregate_reference
from .._runtime.reporting import format_values, logger
from ._prepare_annotation import PreparedAnnotation, prepare_annotation
from ._read_inputs import read_query_and_reference


class _GroupPredictions(NamedTuple):
    """The predictions that define the groups: the reference's types, and then the novel groups."""

    probabilities: np.ndarray
    """Cells x types."""
    groups: np.ndarray
    """Each cell's index in ``group_names``, or -1."""
    group_names: np.ndarray


@insert_parameter_docs
def specific_peaks(
    query: Data,
    reference: Data | Reference,
    label_key: str | None = None,
    n_peaks: int = DEFAULT_N_PEAKS,
    *,
    genes: FilePath | None = None,
    recipe: Literal["default", "paper"] = "default",
    novel_label: str = "Novel",
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: str | None = None,
    reference_mod: str | None = None,
    reference_layer: str | None = None,
    reference_use_raw: bool = False,
    reference_feature_key: str | None = None,
    check_counts: bool = True,
    key_added: str = "mingle",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    device: str = "auto",
) -> Data | None:
    """Find the peaks that are specific to each type, and to each novel group.

    A peak is listed for the one group in which it is most accessible, if that enrichment is significant and likely to
    replicate in other cells. A list can therefore be short or empty. The test uses all of the query's peaks, and the
    reference's cells on the shared peaks. The predictions are those of :func:`annotate`, which is run here unless the
    query holds its result for this reference. Genes are supported too.

    Parameters
    ----------
    query, reference, label_key
        As in :func:`annotate`.
    n_peaks
        The maximum number of peaks for each group.
    genes, novel_label
        As in :func:`annotate`. With an RNA reference, the test uses only the query's counts.
    recipe
        ``"paper"`` trains the published selector: a mask for each type that preserves the type's predictions with
        ``n_peaks`` of the shared peaks. Its lists always have ``n_peaks`` entries, regardless of significance, and
        novel groups get none.
    {peak_mod}
    {layer}
    {use_raw}
    {mask_var}
    {feature_key}
    reference_mod, reference_layer, reference_use_raw, reference_feature_key
        The same options for the reference.
    check_counts, key_added
        As in :func:`annotate`.
    {copy}
    {rng}
    {recipe_n_jobs}
    {device}

    Returns
    -------
    ``None``, or the copy.

    ``varm["mingle_importance"]``
        Peaks x the groups in ``uns["mingle_peaks"]["classes"]``: the approximate probability that the group is the most
        accessible in a replicate sample, or 0 if the peak is not specific to it. With ``recipe="paper"``, the masks,
        also from 0 to 1.
    ``uns["mingle_peaks"]``
        ``classes``, ``params``, ``fit_id``, and the ``table`` that :func:`scmingle.get.specific_peaks` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> reference, query = cells[::2].copy(), cells[1::2].copy()
    >>> sm.tl.specific_peaks(query, reference, "cell_type", n_peaks=50)
    >>> list(sm.get.specific_peaks(query))
    ['cell_type', 'peak', 'score', 'rank']
    """
    run_recipe = get_recipe(recipe, device, n_jobs)
    check_scalar(n_peaks, "n_peaks", Integral, min_val=1)
    query_options = CountOptions(mod, layer, use_raw, mask_var, feature_key, check_counts, n_jobs)
    reference_options = query_options.make_reference_options(
        reference_mod, reference_layer, reference_use_raw, reference_feature_key
    )
    inputs, summary = read_query_and_reference(
        query, reference, label_key, query_options, reference_options, rng, copy=copy, genes=genes
    )
    if len(inputs.modality_names) > 1:
        raise ValueError(
            f"tl.specific_peaks works on one modality at a time. Set mod to one of {inputs.modality_names}."
        )
    target = inputs.target
    (counts,) = inputs.counts
    batches = read_batch_labels(target, None).codes

    generator = np.random.default_rng(rng)
    load_genes = partial(load_gene_coordinates, genes, [query, reference])
    prepared = prepare_annotation(summary, inputs.modalities, load_genes, batches, generator, n_jobs)
    is_annotated = _has_predictions(target, key_added, summary.fingerprint, prepared.types.classes)
    if recipe == "paper":
        scores, group_names = _fit_masks(prepared, int(n_peaks), generator, device, n_jobs)
    else:
        if is_annotated:
            probabilities, groups, group_names = _read_predictions(target.adata, key_added)
        else:
            validate_class_names(summary.classes, novel_label)
            probabilities, groups, group_names = _predict_groups(prepared, run_recipe, novel_label, generator)
        reference_counts, reference_labels = (
            (None, None) if prepared.aligned is None else aggregate_reference(prepared.aligned)
        )
        scores = score_predicted_groups(
            inputs.modalities[0], probabilities, groups, len(group_names), reference_counts, reference_labels
        )

    # The rows of var that are in use, in column order, so that ties do not depend on the order of var.
    var_rows = np.argsort(counts.var_columns, kind="stable")[np.count_nonzero(counts.var_columns < 0) :]
    peak_names = load_dataframe(target.adata.var).index[var_rows]
    table = select_top_peaks(scores[counts.var_columns[var_rows]], peak_names, group_names, int(n_peaks))
    groups_without_peaks = np.setdiff1d(group_names, table["cell_type"].unique().astype(object))
    if len(groups_without_peaks):
        logger.info("No peak is significantly specific to %s.", format_values(groups_without_peaks))
    params = {
        "label_key": summary.all_labels.key,
        "n_peaks": n_peaks,
        "kind": counts.features.kind,
        "recipe": recipe,
        "layer": layer,
        "use_raw": use_raw,
        "rng": rng,
    }
    return write_result(
        target,
        f"{key_added}_peaks",
        "tl.specific_peaks",
        params,
        {"table": table, "classes": group_names, "fit_id": compute_fingerprint(table["cell_type"], table["peak"])},
        fit=key_added if is_annotated else None,
        varm={f"{key_added}_importance": counts.expand_to_var(scores.astype(np.float32).toarray())},
    )


def _has_predictions(target: Target, key: str, reference_id: str, classes: np.ndarray) -> bool:
    """Return whether ``target`` holds a complete result of ``tl.annotate`` for this reference."""
    adata = target.adata
    if not (key in adata.uns and f"{key}_proba" in adata.obsm and f"{key}_group" in adata.obs):
        return False
    record = target.get_result(key)
    return record["reference_id"] == reference_id and np.array_equal(record["classes"], classes)


def _read_predictions(adata: Any, key: str) -> _GroupPredictions:
    record = adata.uns[key]
    labels = encode_labels(load_dataframe(adata.obs)[f"{key}_group"])
    group_names = pd.Index([*record["classes"], *labels.classes], dtype=object).unique()
    groups = np.append(group_names.get_indexer(labels.classes), -1)[labels.codes]
    if record["params"]["recipe"] == "paper":  # its probabilities are not calibrated
        probabilities = encode_memberships(groups, len(record["classes"]))
    else:
        probabilities = np.asarray(adata.obsm[f"{key}_proba"])
    return _GroupPredictions(probabilities, groups, group_names.to_numpy())


def _predict_groups(
    prepared: PreparedAnnotation, recipe: Recipe, novel_label: str, rng: np.random.Generator
) -> _GroupPredictions:
    predictions = prepared.annotate(recipe, rng).predictions
    classes = prepared.types.classes
    groups = assign_groups(predictions, len(classes))
    return _GroupPredictions(predictions.probabilities, groups, get_group_names(classes, groups, novel_label))


def _fit_masks(
    prepared: PreparedAnnotation, n_peaks: int, rng: np.random.Generator, device: str, n_jobs: int | None
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return the paper's masks, as query features x types, and the names of those types."""
    from .._annotation.peak_masks import compute_peak_masks

    annotation_input = prepared.annotation_input
    classes = prepared.types.classes
    if prepared.pseudo_reference is not None:
        annotation_input, matched_types = prepared.pseudo_reference.build_known_type_input(annotation_input)
        classes = classes[matched_types]
    masks = compute_peak_masks(annotation_input, n_peaks, rng, device, n_jobs)
    return sp.csr_matrix(prepared.query_weights @ masks), classes
