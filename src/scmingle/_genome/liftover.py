"""Map intervals to another assembly with the algorithm of UCSC liftOver."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .intervals import find_overlaps, normalize_contig_names
from .parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters

_UNMAPPED_REASONS = ["Deleted in new", "Partially deleted in new", "Split in new", "Duplicated in new"]
_MAX_PRIMARY_CONTIG_NAME_LENGTH = 2


class Chains(NamedTuple):
    """Alignment chains, with the blocks of all chains concatenated on one linear axis per assembly."""

    table: pd.DataFrame
    """The header fields and ``first_block``, indexed by line number. Target assembly fields have the prefix ``to_``."""
    sizes: np.ndarray
    """The length of each aligned block."""
    starts: np.ndarray
    """The start of each block on the source axis."""
    to_starts: np.ndarray
    """The start of each block on the target axis."""


def deduplicate_chains(chains: Chains) -> Chains:
    """Normalize the source contig names and drop duplicates: Ensembl lists each chain with and without ``chr``."""
    table = normalize_contig_names(chains.table)
    return chains._replace(table=table.drop_duplicates(table.columns.drop("first_block")))


def infer_min_match(chains: Chains, parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS) -> float:
    """Return the default ``min_match``. Between species, indels fragment an alignment into short blocks."""
    n_bases_in_long_blocks = chains.sizes[chains.sizes >= parameters.min_long_block_size].sum()
    is_within_species = n_bases_in_long_blocks > chains.sizes.sum() / 2
    return parameters.min_match_within_species if is_within_species else parameters.min_match_between_species


def lift_intervals(intervals: pd.DataFrame, chains: Chains, min_match: float) -> tuple[pd.DataFrame, pd.Series]:
    """Map each interval of which exactly one chain aligns a fraction of at least ``min_match``.

    Return the ``chrom``, ``start``, ``end`` and ``aligned_fraction`` of the mapped intervals, and the reason for each
    unmapped one. Both are indexed by row position in ``intervals``.
    """
    # These arrays have one element per overlapping (interval, chain) pair.
    interval_rows, chain_rows, _ = find_overlaps(intervals, chains.table)
    starts = intervals["start"].to_numpy(np.int64)[interval_rows]
    ends = intervals["end"].to_numpy(np.int64)[interval_rows]
    widths = ends - starts
    n_aligned, target_starts, target_ends = _map_through_blocks(starts, ends, chain_rows, chains)
    is_hit = (n_aligned > 0) & (n_aligned >= min_match * widths)

    n_hits = np.bincount(interval_rows[is_hit], minlength=len(intervals))
    mapped_pairs = np.flatnonzero(is_hit & (n_hits[interval_rows] == 1))
    mapped_chains = chain_rows[mapped_pairs]
    target_starts = target_starts[mapped_pairs]
    target_ends = target_ends[mapped_pairs]
    # On the reverse strand, [start, end) is [size - end, size - start) in forward coordinates.
    is_reverse = (chains.table["to_strand"] == "-").to_numpy()[mapped_chains]
    contig_sizes = chains.table["to_size"].to_numpy()[mapped_chains]
    columns = {
        "chrom": chains.table["to_chrom"].astype("category").array[mapped_chains],
        "start": np.where(is_reverse, contig_sizes - target_ends, target_starts),
        "end": np.where(is_reverse, contig_sizes - target_starts, target_ends),
        "aligned_fraction": n_aligned[mapped_pairs] / widths[mapped_pairs],
    }

    unmapped_rows = np.flatnonzero(n_hits != 1)
    n_aligning_chains = np.bincount(interval_rows[n_aligned > 0], minlength=len(intervals))
    # Without a hit, the reason depends on whether zero, one or several chains align any base.
    reason_codes = np.where(n_hits[unmapped_rows] > 1, -1, np.minimum(n_aligning_chains[unmapped_rows], 2))
    reasons = pd.Series(np.take(_UNMAPPED_REASONS, reason_codes), unmapped_rows, dtype=object)
    return pd.DataFrame(columns, interval_rows[mapped_pairs]), reasons


def _map_through_blocks(
    starts: np.ndarray, ends: np.ndarray, chain_rows: np.ndarray, chains: Chains
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of aligned bases of each (interval, chain) pair, and their start and end in the target."""
    chain_starts = chains.table["start"].to_numpy()[chain_rows]
    chain_ends = chains.table["end"].to_numpy()[chain_rows]
    chain_first_blocks = chains.table["first_block"].to_numpy()[chain_rows]

    # Clip each interval to its chain, and convert it to the linear source axis.
    source_offsets = chains.starts[chain_first_blocks] - chain_starts
    starts = np.maximum(starts, chain_starts) + source_offsets
    ends = np.minimum(ends, chain_ends) + source_offsets

    block_ends = chains.starts + chains.sizes
    first_blocks = np.minimum(np.searchsorted(block_ends, starts, side="right"), len(block_ends) - 1)
    last_blocks = np.searchsorted(chains.starts, ends) - 1
    left_trims = np.maximum(starts - chains.starts[first_blocks], 0)
    right_trims = np.maximum(block_ends[last_blocks] - ends, 0)
    cumulative_sizes = np.concatenate([[0], np.cumsum(chains.sizes)])
    n_aligned = cumulative_sizes[last_blocks + 1] - cumulative_sizes[first_blocks] - left_trims - right_trims

    target_offsets = chains.table["to_start"].to_numpy()[chain_rows] - chains.to_starts[chain_first_blocks]
    target_starts = chains.to_starts[first_blocks] + left_trims + target_offsets
    target_ends = chains.to_starts[last_blocks] + chains.sizes[last_blocks] - right_trims + target_offsets
    return n_aligned, target_starts, target_ends


def apply_naming_convention(target_contigs: pd.Series, source_contigs: pd.Series) -> pd.Series:
    """Rename ``target_contigs`` so that they have the prefix ``chr`` if and only if ``source_contigs`` do."""
    has_prefix = any("chr" in name.lower() for name in source_contigs.unique())
    new_names = {}
    for name in target_contigs.unique():
        unprefixed_name = "MT" if name == "chrM" else name.removeprefix("chr")
        if not has_prefix:
            new_names[name] = unprefixed_name
        elif len(unprefixed_name) <= _MAX_PRIMARY_CONTIG_NAME_LENGTH:
            new_names[name] = f"chr{unprefixed_name.replace('MT', 'M')}"
        else:
            new_names[name] = name
    return target_contigs.map(new_names)
