from numbers import Integral
from typing import Literal

import numpy as np
from sklearn.utils import check_scalar

from .._annotation.recipes import get_recipe
from .._data.containers import Data
from .._data.counts import warn_about_empty_cells
from .._data.features import Mask
from .._data.labels import make_categorical
from .._data.modalities import CountOptions, ModalityNames, PerModalityKey, read_inputs, read_labels
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._reference.cross_validation import assign_folds, predict_held_out
from .._runtime.reporting import track_progress
from ..metrics._annotation import scores_by_type


@insert_parameter_docs
def cross_validate(
    reference: Data,
    label_key: str,
    *,
    n_folds: int = 5,
    recipe: Literal["default", "paper"] = "default",
    mod: ModalityNames = None,
    layer: PerModalityKey = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    check_counts: bool = True,
    key_added: str = "mingle_cv",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    device: str = "auto",
) -> Data | None:
    """Annotate each fold of a reference from the other folds, to measure how well its types can be distinguished.

    Parameters
    ----------
    reference, label_key
        Labelled cells, and the column of ``obs`` that holds their types.
    n_folds
        The number of folds, from 2 to 20, stratified by type. Duplicates of a cell, such as those from
        :func:`scmingle.pp.balance_classes`, are assigned to the same fold and scored once.
    recipe, mod, layer
        As in :func:`annotate`.
    {use_raw}
    {mask_var}
    {check_counts}
    {key_added}
    {copy}
    {rng}
    {recipe_n_jobs}
    {device}

    Returns
    -------
    ``None``, or the copy.

    ``obs["mingle_cv"]``, ``obs["mingle_cv_confidence"]``
        Each labelled cell's most probable type when it was held out, and that type's probability.
    ``uns["mingle_cv"]``
        ``params``, and the ``table`` of scores by type that :func:`scmingle.get.cross_validation` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> sm.tl.cross_validate(cells, "cell_type", n_folds=2)
    >>> list(sm.get.cross_validation(cells))
    ['cell_type', 'n_cells', 'precision', 'recall', 'f1', 'confused_with']
    """
    run_recipe = get_recipe(recipe, device, n_jobs)
    check_scalar(n_folds, "n_folds", Integral, min_val=2, max_val=20)
    if key_added == label_key:
        raise ValueError(f"key_added={key_added!r} would overwrite the labels.")
    options = CountOptions(mod, layer, use_raw, mask_var, None, check_counts, n_jobs)
    inputs = read_inputs(reference, options.keep_features_of(), ["peaks"], copy=copy)
    labels = read_labels(inputs, label_key)
    folds, is_duplicate = assign_folds(inputs.modalities[0], labels.codes, n_folds, np.random.default_rng(rng))

    predicted = np.full(len(folds), -1)
    confidence = np.full(len(folds), np.nan, np.float32)
    for fold in track_progress(np.unique(folds[folds >= 0]), "Cross-validation"):
        is_held_out = folds == fold
        predicted[is_held_out], confidence[is_held_out] = predict_held_out(
            inputs.modalities, labels, is_held_out, run_recipe, np.random.default_rng(rng)
        )
        warn_about_empty_cells(predicted[is_held_out] < 0)

    true_labels = make_categorical(np.where(is_duplicate, -1, labels.codes), labels.classes)
    predicted_labels = make_categorical(predicted, labels.classes)
    return write_result(
        inputs.target,
        key_added,
        "tl.cross_validate",
        {"label_key": label_key, "n_folds": n_folds, "recipe": recipe, "layer": layer, "rng": rng},
        {"table": scores_by_type(true_labels, predicted_labels)},
        columns=[label_key],
        obs={key_added: predicted_labels, f"{key_added}_confidence": confidence},
    )
