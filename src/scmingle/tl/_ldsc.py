from collections.abc import Mapping, Sequence

from .._data.containers import Data
from .._data.peak_sets import UserPeaks, read_peak_sets, stack_by_type
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._genome.intervals import normalize_contig_names
from .._genome.ldsc.design import LdWindow
from .._genome.ldsc.heritability import partition_heritability
from .._io.assembly import read_validated_chrom_sizes
from .._io.ldsc import get_trait_paths, read_sumstats, read_weights
from .._io.panel import PanelPrefixes, read_chromosome, validate_panel
from .._io.text import FilePath
from .._runtime.reporting import track_progress
from .._runtime.threads import get_thread_count

_MAX_FLANK = 10**9


@insert_parameter_docs
def ldsc(
    data: Data,
    sumstats: FilePath | Sequence[FilePath] | Mapping[str, FilePath],
    panel: FilePath,
    *,
    baseline: FilePath | None = None,
    weights: FilePath | None = None,
    frequencies: FilePath | None = None,
    flank: int = 0,
    control: bool = True,
    window_cm: float = 1.0,
    window_kb: float | None = None,
    chrom_sizes: FilePath | None = None,
    peaks: UserPeaks = None,
    key: str = "mingle",
    mod: str | None = None,
    n_jobs: int | None = None,
    key_added: str = "ldsc",
    copy: bool = False,
) -> Data | None:
    """Estimate the proportion of each trait's heritability in each cell type's peaks, by partitioned LDSC.

    Each peak set is fitted separately, jointly with the baseline. As in LDSC, files are specified by the prefix before
    the chromosome number, or with ``@`` as a placeholder for that number. All must be on the peaks' assembly.

    Parameters
    ----------
    {peak_data}
    sumstats
        Summary statistics with the columns ``SNP``, ``Z`` and ``N``: a file, a list of files, or a dict by trait.
    panel
        PLINK files (``.bed``, ``.bim``, ``.fam``) of samples with the same ancestry as the GWAS.
    baseline
        The baseline model (``.annot``, ``.l2.ldscore``, ``.l2.M_5_50``), computed from the same panel. Without it, the
        only other annotation is that of all SNPs, and the estimates are confounded by annotations near the peaks.
    weights
        LD scores for the regression weights (``.l2.ldscore``). By default they are computed over the regression SNPs,
        which then exclude the MHC, as LDSC's distributed weights do.
    frequencies
        Allele frequencies (``.frq``); by default those of the panel.
    flank
        If positive, the model also includes the peaks extended by this number of bases, so that the heritability of
        flanking regions is not attributed to the peaks.
    control
        Test each set's coefficient conditional on an annotation of all the data's peaks, as in LDSC's cell-type
        analysis. Otherwise any large peak set is significant for a trait that is enriched in open chromatin overall.
    window_cm, window_kb
        The radius of the LD window. ``window_kb`` overrides ``window_cm``, for a panel without a genetic map.
    chrom_sizes
        A ``chrom.sizes`` file of the panel's assembly, used to validate the peaks. A genome-wide panel needs none.
    {peaks}
    {peak_set_key}
    {peak_mod}
    {n_jobs}
    {key_added}
    {copy}

    Returns
    -------
    anndata.AnnData or mudata.MuData or None
        ``uns["ldsc"]`` holds ``params`` and a table; see :func:`scmingle.get.ldsc`.

    Examples
    --------
    >>> import scmingle as sm
    >>> traits = {"lupus": "lupus.sumstats.gz", "height": "height.sumstats.gz"}
    >>> sm.tl.ldsc(query, traits, "plink/1000G.EUR.QC.", baseline="baseline/baseline.")  # doctest: +SKIP
    """
    window = LdWindow("cm", window_cm) if window_kb is None else LdWindow("bp", 1000 * window_kb)
    window_name, window_value = ("window_cm", window_cm) if window_kb is None else ("window_kb", window_kb)
    if not window.radius > 0:
        raise ValueError(f"{window_name} must be positive; got {window_value!r}.")
    if not 0 <= flank < _MAX_FLANK:
        raise ValueError(f"flank must be at least 0 and below {_MAX_FLANK:,} bases; got {flank!r}.")
    get_thread_count(n_jobs)  # Validates n_jobs before any file is read.
    target, peak_sets = read_peak_sets(data, mod, key, peaks, copy=copy)
    regions = normalize_contig_names(peak_sets.peaks)
    if chrom_sizes is not None:
        read_validated_chrom_sizes(chrom_sizes, regions)
    prefixes = PanelPrefixes(panel, baseline, frequencies)
    chromosome_names = validate_panel(prefixes, regions)
    traits = {name: read_sumstats(path) for name, path in get_trait_paths(sumstats).items()}
    weight_ld_scores = None if weights is None else read_weights(weights)

    chromosomes = (
        read_chromosome(prefixes, name, needs_map=window_kb is None)
        for name in track_progress(chromosome_names, "LD scores")
    )
    tables = partition_heritability(
        chromosomes,
        regions,
        peak_sets.members,
        traits,
        weight_ld_scores=weight_ld_scores,
        window=window,
        flank=flank,
        use_control=control,
        n_jobs=n_jobs,
    )
    files = {**prefixes._asdict(), "weights": weights}
    params = {"key": key, **files, "flank": flank, "control": control, window_name: window_value}
    return write_result(target, key_added, "tl.ldsc", params, {"table": stack_by_type(tables)}, fit=peak_sets.source)
