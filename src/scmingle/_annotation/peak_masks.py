"""The default model as differentiable torch functions, to which the paper's mask explainer is applied."""

from functools import partial

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from .._backend.torch import configure_torch, resolve_device
from .._markers.explainer import fit_peak_masks
from .default_recipe import DefaultModel
from .inputs import AnnotationInput
from .parameters import DEFAULT_RECIPE_PARAMETERS, AnnotationParameters
from .predictions import NOVELTY_THRESHOLD


def compute_peak_masks(
    inputs: AnnotationInput,
    n_peaks: int,
    rng: np.random.Generator,
    device: str,
    n_jobs: int | None,
    parameters: AnnotationParameters = DEFAULT_RECIPE_PARAMETERS,
) -> np.ndarray:
    """Fit the default model, and return a features x types array of masks that each sum to at most ``n_peaks``.

    The masks are fitted on the sampled reference cells, and on the sampled query cells that are not novel.
    """
    with configure_torch(n_jobs):
        model = DefaultModel.fit(inputs, rng, n_jobs, parameters)
        predictions = model.predict(model.encoded_sample)
        query_labels = np.where(predictions.novelty > NOVELTY_THRESHOLD, -1, predictions.probabilities.argmax(axis=1))
        torch_device = resolve_device(device)
        differentiable_model = _DifferentiableModel(model, torch_device)
        return fit_peak_masks(
            model.cells.modalities[0].counts,
            np.concatenate([inputs.reference_types, query_labels]),
            differentiable_model.project_cells,
            differentiable_model.compute_logits,
            n_peaks,
            rng,
            torch_device,
            n_steps=parameters.n_mask_steps,
            step_size=parameters.mask_step_size,
            prior_weight=parameters.mask_prior_weight,
            nnz_per_step=parameters.mask_nnz_per_step,
        )


class _DifferentiableModel:
    """The path from a sampled cell's values to its logits, for a model of one modality."""

    def __init__(self, model: DefaultModel, device: torch.device) -> None:
        (self._modality,) = model.cells.modalities
        self._to_tensor = partial(torch.as_tensor, device=device)
        discriminant = model.final_embedding.discriminant
        coefficients = model.classifier.coefficients
        self._loadings = self._to_tensor(self._modality.encoder.loadings)
        self._feature_weights = self._to_tensor(self._modality.feature_weights[:, None])
        self._origin = self._to_tensor(discriminant.origin)
        self._coefficients = self._to_tensor(discriminant.whitening @ coefficients[:-1])
        self._intercepts = self._to_tensor(coefficients[-1])

    def project_cells(self, cell_indices: np.ndarray, values: torch.Tensor) -> torch.Tensor:
        """Return the leave-one-out projections of sampled cells whose non-zeros are replaced by ``values``."""
        counts = self._modality.counts[cell_indices]
        sum_weighted_rows = partial(
            embedding_bag, self._to_tensor(counts.indices), offsets=self._to_tensor(counts.indptr[:-1]), mode="sum"
        )
        projections = sum_weighted_rows(self._loadings, per_sample_weights=values)
        self_similarity = sum_weighted_rows(
            self._feature_weights, per_sample_weights=values * self._to_tensor(counts.data)
        )
        return projections - self_similarity * self._to_tensor(self._modality.contributions[cell_indices])

    def compute_logits(self, cell_indices: np.ndarray, projections: torch.Tensor) -> torch.Tensor:
        type_fractions = self._to_tensor(self._modality.leave_one_out_fractions[cell_indices])
        features = self._modality.encoder.transform_projections(projections, type_fractions, torch)
        return (features - self._origin) @ self._coefficients + self._intercepts
