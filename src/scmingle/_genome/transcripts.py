"""Merge the transcripts of a gene table into genes."""

import pandas as pd

_TRANSCRIPT_ID = r"ENS[A-Z]*T\d|[NX][MR]_\d|uc\d{3}"
# Rows of one name whose start sites are further apart than the longest genes are gene copies, not transcripts.
_MAX_GENE_LENGTH = 2_500_000


def merge_transcripts(transcripts: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each gene, which spans its transcripts and has their most upstream ``tss``.

    The index must be unique and positive, as line numbers are.
    """
    is_transcript_id = transcripts["id"].str.match(_TRANSCRIPT_ID)
    transcripts = transcripts.assign(id=transcripts["symbol"].where(is_transcript_id, transcripts["id"]))
    gene_keys = transcripts.groupby(["id", "symbol", "chrom", "strand"], dropna=False, sort=False).ngroup()
    # GREAT's table has rows that list several genes. Each such row gets a unique key.
    gene_keys = gene_keys.where(~transcripts["id"].str.contains(","), -transcripts.index.to_series())
    if gene_keys.is_unique:
        return transcripts
    sorted_transcripts = transcripts.assign(key=gene_keys).sort_values(["key", "tss"])
    is_new_gene = (sorted_transcripts["key"].diff() != 0) | (sorted_transcripts["tss"].diff() > _MAX_GENE_LENGTH)
    genes = transcripts.groupby(is_new_gene.cumsum().reindex(transcripts.index))
    tss = genes["tss"].transform("max").where(transcripts["strand"] == "-", genes["tss"].transform("min"))
    merged = transcripts.assign(start=genes["start"].transform("min"), end=genes["end"].transform("max"), tss=tss)
    return merged[genes.cumcount() == 0]
