"""Read gene annotations and chromosome sizes, and validate them against the peaks.

The contig names of the peaks and of the returned tables are normalized.
"""

import pandas as pd

from .._genome.intervals import normalize_contig_names
from .._runtime.reporting import warn
from .._validation.assembly import check_promoter_enrichment, require_shared_contigs, validate_contig_bounds
from .bed import read_chrom_sizes
from .genes import read_genes
from .text import FilePath


def read_validated_chrom_sizes(path: FilePath, peaks: pd.DataFrame) -> pd.DataFrame:
    """Read chromosome sizes, and raise ``ValueError`` if a peak starts beyond the end of its chromosome."""
    sizes = normalize_contig_names(read_chrom_sizes(path))
    require_shared_contigs(peaks, sizes["chrom"], path)
    validate_contig_bounds(peaks, sizes, path)
    return sizes.drop_duplicates("chrom")


def read_validated_genes(
    path: FilePath, peaks: pd.DataFrame, chrom_sizes: FilePath | None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Read genes on the assembly of the peaks, and the chromosome sizes unless ``chrom_sizes`` is ``None``."""
    genes = normalize_contig_names(read_genes(path))
    require_shared_contigs(peaks, genes["chrom"], path)
    mismatch_message = check_promoter_enrichment(peaks, genes, path)
    if chrom_sizes is None:
        if mismatch_message:
            raise ValueError(f"{mismatch_message} If the assembly is correct, confirm it by passing chrom_sizes.")
        return genes, None
    sizes = read_validated_chrom_sizes(chrom_sizes, peaks)
    validate_contig_bounds(genes, sizes, chrom_sizes, f"genes in {path}")
    if mismatch_message:
        warn(mismatch_message)
    return genes, sizes.set_index("chrom")["size"]
