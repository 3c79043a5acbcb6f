"""Regulatory domains, and the region-gene associations that they define."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..intervals import compute_midpoints, find_overlaps


class DomainRule(NamedTuple):
    """The extent of the basal domain around the TSS, and the maximum extension from the TSS, in bases."""

    upstream: int
    downstream: int
    extension: int


def compute_regulatory_domains(
    genes: pd.DataFrame, rule: DomainRule, contig_sizes: pd.Series | None = None
) -> pd.DataFrame:
    """Return each gene's basal domain, extended to the basal domains of the two adjacent genes.

    ``contig_sizes`` is indexed by contig. The equations, before clipping to the contig, are::

        start = min(basal_start, max(previous_basal_end, tss - extension))
        end = max(basal_end, min(next_basal_start, tss + extension))
    """
    genes = genes.reset_index(drop=True).sort_values(["chrom", "tss", "strand"])
    tss = genes["tss"]
    is_forward = genes["strand"] == "+"
    basal_starts = tss - np.where(is_forward, rule.upstream, rule.downstream)
    basal_ends = tss + np.where(is_forward, rule.downstream, rule.upstream)
    # These are NaN for the first and last gene of a contig, which fmax and fmin ignore.
    previous_basal_ends = basal_ends.groupby(genes["chrom"]).shift(1)
    next_basal_starts = basal_starts.groupby(genes["chrom"]).shift(-1)
    starts = np.minimum(basal_starts, np.fmax(previous_basal_ends, tss - rule.extension))
    ends = np.maximum(basal_ends, np.fmin(next_basal_starts, tss + rule.extension))
    if contig_sizes is not None:
        ends = np.fmin(ends, genes["chrom"].map(contig_sizes))
    columns = {"chrom": genes["chrom"], "start": starts.clip(lower=0).astype(np.int64), "end": ends.astype(np.int64)}
    return pd.DataFrame(columns).sort_index()


def find_region_gene_pairs(regions: pd.DataFrame, genes: pd.DataFrame, domains: pd.DataFrame) -> pd.DataFrame:
    """Associate each region with the genes whose domain contains its midpoint.

    The columns are the row indices ``region`` and ``gene``, and the signed ``distance`` downstream of the TSS.
    """
    midpoints = compute_midpoints(regions)
    region_rows, gene_rows, _ = find_overlaps(midpoints, domains)
    offsets = midpoints["start"].to_numpy()[region_rows] - genes["tss"].to_numpy()[gene_rows]
    is_forward = (genes["strand"] == "+").to_numpy()[gene_rows]
    return pd.DataFrame({"region": region_rows, "gene": gene_rows, "distance": np.where(is_forward, offsets, -offsets)})
