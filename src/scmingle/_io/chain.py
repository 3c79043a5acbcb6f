"""Read UCSC chain files, which align one assembly to another."""

import io
import re
from itertools import pairwise

import numpy as np
import pandas as pd

from .._genome.liftover import Chains
from .._validation.parse_errors import make_parse_error
from .text import FilePath, open_text

_BYTES_PER_BATCH = 1 << 22
_SPAN = r" ++\d{1,12}+ ++\d{1,12}+"
_HEADER = re.compile(rf"chain ++\S++ ++\S++ ++\d{{1,12}}+ ++\+{_SPAN} ++\S++ ++\d{{1,12}}+ ++[-+]{_SPAN}\b.*+")
_BLOCKS_WITH_GAPS = re.compile(r"(?:\s*+\d++ ++\d++ ++\d++ *+\n)*+\s*+")
_CHAIN = re.compile(rf"({_HEADER.pattern})({_BLOCKS_WITH_GAPS.pattern}\d++ *+(?:\n\s*+|\Z))")
_HEADER_FIELDS = {
    2: "chrom",
    3: "size",
    5: "start",
    6: "end",
    7: "to_chrom",
    8: "to_size",
    9: "to_strand",
    10: "to_start",
    11: "to_end",
}


def read_chains(path: FilePath) -> Chains:
    headers, bodies, line_numbers = _split_chains(path)
    table = pd.read_csv(
        io.StringIO("\n".join(headers)),
        sep=r"\s+",
        usecols=list(_HEADER_FIELDS),
        names=list(_HEADER_FIELDS.values()),
        dtype={"chrom": object, "to_chrom": object},
    ).set_axis(line_numbers)
    sizes, source_gaps, target_gaps = _parse_blocks(bodies).T
    chain_offsets = np.flatnonzero(np.append(-1, source_gaps) < 0)  # (n_chains + 1,), in blocks
    source_starts = np.append(0, np.cumsum(sizes + np.maximum(source_gaps, 0)))  # (n_blocks + 1,)
    target_starts = np.append(0, np.cumsum(sizes + np.maximum(target_gaps, 0)))
    for starts, prefix in ((source_starts, ""), (target_starts, "to_")):
        is_inconsistent = np.diff(starts[chain_offsets]) != table[f"{prefix}end"] - table[f"{prefix}start"]
        if is_inconsistent.any():
            message = "this chain's blocks do not add up to the span in its header."
            raise make_parse_error(path, is_inconsistent.idxmax(), message)
    return Chains(table.assign(first_block=chain_offsets[:-1]), sizes.copy(), source_starts[:-1], target_starts[:-1])


def _split_chains(path: FilePath) -> tuple[list[str], list[str], list[int]]:
    """Return the header, the alignment lines and the line number of each chain."""
    with open_text(path) as handle:
        text = re.sub("#.*", "", handle.read()).replace("\t", " ")
    offset = len(text) - len(text.lstrip())
    line_number = 1 + text.count("\n", 0, offset)
    headers = []
    bodies = []
    line_numbers = []
    while match := _CHAIN.match(text, offset):
        headers.append(match[1])
        bodies.append(match[2])
        line_numbers.append(line_number)
        line_number += bodies[-1].count("\n")
        offset = match.end()
    if offset < len(text) or not headers:
        raise _diagnose_parse_error(text, offset, path, line_number)
    return headers, bodies, line_numbers


def _parse_blocks(bodies: list[str]) -> np.ndarray:
    """Return the size and the two gaps of each block, with gaps of -1 at the end of a chain.

    Parsing in batches bounds the latency of a ``KeyboardInterrupt``.
    """
    batch_indices = np.cumsum(list(map(len, bodies))) // _BYTES_PER_BATCH
    boundaries = np.flatnonzero(np.diff(batch_indices, prepend=-1, append=-1))
    batches = (" -1 -1 ".join([*bodies[start:stop], ""]) for start, stop in pairwise(boundaries))
    return np.concatenate([np.fromstring(batch, np.int64, sep=" ") for batch in batches]).reshape(-1, 3)


def _diagnose_parse_error(text: str, offset: int, path: FilePath, line_number: int) -> ValueError:
    """Return the error for the malformed chain that starts at character ``offset``, on ``line_number``."""
    header = _HEADER.match(text, offset)
    blocks = header and _BLOCKS_WITH_GAPS.match(text, header.end())
    if not blocks:
        message = "expected a header such as 'chain 99 chr1 2000 + 0 900 chr1 2100 + 50 950 1'."
        return make_parse_error(path, line_number, message)
    message = "expected a block size and two gaps, or only the size at the end of a chain. The file may be truncated."
    return make_parse_error(path, line_number + text.count("\n", offset, blocks.end()), message)
