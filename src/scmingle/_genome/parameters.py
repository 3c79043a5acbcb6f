"""The published and hand-set values of the genome tools."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GenomeParameters:
    """The values that the public functions do not expose as options. Distances are in base pairs."""

    # Gene names and gene activity

    min_matched_gene_fraction: float = 0.05
    """A gene list must match more than this fraction of itself or of the annotation, whichever is shorter.

    Origin: set by hand.
    """
    reference_decay: float = 30_000
    """The decay length of peak-to-gene weights for an RNA reference.

    Summed over thousands of genes, the signal of distal enhancers outweighs the noise of incorrect links.
    Origin: set by hand.
    """
    marker_decay: float = 10_000
    """The decay length of peak-to-gene weights for marker genes. A short gene list needs more precise links.

    Origin: set by hand.
    """
    max_decay_lengths: float = 3
    """The distance from a gene, in decay lengths, at which weights are truncated to zero.

    Origin: derived; beyond it a weight is below ``exp(-3) < 0.05``.
    """
    downstream_decay_factor: float = 3
    """The multiplier of the downstream decay length, which approximates the gene body if only the TSS is known.

    Origin: set by hand.
    """

    # Liftover and peak unification

    min_match_within_species: float = 0.95
    """The default minimum fraction of aligned bases between two assemblies of one species.

    Origin: published, the default ``minMatch`` of UCSC liftOver.
    """
    min_match_between_species: float = 0.1
    """The default minimum fraction of aligned bases between two species.

    Origin: set by hand. Of 2,002 hg19 peaks, 77% map to mm9 at 0.1 and 11% at 0.95 (docs/benchmarks/genome.md).
    """
    min_long_block_size: int = 2000
    """A chain file is within one species if most aligned bases are in blocks of at least this size.

    Origin: set by hand.
    """
    max_median_merge_size: int = 10
    """Features are treated as tiles if the median feature is merged in a larger group than this.

    Origin: set by hand.
    """

    # Overlap tests against shifted intervals

    min_null_shift: int = 50_000
    """The lower bound of the unit by which intervals are shifted under the null. Origin: set by hand."""
    null_shift_per_width: float = 20
    """The shift unit as a multiple of the median interval width, if that exceeds the bound. Origin: set by hand."""
    site_null_shifts: tuple[float, ...] = (-1, -0.6, -0.4, 0.4, 0.6, 1)
    """The shifts, in shift units, over which the null overlap of sites is averaged. Origin: set by hand."""
    site_margin: int = 250
    """A site overlaps a peak if it is within this distance of it. Origin: set by hand."""
    site_flank_distance: int = 2000
    """The distance from a site to the flanks against which depletion is also tested.

    Origin: the offset from transcription start sites with the most peaks, in two blood sets without promoter peaks.
    """
    min_null_overlap_count: int = 30
    """The minimum number of overlaps under the null for a test to have power. Origin: set by hand."""
    max_null_overlap_fraction: float = 0.2
    """The test is skipped if more of the sites overlap under the null, as they do with tiles. Origin: set by hand."""
    max_median_peak_width: int = 3000
    """The site overlap test is skipped for wider peaks. Origin: set by hand."""
    max_median_tile_width: int = 10_000
    """The tile coverage test is skipped for wider tiles. Origin: set by hand."""
    min_null_ratio: float = 0.7
    """An observed-to-null overlap ratio below this is depletion, as for distal peaks. Origin: set by hand."""
    max_null_ratio: float = 2.0
    """An observed-to-null overlap ratio above this is enrichment. Origin: set by hand."""

    # GREAT

    great_max_q_value: float = 0.05
    """The false discovery rate of a significant term. Origin: published, the GREAT server's default view."""
    great_min_fold: float = 2.0
    """The minimum fold enrichment of a significant term against the whole genome.

    Origin: published, the GREAT server's default view.
    """

    # LDSC

    min_minor_allele_frequency: float = 0.05
    """SNPs above this minor allele frequency are common. Origin: published, LDSC's ``.l2.M_5_50`` files."""
    mhc_region: tuple[str, int, int] = ("6", 25_000_000, 34_000_000)
    """The contig, start and end of the human MHC, which is excluded unless regression weights are supplied.

    Origin: set by hand, to cover the region that LDSC's distributed weights exclude.
    """
    ld_window_chunk_size: int = 50
    """LD windows are rounded outward to multiples of this number of SNPs.

    Origin: published, the default ``--chunk-size`` of LDSC.
    """
    n_jackknife_blocks: int = 200
    """The number of blocks of consecutive SNPs in the jackknife. Origin: published, LDSC's default."""
    min_chi2_limit: float = 80
    """The lower bound of the chi-square limit at which a SNP is an outlier. Origin: published, LDSC's default."""
    chi2_limit_per_sample: float = 0.001
    """The chi-square limit per GWAS sample, if that exceeds the bound. Origin: published, LDSC's default."""
    min_reliable_snp_count: int = 200_000
    """A regression on fewer SNPs issues a warning. Origin: published, the threshold of LDSC's warning."""

    # SNPsea

    max_gene_count_bin: int = 10
    """Loci with at least this number of genes are in one bin of the null. Origin: published, SNPsea."""
    min_null_exceedances: int = 25
    """Sampling stops once this number of null sets score at least as high as the observed set, in every tissue.

    Origin: published, the default ``--min-observations`` of SNPsea.
    """
    min_null_draws: int = 1000
    """The number of null sets before which sampling does not stop early. Origin: set by hand."""
    accessibility_bins_per_doubling: int = 3
    """The number of strata per doubling of the number of cells in which a peak is accessible. Origin: set by hand."""
    n_centering_peaks: int = 50_000
    """The number of random peaks from which the mean locus score of each bin is estimated. Origin: set by hand."""

    # Motifs

    max_background_peaks: int = 100_000
    """A larger background is subsampled to this number of peaks before the scan. Origin: set by hand."""
    min_accessibility_quantile: float = 0.05
    """A subsampled background excludes peaks below this quantile of the tested peaks' accessibility.

    Origin: set by hand.
    """
    min_called_base_fraction: float = 0.9
    """A peak is scanned if more than this fraction of its bases are A, C, G or T. Origin: set by hand."""
    gc_bin_width: float = 0.03
    """The maximum difference in GC fraction within a stratum. Origin: set by hand."""
    width_bin_ratio: float = 1.3
    """The maximum ratio of peak widths within a stratum. Origin: set by hand."""
    peaks_per_stratum: int = 50
    """Strata with at least twice this number of peaks are split at the median. Origin: set by hand."""
    cpg_control_shift: int = 20_000
    """The distance from a peak to the control region to which its CpG rate is compared. Origin: set by hand."""
    min_cpg_enrichment: float = 1.25
    """The minimum ratio of the CpG rates of peaks and control regions on the correct assembly.

    Origin: set by hand, below the ratio of 1.5 to 4 in open chromatin.
    """
    max_cpg_observed_to_expected: float = 0.5
    """A genome is CpG-depleted if its CpG rate is below this fraction of the rate expected from its GC content.

    Origin: set by hand, above the ratio of about 0.25 in mammals.
    """
    min_cpg_test_peaks: int = 100
    """The CpG test is skipped for fewer peaks. Origin: set by hand."""


DEFAULT_GENOME_PARAMETERS = GenomeParameters()
