"""Read the sequences of peaks from a genome's FASTA file."""

import re

import numpy as np
import pandas as pd

from .._genome.intervals import get_contig_keys
from .._runtime.reporting import format_values, track_progress
from .._validation.assembly import ASSEMBLY_ADVICE, require_shared_contigs
from .extras import import_extra
from .text import FilePath, open_text


def read_sequences(path: FilePath, *interval_tables: pd.DataFrame) -> list[list[str]]:
    """Return the sequences of each table's intervals, with an empty string where the file lacks the contig.

    The first table holds the peaks, and is validated against the genome. The file is read sequentially, so that any
    gzip compression works and no index file is written.
    """
    parse_fasta = import_extra("Bio.SeqIO.FastaIO", "motifs").SimpleFastaParser
    peaks = interval_tables[0]
    sequence_arrays = [np.full(len(table), "", object) for table in interval_tables]
    contig_rows = [table.groupby("chrom").indices for table in interval_tables]
    names_by_key: dict[str, str] = {}
    with open_text(path) as handle:
        for title, bases in track_progress(parse_fasta(handle), "Chromosomes"):
            name = re.split(r"\s", title.strip())[0]
            key = get_contig_keys([name])[0]
            if key in contig_rows[0]:
                if key in names_by_key:
                    duplicate_names = format_values([names_by_key[key], name])
                    raise ValueError(f"{path} contains chromosome {key} twice, as {duplicate_names}.")
                max_start = peaks["start"].iloc[contig_rows[0][key]].max()
                if max_start >= len(bases):
                    raise ValueError(
                        f"In {path}, {name} has {len(bases):,} bases, but a peak starts at {max_start:,}. The file is "
                        f"truncated, or of another assembly. {ASSEMBLY_ADVICE}"
                    )
            names_by_key[key] = name
            for table, sequences, rows_by_key in zip(interval_tables, sequence_arrays, contig_rows, strict=True):
                rows = rows_by_key.get(key, [])
                sequences[rows] = [bases[start:end].upper() for start, end in table[["start", "end"]].to_numpy()[rows]]
    if not names_by_key:
        raise ValueError(f"{path} contains no sequence. Each FASTA record begins with a line such as '>chr1'.")
    require_shared_contigs(peaks, pd.Series(list(names_by_key), dtype=object), path)
    return [sequences.tolist() for sequences in sequence_arrays]
