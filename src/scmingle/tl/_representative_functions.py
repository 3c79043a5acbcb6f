"""Find the topics that are specific to each group of cells."""

from .._data.containers import Data
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._topics.interpretation import rank_topics


@insert_parameter_docs
def representative_functions(
    data: Data,
    groupby: str = "kmedoids",
    *,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "representative_functions",
    copy: bool = False,
) -> Data | None:
    """Find each group's representative topics, by equations 1 to 3 of the LDA paper.

    A group's topics are sorted by their specificity for it, and those above the largest gap are representative.

    Parameters
    ----------
    {fitted_data}
    groupby
        A column of ``obs`` with two or more groups.
    {fit_key}
    {result_mod}
    {key_added}
    {copy}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``uns["representative_functions"]``
        ``params``, and the ``table`` that :func:`scmingle.get.representative_functions` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.representative_functions(adata, "cell_type")
    >>> sm.get.representative_functions(adata)["function"].nunique()
    5
    """
    fit = read_stored_fit(data, mod, key, copy=copy)
    groups = fit.get_groups(groupby, min_groups=2)
    table = rank_topics(fit.theta, groups.codes)
    table = table.assign(group=groups.classes[table["group"]], function=fit.topic_names[table["function"]])
    params = {"groupby": groupby, "key": key}
    return write_result(
        fit.target, key_added, "tl.representative_functions", params, {"table": table}, fit=key, columns=[groupby]
    )
