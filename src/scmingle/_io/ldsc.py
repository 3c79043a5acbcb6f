"""Find and read the files of LDSC and PLINK."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path

import numpy as np
import pandas as pd

from .._runtime.reporting import format_values
from .._validation.parse_errors import make_parse_error
from .headers import normalize_header
from .tables import TableLayout, detect_layout, read_batches, read_columns, validate_rows
from .text import FilePath, open_text

AUTOSOMES = [str(index) for index in range(1, 23)]
_SNP_HEADERS = {"chr", "bp", "snp", "cm", "maf"}


def get_chromosome_path(prefix: FilePath, chromosome: str, suffix: str) -> Path:
    """Return the path of a plain or gzipped file. ``chromosome`` replaces ``@`` in the name, or follows ``prefix``."""
    prefix = fspath(prefix)
    name = Path(prefix).name
    stem = prefix[: -len(name)] + name.replace("@", chromosome) if "@" in name else prefix + chromosome
    plain_path = Path(stem + suffix).expanduser()
    gzip_path = Path(f"{plain_path}.gz")
    return gzip_path if gzip_path.exists() and not plain_path.exists() else plain_path


def find_chromosomes(prefix: FilePath, suffix: str) -> list[str]:
    """Return the chromosomes that have a file, or ``[""]`` if one file holds all of them."""
    if get_chromosome_path(prefix, "", suffix).exists():
        return [""]
    chromosomes = [chromosome for chromosome in AUTOSOMES if get_chromosome_path(prefix, chromosome, suffix).exists()]
    if not chromosomes:
        raise FileNotFoundError(
            f"There is no {get_chromosome_path(prefix, '1', suffix)}, nor such a file for another chromosome. "
            "As for LDSC, pass the prefix before the chromosome number, such as 'plink/1000G.EUR.QC.'."
        )
    return chromosomes


def require_files(prefix: FilePath, chromosomes: list[str], *suffixes: str) -> None:
    for path in (get_chromosome_path(prefix, chromosome, suffix) for chromosome in chromosomes for suffix in suffixes):
        if not path.exists():
            raise FileNotFoundError(f"There is no {path}; such a file is required for each chromosome of the panel.")


def read_bim(path: Path) -> pd.DataFrame:
    """Read ``chrom``, ``snp``, ``cm`` and the 1-based ``bp`` of each SNP."""
    columns = {"chrom": (0, str), "snp": (1, str), "cm": (2, float), "bp": (3, int)}
    snps = read_columns(detect_layout(path, min_fields=6, has_header=False), columns)
    is_same_chrom = snps["chrom"] == snps["chrom"].shift()
    is_unsorted = (is_same_chrom & (snps["bp"].diff() < 0)) | (~is_same_chrom & snps["chrom"].duplicated())
    validate_rows(path, is_unsorted, "SNPs must be sorted by chromosome and position.")
    return snps


def read_last_snp(path: Path) -> pd.DataFrame:
    """Read ``chrom`` and ``bp`` from the last line of a ``.bim`` file."""
    batches = read_batches(detect_layout(path, min_fields=6, has_header=False), {"chrom": (0, str), "bp": (3, int)})
    return deque(batches, maxlen=1)[0].iloc[-1:]


def count_lines(path: Path) -> int:
    with open_text(path) as handle:
        return sum(1 for line in handle if line.strip())


def read_sumstats(path: FilePath) -> pd.DataFrame:
    """Read ``z`` and ``n``, indexed by SNP. Rows with a missing value and later rows of the same SNP are dropped."""
    layout = detect_layout(path, min_fields=3, has_header=True)
    advice = "Summary statistics need the columns SNP, Z and N, as LDSC's munge_sumstats writes them."
    columns = {
        "SNP": (layout.require_column("SNP", "rsid", advice=advice), str),
        "Z": (layout.require_column("Z", "zscore", advice=advice), float),
        "N": (layout.require_column("N", advice=advice), float),
    }
    table = read_columns(layout, columns, nullable=["Z", "N"]).dropna()
    validate_rows(path, np.isinf(table["Z"]), "Z is infinite.")
    validate_rows(path, ~table["N"].between(1, 1e12), "N must be a sample size between 1 and 1e12.")
    if table["N"].max() < 1000:
        validate_rows(path, table["N"] % 1 > 0, "N appears to have a point as its thousands separator; remove it.")
    return table.drop_duplicates("SNP").set_index("SNP").rename(columns=str.lower)


def _find_annotation_columns(layout: TableLayout) -> dict[str, tuple[int, type]]:
    return {
        f"{name} (column {index + 1})": (index, float)
        for index, name in enumerate(layout.fields)
        if normalize_header(name) not in _SNP_HEADERS
    }


def read_ld_scores(path: Path) -> pd.DataFrame:
    """Read a column of LD scores for each annotation, indexed by SNP."""
    layout = detect_layout(path, min_fields=2, has_header=True)
    annotation_columns = _find_annotation_columns(layout)
    batches = read_batches(layout, {"SNP": (layout.require_column("SNP"), str)} | annotation_columns)
    empty_table = pd.DataFrame(columns=list(annotation_columns), dtype=np.float32)
    scores = pd.concat([empty_table, *(batch.set_index("SNP").astype(np.float32) for batch in batches)])
    return scores[~scores.index.duplicated()]


def read_annotations(path: Path, snps: pd.DataFrame) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the rows in ``snps`` and the values of each batch of an ``.annot`` file, which must match ``snps``."""
    layout = detect_layout(path, min_fields=1, has_header=True)
    annotation_columns = _find_annotation_columns(layout)
    position_index = layout.find_column("BP")
    position_column = {} if position_index is None else {"BP": (position_index, int)}
    rows = slice(0, 0)
    for batch in read_batches(layout, annotation_columns | position_column):
        rows = slice(rows.stop, rows.stop + len(batch))
        if rows.stop > len(snps):
            break
        if position_column:
            message = "the panel has another SNP here. The baseline must come from this panel, on the same assembly."
            validate_rows(path, batch["BP"] != snps["bp"].to_numpy()[rows], message)
        yield rows, batch[list(annotation_columns)].to_numpy()
    if rows.stop != len(snps):
        raise ValueError(f"{path} does not have one row for each of the panel's {len(snps)} SNPs.")


