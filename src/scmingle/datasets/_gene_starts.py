from pathlib import Path
from typing import Literal

from ._download import TSS_FILES, CacheDir, fetch_files

_UCSC_ASSEMBLY_NAMES = {"grch38": "hg38", "grch37": "hg19", "grcm38": "mm10", "ncbim37": "mm9"}


def gene_starts(assembly: Literal["hg38", "hg19", "mm10", "mm9"], *, cache_dir: CacheDir = None) -> Path:
    """Download a table of transcription start sites (0.3 MB), to pass as ``genes``.

    These are the Ensembl genes of GREAT 4 (McLean et al. 2010, Nat Biotechnol 28:495), as distributed by rGREAT.

    Parameters
    ----------
    assembly
        The genome assembly of the peaks. ``"GRCh38"``, ``"GRCh37"``, ``"GRCm38"`` and ``"NCBIM37"`` are aliases.
    cache_dir
        The directory for downloaded files; by default ``$SCMINGLE_CACHE``, or else the user's cache directory.

    Returns
    -------
    pathlib.Path
        The path of the cached file.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.tl.annotate(atac, rna, "cell_type", genes=sm.datasets.gene_starts("hg38"))  # doctest: +SKIP
    """
    lowercase_name = str(assembly).lower()
    ucsc_name = _UCSC_ASSEMBLY_NAMES.get(lowercase_name, lowercase_name)
    if ucsc_name not in TSS_FILES:
        raise ValueError(f"assembly must be one of {', '.join(TSS_FILES)}. For {assembly!r}, pass its GTF as genes.")
    (path,) = fetch_files(f"gene_starts_{ucsc_name}", cache_dir).values()
    return path
