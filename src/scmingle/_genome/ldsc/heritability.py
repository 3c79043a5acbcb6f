"""Partition each trait's heritability by each peak set."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ..._runtime.reporting import format_values, track_progress, warn
from ..intervals import expand_intervals
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters
from .design import Chromosome, LdscDesign, LdWindow, build_chromosome_design, concatenate_designs
from .regression import compute_heritability_enrichment, fit_ld_score_regression

_MIN_SNPS_PER_BLOCK = 2


def partition_heritability(
    chromosomes: Iterable[Chromosome],
    peaks: pd.DataFrame,
    peak_sets: Mapping[str, np.ndarray],
    traits: Mapping[str, pd.DataFrame],
    *,
    weight_ld_scores: pd.Series | None,
    window: LdWindow,
    flank: int,
    use_control: bool,
    n_jobs: int | None,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> dict[str, pd.DataFrame]:
    """Return, for each set of rows of ``peaks``, a table with one row per trait.

    If ``flank`` is positive, each set has a second annotation of its expanded peaks. With ``use_control``, the
    coefficients are conditional on an annotation of all peaks.
    """
    peak_tables = [expand_intervals(peaks, margin) for margin in ([0, flank] if flank else [0])]
    interval_sets = [table.iloc[rows] for rows in peak_sets.values() for table in peak_tables]
    if use_control:
        interval_sets += peak_tables
    design = concatenate_designs(
        [
            build_chromosome_design(chromosome, window, interval_sets, traits, weight_ld_scores, n_jobs, parameters)
            for chromosome in chromosomes
        ]
    )
    _validate_snp_counts(design, traits, parameters)
    return _fit_peak_sets(design, list(peak_sets), list(traits), len(peak_tables), use_control, parameters)


def _validate_snp_counts(design: LdscDesign, traits: Mapping[str, pd.DataFrame], parameters: GenomeParameters) -> None:
    snp_counts = (~np.isnan(design.summary_statistics[..., 0])).sum(axis=1)
    n_snps = snp_counts.min()
    trait = list(traits)[snp_counts.argmin()]
    summary = f"Only {n_snps:,} SNPs of {trait!r} are also in the panel and its LD scores"
    if n_snps < _MIN_SNPS_PER_BLOCK * parameters.n_jackknife_blocks:
        raise ValueError(
            f"{summary}. The trait's first SNPs are named {format_values(traits[trait].index[:3])}; compare these "
            "with the names in the panel's .bim files."
        )
    if n_snps < parameters.min_reliable_snp_count:
        warn(f"{summary}; LD score regression is unreliable below {parameters.min_reliable_snp_count:,}.")


def _fit_peak_sets(
    design: LdscDesign,
    labels: list[str],
    trait_names: list[str],
    columns_per_set: int,
    use_control: bool,
    parameters: GenomeParameters,
) -> dict[str, pd.DataFrame]:
    """Fit each set for each trait. The design's columns are the baseline's, each set's, and then the control's."""
    is_informative = (np.ptp(design.ld_scores, axis=0) > 0) & (design.annotation_sums != 0)
    n_columns = len(is_informative)
    n_baseline_columns = n_columns - (len(labels) + use_control) * columns_per_set
    baseline_columns = np.flatnonzero(is_informative[:n_baseline_columns]).tolist()
    column_groups = np.arange(n_baseline_columns, n_columns).reshape(-1, columns_per_set).tolist()
    control_columns = column_groups.pop() if use_control else []

    tables = {label: pd.DataFrame({"trait": trait_names}) for label in labels}
    failed_labels = []
    for label, set_columns in zip(track_progress(labels, "Regressions"), column_groups, strict=True):
        if not is_informative[set_columns[0]]:
            failed_labels.append(label)
            continue
        try:
            estimates = [
                _fit_with_control(design, trait_index, baseline_columns, set_columns, control_columns, parameters)
                for trait_index in range(len(trait_names))
            ]
        except np.linalg.LinAlgError:  # The set is within one jackknife block.
            failed_labels.append(label)
        else:
            tables[label] = tables[label].join(pd.concat(estimates, ignore_index=True))
    if len(failed_labels) == len(labels):
        raise ValueError("Too few common SNPs of the panel are in the peaks. Check the chromosomes and the assembly.")
    if failed_labels:
        warn(
            f"Too few common SNPs of the panel are in the peaks of {format_values(failed_labels)}; "
            "their results are NaN."
        )
    return tables


def _fit_with_control(
    design: LdscDesign,
    trait_index: int,
    baseline_columns: list[int],
    set_columns: list[int],
    control_columns: list[int],
    parameters: GenomeParameters,
) -> pd.DataFrame:
    """Return a set's estimates, with the coefficient from a second fit that includes the control annotations."""
    estimates = _fit_annotations(design, trait_index, baseline_columns, set_columns, parameters).copy()
    if not control_columns:
        return estimates
    if design.annotation_sums[set_columns[0]] == design.annotation_sums[control_columns[0]]:  # The set has all peaks.
        return estimates
    coefficient_names = list(estimates.filter(like="coefficient"))
    try:
        conditional_estimates = _fit_annotations(
            design, trait_index, baseline_columns, set_columns + control_columns, parameters
        )
    except np.linalg.LinAlgError:  # The set is nearly collinear with the control.
        estimates[coefficient_names] = np.nan
    else:
        estimates[coefficient_names] = conditional_estimates[coefficient_names].to_numpy()
    return estimates


def _fit_annotations(
    design: LdscDesign,
    trait_index: int,
    baseline_columns: list[int],
    added_columns: list[int],
    parameters: GenomeParameters,
) -> pd.DataFrame:
    """Fit ``added_columns`` jointly with the baseline, and return the estimates of the first as a one-row table."""
    columns = list(baseline_columns)
    added_indices = [_append_unique_column(columns, column, design.overlap) for column in added_columns]
    rows = np.flatnonzero(~np.isnan(design.summary_statistics[trait_index, :, 0]))
    z_scores, sample_sizes = design.summary_statistics[trait_index, rows].T
    annotation_sums = design.annotation_sums[columns]
    fit = fit_ld_score_regression(
        z_scores,
        sample_sizes,
        design.ld_scores,
        rows,
        np.array(columns),
        design.weight_ld_scores[rows],
        annotation_sums,
        parameters,
    )
    overlap = design.overlap[np.ix_(columns, columns)]
    return compute_heritability_enrichment(fit, annotation_sums, overlap, design.n_common_snps).iloc[added_indices[:1]]


def _append_unique_column(columns: list[int], column: int, overlap: np.ndarray) -> int:
    """Append ``column`` unless ``columns`` has an identical annotation, and return that annotation's index in it."""
    for index, existing_column in enumerate(columns):
        if overlap[column, column] == overlap[column, existing_column] == overlap[existing_column, existing_column]:
            return index
    columns.append(column)
    return len(columns) - 1
