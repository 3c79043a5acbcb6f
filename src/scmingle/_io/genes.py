"""Read gene coordinates from a GTF or GFF3 file, a BED file, or a table of transcription start sites."""

import re

import numpy as np
import pandas as pd

from .._genome.transcripts import merge_transcripts
from .._runtime.reporting import format_values
from .._validation.parse_errors import make_parse_error
from .bed import END_HEADERS, read_intervals
from .missing_values import MISSING_VALUE_TOKENS
from .tables import CHROM_HEADERS, TableLayout, detect_layout, read_columns, validate_rows
from .text import FilePath

_ID_HEADERS = ("gene_id", "gene_ids", "gene stable ID", "ensembl_gene_id", "id")
_SYMBOL_HEADERS = ("symbol", "gene_name", "gene_symbol", "external_gene_name", "gene", "name2", "name")
_BIOMART_TSS_HEADERS = ("transcription start site (TSS)", "transcription_start_site")
_TSS_HEADERS = ("tss", "pos", "position", *_BIOMART_TSS_HEADERS)
_STRANDS = {"+": "+", "1": "+", "+1": "+", "1.0": "+", "-": "-", "-1": "-", "-1.0": "-"}
_UNKNOWN_STRANDS = MISSING_VALUE_TOKENS | {".", "*", "?", "0"}
# A GTF line of any feature type other than gene and transcript.
_SUBFEATURE_LINE = r"[^\t]*\t[^\t]*\t(?! *(?:gene|transcript) *\t)[^\t]*\t\d+\t\d+\t"


def read_genes(path: FilePath) -> pd.DataFrame:
    """Read ``chrom``, ``start``, ``end``, ``strand``, ``tss``, ``id`` and ``symbol``, with 0-based coordinates.

    ``strand`` is missing if the file has none. Genes from a table of transcription start sites have length 1.
    """
    genes = _read_gene_rows(detect_layout(path, min_fields=4))
    validate_rows(path, genes["id"].isna() & genes["symbol"].isna(), "the gene has no name.")
    genes["id"] = genes["id"].where(genes["id"].notna(), genes["symbol"])
    genes["symbol"] = genes["symbol"].where(genes["symbol"].notna(), genes["id"])
    genes["strand"] = _parse_strands(genes["strand"], path) if "strand" in genes else None
    if "tss" not in genes:
        genes["tss"] = get_five_prime_ends(genes)
    return merge_transcripts(genes)


def get_five_prime_ends(table: pd.DataFrame) -> np.ndarray:
    return np.where(table["strand"] == "-", table["end"] - 1, table["start"])


def _read_gene_rows(layout: TableLayout) -> pd.DataFrame:
    """Detect the file format from the first line, and read its genes or transcripts."""
    fields = layout.fields
    if len(fields) >= 9 and fields[6] in {"+", "-", "."} and fields[3].isdigit():
        # A first line with the feature type "chromosome" is not a header.
        return _read_gtf(layout._replace(has_header=False))
    if layout.find_column(*_TSS_HEADERS) is not None and layout.find_column(*END_HEADERS) is None:
        chrom_index = layout.require_column(*CHROM_HEADERS)
        tss_index = layout.require_column(*_TSS_HEADERS)
        strand_index = layout.require_column("strand")
        return _read_start_sites(layout, chrom_index, tss_index, strand=strand_index, **_find_name_columns(layout))
    if not layout.has_header and len(fields) == 16 and fields[3] in {"+", "-"}:  # UCSC's refGene
        return read_intervals(layout, (2, 4, 5), strand=3, id=12, symbol=12)
    if not layout.has_header and len(fields) == 5 and fields[3] in {"+", "-"}:  # GREAT's gene table
        return _read_start_sites(layout, 1, 2, strand=3, id=0, symbol=4)
    text_indices = _find_name_columns(layout)
    if not layout.has_header and len(fields) >= 6:  # BED6
        text_indices["strand"] = 5
    elif (index := layout.find_column("strand")) is not None:
        text_indices["strand"] = index
    return read_intervals(layout, (0, 1, 2), **text_indices)


def _parse_strands(tokens: pd.Series, path: FilePath) -> pd.Series:
    """Map tokens to ``+``, ``-`` or missing. A column without any strand is not treated as a strand column."""
    strands = tokens.map(_STRANDS)
    is_invalid = strands.isna() & tokens.notna() & ~tokens.isin(_UNKNOWN_STRANDS)
    if is_invalid.any() and strands.notna().any():
        message = f"strand is {tokens[is_invalid].iloc[0]!r}; expected '+', '-', '1', '-1' or '.'."
        raise make_parse_error(path, is_invalid.idxmax(), message)
    return strands


