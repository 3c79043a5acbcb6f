import numpy as np

from .._data.containers import Data
from .._data.features import Mask
from .._data.modalities import CountOptions, ModalityNames, PerModalityKey, read_inputs
from .._docs import insert_parameter_docs
from .._reference.reference import Reference
from ._read_inputs import summarize_inputs


@insert_parameter_docs
def fit_reference(
    reference: Data,
    label_key: str,
    *,
    batch_key: str | None = None,
    mod: ModalityNames = None,
    layer: PerModalityKey = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: PerModalityKey = None,
    check_counts: bool = True,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Reference:
    """Summarize labelled cells as a reference that can be saved, shared, updated and used without the original data.

    With the same ``rng``, annotating from the result gives the same predictions as annotating from the data.

    Parameters
    ----------
    reference
        Raw counts of labelled cells, in memory, backed or on Dask.
    label_key
        The column of ``obs`` that holds the types. Cells with no label are excluded.
    batch_key
        The column of ``obs`` that holds the batches. A warning is issued if types and batches are confounded.
    mod, layer
        As in :func:`annotate`.
    {use_raw}
    {mask_var}
    {feature_key}
    {check_counts}
    {rng}
    {n_jobs}

    Returns
    -------
    The :class:`~scmingle.Reference`. Nothing is written to the data.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> reference = sm.tl.fit_reference(cells[::2], "cell_type")
    >>> query = sm.tl.annotate(cells[1::2], reference, copy=True)
    >>> list(query.uns["mingle"]["classes"]) == reference.classes
    True
    """
    options = CountOptions(mod, layer, use_raw, mask_var, feature_key, check_counts, n_jobs)
    inputs = read_inputs(reference, options.keep_features_of(), ["peaks"])
    return Reference(summarize_inputs(inputs, label_key, batch_key, rng))
