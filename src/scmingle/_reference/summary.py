"""The summary of a labelled data set: each type's sums over all cells, and a bounded sample of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._backend import sum_groups
from .._backend.blocks import Block
from .._backend.hashing import compute_fingerprint
from .._backend.modality import FeatureKind, Features, Modality, transform_counts
from .._backend.numba.remap import remap_columns
from .._runtime.reporting import format_values, logger, warn
from .._stats.duplicates import MIN_NNZ_FOR_DUPLICATES, compute_minhash_signatures, find_duplicates

_MAX_TYPES = 500
_MAX_CELLS_PER_TYPE = 1000
_MIN_CELLS_PER_TYPE = 50
_MAX_SAMPLED_CELLS = 20_000
_MAX_SAMPLED_NNZ = 40_000_000
_MAX_BULK_REPLICATES = 20
_MIN_BULK_NNZ = 300


class CellTypes(NamedTuple):
    """The labels of a reference."""

    codes: np.ndarray
    """Each cell's index in ``classes``, or -1 if it has no label."""
    classes: np.ndarray
    colors: np.ndarray
    """Each type's colour, or ``""``."""
    key: str
    """The column of ``obs`` that the labels were read from."""


class ModalitySummary(NamedTuple):
    """One modality of a reference summary."""

    name: str
    features: Features
    sums: np.ndarray
    """Features x types: the sums of the transformed counts of all cells."""
    sampled_counts: sp.csr_matrix
    """Sampled cells x features."""
    hashes: np.ndarray
    """One hash for each cell in ``sums``."""

    @property
    def is_binary(self) -> bool:
        return self.features.kind == "peaks"

    def sum_sampled_cells(self, sampled_types: np.ndarray) -> np.ndarray:
        """Return the sums of the sampled cells, as features x types. Cells of type -1 are excluded."""
        return sum_groups(transform_counts(self.sampled_counts, self.is_binary), sampled_types, self.sums.shape[1])

    def subtract_sampled_cells(self, sampled_types: np.ndarray) -> np.ndarray:
        """Return ``sums`` minus the sums of the sampled cells. Cells of type -1 are not subtracted."""
        return np.maximum(self.sums - self.sum_sampled_cells(sampled_types), 0)

    def map_features(self, features: Features, weights: sp.csr_matrix, sampled_types: np.ndarray) -> ModalitySummary:
        """Return the summary on ``features``, which are the columns of ``weights``."""
        n_features = weights.shape[0]
        if weights.shape[1] == n_features and np.array_equal(weights.indices, np.arange(n_features)):
            return self._replace(features=features)
        # Merged peaks count once after binarization. The sampled cells are therefore summed again after mapping, so
        # that leave-one-out estimates subtract exactly what a cell contributed.
        mapped = self._replace(features=features, sampled_counts=remap_columns(self.sampled_counts, weights))
        unsampled_sums = weights.T @ self.subtract_sampled_cells(sampled_types)
        return mapped._replace(sums=unsampled_sums + mapped.sum_sampled_cells(sampled_types))


