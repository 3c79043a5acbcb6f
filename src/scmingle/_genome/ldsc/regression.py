"""The weighted regression of chi-square statistics on LD scores, with a block jackknife."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters


class LdscFit(NamedTuple):
    """The estimates of one LD score regression."""

    coefficients: np.ndarray
    """The (n_annotations,) contributions to the per-SNP heritability."""
    jackknife_coefficients: np.ndarray
    """The (n_blocks, n_annotations) leave-one-block-out estimates."""
    intercept: float
    n_snps: int


def fit_ld_score_regression(
    z_scores: np.ndarray,
    sample_sizes: np.ndarray,
    ld_scores: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    weight_ld_scores: np.ndarray,
    annotation_sums: np.ndarray,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> LdscFit:
    """Fit ``E[z^2] = sample_size * ld_scores[rows][:, columns] @ coefficients + intercept`` by weighted least squares.

    ``z_scores``, ``sample_sizes`` and ``weight_ld_scores`` have one element per row in ``rows``. ``annotation_sums``
    has each selected annotation's sum over the common SNPs.
    """
    chi2_limit = max(parameters.min_chi2_limit, parameters.chi2_limit_per_sample * sample_sizes.max())
    is_inlier = z_scores**2 < chi2_limit
    chi2 = z_scores[is_inlier] ** 2
    sample_sizes = sample_sizes[is_inlier]
    rows = rows[is_inlier]
    weight_ld_scores = weight_ld_scores[is_inlier]
    mean_sample_size = sample_sizes.mean()

    # With L the total LD score and M the total annotation sum, weight = 1 / ((1 + h2 * N * L / M)^2 * weight_ld_score).
    total_ld_scores = (ld_scores @ np.isin(np.arange(ld_scores.shape[1]), columns).astype(ld_scores.dtype))[rows]
    total_sum = annotation_sums.sum()
    initial_h2 = np.clip(total_sum * (chi2.mean() - 1) / np.mean(sample_sizes * total_ld_scores), 0, 1)
    expected_chi2 = 1 + initial_h2 * sample_sizes * np.maximum(total_ld_scores, 1) / total_sum
    sqrt_weights = (expected_chi2**2 * np.maximum(weight_ld_scores, 1)) ** -0.5

    # Each block contributes the Gram matrix of its weighted [predictors, intercept, response].
    n_blocks = parameters.n_jackknife_blocks
    block_offsets = np.floor(np.linspace(0, len(rows), n_blocks + 1)).astype(np.int64)
    block_grams = np.empty((n_blocks, len(columns) + 2, len(columns) + 2))
    for block_index, (start, stop) in enumerate(pairwise(block_offsets)):
        block_weights = sqrt_weights[start:stop]
        row_scales = block_weights * sample_sizes[start:stop] / mean_sample_size
        predictors = ld_scores[rows[start:stop]][:, columns] * row_scales[:, None]
        augmented_design = np.column_stack([predictors, block_weights, block_weights * chi2[start:stop]])
        block_grams[block_index] = augmented_design.T @ augmented_design

    # Solve the normal equations of the full data, then those without each block.
    total_gram = block_grams.sum(axis=0)
    grams = np.concatenate([[total_gram], total_gram - block_grams])
    solutions = np.linalg.solve(grams[:, :-1, :-1], grams[:, :-1, -1:])[..., 0]  # (1 + n_blocks, n_annotations + 1)
    coefficients = solutions[:, :-1] / mean_sample_size
    return LdscFit(coefficients[0], coefficients[1:], solutions[0, -1], len(rows))


def _compute_jackknife_error(jackknife_estimates: np.ndarray) -> np.ndarray:
    return jackknife_estimates.std(axis=0) * np.sqrt(len(jackknife_estimates) - 1)


def compute_heritability_enrichment(
    fit: LdscFit, annotation_sums: np.ndarray, overlap: np.ndarray, n_common_snps: int
) -> pd.DataFrame:
    """Return each annotation's proportion of heritability, enrichment and coefficient, with standard errors.

    ``overlap`` is ``A.T @ A``, for the (n_common_snps, n_annotations) annotation matrix ``A``.
    """
    # Row 0 has the full-data estimates, and the other rows the jackknife estimates.
    coefficients = np.vstack([fit.coefficients, fit.jackknife_coefficients])
    total_h2 = coefficients @ annotation_sums
    annotation_h2 = coefficients @ overlap
    h2_proportions = annotation_h2 / total_h2[:, None]
    h2_proportion_errors = _compute_jackknife_error(h2_proportions[1:])
    snp_proportions = annotation_sums / n_common_snps

    # The enrichment test is on the difference in per-SNP heritability between an annotation and its complement.
    # The complement of the annotation of all SNPs is empty.
    complement_sizes = np.where(annotation_sums == n_common_snps, np.nan, n_common_snps - annotation_sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = annotation_h2 / annotation_sums - (total_h2[:, None] - annotation_h2) / complement_sizes
        t_statistics = differences[0] / _compute_jackknife_error(differences[1:])
    coefficient_errors = _compute_jackknife_error(fit.jackknife_coefficients)
    coefficient_z_scores = fit.coefficients / coefficient_errors
    columns = {
        "prop_snps": snp_proportions,
        "prop_h2": h2_proportions[0],
        "prop_h2_se": h2_proportion_errors,
        "enrichment": h2_proportions[0] / snp_proportions,
        "enrichment_se": h2_proportion_errors / snp_proportions,
        "enrichment_p": 2 * stdtr(len(fit.jackknife_coefficients), -np.abs(t_statistics)),
        "coefficient": fit.coefficients,
        "coefficient_se": coefficient_errors,
        "coefficient_z": coefficient_z_scores,
        "coefficient_p": ndtr(-coefficient_z_scores),
        "h2": total_h2[0],
        "h2_se": _compute_jackknife_error(total_h2[1:]),
        "intercept": fit.intercept,
        "n_snps": fit.n_snps,
    }
    return pd.DataFrame(columns)
