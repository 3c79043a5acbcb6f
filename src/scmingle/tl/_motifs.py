from itertools import compress

import numpy as np
import pandas as pd

from .._data.containers import Data
from .._data.peak_sets import OTHER_PEAKS, UserPeaks, count_open_cells, read_peak_sets, stack_by_type
from .._data.results import write_result
from .._docs import insert_parameter_docs
from .._genome.intervals import get_widths, is_tiled, normalize_contig_names
from .._genome.motifs.composition import detect_null_cpg_enrichment, select_cpg_controls
from .._genome.motifs.enrichment import compute_motif_enrichment, has_sufficient_sequence, select_peaks_to_scan
from .._genome.motifs.scanning import scan_motifs
from .._io.extras import import_extra
from .._io.fasta import read_sequences
from .._io.motif_files import read_motifs
from .._io.text import FilePath
from .._runtime.reporting import warn
from .._runtime.threads import get_thread_count
from .._validation.assembly import ASSEMBLY_ADVICE

_MAX_SCANNED_BASES = 1_000_000_000
_EXCLUDED_FRACTION_WARNING_THRESHOLD = 0.05


@insert_parameter_docs
def motifs(
    data: Data,
    motifs: FilePath,
    genome: FilePath,
    *,
    max_p: float = 1e-4,
    peaks: UserPeaks = None,
    key: str = "mingle",
    mod: str | None = None,
    layer: str | None = None,
    key_added: str = "motifs",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Data | None:
    """Find the transcription factor motifs that are enriched in each cell type's specific peaks.

    The proportion of a set's peaks that contain a motif is compared with that of the data's other peaks of similar GC
    content and width. Requires the ``motifs`` extra.

    Parameters
    ----------
    {peak_data}
    motifs
        A motif file in JASPAR or MEME format.
    genome
        A FASTA file of the peaks' assembly, optionally gzipped. Peaks on chromosomes that it lacks are excluded.
    max_p
        The p-value threshold of a motif match, as in FIMO. If a motif is too short to attain it, a perfect match is
        accepted.
    {peaks}
    {peak_set_key}
    {peak_mod}
    layer
        The layer that holds the counts by which nearly inaccessible peaks are excluded from a background of more than
        100,000 peaks; by default the one from which the specific peaks were computed, or ``X``.
    {key_added}
    {copy}
    rng
        A seed or a :class:`numpy.random.Generator`, used to subsample a larger background to 100,000 peaks.
    {n_jobs}

    Returns
    -------
    anndata.AnnData or mudata.MuData or None
        ``uns["motifs"]`` holds ``params`` and a table; see :func:`scmingle.get.motifs`.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.tl.motifs(query, "JASPAR2024_CORE_vertebrates.jaspar", "hg38.fa.gz")  # doctest: +SKIP
    """
    if not 0 < max_p <= 1e-3:
        raise ValueError(f"max_p must be above 0 and at most 0.001; got {max_p!r}.")
    get_thread_count(n_jobs)  # Validates n_jobs before any file is read.
    target, peak_sets = read_peak_sets(data, mod, key, peaks, copy=copy)
    foreground_sets = {label: rows for label, rows in peak_sets.members.items() if label != OTHER_PEAKS}
    motif_records = read_motifs(motifs)
    fimo = import_extra("memelite", "motifs").fimo

    scanned_rows = select_peaks_to_scan(
        np.concatenate(list(foreground_sets.values())),
        peak_sets.members.get(OTHER_PEAKS, np.arange(0)),
        lambda: count_open_cells(target, peak_sets, layer, None),
        np.random.default_rng(rng),
    )
    regions = normalize_contig_names(peak_sets.peaks).iloc[scanned_rows]
    sequences = _read_validated_sequences(genome, regions, is_open_chromatin=peak_sets.source is not None)

    has_sequence = has_sufficient_sequence(sequences, get_widths(regions))
    scanned_rows = scanned_rows[has_sequence]
    sequences = list(compress(sequences, has_sequence))
    indices_by_label = {label: np.flatnonzero(np.isin(scanned_rows, rows)) for label, rows in foreground_sets.items()}
    indices_by_label = {label: indices for label, indices in indices_by_label.items() if len(indices)}
    if not indices_by_label:
        raise ValueError(f"No peak of any set has a sequence in {genome}: it lacks their chromosomes, or has only N.")
    if (excluded_fraction := 1 - has_sequence.mean()) > _EXCLUDED_FRACTION_WARNING_THRESHOLD:
        warn(
            f"{excluded_fraction:.0%} of the peaks are on chromosomes that {genome} lacks, or in its gaps, "
            "and are excluded."
        )

    matches = scan_motifs(fimo, [motif.probabilities for motif in motif_records], sequences, max_p, n_jobs)
    motif_table = pd.DataFrame(
        {"motif": [motif.name for motif in motif_records], "motif_id": [motif.identifier for motif in motif_records]}
    )
    tables = {
        label: motif_table.join(table, how="right")
        for label, table in compute_motif_enrichment(matches, sequences, indices_by_label).items()
    }
    params = {"key": key, "motifs": motifs, "genome": genome, "max_p": max_p, "rng": rng}
    return write_result(target, key_added, "tl.motifs", params, {"table": stack_by_type(tables)}, fit=peak_sets.source)


def _read_validated_sequences(genome: FilePath, peaks: pd.DataFrame, *, is_open_chromatin: bool) -> list[str]:
    """Read the peaks' sequences, and test their CpG enrichment for an assembly mismatch.

    Custom peak sets need not be open chromatin, so for them a failed test is a warning instead of a ``ValueError``.
    """
    if (n_bases := get_widths(peaks).sum()) > _MAX_SCANNED_BASES:
        raise ValueError(
            f"The peaks contain {n_bases:,} bases; the scan is limited to {_MAX_SCANNED_BASES:,}. Use narrower peaks."
        )
    sampled_rows, control_regions = select_cpg_controls(peaks)
    sequences, control_sequences = read_sequences(genome, peaks, control_regions)
    cpg_ratio = detect_null_cpg_enrichment(sequences[sampled_rows], control_sequences)
    if cpg_ratio is not None and not is_tiled(peaks):
        message = (
            f"In {genome}, the peaks have {cpg_ratio:.2f} times the CpG rate of nearby regions. The ratio is much "
            f"higher for open chromatin, so the peaks and genome are likely on different assemblies. {ASSEMBLY_ADVICE}"
        )
        if is_open_chromatin:
            raise ValueError(f"{message} If the assembly is correct, pass peaks=scmingle.get.specific_peaks(data).")
        warn(message)
    return sequences
