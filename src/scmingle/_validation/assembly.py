"""Check that gene annotations and chromosome sizes are on the same assembly as the peaks."""

from os import PathLike

import numpy as np
import pandas as pd

from .._genome.overlap_null import detect_null_site_overlap, detect_null_tile_coverage
from .._runtime.reporting import format_values
from .parse_errors import make_parse_error

ASSEMBLY_ADVICE = "Use files on the same assembly as the peaks, or convert the peaks with pp.liftover."
_REFSEQ_ADVICE = "Those are RefSeq accessions: rename them, or use a file with the naming convention of the peaks."


def validate_assembly(
    peaks: pd.DataFrame, genes: pd.DataFrame, path: str | PathLike[str], counts: np.ndarray | None
) -> None:
    """Raise ``ValueError`` if the peaks are not enriched at transcription start sites.

    Tiles cover the whole genome, so for tiles the enrichment of their ``counts`` is tested instead.
    """
    require_shared_contigs(peaks, genes["chrom"], path)
    if counts is None:
        if message := check_promoter_enrichment(peaks, genes, path):
            raise ValueError(message)
    elif (ratio := detect_null_tile_coverage(peaks, counts, _get_candidate_start_sites(genes))) is not None:
        raise ValueError(
            f"The tiles at the transcription start sites in {path} have {ratio:.1f} times the counts of nearby tiles. "
            "Open chromatin is far more enriched at promoters, so the tiles and the genes are likely on different "
            f"assemblies. {ASSEMBLY_ADVICE}"
        )


def check_promoter_enrichment(peaks: pd.DataFrame, genes: pd.DataFrame, path: str | PathLike[str]) -> str | None:
    """Return an error message if the peaks are neither enriched nor depleted at transcription start sites.

    Open chromatin is enriched there, and a set of distal peaks is depleted.
    """
    overlap_counts = detect_null_site_overlap(peaks, _get_candidate_start_sites(genes))
    if overlap_counts is None:
        return None
    n_observed, n_expected = overlap_counts
    return (
        f"The peaks cover {n_observed} transcription start sites in {path}, and {n_expected} are expected under the "
        "null. Open chromatin is enriched at promoters, so the peaks and the genes are likely on different "
        f"assemblies. {ASSEMBLY_ADVICE}"
    )


def _get_candidate_start_sites(genes: pd.DataFrame) -> pd.DataFrame:
    """Return the transcription start sites in ``start``, or both ends of each gene if no strand is known."""
    sites = genes.assign(start=genes["tss"])
    return pd.concat([sites, genes.assign(start=genes["end"])]) if genes["strand"].isna().all() else sites


def require_shared_contigs(peaks: pd.DataFrame, contigs: pd.Series, path: str | PathLike[str]) -> None:
    if not peaks["chrom"].isin(contigs.unique()).any():
        advice = _REFSEQ_ADVICE if contigs.str.match("NC_").any() else ASSEMBLY_ADVICE
        raise ValueError(
            f"The peaks are on the chromosomes {format_values(peaks['chrom'].unique(), 4)}, and those in {path} are "
            f"{format_values(contigs.unique(), 4)}. {advice}"
        )


def validate_contig_bounds(
    intervals: pd.DataFrame,
    sizes: pd.DataFrame,
    path: str | PathLike[str],
    description: str = "peaks",
    advice: str = ASSEMBLY_ADVICE,
) -> None:
    """Raise ``ValueError`` if an interval starts beyond the end of its chromosome.

    ``sizes`` has the columns ``chrom`` and ``size``, and is indexed by line number in ``path``.
    """
    sizes = sizes.drop_duplicates("chrom")
    size_rows = pd.Index(sizes["chrom"]).get_indexer(intervals["chrom"])
    starts = intervals["start"].to_numpy()
    is_out_of_bounds = (size_rows >= 0) & (starts > sizes["size"].to_numpy()[size_rows])
    if is_out_of_bounds.any():
        farthest_index = np.where(is_out_of_bounds, starts, -1).argmax()
        size_row = size_rows[farthest_index]
        chrom, size = sizes[["chrom", "size"]].iloc[size_row]
        raise make_parse_error(
            path,
            sizes.index[size_row],
            f"chromosome {chrom} ends by {size:,}, but one of the {description} starts at {starts[farthest_index]:,}. "
            f"With {is_out_of_bounds.sum()} out of bounds, the {description} are on another assembly. {advice}",
        )
