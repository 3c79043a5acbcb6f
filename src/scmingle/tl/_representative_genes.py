"""Find the genes that characterize each topic or group of cells."""

from numbers import Integral

from sklearn.utils import check_scalar

from .._data.containers import Data
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._topics.interpretation import rank_genes
from ._group_genes import GeneRankingOptions, Recipe, rank_group_genes


@insert_parameter_docs
def representative_genes(
    data: Data,
    groupby: str | None = None,
    *,
    n_genes: int = 10,
    recipe: Recipe = "default",
    layer: str | None = None,
    use_raw: bool = False,
    feature_key: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "representative_genes",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Find the genes that are both abundant and specific, for each topic or each group of cells.

    As in the LDA paper, the representative genes have the smallest sum of their ranks by probability and by
    specificity. For a topic, the candidates are the smallest set of genes with 80% of its probability mass. For a
    group, they are the genes upregulated in its cells, and those detected in at least 20% of its cells rank first.

    Parameters
    ----------
    {fitted_data}
    groupby
        A column of ``obs`` with two or more groups. ``None`` ranks the genes of the topics.
    n_genes
        The number of genes per topic or group. A group has fewer if fewer are upregulated in it.
    recipe
        With ``"paper"``, a group's profile is the mean of its representative topics, and no counts are read. A few
        outlier cells can then contribute genes that the other cells do not express. This method is also used if
        ``data`` holds no counts.
    layer
        The layer with the counts or log-transformed counts of the groups; by default the matrix that the fit used.
    {use_raw}
    {fit_feature_key}
    {fit_key}
    {result_mod}
    {key_added}
    {copy}
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``uns["representative_genes"]``
        ``params``, and the ``table`` that :func:`scmingle.get.representative_genes` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.representative_genes(adata)
    >>> sm.get.representative_genes(adata).columns.tolist()
    ['function', 'gene', 'rank', 'probability', 'specificity']
    """
    check_scalar(n_genes, "n_genes", Integral, min_val=1)
    fit = read_stored_fit(data, mod, key, copy=copy)
    beta = fit.get_gene_table(feature_key)
    options = GeneRankingOptions(recipe, feature_key, layer, use_raw)
    if groupby is None:
        table = rank_genes(beta.to_numpy(), n_genes, "function")
        table = table.assign(function=fit.topic_names[table["function"]])
    else:
        groups = fit.get_groups(groupby, min_groups=2)
        table = rank_group_genes(fit, groups, n_genes, options, n_jobs)
        table = table.assign(group=groups.classes[table["group"]])
    table = table.assign(gene=beta.index[table["gene"]])
    params = {"groupby": groupby, "n_genes": n_genes, **options._asdict(), "key": key}
    return write_result(
        fit.target, key_added, "tl.representative_genes", params, {"table": table}, fit=key, columns=[groupby]
    )