def read_annotation_sums(path: Path) -> np.ndarray:
    """Read the single line of an ``.l2.M_5_50`` file."""
    with open_text(path) as handle:
        fields = handle.read().split()
    try:
        return np.array(fields, np.float64)
    except ValueError:
        raise make_parse_error(path, 1, "expected one number for each annotation.") from None


def read_frequencies(path: Path, snps: pd.DataFrame) -> np.ndarray:
    """Read the allele frequencies of a ``.frq`` file, whose rows must match ``snps``."""
    layout = detect_layout(path, min_fields=2, has_header=True)
    columns = {"SNP": (layout.require_column("SNP"), str), "MAF": (layout.require_column("MAF", "FRQ"), float)}
    table = read_columns(layout, columns, nullable=["MAF"])
    if len(table) != len(snps):
        raise ValueError(f"{path} does not have one row for each of the panel's {len(snps)} SNPs.")
    validate_rows(path, table["SNP"] != snps["snp"].to_numpy(), "the panel has another SNP here.")
    return table["MAF"].to_numpy()


def read_weights(prefix: FilePath) -> pd.Series:
    """Read the LD scores that weight the regression, indexed by SNP."""
    suffix = ".l2.ldscore"
    paths = [get_chromosome_path(prefix, chromosome, suffix) for chromosome in find_chromosomes(prefix, suffix)]
    table = pd.concat(map(read_ld_scores, paths))
    if table.shape[1] != 1:
        raise ValueError(f"weights {prefix} must have one column of LD scores; got {format_values(table.columns, 3)}.")
    return table.iloc[~table.index.duplicated(), 0]


def get_trait_paths(sumstats: FilePath | Sequence[FilePath] | Mapping[str, FilePath]) -> dict[str, FilePath]:
    """Map each trait to its file. Unless ``sumstats`` is a mapping, a trait is named after its file."""
    if isinstance(sumstats, Mapping):
        trait_paths = {str(trait): path for trait, path in sumstats.items()}
    else:
        sumstats = [sumstats] if isinstance(sumstats, str | PathLike) else list(sumstats)
        trait_paths = {re.sub(r"(\.(sumstats|txt|tsv|csv|gz))+$", "", Path(path).name): path for path in sumstats}
    if not trait_paths or len(trait_paths) < len(sumstats):
        raise ValueError(
            f"sumstats must list at least one file, each with a unique trait name; got {format_values(sumstats)}. "
            "Pass a dict to name the traits."
        )
    return trait_paths
