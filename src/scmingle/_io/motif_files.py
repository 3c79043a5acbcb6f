"""Read transcription factor motifs from a JASPAR or a MEME file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._validation.parse_errors import make_parse_error
from .text import FilePath, normalize_unicode, open_text

_HEADER = re.compile(r">\s*(?P<jaspar>.*)|MOTIF\s+(?P<meme>.*)", re.IGNORECASE)
_MATRIX_ROW = re.compile(r"(?:(?P<base>[ACGT])[\s:|,;\[]+|\[\s*)?(?P<numbers>[-+.\d][-+.\deE\s,;]*)\]?", re.IGNORECASE)
_MAX_MOTIFS = 20_000
_MAX_MOTIF_LENGTH = 100


class Motif(NamedTuple):
    """A position probability matrix and its names."""

    identifier: str
    name: str
    probabilities: np.ndarray
    """Shape (4, motif length), with rows A, C, G and T."""


class _MotifRecord(NamedTuple):
    line_number: int
    header: re.Match[str]
    rows: list[re.Match[str]]
    declared_widths: list[int]
    """The values of ``w=`` in a MEME record."""


def read_motifs(path: FilePath) -> list[Motif]:
    motifs: dict[str, Motif] = {}
    for record in _read_records(path):
        motif = _parse_motif(path, record)
        if not np.array_equal(motifs.setdefault(motif.identifier, motif).probabilities, motif.probabilities):
            raise make_parse_error(path, record.line_number, f"another motif is called {motif.identifier!r} already.")
        if len(motifs) > _MAX_MOTIFS:
            raise ValueError(f"{path} exceeds the limit of {_MAX_MOTIFS:,} motifs.")
    if not motifs:
        raise ValueError(f"{path} holds no motif. A JASPAR record begins with '>', and a MEME record with 'MOTIF'.")
    return list(motifs.values())


def _read_records(path: FilePath) -> Iterator[_MotifRecord]:
    record = None
    is_in_matrix = False
    with open_text(path) as handle:
        for line_number, raw_line in enumerate(handle, 1):
            line = normalize_unicode(raw_line).strip()
            if header := _HEADER.fullmatch(line):
                if record is not None:
                    yield record
                record = _MotifRecord(line_number, header, [], [])
                is_in_matrix = header["meme"] is None
            elif record is None or not line or line.startswith("#"):
                continue
            elif is_in_matrix and (row := _MATRIX_ROW.fullmatch(line)):
                record.rows.append(row)
            elif record.header["meme"] is None:
                raise make_parse_error(
                    path, line_number, "this is not a row of counts. Expected JASPAR or MEME format."
                )
            elif is_in_matrix := line.lower().startswith("letter-probability"):
                record.declared_widths.extend(map(int, re.findall(r"\bw\s*=\s*(\d+)", line, re.IGNORECASE)))
    if record is not None:
        yield record


def _parse_motif(path: FilePath, record: _MotifRecord) -> Motif:
    is_meme = record.header["meme"] is not None
    header_fields = (record.header["meme"] or record.header["jaspar"] or "").split()
    rows = sorted(record.rows, key=lambda row: (row["base"] or "").upper())
    bases = "".join((row["base"] or "").upper() for row in rows)
    try:
        counts = np.array([re.findall(r"[^\s,;]+", row["numbers"]) for row in rows], float, ndmin=2)
    except ValueError:
        message = "the rows of this motif are not all numeric, or differ in length."
        raise make_parse_error(path, record.line_number, message) from None
    if is_meme:
        counts = counts.T
    n_bases, length = counts.shape
    if not header_fields or n_bases != 4 or bases not in ("", "ACGT") or record.declared_widths not in ([], [length]):
        shape = "as many rows of four probabilities as w= declares" if is_meme else "one row for each of A, C, G and T"
        raise make_parse_error(path, record.line_number, f"a motif needs a name, and {shape}.")
    if not (np.isfinite(counts).all() and counts.min() >= 0 and counts.sum(axis=0).all()):
        message = "this motif needs counts or probabilities at each position, not scores."
        raise make_parse_error(path, record.line_number, message)
    if length > _MAX_MOTIF_LENGTH:
        message = f"this motif has {length} positions; the limit is {_MAX_MOTIF_LENGTH}."
        raise make_parse_error(path, record.line_number, message)
    identifier = header_fields[0]
    name = header_fields[1] if len(header_fields) > 1 else identifier
    return Motif(identifier, name, counts / counts.sum(axis=0))
