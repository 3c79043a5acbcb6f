"""The paper's mutual-information explainer: for each type, a set of peaks that preserves a model's predictions.

A cell ``x`` becomes ``z + (x - z) * mask``, where ``z`` is a background cell drawn from the data. The mask minimizes
the cross-entropy of the predictions, subject to a budget of unmasked peaks. There is one mask for each type, not for
each cell. It is initialized from the probability that each peak is most accessible in that type.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import cross_entropy

from .._backend import sum_groups
from .._backend.csr import sum_rows
from .._runtime.reporting import track_progress
from .accessibility import ObservedExpectedCounts, compute_log_probability_of_maximum, shrink_fold_changes

_MIN_BATCH_CELLS_PER_TYPE = 8
_MAX_BATCH_CELLS_PER_TYPE = 256
_MIN_LOG_PROBABILITY = -100
_N_NEWTON_ITERATIONS = 8

_CellFunction = Callable[[np.ndarray, torch.Tensor], torch.Tensor]


def fit_peak_masks(
    counts: sp.csr_matrix,
    labels: np.ndarray,
    project_cells: _CellFunction,
    compute_logits: _CellFunction,
    n_peaks: int,
    rng: np.random.Generator,
    device: torch.device,
    *,
    n_steps: int,
    step_size: float,
    prior_weight: float,
    nnz_per_step: int,
) -> np.ndarray:
    """Return a features x types array of masks that each sum to at most ``n_peaks``. Label -1 excludes a cell.

    The model is split at its first non-linearity. ``project_cells(cell_indices, values)`` is linear in ``values``,
    which replace the non-zeros of ``counts[cell_indices]``. ``compute_logits(cell_indices, projections)`` returns
    cells x types.
    """
    n_cells, n_features = counts.shape
    n_types = labels.max() + 1
    depths = sum_rows(counts)
    type_sums = sum_groups(counts, labels, n_types).T
    cells_per_type = int(
        np.clip(nnz_per_step / n_types / (counts.nnz / n_cells), _MIN_BATCH_CELLS_PER_TYPE, _MAX_BATCH_CELLS_PER_TYPE)
    )
    batches = _sample_batches(labels, cells_per_type, rng)
    batch_labels = np.repeat(np.arange(n_types), cells_per_type)

    def project_masked_cells(cell_indices: np.ndarray, masks: torch.Tensor) -> torch.Tensor:
        batch_counts = counts[cell_indices]
        mask_indices = np.repeat(batch_labels, np.diff(batch_counts.indptr)) * n_features + batch_counts.indices
        mask_values = masks.flatten().index_select(0, torch.as_tensor(mask_indices, device=device))
        return project_cells(cell_indices, mask_values * torch.as_tensor(batch_counts.data, device=device))

    def compute_batch_loss(masks: torch.Tensor) -> torch.Tensor:
        cell_indices, background_indices = next(batches)
        depth_ratios = torch.as_tensor(depths[cell_indices] / depths[background_indices], device=device)[:, None]
        projections = project_masked_cells(cell_indices, masks)
        projections = projections + depth_ratios * project_masked_cells(background_indices, 1 - masks)
        return cross_entropy(compute_logits(cell_indices, projections), torch.as_tensor(batch_labels, device=device))

    # A peak that is inaccessible in a type, or shared with related types, is predictive too, but it is not specific.
    is_eligible = torch.as_tensor(type_sums > 0, device=device)
    type_counts = ObservedExpectedCounts.from_sums(type_sums, type_sums.sum(axis=1), np.bincount(labels[labels >= 0]))
    log_prior = compute_log_probability_of_maximum(type_counts, shrink_fold_changes(type_counts))
    mask_logits = torch.as_tensor(
        prior_weight * log_prior.clip(min=_MIN_LOG_PROBABILITY), dtype=torch.float32, device=device
    )
    specificity = torch.exp(mask_logits / prior_weight) * is_eligible
    for _ in track_progress(range(n_steps), "Specific peaks"):
        with torch.enable_grad():
            masks = _compute_constrained_masks(mask_logits, is_eligible, n_peaks).requires_grad_()
            (gradient,) = torch.autograd.grad(compute_batch_loss(masks), masks)
        # Mirror descent: the logits accumulate the gradient with respect to the mask, so that their ranking remains
        # informative where the sigmoid saturates.
        direction = -gradient * specificity
        scale = direction.abs().topk(min(n_peaks, n_features), sorted=False).values.mean(dim=1, keepdim=True)
        mask_logits += step_size * direction / scale.clamp(min=1e-30)
    return _compute_constrained_masks(mask_logits.double(), is_eligible, n_peaks).T.cpu().numpy()


def _sample_batches(
    labels: np.ndarray, cells_per_type: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of ``cells_per_type`` cells of each type, ordered by type, and a background cell for each."""
    n_types = labels.max() + 1
    shuffled_indices = [rng.permutation(np.flatnonzero(labels == label)) for label in range(n_types)]
    for start in count(step=cells_per_type):
        positions = start + np.arange(cells_per_type)
        batch = np.array([indices[positions % len(indices)] for indices in shuffled_indices])
        # Background types are uniformly distributed, so that the largest type does not dominate the background.
        background_labels = rng.integers(n_types, size=batch.size)
        yield batch.ravel(), batch[background_labels, rng.integers(cells_per_type, size=batch.size)]


def _compute_constrained_masks(logits: torch.Tensor, is_eligible: torch.Tensor, n_peaks: int) -> torch.Tensor:
    """Return ``sigmoid(logits + shift)``, where each row sums to ``n_peaks`` or to half of its eligible peaks."""
    target_sums = (is_eligible.sum(dim=1, keepdim=True) / 2).clamp(1e-6, n_peaks)
    shift = torch.zeros_like(logits[:, :1])
    for _ in range(_N_NEWTON_ITERATIONS):  # Newton's method on the log of each row's sum
        masks = torch.sigmoid(logits + shift) * is_eligible
        sums = masks.sum(dim=1, keepdim=True).clamp(min=1e-9)
        derivative = ((masks * (1 - masks)).sum(dim=1, keepdim=True) / sums).clamp(min=0.1)
        shift += torch.log(target_sums / sums) / derivative
    return torch.sigmoid(logits + shift) * is_eligible
