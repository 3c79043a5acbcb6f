"""Remove the batch effects that one factor per gene and batch does not capture.

A batch effect on a gene usually differs between cell types. The residual would produce batch-specific topics, and it is
largest for genes with a large factor, so those genes are down-weighted.
"""

import numpy as np

from .._stats.groups import get_group_indices
from .parameters import TopicParameters
from .pca import fit_sqrt_pca
from .sample import CellSample
from .solver import EMSettings, initialize_and_run_em


def estimate_gene_weights(
    sample: CellSample,
    n_topics: int | None,
    settings: EMSettings,
    rng: np.random.Generator,
    parameters: TopicParameters,
) -> np.ndarray:
    """Return a weight of at most 1 for each gene. A pilot fit separates batch effects from cell type composition."""
    n_topics = n_topics or min(parameters.pilot_n_topics, len(sample))
    pca_scores = fit_sqrt_pca(sample, n_topics, rng, parameters).model.scores
    pilot_settings = settings.limit_passes(parameters.pilot_passes)
    effects = initialize_and_run_em(sample, pca_scores, n_topics, pilot_settings, parameters).model.effects
    batch_totals = sample.gene_totals.sum(axis=0)
    deviations = np.log(effects) - np.average(np.log(effects), axis=1, weights=batch_totals)[:, None]
    # The variance of the deviations under Poisson sampling without a batch effect
    null_variances = (1 - batch_totals / batch_totals.sum()) / (sample.gene_totals / effects + 1)
    excess_variances = np.average(deviations**2 - null_variances, axis=1, weights=batch_totals)
    return (1 / (1 + np.maximum(excess_variances, 0) / parameters.half_weight_variance)).astype(np.float32)


def remove_residual_batch_effects(pca_scores: np.ndarray, theta: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Subtract each batch's deviation from the ``pca_scores`` of all cells with the same topic proportions."""
    residuals = pca_scores - _compute_ridge_fit(theta, pca_scores)
    corrected = pca_scores.copy()
    for cells in get_group_indices(batches, batches.max() + 1):
        corrected[cells] -= _compute_ridge_fit(theta[cells], residuals[cells])
    return corrected


def _compute_ridge_fit(predictors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the fitted values of a ridge regression with penalty 1 and no intercept."""
    penalty = np.eye(predictors.shape[1], dtype=np.float32)
    return predictors @ np.linalg.solve(predictors.T @ predictors + penalty, predictors.T @ targets)
