"""Rank the genes that are upregulated in each group of cells."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._backend import sum_groups
from .._backend.blocks import Block
from .._backend.csr import replace_values, sum_rows

# Genes detected in a smaller fraction of a group's cells rank last, as their counts may come from a few outliers.
_MIN_DETECTION_RATE = 0.2


def sum_expression_by_group(block: Block, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the cells' gene frequencies, and the numbers of cells in which each gene is detected.

    Both have shape ``(n_genes, n_groups)``.
    """
    counts = block.counts
    frequencies = counts.data / np.repeat(sum_rows(counts), np.diff(counts.indptr))
    frequency_sums = sum_groups(replace_values(counts, frequencies), groups, n_groups)
    detection_counts = sum_groups(replace_values(counts, np.ones_like(frequencies)), groups, n_groups)
    return frequency_sums, detection_counts


def rank_upregulated_genes(
    frequency_sums: np.ndarray, detection_counts: np.ndarray, group_sizes: np.ndarray, n_genes: int
) -> pd.DataFrame:
    """Rank each group's upregulated genes by equation 5 of the LDA paper, applied to mean gene frequencies.

    A gene is upregulated if its mean frequency is higher than in all other cells and its detection rate is not lower.
    """
    means_inside = frequency_sums / group_sizes
    means_outside = _compute_complement_means(frequency_sums, group_sizes)
    detection_inside = detection_counts / group_sizes
    detection_outside = _compute_complement_means(detection_counts, group_sizes)
    is_upregulated = (means_inside > means_outside) & (detection_inside >= detection_outside)
    gene_totals = means_inside.sum(axis=1)
    tables = []
    for group in range(is_upregulated.shape[1]):
        genes = np.flatnonzero(is_upregulated[:, group])
        probabilities = means_inside[genes, group]
        specificity = probabilities / gene_totals[genes]
        rank_sums = rankdata(-probabilities, "min") + rankdata(-specificity, "min")
        is_rarely_detected = detection_inside[genes, group] < _MIN_DETECTION_RATE
        order = np.lexsort([-probabilities, rank_sums, is_rarely_detected])[:n_genes]
        columns = {
            "group": group,
            "gene": genes[order],
            "rank": np.arange(len(order)) + 1,
            "probability": probabilities[order],
            "specificity": specificity[order],
            "share_inside": detection_inside[genes[order], group],
            "share_outside": detection_outside[genes[order], group],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _compute_complement_means(sums: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    """Return the means over the cells outside each group, from ``sums`` of shape ``(n_genes, n_groups)``."""
    return (sums.sum(axis=1, keepdims=True) - sums) / (group_sizes.sum() - group_sizes)
