"""Representative topics and genes, by equations 1 to 6 of the LDA paper."""

import numpy as np
import pandas as pd

from .._stats.groups import compute_group_means
from .parameters import DEFAULT_TOPIC_PARAMETERS, TopicParameters


def rank_topics(theta: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """Rank each group's topics by specificity; those above the largest gap are representative (equations 1 to 3)."""
    mean_proportions = compute_group_means(theta, groups, groups.max() + 1).astype(np.float64)
    specificity = mean_proportions / mean_proportions.sum(axis=0)
    order = np.argsort(-specificity, axis=1, kind="stable")
    group_indices, ranks = np.indices(order.shape)
    sorted_specificity = specificity[group_indices, order]
    max_representative_ranks = np.diff(sorted_specificity, axis=1).argmin(axis=1)
    columns = {
        "group": group_indices,
        "function": order,
        "rank": ranks + 1,
        "mean_share": mean_proportions[group_indices, order],
        "specificity": sorted_specificity,
        "representative": ranks <= max_representative_ranks[:, None],
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def average_representative_topics(theta: np.ndarray, beta: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean of each group's representative topics, with shape ``(n_genes, n_groups)`` (equation 6)."""
    topics_by_group = rank_topics(theta, groups).query("representative").groupby("group")["function"]
    return np.stack([beta[:, topics].mean(axis=1) for _, topics in topics_by_group], axis=1)


def rank_genes(
    profiles: np.ndarray,
    n_genes: int,
    profile_column: str = "topic",
    parameters: TopicParameters = DEFAULT_TOPIC_PARAMETERS,
) -> pd.DataFrame:
    """Return each profile's relevant genes with the smallest sums of ranks (equations 4 and 5).

    ``profiles`` has one column of gene probabilities per topic or group. The result has that column's index in
    ``profile_column``, and the row index in ``gene``.
    """
    profiles = np.asarray(profiles, np.float64)
    gene_totals = profiles.sum(axis=1)
    tables = []
    for profile_index, probabilities in enumerate(profiles.T):
        specificity = probabilities / gene_totals
        order = np.argsort(-probabilities, kind="stable")
        n_relevant = np.searchsorted(np.cumsum(probabilities[order]), parameters.relevant_gene_mass, side="right") + 1
        relevant_genes = order[: max(n_relevant, n_genes)]
        probability_ranks = np.arange(len(relevant_genes))
        specificity_ranks = np.searchsorted(np.sort(-specificity), -specificity[relevant_genes])
        genes = relevant_genes[np.argsort(probability_ranks + specificity_ranks, kind="stable")[:n_genes]]
        columns = {
            profile_column: profile_index,
            "gene": genes,
            "rank": np.arange(len(genes)) + 1,
            "probability": probabilities[genes],
            "specificity": specificity[genes],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
