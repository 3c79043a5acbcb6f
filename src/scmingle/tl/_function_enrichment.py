"""Test each topic's genes against gene sets."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from .._data.containers import Data
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._genome.names import build_membership_matrix
from .._io.gene_sets import GeneSets, read_gene_sets
from .._io.set_tables import SetColumns
from .._markers.overrepresentation import compute_overrepresentation, get_default_gene_count
from .._topics.interpretation import rank_genes


@insert_parameter_docs
def function_enrichment(
    data: Data,
    gene_sets: GeneSets,
    *,
    columns: SetColumns = None,
    n_genes: int | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    feature_key: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "function_enrichment",
    copy: bool = False,
) -> Data | None:
    """Test each topic's representative genes against gene sets, such as those of the Gene Ontology.

    The test is hypergeometric, with all genes that have counts as the background. The p-values are adjusted over the
    sets by the Benjamini-Hochberg procedure.

    Parameters
    ----------
    {fitted_data}
    gene_sets
        A dict, a DataFrame, a GMT file, or a CSV, TSV or xlsx file.
    columns
        The headers of a table's set and gene columns, if they are not recognized; or ``"wide"``, for one column per
        set.
    n_genes
        The number of representative genes to test per topic; by default the smaller of 200 and a fifth of all genes.
    min_size, max_size
        Test only the sets whose number of genes in the data is within these bounds.
    {fit_feature_key}
    {fit_key}
    {result_mod}
    {key_added}
    {copy}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``uns["function_enrichment"]``
        ``params``, and the ``table`` that :func:`scmingle.get.function_enrichment` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500, de_strength=1)
    >>> sm.tl.lda_topics(adata, 5)
    >>> gene_sets = {"upregulated": adata.var_names[adata.varm["fold_change"][:, 0] > 1.3]}
    >>> sm.tl.function_enrichment(adata, gene_sets, n_genes=50)
    >>> best = sm.get.function_enrichment(adata).sort_values("p_value").iloc[0]
    >>> best["gene_set"], bool(best["p_adjusted"] < 0.01)
    ('upregulated', True)
    """
    check_scalar(min_size, "min_size", Integral, min_val=1)
    fit = read_stored_fit(data, mod, key, copy=copy)
    beta = fit.get_gene_table(feature_key)
    genes_by_set = read_gene_sets(gene_sets, columns=columns, genes=beta.index)
    n_genes = get_default_gene_count(len(beta)) if n_genes is None else n_genes
    check_scalar(n_genes, "n_genes", Integral, min_val=1)
    membership = build_membership_matrix(genes_by_set, beta.index)
    set_sizes = membership.getnnz(axis=1)
    is_tested = (set_sizes >= min_size) & (max_size is None or set_sizes <= max_size)
    if not is_tested.any():
        raise ValueError(
            f"min_size={min_size} and max_size={max_size} exclude all gene sets, which have {set_sizes.min()} to "
            f"{set_sizes.max()} genes in the data."
        )

    top_genes = rank_genes(beta.to_numpy(), n_genes, "group")
    table = compute_overrepresentation(top_genes, membership[is_tested], beta.index).query("n_hits > 0")
    set_names = np.array(list(genes_by_set), dtype=object)[is_tested]
    table = table.assign(group=fit.topic_names[table["group"]], set=set_names[table["set"]])
    table = table.drop(columns="log_p").rename(columns={"group": "function", "set": "gene_set"})
    params = {
        "gene_sets": gene_sets,
        "n_genes": n_genes,
        "min_size": min_size,
        "max_size": max_size,
        "feature_key": feature_key,
        "key": key,
    }
    return write_result(fit.target, key_added, "tl.function_enrichment", params, {"table": table}, fit=key)
