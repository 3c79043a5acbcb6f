"""Read an LD reference panel and its baseline model, one chromosome at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._genome.intervals import normalize_contig_names
from .._genome.ldsc.design import Baseline, Chromosome
from .._genome.ldsc.scores import Genotypes
from .._runtime.reporting import logger
from .._validation.assembly import validate_contig_bounds
from .extras import import_extra
from .ldsc import (
    AUTOSOMES,
    count_lines,
    find_chromosomes,
    get_chromosome_path,
    read_annotation_sums,
    read_annotations,
    read_bim,
    read_frequencies,
    read_last_snp,
    read_ld_scores,
    require_files,
)
from .text import FilePath

_MIN_AUTOSOME_LENGTH = 30_000_000
_MAX_BASES_AFTER_LAST_SNP = 500_000
_MIN_SAMPLES = 3
_BED_HEADER_BYTES = 3
_GENOTYPES_PER_BYTE = 4


class PanelPrefixes(NamedTuple):
    """The path prefixes of LDSC's files."""

    panel: FilePath
    baseline: FilePath | None
    frequencies: FilePath | None


def validate_panel(prefixes: PanelPrefixes, regions: pd.DataFrame) -> list[str]:
    """Return the chromosomes of the panel, after checking that all files exist and ``regions`` are within bounds."""
    chromosomes = find_chromosomes(prefixes.panel, ".bim")
    logger.info("The panel has the chromosomes %s.", ", ".join(chromosomes) or "of one file")
    require_files(prefixes.panel, chromosomes, ".bed", ".fam")
    if prefixes.baseline is not None:
        require_files(prefixes.baseline, chromosomes, ".annot", ".l2.ldscore", ".l2.M_5_50")
    if prefixes.frequencies is not None:
        require_files(prefixes.frequencies, chromosomes, ".frq")
    if chromosomes == AUTOSOMES:
        # The last SNP approximates the length of a chromosome only in a genome-wide panel.
        paths = [get_chromosome_path(prefixes.panel, chromosome, ".bim") for chromosome in chromosomes]
        last_snps = [normalize_contig_names(read_last_snp(path)) for path in paths]
        if all(snp["bp"].item() > _MIN_AUTOSOME_LENGTH for snp in last_snps):
            for path, snp in zip(paths, last_snps, strict=True):
                validate_contig_bounds(regions, snp.assign(size=snp["bp"] + _MAX_BASES_AFTER_LAST_SNP), path)
    return chromosomes


def read_chromosome(prefixes: PanelPrefixes, chromosome: str, *, needs_map: bool) -> Chromosome:
    bim_path = get_chromosome_path(prefixes.panel, chromosome, ".bim")
    snps = normalize_contig_names(read_bim(bim_path))
    if needs_map and snps["cm"].nunique() == 1:
        raise ValueError(f"{bim_path} has no genetic map in its third column. Pass window_kb=1000 instead.")
    genotypes = open_genotypes(prefixes.panel, chromosome, len(snps))
    frequencies = None
    if prefixes.frequencies is not None:
        frequencies = read_frequencies(get_chromosome_path(prefixes.frequencies, chromosome, ".frq"), snps)
    baseline = None if prefixes.baseline is None else _read_baseline(prefixes.baseline, chromosome, snps)
    return Chromosome(snps, genotypes, frequencies, baseline)


def open_genotypes(panel: FilePath, chromosome: str, n_snps: int) -> Genotypes:
    path = get_chromosome_path(panel, chromosome, ".bed")
    n_samples = count_lines(get_chromosome_path(panel, chromosome, ".fam"))
    expected_size = _BED_HEADER_BYTES + n_snps * math.ceil(n_samples / _GENOTYPES_PER_BYTE)
    if path.stat().st_size != expected_size or n_samples < _MIN_SAMPLES:
        raise ValueError(
            f"{path} must contain the {n_snps} SNPs and {n_samples} samples of its .bim and .fam files, "
            f"and at least {_MIN_SAMPLES} samples."
        )
    bed = import_extra("bed_reader", "genome").open_bed(path, n_samples, n_snps, num_threads=1)
    return Genotypes(lambda snps: bed.read(np.s_[:, snps], dtype="float32", order="F").T, n_samples, n_snps)


def _read_baseline(prefix: FilePath, chromosome: str, snps: pd.DataFrame) -> Baseline:
    scores = read_ld_scores(get_chromosome_path(prefix, chromosome, ".l2.ldscore"))
    sums = read_annotation_sums(get_chromosome_path(prefix, chromosome, ".l2.M_5_50"))

    def iterate_annotations() -> Iterator[tuple[slice, np.ndarray]]:
        for rows, values in read_annotations(get_chromosome_path(prefix, chromosome, ".annot"), snps):
            if not values.shape[1] == len(sums) == scores.shape[1]:
                raise ValueError(
                    f"The files {get_chromosome_path(prefix, chromosome, '.*')} differ in their number of annotations: "
                    f"{values.shape[1]} in .annot, {scores.shape[1]} in .l2.ldscore and {len(sums)} in .l2.M_5_50."
                )
            yield rows, values

    return Baseline(scores, sums, iterate_annotations())
