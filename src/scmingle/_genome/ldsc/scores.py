"""LD scores from a PLINK panel, computed in tiles so that memory use is independent of chromosome and window size."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..._runtime.threads import limit_blas_threads, map_in_threads

_GENOTYPE_BATCH_SIZE = 1 << 22
_COLUMNS_PER_TILE = 512
_ROWS_PER_TILE = 2 * _COLUMNS_PER_TILE
_MAX_SYMMETRIC_SIZE_RATIO = 1.5
_MIN_SUM_OF_SQUARES = 1e-6


class Genotypes:
    """A panel's genotypes, read on demand.

    ``read_dosages`` maps SNP indices to a float32 (n_snps, n_samples) array, with NaN for missing genotypes.
    """

    def __init__(self, read_dosages: Callable[[np.ndarray], np.ndarray], n_samples: int, n_snps: int) -> None:
        self._read_dosages = read_dosages
        self.n_samples = n_samples
        self.n_snps = n_snps

    def _read_imputed(self, snps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean-imputed (n_snps, n_samples) dosages, and each SNP's mean."""
        dosages = self._read_dosages(snps)
        means = dosages.sum(axis=1).astype(np.float64) / self.n_samples
        incomplete_rows = np.flatnonzero(np.isnan(means))
        if len(incomplete_rows):
            incomplete_dosages = dosages[incomplete_rows]
            is_missing = np.isnan(incomplete_dosages)
            means[incomplete_rows] = np.nansum(incomplete_dosages, axis=1) / np.maximum((~is_missing).sum(axis=1), 1)
            dosages[incomplete_rows] = np.where(is_missing, means[incomplete_rows, None], incomplete_dosages)
        return dosages, means

    def compute_covariance_factors(self, snps: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (n_snps, n_samples + 1) factors of the centered cross-products, and the centered sums of squares.

        With ``d = mean - round(mean)``, a SNP's factor is ``[x - round(mean), sign * d * sqrt(n_samples)]``. The dot
        product of two factors of opposite sign is ``sum((x - mean_x) * (y - mean_y))``. Apart from imputed values, only
        the last element is not an integer, so float32 is precise enough.
        """
        dosages, means = self._read_imputed(snps)
        rounded_means = np.rint(means)
        factors = np.empty((len(snps), self.n_samples + 1), np.float32)
        shifted_dosages = np.subtract(dosages, rounded_means.astype(np.float32)[:, None], out=factors[:, :-1])
        mean_corrections = (means - rounded_means) * np.sqrt(self.n_samples)
        factors[:, -1] = sign * mean_corrections
        sums_of_squares = np.einsum("ij,ij->i", shifted_dosages, shifted_dosages) - mean_corrections**2
        return factors, np.maximum(sums_of_squares, _MIN_SUM_OF_SQUARES)

    def compute_allele_frequencies(self) -> np.ndarray:
        n_batches = 1 + self.n_snps * self.n_samples // _GENOTYPE_BATCH_SIZE
        batches = np.array_split(np.arange(self.n_snps), n_batches)
        return np.concatenate([self._read_imputed(snps)[1] for snps in batches]) / 2


def compute_window_starts(contigs: np.ndarray, positions: np.ndarray, radius: float, chunk_size: int) -> np.ndarray:
    """Return the index of the first SNP in each SNP's LD window.

    As in LDSC, windows are rounded outward to multiples of ``chunk_size`` SNPs; ``chunk_size=1`` makes them exact.
    """
    window_starts = np.empty(len(positions), np.int64)
    contig_offsets = [0, *np.flatnonzero(contigs[1:] != contigs[:-1]) + 1, len(positions)]
    for start, stop in pairwise(contig_offsets):
        monotonic_positions = np.maximum.accumulate(positions[start:stop])
        exact_starts = np.searchsorted(monotonic_positions, monotonic_positions - radius)
        chunk_starts = np.arange(stop - start) // chunk_size * chunk_size
        window_starts[start:stop] = start + exact_starts[chunk_starts] // chunk_size * chunk_size
    return window_starts


def compute_ld_scores(
    genotypes: Genotypes,
    snps: np.ndarray,
    window_starts: np.ndarray,
    annotations: np.ndarray,
    target_rows: np.ndarray,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Return the (n_targets, n_annotations) LD scores of the SNPs at ``target_rows``.

    With ``r2`` the squared genotype correlation, the unbiased estimate is::

        score[j, c] = sum((r2[j, k] - (1 - r2[j, k]) / (n_samples - 2)) * annotations[k, c] for k in window(j))

    ``snps`` are the panel indices of the polymorphic SNPs, and the other arrays refer to positions in ``snps``. Only
    pairs of a target SNP and an annotated SNP are computed, which for peaks is a small fraction of all pairs.
    """
    n_annotations = annotations.shape[1]
    window_stops = np.searchsorted(window_starts, np.arange(len(window_starts)), side="right")
    rows = target_rows
    columns = np.flatnonzero(annotations.any(axis=1))
    # If rows and columns mostly coincide, the upper triangle over their union is cheaper than the full rectangle.
    union = np.union1d(rows, columns)
    is_symmetric = len(union) ** 2 < _MAX_SYMMETRIC_SIZE_RATIO * len(rows) * len(columns)
    if is_symmetric:
        rows = columns = union

    def sum_weighted_r2(row_offset: int) -> np.ndarray:
        """Return the sums of one tile of rows followed, if symmetric, by its contributions to the subsequent rows."""
        tile_rows = rows[row_offset : row_offset + _ROWS_PER_TILE]
        row_factors, row_squares = genotypes.compute_covariance_factors(snps[tile_rows], 1)
        row_weights = (annotations[tile_rows] / row_squares[:, None]).astype(np.float32)
        starts = window_starts[tile_rows]
        stops = window_stops[tile_rows]
        column_start, column_stop = np.searchsorted(columns, [tile_rows[0] if is_symmetric else starts[0], stops[-1]])
        sums = np.zeros((column_stop - row_offset if is_symmetric else len(tile_rows), n_annotations))
        for column_offset in range(column_start, column_stop, _COLUMNS_PER_TILE):
            tile_columns = columns[column_offset : min(column_offset + _COLUMNS_PER_TILE, column_stop)]
            # The rows whose window intersects this tile of columns.
            active_rows = slice(
                np.searchsorted(stops, tile_columns[0], "right"), np.searchsorted(starts, tile_columns[-1], "right")
            )
            column_factors, column_squares = genotypes.compute_covariance_factors(snps[tile_columns], -1)
            column_weights = (annotations[tile_columns] / column_squares[:, None]).astype(np.float32)
            # r2 = squared_products / (row_squares * column_squares); the divisions are applied to the smaller arrays.
            squared_products = row_factors[active_rows] @ column_factors.T
            np.square(squared_products, out=squared_products)
            _zero_outside_windows(
                squared_products,
                np.searchsorted(tile_columns, starts[active_rows]),
                np.searchsorted(tile_columns, stops[active_rows]),
            )
            sums[active_rows] += squared_products @ column_weights / row_squares[active_rows, None]
            if is_symmetric and tile_columns[0] > tile_rows[-1]:
                transposed_sums = (row_weights[active_rows].T @ squared_products / column_squares).T
                sums[column_offset - row_offset :][: len(tile_columns)] += transposed_sums
        return sums

    scores = np.zeros((len(rows), n_annotations))
    row_offsets = range(0, len(rows), _ROWS_PER_TILE)
    with limit_blas_threads():
        for row_offset, sums in zip(row_offsets, map_in_threads(sum_weighted_r2, row_offsets, n_jobs), strict=True):
            scores[row_offset : row_offset + len(sums)] += sums
    scores = scores[np.searchsorted(rows, target_rows)]

    # The bias correction is linear in r2, so it is applied to the sums, in place.
    for annotation_scores, annotation in zip(scores.T, annotations.T, strict=True):
        cumulative_sums = np.append(0, np.cumsum(annotation))
        window_sums = cumulative_sums[window_stops[target_rows]] - cumulative_sums[window_starts[target_rows]]
        annotation_scores -= (window_sums - annotation_scores) / (genotypes.n_samples - 2)
    return scores


def _zero_outside_windows(tile: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Set row ``i`` to zero outside ``starts[i]:stops[i]``, one run of rows with identical windows at a time."""
    run_offsets = np.flatnonzero(np.diff(starts, prepend=-1, append=-1) | np.diff(stops, prepend=-1, append=-1))
    for run_start, run_stop in pairwise(run_offsets):
        tile[run_start:run_stop, : starts[run_start]] = 0
        tile[run_start:run_stop, stops[run_start] :] = 0
