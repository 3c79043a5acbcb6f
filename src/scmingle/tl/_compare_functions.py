"""Test for topics whose proportions differ between conditions."""

import numpy as np

from .._data.containers import Data
from .._data.labels import Labels, format_label
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._runtime.reporting import format_values, warn
from .._topics.comparison import compare_topic_proportions, has_replicated_condition

_MAX_COMPARISONS = 10_000
_PSEUDOREPLICATION_WARNING = (
    "Cells are not replicates: the p-values ignore the variation between samples, so any two samples differ "
    "significantly. Use the effect column, or pass sample_key."
)


@insert_parameter_docs
def compare_functions(
    data: Data,
    condition_key: str,
    *,
    groupby: str | None = None,
    sample_key: str | None = None,
    reference: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "compare_functions",
    copy: bool = False,
) -> Data | None:
    """Test each topic's proportion for a difference between conditions, over all cells or within each cell type.

    Parameters
    ----------
    data
        An AnnData or a MuData with a result of :func:`~scmingle.tl.lda_topics`, fitted on all conditions together.
    condition_key
        A column of ``obs`` with two or more conditions.
    groupby
        A column of ``obs`` with cell types, within each of which the conditions are compared. Without it, a change in
        cell type composition also appears as a change in topic proportions.
    sample_key
        A column of ``obs`` with the samples, or with the donors if each has several conditions; the test is then
        paired. Without it, cells are treated as replicates, which makes the p-values far too small.
    reference
        The control condition. By default each condition is compared with all others combined.
    {fit_key}
    {result_mod}
    {key_added}
    {copy}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``uns["compare_functions"]``
        ``params``, the ``table`` that :func:`scmingle.get.compare_functions` returns and, without ``sample_key``, a
        ``note``.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(600, n_genes=500)
    >>> adata.obs["mouse"] = list("ABCDEF") * 100
    >>> adata.obs["diet"] = ["chow", "fat"] * 300
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.compare_functions(adata, "diet", sample_key="mouse", reference="chow")
    >>> sm.get.compare_functions(adata)[["group", "function", "condition", "n_condition"]].head(2)
           group function condition  n_condition
    0  all cells      PF1       fat            3
    1  all cells      PF2       fat            3
    """
    fit = read_stored_fit(data, mod, key, copy=copy)
    if fit.record["params"].get("batch_key") == condition_key:
        raise ValueError(
            f"The fit used batch_key={condition_key!r} and removed its effect. Fit again without that batch_key."
        )
    conditions = fit.get_groups(condition_key, min_groups=2)
    reference_code = None if reference is None else _get_reference_code(conditions, reference, condition_key)
    samples = None if sample_key is None else fit.get_groups(sample_key).codes
    if samples is not None and not has_replicated_condition(conditions.codes, samples):
        raise ValueError(
            f"No condition has two samples in obs[{sample_key!r}], so the variance between samples cannot be "
            "estimated. Omit sample_key to compare the cells."
        )
    if groupby is None:
        groups = Labels(np.zeros(len(fit.theta), int), np.array(["all cells"], dtype=object))
    else:
        groups = fit.get_groups(groupby)
    if len(groups.classes) * len(conditions.classes) > _MAX_COMPARISONS:
        raise ValueError(
            f"{len(groups.classes)} groups in groupby x {len(conditions.classes)} conditions in condition_key exceeds "
            f"the limit of {_MAX_COMPARISONS:,} comparisons."
        )

    table = compare_topic_proportions(fit.theta, conditions.codes, groups.codes, samples, reference_code)
    if table.empty:
        raise ValueError(
            f"No group of groupby={groupby!r} has cells of both a condition and its reference in "
            f"obs[{condition_key!r}]."
        )
    table = table.assign(
        group=groups.classes[table["group"]],
        function=fit.topic_names[table["function"]],
        condition=conditions.classes[table["condition"]],
    )
    if samples is None:
        warn(_PSEUDOREPLICATION_WARNING)
    params = {
        "condition_key": condition_key,
        "groupby": groupby,
        "sample_key": sample_key,
        "reference": None if reference_code is None else conditions.classes[reference_code],
        "key": key,
    }
    contents = {"table": table, "note": _PSEUDOREPLICATION_WARNING if samples is None else None}
    columns = [condition_key, groupby, sample_key]
    return write_result(fit.target, key_added, "tl.compare_functions", params, contents, fit=key, columns=columns)


def _get_reference_code(conditions: Labels, reference: str, condition_key: str) -> int:
    if format_label(reference) not in conditions.classes:
        raise KeyError(
            f"reference={reference!r} is not in obs[{condition_key!r}], which has only "
            f"{format_values(conditions.classes)}."
        )
    return list(conditions.classes).index(format_label(reference))
