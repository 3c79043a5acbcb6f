"""Detection of log-transformed, scaled and TF-IDF values in a sample of rows of a count matrix."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

_LOG_BASES = (np.e, 2, 10)


@dataclass(frozen=True)
class CountCheckParameters:
    """Thresholds that separate estimated counts from transformed values."""

    tolerance: float = 1e-3
    """Rounding error allowed in equal totals, unit norms and integer ratios. Origin: set by hand."""
    max_tpm_total: float = 1.001e6
    """Upper bound on a cell's total TPM. Origin: derived; TPM sums to 1e6, plus 0.1% for rounding."""
    min_median_tpm_total: float = 0.8e6
    """Lower bound on the median total TPM after some genes were filtered out. Origin: set by hand."""
    max_log_value: float = 30
    """Values from this one upwards are not tested as logarithms. Origin: set by hand; 2**30 exceeds 1e9 counts."""
    min_integer_ratio_fraction: float = 0.99
    """Fraction of values that must be integer multiples of their cell's minimum. Origin: set by hand."""
    n_dispersion_features: int = 20
    """Number of features with the highest means on which dispersion is measured. Origin: set by hand."""
    min_dispersion_mean: float = 1
    """A feature's mean must exceed this value for its dispersion to be measured. Origin: set by hand."""
    min_dispersion_features: int = 5
    """Minimum number of features for the dispersion test. Origin: set by hand."""
    min_dispersion_cells: int = 20
    """Minimum number of cells for the dispersion test. Origin: set by hand."""
    min_dispersion_index: float = 0.4
    """Lower bound on the median variance-to-mean ratio of counts. Origin: set by hand, below the Poisson value of 1."""
    min_idf_nnz: int = 200
    """Minimum number of non-zero values for the IDF test. Origin: set by hand."""
    min_idf_std: float = 0.1
    """Minimum standard deviation of the log inverse document frequency for the IDF test. Origin: set by hand."""
    min_log_value_std: float = 0.03
    """Minimum within-cell standard deviation of the log values for the IDF test. Origin: set by hand."""
    max_idf_correlation: float = 0.2
    """Upper bound on the correlation of log counts with the log inverse document frequency. Origin: set by hand."""


_DEFAULT_PARAMETERS = CountCheckParameters()


def is_integer_valued(rows: sp.csr_matrix) -> bool:
    return bool((rows.data == np.rint(rows.data)).all())


def has_constant_depth(rows: sp.csr_matrix, parameters: CountCheckParameters = _DEFAULT_PARAMETERS) -> bool:
    """Return whether every cell has the same total, as with TPM or ``normalize_total``."""
    rows = _canonicalize_csr(rows)
    totals = _sum_by_row(rows.data, rows)
    is_filtered_tpm = totals.max() < parameters.max_tpm_total and np.median(totals) > parameters.min_median_tpm_total
    return _is_constant(totals, parameters.tolerance) or bool(is_filtered_tpm)


def detect_transformation(
    rows: sp.csr_matrix, *, has_log1p_flag: bool, parameters: CountCheckParameters = _DEFAULT_PARAMETERS
) -> str | None:
    """Describe the evidence that non-integer ``rows`` are transformed; return ``None`` if they may be counts.

    The description completes the sentence "The values ...". ``has_log1p_flag`` is whether ``uns["log1p"]`` applies.
    """
    rows = _canonicalize_csr(rows)
    values = rows.data
    if has_log1p_flag:
        return "look log-transformed: they are not integers and uns['log1p'] is set"
    if np.allclose(_sum_by_row(values**2, rows), 1, atol=parameters.tolerance):
        return "look like TF-IDF: each cell has unit L2 norm"
    is_depth_normalized = has_constant_depth(rows, parameters)
    if values.max() < parameters.max_log_value and not is_depth_normalized:
        back_transforms = [base**values - 1 for base in _LOG_BASES]
        if any(_is_constant(_sum_by_row(counts, rows), parameters.tolerance) for counts in back_transforms):
            return "look log-transformed: after expm1, every cell has the same total"
        is_log_of_counts = any(_has_integer_ratios(counts, rows, parameters) for counts in back_transforms)
        if is_log_of_counts and not _has_integer_ratios(values, rows, parameters):
            return "look log-transformed: after expm1, each cell's values are integer multiples of its minimum"
    if not is_depth_normalized and _is_underdispersed(rows, parameters):
        return "look log-transformed or scaled: the most abundant features have far less than Poisson variance"
    if _has_idf_weighting(rows, parameters):
        return "look like TF-IDF: rarer features have larger values"
    return None


def _canonicalize_csr(rows: sp.csr_matrix) -> sp.csr_matrix:
    """Return a copy without duplicate entries, explicit zeros or empty rows."""
    rows = rows.copy()
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows[np.diff(rows.indptr) > 0]


def _sum_by_row(values: np.ndarray, rows: sp.csr_matrix) -> np.ndarray:
    """Sum ``values``, which are aligned with ``rows.data``, over each row. No row may be empty."""
    return np.add.reduceat(values, rows.indptr[:-1])


def _is_constant(values: np.ndarray, relative_tolerance: float) -> bool:
    return len(values) > 1 and bool(np.ptp(values) <= relative_tolerance * values.mean())


def _has_integer_ratios(values: np.ndarray, rows: sp.csr_matrix, parameters: CountCheckParameters) -> bool:
    """Return whether ``values`` are integer multiples of their row's minimum, as rescaled counts are."""
    row_minima = np.minimum.reduceat(values, rows.indptr[:-1])
    ratios = values / np.repeat(row_minima, np.diff(rows.indptr))
    is_integer = np.abs(ratios - np.rint(ratios)) < parameters.tolerance
    return bool(is_integer.mean() > parameters.min_integer_ratio_fraction)


def _is_underdispersed(rows: sp.csr_matrix, parameters: CountCheckParameters) -> bool:
    """Test for a variance below the mean. Sampling alone makes them equal, and a logarithm reduces the variance."""
    n_cells = rows.shape[0]
    means = np.bincount(rows.indices, rows.data) / n_cells
    second_moments = np.bincount(rows.indices, rows.data**2) / n_cells
    top_features = np.argsort(means)[-parameters.n_dispersion_features :]
    top_features = top_features[means[top_features] > parameters.min_dispersion_mean]
    if n_cells < parameters.min_dispersion_cells or len(top_features) < parameters.min_dispersion_features:
        return False
    # variance / mean = E[x**2] / E[x] - E[x]
    dispersion_indices = second_moments[top_features] / means[top_features] - means[top_features]
    return bool(np.median(dispersion_indices) < parameters.min_dispersion_index)


def _has_idf_weighting(rows: sp.csr_matrix, parameters: CountCheckParameters) -> bool:
    """Test whether values increase with inverse document frequency. In counts, they decrease with it."""
    nnz_per_cell = np.diff(rows.indptr)
    log_idf = -np.log(np.bincount(rows.indices)[rows.indices])
    centered_logs = np.log(rows.data)
    centered_logs -= np.repeat(_sum_by_row(centered_logs, rows) / nnz_per_cell, nnz_per_cell)
    if (
        rows.nnz < parameters.min_idf_nnz
        or log_idf.std() < parameters.min_idf_std
        or centered_logs.std() < parameters.min_log_value_std
    ):
        return False
    return bool(np.corrcoef(log_idf, centered_logs)[0, 1] > parameters.max_idf_correlation)