@dataclass(frozen=True)
class ReferenceSummary:
    """A labelled data set, reduced to sums by type, a bounded sample, and a hash and a label for every cell."""

    modalities: tuple[ModalitySummary, ...]
    all_labels: CellTypes
    """The labels of all cells in the sums."""
    sampled_types: np.ndarray
    """Each sampled cell's index in ``classes``."""
    sampling_keys: np.ndarray
    """A uniform random key for each sampled cell. Each type retains its lowest keys, so merged samples are uniform."""

    @property
    def classes(self) -> np.ndarray:
        return self.all_labels.classes

    @property
    def fingerprint(self) -> str:
        """A hash of the cells and their labels, which does not depend on the sample."""
        hashes = (modality.hashes for modality in self.modalities)
        return compute_fingerprint(self.classes, self.all_labels.codes, *hashes)

    @property
    def n_cells_per_type(self) -> np.ndarray:
        return np.bincount(self.all_labels.codes, minlength=len(self.classes))

    @property
    def features(self) -> list[Features]:
        """The features of each modality."""
        return [modality.features for modality in self.modalities]

    @property
    def kinds(self) -> dict[str, FeatureKind]:
        """The feature kind of each modality, by name."""
        return {modality.name: modality.features.kind for modality in self.modalities}

    @property
    def nnz_per_cell(self) -> np.ndarray:
        """Each sampled cell's number of non-zeros, over all modalities."""
        return np.sum([np.diff(modality.sampled_counts.indptr) for modality in self.modalities], axis=0)

    @property
    def is_bulk(self) -> bool:
        """Whether the rows are bulk samples or pseudobulks, on which no classifier of single cells can be trained.

        That holds if most types have one row, or if they have few and a typical row detects most features.
        """
        if len(self.modalities) > 1 or np.median(self.nnz_per_cell) < _MIN_BULK_NNZ:
            return False
        n_rows_per_type = np.median(self.n_cells_per_type)
        return bool(
            n_rows_per_type == 1
            or (n_rows_per_type <= _MAX_BULK_REPLICATES and has_dense_rows(self.modalities[0].sampled_counts))
        )

    def subset_sample(self, rows: np.ndarray) -> ReferenceSummary:
        """Restrict the sample to ``rows``, which are increasing indices."""
        if len(rows) == len(self.sampled_types):
            return self
        modalities = tuple(
            modality._replace(sampled_counts=modality.sampled_counts[rows]) for modality in self.modalities
        )
        return ReferenceSummary(modalities, self.all_labels, self.sampled_types[rows], self.sampling_keys[rows])

    def drop_duplicates(self) -> ReferenceSummary:
        """Drop the sampled cells that duplicate another, since they leak its label into leave-one-out estimates."""
        representatives = [
            find_duplicates(compute_minhash_signatures(Block(0, modality.sampled_counts), modality.is_binary))
            for modality in self.modalities
        ]
        is_duplicate = (np.array(representatives) != np.arange(len(self.sampled_types))).any(axis=0)
        if not is_duplicate.any():
            return self
        logger.info("%d reference cells are duplicates of others, and are excluded.", is_duplicate.sum())
        duplicate_types = np.where(is_duplicate, self.sampled_types, -1)
        modalities = tuple(
            modality._replace(sums=modality.subtract_sampled_cells(duplicate_types)) for modality in self.modalities
        )
        return replace(self, modalities=modalities).subset_sample(np.flatnonzero(~is_duplicate))

    def drop_empty_types(self) -> ReferenceSummary:
        """Drop the types that have no sampled cell. Raise ``ValueError`` if fewer than two remain."""
        nonempty_types, sampled_types = np.unique(self.sampled_types, return_inverse=True)
        codes, classes, colors, label_key = self.all_labels
        _validate_type_count(classes[nonempty_types], label_key)
        cell_mask = np.isin(codes, nonempty_types)
        modalities = tuple(
            modality._replace(sums=modality.sums[:, nonempty_types], hashes=modality.hashes[cell_mask])
            for modality in self.modalities
        )
        new_codes = np.searchsorted(nonempty_types, codes[cell_mask])
        all_labels = CellTypes(new_codes, classes[nonempty_types], colors[nonempty_types], label_key)
        return ReferenceSummary(modalities, all_labels, sampled_types, self.sampling_keys)


def has_dense_rows(counts: sp.csr_matrix) -> bool:
    """Return whether the median row detects over half of the features that any row detects, as bulk samples do."""
    return bool(np.median(counts.getnnz(axis=1)) > np.count_nonzero(counts.getnnz(axis=0)) / 2)


def summarize_reference(
    modalities: Sequence[Modality], labels: CellTypes, rng: np.random.Generator
) -> ReferenceSummary:
    """Summarize the cells that have a label and at least one count."""
    _validate_type_count(labels.classes, labels.key)
    all_statistics = [modality.compute_statistics(labels.codes, len(labels.classes)) for modality in modalities]
    nnz_per_cell = np.sum([statistics.nnz_per_cell for statistics in all_statistics], axis=0)
    if n_empty := np.count_nonzero((labels.codes >= 0) & (nnz_per_cell == 0)):
        warn(f"{n_empty} reference cells have no counts on the features in use; they are excluded.")
    valid_cells = np.flatnonzero((labels.codes >= 0) & (nnz_per_cell > 0))
    types = labels.codes[valid_cells]
    sampling_keys = rng.random(len(valid_cells))
    sample = _select_bottom_k_sample(types, sampling_keys, nnz_per_cell[valid_cells])
    summaries = tuple(
        ModalitySummary(
            modality.name,
            modality.features,
            statistics.sums,
            modality.take(valid_cells[sample]),
            statistics.hashes[valid_cells],
        )
        for modality, statistics in zip(modalities, all_statistics, strict=True)
    )
    return ReferenceSummary(summaries, labels._replace(codes=types), types[sample], sampling_keys[sample])


