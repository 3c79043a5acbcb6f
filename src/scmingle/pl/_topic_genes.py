"""The gene names by which plots and reports identify a topic."""

import pandas as pd

from .._data.topic_fits import StoredFit
from .._topics.interpretation import rank_genes


def get_top_gene_names(fit: StoredFit, n_genes: int) -> pd.Series:
    """Return the list of each topic's ``n_genes`` representative genes, indexed by topic index."""
    beta = fit.get_gene_table()
    genes = rank_genes(beta.to_numpy(), n_genes)["gene"].to_numpy().reshape(len(fit.topic_names), -1)
    return pd.Series([beta.index[rows].tolist() for rows in genes])
