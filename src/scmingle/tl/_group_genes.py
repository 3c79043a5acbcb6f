"""Rank the genes of each group of cells, for ``representative_genes`` and ``annotate_clusters``."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from .._data.counts import read_recorded_counts
from .._data.labels import Labels
from .._data.topic_fits import StoredFit
from .._markers.expression import rank_upregulated_genes, sum_expression_by_group
from .._runtime.reporting import logger
from .._topics.interpretation import average_representative_topics, rank_genes

type Recipe = Literal["default", "paper"]


class GeneRankingOptions(NamedTuple):
    """The ranking method, and the source of the gene names and counts."""

    recipe: Recipe
    feature_key: str | None
    layer: str | None
    use_raw: bool


def rank_group_genes(
    fit: StoredFit, groups: Labels, n_genes: int, options: GeneRankingOptions, n_jobs: int | None
) -> pd.DataFrame:
    """Return each group's top genes. ``group`` holds its code, and ``gene`` a row index of ``fit.get_gene_table``."""
    if options.recipe not in ("default", "paper"):
        raise ValueError(f"recipe must be 'default' or 'paper'; got {options.recipe!r}.")
    adata = fit.target.adata
    if options.recipe == "default":
        if adata.raw is not None or any(adata.layers) or adata.X is not None:
            return _rank_by_expression(fit, groups, n_genes, options, n_jobs)
        logger.warning("These data hold no counts, so genes are ranked by the topics alone, as with recipe='paper'.")
    beta = fit.get_gene_table(options.feature_key).to_numpy()
    return rank_genes(average_representative_topics(fit.theta, beta, groups.codes), n_genes, "group")


def _rank_by_expression(
    fit: StoredFit, groups: Labels, n_genes: int, options: GeneRankingOptions, n_jobs: int | None
) -> pd.DataFrame:
    source = options._asdict() if options.layer or options.use_raw else fit.record["params"]
    kind = fit.record["feature_kind"]
    fit_feature_key = fit.record["params"].get("feature_key")
    try:
        # Log-transformed values are accepted too: they have the same zeros, and are monotonic in the counts.
        counts = read_recorded_counts(fit.target.adata, kind, source, feature_key=fit_feature_key, n_jobs=n_jobs)
    except ValueError as error:
        raise ValueError(f"{error} To rank the genes by the fit alone, pass recipe='paper'.") from None
    frequency_sums, detection_counts = counts.blocks.map_reduce(
        sum_expression_by_group, len(groups.classes), by_row=[fit.expand_to_obs(groups.codes, -1)]
    )
    frequency_sums = fit.index_by_gene(counts.expand_to_var(frequency_sums), options.feature_key, "sum").to_numpy()
    detection_counts = fit.index_by_gene(counts.expand_to_var(detection_counts), options.feature_key, "max").to_numpy()
    group_sizes = np.bincount(groups.codes[groups.codes >= 0])
    return rank_upregulated_genes(frequency_sums, detection_counts, group_sizes, n_genes)