def extend_summary(
    summary: ReferenceSummary, modalities: Sequence[Modality], labels: CellTypes, rng: np.random.Generator
) -> ReferenceSummary:
    """Add cells of existing or new types. ``modalities`` must already be on the summary's features."""
    is_new_type = ~np.isin(labels.classes, summary.classes)
    classes = np.append(summary.classes, labels.classes[is_new_type])
    colors = np.append(summary.all_labels.colors, labels.colors[is_new_type])
    codes = np.append(pd.Index(classes).get_indexer(labels.classes), -1)[labels.codes]
    is_duplicate = _find_existing_cells(summary, modalities) & (codes >= 0)
    if is_duplicate.any():
        warn(f"{is_duplicate.sum()} of the new cells are in the reference already. Their labels are not changed.")
        codes = np.where(is_duplicate, -1, codes)
    if (codes < 0).all():
        return summary
    new_summary = summarize_reference(modalities, CellTypes(codes, classes, colors, summary.all_labels.key), rng)
    merged = _merge_summaries(summary, new_summary)
    sample = _select_bottom_k_sample(merged.sampled_types, merged.sampling_keys, merged.nnz_per_cell)
    return merged.subset_sample(sample).drop_empty_types()


def _find_existing_cells(summary: ReferenceSummary, modalities: Sequence[Modality]) -> np.ndarray:
    """Return a mask of the cells whose hash is in the summary in every modality."""
    all_statistics = [modality.compute_statistics() for modality in modalities]
    hash_matches = [
        np.isin(statistics.hashes, reference.hashes)
        for statistics, reference in zip(all_statistics, summary.modalities, strict=True)
    ]
    nnz_per_cell = sum(statistics.nnz_per_cell for statistics in all_statistics)
    return np.all(hash_matches, axis=0) & (nnz_per_cell >= MIN_NNZ_FOR_DUPLICATES)


def _merge_summaries(old: ReferenceSummary, new: ReferenceSummary) -> ReferenceSummary:
    """Concatenate the cells of two summaries. ``new.classes`` must begin with ``old.classes``."""
    n_new_types = len(new.classes) - len(old.classes)
    modalities = tuple(
        old_modality._replace(
            sums=np.pad(old_modality.sums, ((0, 0), (0, n_new_types))) + new_modality.sums,
            sampled_counts=sp.vstack([old_modality.sampled_counts, new_modality.sampled_counts], format="csr"),
            hashes=np.append(old_modality.hashes, new_modality.hashes),
        )
        for old_modality, new_modality in zip(old.modalities, new.modalities, strict=True)
    )
    return ReferenceSummary(
        modalities,
        new.all_labels._replace(codes=np.append(old.all_labels.codes, new.all_labels.codes)),
        np.append(old.sampled_types, new.sampled_types),
        np.append(old.sampling_keys, new.sampling_keys),
    )


def _select_bottom_k_sample(types: np.ndarray, sampling_keys: np.ndarray, nnz_per_cell: np.ndarray) -> np.ndarray:
    """Return the indices of the k cells with the lowest keys in each type.

    k is the largest value that satisfies the limits on cells and non-zeros, clipped to the range allowed per type.
    """
    order = np.lexsort([sampling_keys, types])
    ranks = np.empty(len(order), np.int64)  # within the cell's type
    ranks[order] = np.arange(len(order)) - np.searchsorted(types[order], types[order])
    cumulative_cells = np.bincount(ranks).cumsum()
    cumulative_nnz = np.bincount(ranks, nnz_per_cell).cumsum()
    is_within_limits = (cumulative_cells <= _MAX_SAMPLED_CELLS) & (cumulative_nnz <= _MAX_SAMPLED_NNZ)
    return np.flatnonzero(ranks < np.clip(is_within_limits.sum(), _MIN_CELLS_PER_TYPE, _MAX_CELLS_PER_TYPE))


def _validate_type_count(classes: np.ndarray, label_key: str) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"A reference needs at least two types with counts, but obs[{label_key!r}] has {format_values(classes)}."
        )
    if len(classes) > _MAX_TYPES:
        raise ValueError(
            f"obs[{label_key!r}] has {len(classes)} different labels ({format_values(classes, 3)}), and at most "
            f"{_MAX_TYPES} types are supported. Check that label_key names the cell types."
        )
