"""Merge the peak sets of several data sets into one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._runtime.reporting import logger, warn
from .intervals import merge_overlapping, normalize_contig_names
from .overlap_null import is_null_peak_overlap
from .parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters


def merge_peak_sets(
    peak_tables: Sequence[pd.DataFrame], max_gap: int, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return the merged peaks and, for each table, the index of each of its peaks among them.

    A contig is named as in the first table that has it. Raises ``ValueError`` for tiles, and warns if a table appears
    to be on another assembly than the first.
    """
    all_peaks = pd.concat(peak_tables, ignore_index=True)
    normalized_peaks = normalize_contig_names(all_peaks)
    merged, merged_indices = merge_overlapping(normalized_peaks, max_gap)
    contig_names = all_peaks["chrom"].groupby(normalized_peaks["chrom"]).first()
    merged["chrom"] = pd.Categorical(merged["chrom"].map(contig_names))
    indices_by_table = np.split(merged_indices, np.cumsum([len(peaks) for peaks in peak_tables])[:-1])

    first_peaks = normalize_contig_names(peak_tables[0])
    for table_index, (peaks, indices) in enumerate(zip(peak_tables, indices_by_table, strict=True)):
        median_merge_size = np.median(np.bincount(indices)[indices])
        if median_merge_size > parameters.max_median_merge_size:
            raise ValueError(
                f"The features of datasets[{table_index}] would be merged in groups of {median_merge_size:.0f} (the "
                "median), which indicates fixed tiles. tl.annotate matches tiles to peaks by overlap, so they need "
                "not be unified."
            )
        if table_index > 0 and is_null_peak_overlap(first_peaks, normalize_contig_names(peaks), parameters):
            warn(
                f"The peaks of datasets[{table_index}] overlap those of datasets[0] no more than expected under the "
                "null, so they are likely on different assemblies. Convert one with pp.liftover first."
            )
    logger.info("%d peaks were merged into %d.", len(all_peaks), len(merged))
    return merged, indices_by_table
