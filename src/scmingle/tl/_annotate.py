from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._annotation.group_summary import assign_groups, build_agreement_table, get_group_names, validate_class_names
from .._annotation.recipes import get_recipe
from .._backend.hashing import compute_fingerprint
from .._data.batches import read_batch_labels
from .._data.containers import Data
from .._data.features import Mask
from .._data.gene_coordinates import load_gene_coordinates
from .._data.labels import encode_labels, make_categorical
from .._data.modalities import CountOptions, ModalityNames, PerModalityKey
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._io.text import FilePath
from .._reference.reference import Reference
from .._runtime.reporting import record_warnings, warn
from .._stats.voting import compute_majority_vote
from ._prepare_annotation import prepare_annotation
from ._read_inputs import read_query_and_reference

_NOVEL_COLORS = np.array(["#808080", "#404040", "#b0b0b0", "#101010"], dtype=object)
_MAX_UNMATCHED_FRACTION = 0.4


@record_warnings
@insert_parameter_docs
def annotate(
    query: Data,
    reference: Data | Reference,
    label_key: str | None = None,
    *,
    genes: FilePath | None = None,
    recipe: Literal["default", "paper"] = "default",
    batch_key: str | None = None,
    groupby: str | None = None,
    novel_label: str = "Novel",
    mod: ModalityNames = None,
    layer: PerModalityKey = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: PerModalityKey = None,
    reference_batch_key: str | None = None,
    reference_mod: ModalityNames = None,
    reference_layer: PerModalityKey = None,
    reference_use_raw: bool = False,
    reference_feature_key: PerModalityKey = None,
    check_counts: bool = True,
    key_added: str = "mingle",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    device: str = "auto",
) -> Data | None:
    """Predict each query cell's type from a labelled reference, or label it as novel.

    Both data sets hold raw counts of peaks or of genes. Their peaks may differ: they are mapped by overlap.
    With ``genes``, an RNA reference annotates a query of peaks.

    Parameters
    ----------
    query
        The cells to annotate. They need no labels.
    reference
        Labelled cells or bulk samples, or a :class:`~scmingle.Reference`.
    label_key
        The column of the reference's ``obs`` that holds the types. A ``Reference`` needs none.
    genes
        Gene coordinates, with which an RNA reference can annotate peaks: a GTF, a GFF3 or a table of transcription
        start sites on the query's assembly, such as :func:`scmingle.datasets.gene_starts` returns. A multiome whose
        ``var`` holds the gene coordinates needs none.
    recipe
        ``"paper"`` runs the published settings, which are slower and less accurate. Its convex hulls label many cells
        of known types as novel, so use ``obs["mingle_best"]``.
    batch_key, reference_batch_key
        The column of ``obs`` that holds the batches. Each batch of the query is then corrected separately, which is
        seldom needed. For the reference, where the default is the same column name, a warning is issued if types and
        batches are confounded.
    groupby
        A column of the query's ``obs`` that holds clusters, within each of which a majority vote is taken.
    novel_label
        The prediction for cells of no known type.
    mod, reference_mod
        The modality of a MuData, by default the one with peaks; or a list of modalities to use together.
    layer, reference_layer
        The layer that holds the counts, by default ``X``. With several modalities, a dict may name one for each.
    {use_raw}
    reference_use_raw
        The same for the reference.
    mask_var
        The features of the query to use: the name of a boolean column of ``var``, or a boolean array.
    {feature_key}
    reference_feature_key
        The same for the reference. Features without coordinates are matched by these names.
    check_counts
        Raise ``ValueError`` if the values appear to be log-transformed, scaled or TF-IDF weighted.
    key_added
        Replaces ``mingle`` in the slots below.
    {copy}
    {rng}
    {recipe_n_jobs}
    {device}

    Returns
    -------
    ``None``, or the copy. Cells with no counts get missing values. Results from several modalities are stored in the
    MuData's top-level slots.

    ``obs["mingle"]``
        The type, or ``novel_label``.
    ``obs["mingle_group"]``
        The same, with a separate label for each novel population: ``Novel 1``, ``Novel 2``, ..., the largest first.
    ``obs["mingle_best"]``
        The most probable known type.
    ``obs["mingle_confidence"]``
        The probability that ``mingle_best`` is the cell's type. It is low for a cell of no known type, and decreases
        with low depth, few shared features and a strong batch effect. With ``recipe="paper"`` it is not calibrated.
    ``obs["mingle_novelty"]``
        The novelty score, from 0 to 1. A cell is novel if it exceeds 0.5.
    ``obs["mingle_vote"]``
        With ``groupby``, the most frequent prediction in the cell's cluster.
    ``obsm["mingle_proba"]``
        The probability of each type in ``uns["mingle"]["classes"]``, conditional on the cell being of one of them.
    ``obsm["X_mingle"]``
        The embedding in which the cells are classified.
    ``uns["mingle"]``
        ``classes``, ``params``, any ``warnings``, the mapped fraction of the reference's features (``mapped_share``),
        the ``agreement`` table that :func:`scmingle.get.agreement` returns, and the ``reference_embedding`` and
        ``reference_types`` of a sample of reference cells. ``fit_id`` identifies this result.
    ``uns["mingle_colors"]``, and likewise for the other categorical columns
        The reference's colours, if it has them.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> reference, query = cells[::2].copy(), cells[1::2].copy()
    >>> sm.tl.annotate(query, reference, "cell_type")
    >>> sm.metrics.annotation_scores(query.obs["cell_type"], query.obs["mingle_best"])["accuracy"] > 0.8
    True
    """
    run_recipe = get_recipe(recipe, device, n_jobs)
    query_options = CountOptions(mod, layer, use_raw, mask_var, feature_key, check_counts, n_jobs)
    reference_options = query_options.make_reference_options(
        reference_mod, reference_layer, reference_use_raw, reference_feature_key
    )
    inputs, summary = read_query_and_reference(
        query,
        reference,
        label_key,
        query_options,
        reference_options,
        rng,
        copy=copy,
        genes=genes,
        batch_key=batch_key,
        reference_batch_key=reference_batch_key,
    )
    validate_class_names(summary.classes, novel_label)
    if key_added == summary.all_labels.key and key_added in inputs.target.adata.obs:
        raise ValueError(f"key_added={key_added!r} would overwrite the query's labels.")
    clusters = None if groupby is None else encode_labels(inputs.target.get_column(groupby)).codes
    batches = read_batch_labels(inputs.target, batch_key).codes

    generator = np.random.default_rng(rng)
    load_genes = partial(load_gene_coordinates, genes, [query, reference])
    prepared = prepare_annotation(summary, inputs.modalities, load_genes, batches, generator, n_jobs)
    annotation = prepared.annotate(run_recipe, generator)

    predictions = annotation.predictions
    classes = prepared.types.classes
    groups = assign_groups(predictions, len(classes))
    group_names = get_group_names(classes, groups, novel_label)
    sampled_cells = prepared.annotation_input.sampled_cells
    agreement = build_agreement_table(prepared.build_matcher(), sampled_cells, predictions, groups, group_names)
    _warn_about_unmatched_cells(predictions.known_probability[sampled_cells], key_added)

    predicted = np.minimum(groups, len(classes))  # one code for all novel groups
    best_types = np.where(groups >= 0, predictions.probabilities.argmax(axis=1), -1)
    votes = None if clusters is None else compute_majority_vote(predicted, clusters)
    label_names = np.array([*classes, novel_label], dtype=object)
    label_columns = {
        key_added: (predicted, label_names),
        f"{key_added}_best": (best_types, label_names),
        f"{key_added}_group": (groups, group_names),
        f"{key_added}_vote": (votes, label_names),
    }
    obs: dict[str, Any] = {
        f"{key_added}_confidence": predictions.known_probability * predictions.probabilities.max(axis=1),
        f"{key_added}_novelty": predictions.novelty,
    }
    uns: dict[str, Any] = {}
    for column, (codes, names) in label_columns.items():
        obs[column], uns[f"{column}_colors"] = _build_label_column(codes, names, prepared.types.colors)
    obs = {column: obs[column] for column in sorted(obs)}
    obsm = {f"X_{key_added}": predictions.embedding, f"{key_added}_proba": predictions.probabilities}
    contents = {
        "classes": classes,
        "fit_id": compute_fingerprint(classes, predicted),
        "reference_id": summary.fingerprint,
        "agreement": agreement,
        "mapped_share": prepared.reference_coverage,
        "reference_embedding": annotation.reference_embedding,
        "reference_types": annotation.reference_types,
    }
    params = {
        "label_key": summary.all_labels.key,
        "genes": genes,
        "recipe": recipe,
        "batch_key": batch_key,
        "groupby": groupby,
        "novel_label": novel_label,
        "mod": ",".join(inputs.modality_names) or None,
        "layer": layer,
        "use_raw": use_raw,
        "rng": rng,
    }
    return write_result(inputs.target, key_added, "tl.annotate", params, contents, obs=obs, obsm=obsm, uns=uns)


def _warn_about_unmatched_cells(known_probability: np.ndarray, key: str) -> None:
    unmatched_fraction = 1 - known_probability.mean()
    if unmatched_fraction > _MAX_UNMATCHED_FRACTION:
        key_argument = "" if key == "mingle" else f", key={key!r}"
        warn(
            f"About {unmatched_fraction:.0%} of the query's cells match no type of the reference, or only weakly. It "
            f"may lack their types, or be from another tissue. scmingle.get.agreement(query{key_argument}) lists the "
            "affected groups."
        )


def _build_label_column(
    codes: np.ndarray | None, names: np.ndarray, type_colors: np.ndarray
) -> tuple[pd.Categorical | None, np.ndarray | None]:
    """Return a categorical column and its colours. ``None`` removes the slot of an earlier result.

    Every reference type is a category, but a novel category is included only if it has cells.
    """
    if codes is None:
        return None, None
    n_categories = max(len(type_colors), codes.max() + 1)
    colors = np.append(type_colors, np.resize(_NOVEL_COLORS, n_categories))[:n_categories]
    return make_categorical(codes, names[:n_categories]), colors if all(colors) else None
