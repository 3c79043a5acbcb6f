"""Test gene sets for enrichment in each group of cells or topic, and assign cell types from the result."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._stats.enrichment import adjust_p_values, compute_hypergeometric_log_p, compute_set_sum_log_p

# The number of top genes that the program of the LDA paper's authors tests.
_DEFAULT_GENE_COUNT = 200
# A list that holds most genes of a small panel cannot be enriched.
_MIN_BACKGROUND_GENES_PER_TOP_GENE = 5


def get_default_gene_count(n_expressed: int) -> int:
    """Return the number of top genes to test, out of ``n_expressed``."""
    return max(min(_DEFAULT_GENE_COUNT, n_expressed // _MIN_BACKGROUND_GENES_PER_TOP_GENE), 1)


def compute_overrepresentation(
    top_genes: pd.DataFrame,
    membership: sp.csr_matrix,
    gene_names: Sequence[str],
    log_p_values: np.ndarray | None = None,
) -> pd.DataFrame:
    """Test each group's top genes against each gene set, and sort each group's rows by p-value.

    ``top_genes`` has the integer columns ``group`` and ``gene``, and ``membership`` has shape ``(n_sets, n_genes)``.
    ``log_p_values``, of shape ``(n_sets, n_groups)``, replaces the hypergeometric test. The result includes ``log_p``
    because ``p_value`` can underflow.
    """
    set_sizes = np.diff(membership.indptr)
    membership_by_gene = membership.tocsc()
    names = np.asarray(gene_names, dtype=object)
    tables = []
    for group, gene_column in top_genes.groupby("group")["gene"]:
        genes = gene_column.to_numpy()
        overlaps = membership_by_gene[:, genes].tocsr()
        hit_counts = np.diff(overlaps.indptr)
        hit_names = names[genes[overlaps.indices]].tolist()
        if log_p_values is None:
            log_p = compute_hypergeometric_log_p(hit_counts, len(genes), set_sizes, len(names))
        else:
            log_p = log_p_values[:, group]
        columns = {
            "group": group,
            "set": np.arange(len(set_sizes)),
            "n_hits": hit_counts,
            "set_size": set_sizes,
            "fold_enrichment": hit_counts / len(genes) / (set_sizes / len(names)),
            "p_value": np.exp(log_p),
            "p_adjusted": adjust_p_values(np.exp(log_p)),
            "log_p": log_p,
            "genes": [", ".join(hit_names[start:stop]) for start, stop in pairwise(overlaps.indptr)],
        }
        tables.append(pd.DataFrame(columns).iloc[np.argsort(log_p, kind="stable")])
    return pd.concat(tables, ignore_index=True)


def compute_activity_enrichment(
    activity: np.ndarray, membership: sp.csr_matrix, gene_names: Sequence[str], n_genes: int
) -> pd.DataFrame:
    """Return the table of ``compute_overrepresentation``, with p-values from each gene set's summed ``activity``.

    ``activity`` has shape ``(n_genes, n_groups)``. Each group's top ``n_genes`` genes determine only the hits.
    """
    order = np.argsort(-activity, axis=0, kind="stable")[:n_genes]
    top_genes = pd.DataFrame(order).melt(var_name="group", value_name="gene")
    return compute_overrepresentation(top_genes, membership, gene_names, compute_set_sum_log_p(activity, membership))


def assign_best_gene_sets(tests: pd.DataFrame, max_p: float, min_margin: float) -> pd.DataFrame:
    """Replace ``log_p`` in a table of ``compute_overrepresentation`` with ``runner_up``, ``margin`` and ``assigned``.

    ``margin = log10(p of the runner-up / p)``. A group's first set is assigned to it if its adjusted p-value is below
    ``max_p`` and its margin is at least ``min_margin``.
    """
    runner_up = tests.groupby("group")[["set", "log_p"]].shift(-1)
    margin = (runner_up["log_p"].fillna(0) - tests["log_p"]) / np.log(10)
    is_first = ~tests["group"].duplicated()
    is_assigned = is_first & (margin >= min_margin) & (tests["p_adjusted"] < max_p)
    return tests.drop(columns="log_p").assign(runner_up=runner_up["set"], margin=margin, assigned=is_assigned)
