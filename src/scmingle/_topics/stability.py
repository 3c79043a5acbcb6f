"""Measure how reproducible each topic is under subsampling and a new initialization."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._runtime.reporting import track_progress
from .model import TopicModelState
from .parameters import TopicParameters
from .pca import fit_sqrt_pca
from .rare import add_rare_topics
from .sample import CellSample
from .solver import EMSettings, infer_sample_proportions, initialize_and_run_em


def compute_topic_stability(
    sample: CellSample,
    model: TopicModelState,
    n_components: int,
    n_refits: int,
    settings: EMSettings,
    rng: np.random.Generator,
    parameters: TopicParameters,
) -> np.ndarray:
    """Return the mean correlation of each topic's proportions with those of its match in refits on subsamples."""
    theta = infer_sample_proportions(sample, model, parameters)
    subsample_size = int(np.ceil(parameters.refit_cell_fraction * len(sample)))
    matched_correlations = []
    for _ in track_progress(range(n_refits), "Refitting"):
        subsample = sample.select_cells(np.sort(rng.choice(len(sample), subsample_size, replace=False)))
        pca_scores = fit_sqrt_pca(subsample, n_components, rng, parameters).model.scores
        refit = initialize_and_run_em(subsample, pca_scores, model.n_topics, settings, parameters)
        refit = add_rare_topics(subsample, refit, settings, rng, parameters, is_n_topics_fixed=True)
        refit_theta = infer_sample_proportions(sample, refit.model, parameters)
        correlations = 1 - np.nan_to_num(cdist(theta.T, refit_theta.T, "correlation"), nan=1)
        matched_correlations.append(correlations[linear_sum_assignment(correlations, maximize=True)])
    return np.mean(matched_correlations, axis=0)
