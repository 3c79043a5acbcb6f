"""Build the regression inputs for several traits and peak sets, one chromosome at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..intervals import find_overlaps
from ..parameters import GenomeParameters
from .scores import Genotypes, compute_ld_scores, compute_window_starts

# The precision of LDSC's files. Rounding to it reproduces LDSC's results to all printed digits.
_LD_SCORE_DECIMALS = 3


class Baseline(NamedTuple):
    """One chromosome of a baseline model."""

    scores: pd.DataFrame
    """The LD scores, indexed by SNP name, with one column per annotation."""
    sums: np.ndarray
    """Each annotation's sum over the common SNPs."""
    annotations: Iterable[tuple[slice, np.ndarray]]
    """Batches of panel rows and their (n_rows, n_annotations) annotation values."""


class Chromosome(NamedTuple):
    """The panel's data for one chromosome, or for all of them if the panel is a single file."""

    snps: pd.DataFrame
    """The normalized ``chrom``, the name ``snp``, the genetic position ``cm`` and the 1-based position ``bp``."""
    genotypes: Genotypes
    frequencies: np.ndarray | None
    """The allele frequencies that define common SNPs; if ``None``, they are computed from the genotypes."""
    baseline: Baseline | None


class LdWindow(NamedTuple):
    """The radius of the LD window, in the unit of a position column of ``Chromosome.snps``."""

    column: str
    radius: float


@dataclass(frozen=True)
class LdscDesign:
    """The data of the regression SNPs. The baseline's annotations precede those of the peak sets."""

    ld_scores: np.ndarray
    """Shape (n_snps, n_annotations)."""
    weight_ld_scores: np.ndarray
    """Shape (n_snps,): the LD scores for the regression weights."""
    summary_statistics: np.ndarray
    """Shape (n_traits, n_snps, 2): the z-score and the sample size, or NaN if the trait lacks the SNP."""
    annotation_sums: np.ndarray
    """Shape (n_annotations,): the column sums of the annotation matrix ``A`` of the common SNPs."""
    overlap: np.ndarray
    """Shape (n_annotations, n_annotations): ``A.T @ A``."""
    n_common_snps: int


def concatenate_designs(designs: list[LdscDesign]) -> LdscDesign:
    """Combine the designs of several chromosomes."""
    return LdscDesign(
        ld_scores=np.concatenate([design.ld_scores for design in designs]),
        weight_ld_scores=np.concatenate([design.weight_ld_scores for design in designs]),
        summary_statistics=np.concatenate([design.summary_statistics for design in designs], axis=1),
        annotation_sums=np.sum([design.annotation_sums for design in designs], axis=0),
        overlap=np.sum([design.overlap for design in designs], axis=0),
        n_common_snps=sum(design.n_common_snps for design in designs),
    )


def build_chromosome_design(
    chromosome: Chromosome,
    window: LdWindow,
    interval_sets: list[pd.DataFrame],
    traits: Mapping[str, pd.DataFrame],
    weight_ld_scores: pd.Series | None,
    n_jobs: int | None,
    parameters: GenomeParameters,
) -> LdscDesign:
    """Create one binary annotation per interval set, and compute its LD scores at the regression SNPs."""
    snps, genotypes, frequencies, baseline = chromosome
    panel_frequencies = genotypes.compute_allele_frequencies()
    is_polymorphic = (panel_frequencies > 0) & (panel_frequencies < 1)
    if frequencies is None:
        frequencies = panel_frequencies
    min_frequency = parameters.min_minor_allele_frequency
    is_common = (frequencies > min_frequency) & (frequencies < 1 - min_frequency)

    snp_names = pd.Index(snps["snp"], dtype=object)
    snp_intervals = pd.DataFrame({"chrom": snps["chrom"], "start": snps["bp"] - 1, "end": snps["bp"]})
    is_eligible = is_polymorphic & ~snp_names.duplicated()
    if weight_ld_scores is None:
        mhc_interval = pd.DataFrame([parameters.mhc_region], columns=["chrom", "start", "end"])
        is_eligible &= ~_is_in_intervals(snp_intervals, mhc_interval)
    else:
        is_eligible &= weight_ld_scores.reindex(snp_names).notna().to_numpy()

    indicators = [_is_in_intervals(snp_intervals, intervals) for intervals in interval_sets]
    if baseline is None:
        # The annotation of all SNPs replaces the baseline, and its LD scores are computed with those of the sets.
        indicators.insert(0, np.ones(len(snps), bool))
        empty_annotations = [(slice(None), np.empty((len(snps), 0)))]
        baseline = Baseline(pd.DataFrame(index=snp_names[is_eligible]), np.empty(0), empty_annotations)
    annotations = np.column_stack(indicators)
    annotation_sums, overlap = _compute_sums_and_overlap(baseline, annotations, is_common)

    summary_statistics = np.stack([trait.reindex(snp_names).to_numpy() for trait in traits.values()])
    is_in_any_trait = ~np.isnan(summary_statistics[..., 0]).all(axis=0)
    is_regression_snp = is_eligible & snp_names.isin(baseline.scores.index) & is_in_any_trait
    regression_names = snp_names[is_regression_snp]
    if weight_ld_scores is None:
        # A SNP's weight decreases with its LD to the other regression SNPs, which one more annotation measures.
        annotations = np.column_stack([annotations, is_regression_snp])

    polymorphic_rows = np.flatnonzero(is_polymorphic)
    window_starts = compute_window_starts(
        snps["chrom"].to_numpy()[polymorphic_rows],
        snps[window.column].to_numpy()[polymorphic_rows],
        window.radius,
        parameters.ld_window_chunk_size,
    )
    target_rows = np.flatnonzero(is_regression_snp[polymorphic_rows])
    ld_scores = compute_ld_scores(
        genotypes, polymorphic_rows, window_starts, annotations[polymorphic_rows], target_rows, n_jobs
    ).round(_LD_SCORE_DECIMALS)
    baseline_ld_scores = baseline.scores.loc[regression_names].to_numpy()
    return LdscDesign(
        ld_scores=np.hstack([baseline_ld_scores, ld_scores[:, : len(indicators)]], dtype=np.float32),
        weight_ld_scores=(
            ld_scores[:, -1].copy()
            if weight_ld_scores is None
            else weight_ld_scores.reindex(regression_names).to_numpy(np.float64)
        ),
        summary_statistics=summary_statistics[:, is_regression_snp],
        annotation_sums=annotation_sums,
        overlap=overlap,
        n_common_snps=int(is_common.sum()),
    )


def _is_in_intervals(points: pd.DataFrame, intervals: pd.DataFrame) -> np.ndarray:
    is_inside = np.zeros(len(points), bool)
    is_inside[find_overlaps(points, intervals)[0]] = True
    return is_inside


def _compute_sums_and_overlap(
    baseline: Baseline, set_annotations: np.ndarray, is_common: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column sums of ``A = [baseline annotations, set_annotations][is_common]``, and ``A.T @ A``."""
    annotation_sums = np.concatenate([baseline.sums, set_annotations[is_common].sum(axis=0, dtype=np.float64)])
    blocks = (
        np.hstack([baseline_block[is_common[rows]], set_annotations[rows][is_common[rows]]])
        for rows, baseline_block in baseline.annotations
    )
    return annotation_sums, np.asarray(sum(block.T @ block for block in blocks))