def _find_name_columns(layout: TableLayout) -> dict[str, int]:
    if not layout.has_header:
        return {"id": 3, "symbol": 3}
    return {
        "id": layout.require_column(*_ID_HEADERS, *_SYMBOL_HEADERS),
        "symbol": layout.require_column(*_SYMBOL_HEADERS, *_ID_HEADERS),
    }


def _read_start_sites(layout: TableLayout, chrom_index: int, tss_index: int, **text_indices: int) -> pd.DataFrame:
    columns = {"chrom": (chrom_index, str), "start": (tss_index, int)}
    columns |= {name: (index, str) for name, index in text_indices.items()}
    genes = read_columns(layout, columns, nullable=["id", "symbol"])
    if tss_index == layout.find_column(*_BIOMART_TSS_HEADERS):  # 1-based
        genes["start"] -= 1
    validate_rows(layout.path, genes["start"] < 0, "the position is negative.")
    return genes.assign(end=genes["start"] + 1)


def _read_gtf(layout: TableLayout) -> pd.DataFrame:
    """Read the protein-coding genes (all genes, if there are no biotypes), with the canonical transcripts' ``tss``."""
    records = _read_gtf_records(layout)
    is_coding = _extract_attribute(records, "(?:gene_type|gene_biotype|biotype)") == "protein_coding"
    if is_coding.any():
        records = records[records["id"].isin(records["id"][is_coding])]
    has_canonical_tag = records["attributes"].str.contains("Ensembl_canonical|MANE.Select")
    is_canonical = (records["type"] == "transcript") & has_canonical_tag
    records = records.assign(line=records.index, tss=np.where(is_canonical, get_five_prime_ends(records), np.nan))
    aggregations = {"start": "min", "end": "max", "symbol": "first", "tss": "first", "line": "first"}
    genes = records.groupby(["id", "chrom", "strand"], sort=False).agg(aggregations).reset_index().set_index("line")
    return genes.assign(tss=np.where(genes["tss"].isna(), get_five_prime_ends(genes), genes["tss"]).astype(np.int64))


def _read_gtf_records(layout: TableLayout) -> pd.DataFrame:
    """Read the records of a GTF or GFF3 file, with 0-based coordinates and the ``id`` and ``symbol`` of their gene."""
    is_gff3 = re.match(r"\w+=", layout.fields[8]) is not None
    has_gene_records = is_gff3 or layout.fields[2] in {"gene", "transcript"}
    columns = {
        "chrom": (0, str),
        "type": (2, str),
        "start": (3, int),
        "end": (4, int),
        "strand": (6, str),
        "attributes": (8, str),
    }
    records = read_columns(layout, columns, skip_pattern=_SUBFEATURE_LINE if has_gene_records else "")
    validate_rows(layout.path, ~records["start"].between(1, records["end"]), "expected 1 <= start <= end.")
    records["start"] -= 1
    records["id"] = _extract_attribute(records, "gene_id")
    records["symbol"] = _extract_attribute(records, "gene(?:_name)?")
    if is_gff3:  # In GFF3, only the record of the gene itself must name it.
        is_gene = records["type"] == "gene"
        for column, attribute in {"id": "ID", "symbol": "Name"}.items():
            fallback = _extract_attribute(records, attribute)
            records[column] = records[column].where(records[column].notna() | ~is_gene, fallback)
        records = records[is_gene | records["id"].notna()]
    if records["id"].isna().any():
        line_number = records["id"].isna().idxmax()
        attributes = format_values([records["attributes"][line_number]])
        raise make_parse_error(layout.path, line_number, f"a GTF line needs a gene_id; found {attributes}.")
    return records


def _extract_attribute(records: pd.DataFrame, name: str) -> pd.Series:
    # Quoted values are skipped as a unit, since they can contain semicolons and attribute names.
    pattern = re.compile(rf'(?:[^";]*(?:"[^"]*" *)?;)*?[" ]*{name}[ =]+"?([^";]+)')
    matches = map(pattern.match, records["attributes"])
    return pd.Series([match and match[1] for match in matches], records.index, dtype=object)
