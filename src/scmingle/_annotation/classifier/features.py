"""The classifier's features and each cell's precision, from one or several modalities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend.modality import transform_counts
from ..inputs import SharedFeatureCounts
from ..parameters import AnnotationParameters
from .encoder import ModalityFeatures, downsample_to_query_depth, fit_feature_encoder

_MIN_PRECISION = 1e-3


class ModalityImputer(NamedTuple):
    """Concatenates the modalities' features, and imputes a missing modality by linear regression on the others.

    In all methods, ``depths`` is cells x modalities, and is 0 where a cell lacks a modality.
    """

    mean: np.ndarray
    covariance: np.ndarray | None
    """``None`` for a single modality."""
    median_depths: np.ndarray
    mean_precision: float = 1.0

    @classmethod
    def fit(cls, modality_features: Sequence[np.ndarray], depths: np.ndarray) -> ModalityImputer:
        is_complete = (depths > 0).all(axis=1)
        if is_complete.sum() < 2:
            raise ValueError(
                "To combine modalities, the reference needs at least 2 cells with counts in all of them; "
                f"it has {is_complete.sum()}."
            )
        features = np.hstack(modality_features)[is_complete]
        covariance = np.cov(features.T) if len(modality_features) > 1 else None
        imputer = cls(features.mean(axis=0), covariance, np.median(depths[is_complete], axis=0))
        return imputer._replace(mean_precision=float(imputer.compute_precision(depths).mean()))

    def transform(self, modality_features: Sequence[np.ndarray], depths: np.ndarray) -> np.ndarray:
        features = np.hstack(modality_features)
        if self.covariance is None:
            return features
        has_modality = depths > 0
        widths = [block.shape[1] for block in modality_features]
        for pattern in np.unique(has_modality[~has_modality.all(axis=1)], axis=0):
            row_mask = (has_modality == pattern).all(axis=1)
            is_observed = np.repeat(pattern, widths)
            covariance = self.covariance[is_observed]
            coefficients = np.linalg.lstsq(covariance[:, is_observed], covariance[:, ~is_observed], rcond=1e-6)[0]
            predictors = (features[row_mask] - self.mean)[:, is_observed]
            features[np.ix_(row_mask, ~is_observed)] = self.mean[~is_observed] + predictors @ coefficients
        return features

    def compute_precision(self, depths: np.ndarray) -> np.ndarray:
        """Return each cell's relative inverse variance, if sampling causes half of the variance at the median depth."""
        precision = (depths / (depths + self.median_depths)).mean(axis=1) / self.mean_precision
        return np.maximum(precision, _MIN_PRECISION).astype(np.float32)


class CellFeatures(NamedTuple):
    """The leave-one-out features of the sampled reference cells and then the sampled query cells, and the encoders."""

    features: np.ndarray
    """Cells x features."""
    precision: np.ndarray
    """Each cell's inverse variance, which increases with depth. The reference's mean is 1."""
    n_reference: int
    modalities: Sequence[ModalityFeatures]
    imputer: ModalityImputer

    @property
    def reference_rows(self) -> slice:
        return slice(self.n_reference)

    @property
    def query_rows(self) -> slice:
        return slice(self.n_reference, None)

    def transform_projections(self, modality_projections: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the precision of unsampled cells, from each modality's ``FeatureEncoder.project``."""
        depths = np.column_stack([projections[:, 0] for projections in modality_projections])
        modality_features = [
            modality.encoder.transform_projections(projections, modality.encoder.type_fractions)
            for modality, projections in zip(self.modalities, modality_projections, strict=True)
        ]
        return self.imputer.transform(modality_features, depths), self.imputer.compute_precision(depths)


def extract_features(
    shared_counts: Sequence[SharedFeatureCounts],
    reference_labels: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> CellFeatures:
    modalities = [fit_feature_encoder(shared, reference_labels, rng, n_jobs, parameters) for shared in shared_counts]
    modality_features = []
    modality_depths = []
    for modality, shared in zip(modalities, shared_counts, strict=True):
        counts = modality.counts
        if parameters.use_depth_matching and shared.is_binary:
            reference = downsample_to_query_depth(
                shared.reference, shared.query, parameters.max_downsampling_ratio, rng
            )
            if reference is not None:
                counts = transform_counts(sp.vstack([reference, shared.query], format="csr"), binary=True)
        features, depths = modality.transform_leave_one_out(counts, n_jobs)
        modality_features.append(features)
        modality_depths.append(depths)

    n_reference = len(reference_labels)
    depths = np.column_stack(modality_depths)
    imputer = ModalityImputer.fit([features[:n_reference] for features in modality_features], depths[:n_reference])
    features = imputer.transform(modality_features, depths)
    return CellFeatures(features, imputer.compute_precision(depths), n_reference, modalities, imputer)
