"""Read typed columns of large text tables. Each DataFrame is indexed by line number, for error messages."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._runtime.reporting import format_values
from .._validation.parse_errors import make_parse_error
from .headers import match_headers, normalize_header
from .missing_values import MISSING_VALUE_TOKENS
from .text import FilePath, detect_delimiter, open_text

CHROM_HEADERS = ("chrom", "chr", "chromosome", "seqnames", "seqname", "chromosome/scaffold name", "chromosome name")

type ColumnSpecs = Mapping[str, tuple[int, type]]
"""The name of each column, with its field index and its type: ``str``, ``int`` or ``float``."""

_BYTES_PER_BATCH = 1 << 22
_MAX_PREAMBLE_LINES = 1000
_NON_DATA_LINE = r"""[ \t"]*(?:#|sep=|(?:track|browser)(?:\s*$|\s+\D))|[\s,;"]*$"""
_MAX_TITLE_LINES = 20
_MISSING_NUMBERS = sorted(MISSING_VALUE_TOKENS | {".", "N/A", "n/a"})
_DTYPE_KINDS = {str: "O", int: "i", float: "if"}
_INTEGER = r"[-+]?\d{1,15}(?:[.,]00?)?|\d(?:\.\d+)?e\+(?:0?\d|1[0-4])"  # R writes exactly 100000 as 1e+05
_GROUPED_INTEGER = r"\d{1,3}(?:[,.'\s]\d{3}){1,4}"


class TableLayout(NamedTuple):
    """The delimiter of a table (a space for any whitespace), and the number and the fields of its first line."""

    path: FilePath
    delimiter: str
    first_line: int
    fields: list[str]
    has_header: bool

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of ``names`` in the header, ignoring case and punctuation."""
        return next(iter(match_headers(self.fields if self.has_header else [], map(normalize_header, names))), None)

    def require_column(self, *names: str, advice: str = "") -> int:
        if (index := self.find_column(*names)) is None:
            message = f"expected a column {names[0]!r}, but the header has {format_values(self.fields, 20)}. {advice}"
            raise make_parse_error(self.path, self.first_line, message.strip())
        return index


def detect_layout(path: FilePath, *, min_fields: int, has_header: bool | None = None, n_skip: int = 0) -> TableLayout:
    """Find the table after ``n_skip`` lines, comments and titles. By default, a header must name the chromosome."""
    with open_text(path) as handle:
        lines = dict(enumerate(islice(handle, _MAX_PREAMBLE_LINES), 1))
    data_lines = {index: line for index, line in lines.items() if index > n_skip and not re.match(_NON_DATA_LINE, line)}
    if not data_lines:
        raise ValueError(f"{path} contains no data.")
    delimiter = detect_delimiter(data_lines.values())
    undelimited = [line for line in data_lines.values() if delimiter not in line]
    has_mixed_whitespace = delimiter == "\t" and any(re.match(r"\S+ +\d+ +\d+\b", line) for line in undelimited)
    if has_mixed_whitespace or 2 * len(undelimited) > len(data_lines):
        delimiter = " "
    first_lines = islice(data_lines, _MAX_TITLE_LINES)
    first_line = next((index for index in first_lines if not _is_title(lines[index], delimiter)), min(data_lines))
    fields = _split_line(lines[first_line], delimiter)
    if len(fields) < min_fields:
        message = f"expected at least {min_fields} columns, but found {format_values(fields)}."
        raise make_parse_error(path, first_line, message)
    if has_header is not None:
        return TableLayout(path, delimiter, first_line, fields, has_header)
    if not _is_header(fields) and (previous_line := lines.get(first_line - 1, "")).startswith("#"):
        comment_fields = _split_line(previous_line, delimiter)
        if len(comment_fields) == len(fields) and _is_header(comment_fields):
            return TableLayout(path, delimiter, first_line - 1, comment_fields, True)
    return TableLayout(path, delimiter, first_line, fields, _is_header(fields))


def _split_line(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter))]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_title(line: str, delimiter: str) -> bool:
    """Return whether the line has a single field, which is not the contig of a truncated row."""
    fields = _split_line(line, delimiter)
    return sum(map(bool, fields)) < 2 and not re.fullmatch(r"chr\w+", "".join(fields))


def _is_header(fields: list[str]) -> bool:
    has_position = any(re.fullmatch(_INTEGER, field) for field in fields)
    return not has_position and bool(match_headers(fields, map(normalize_header, [*CHROM_HEADERS, "contig", "V1"])))


def read_columns(
    layout: TableLayout, columns: ColumnSpecs, *, nullable: Sequence[str] = (), skip_pattern: str = ""
) -> pd.DataFrame:
    """Concatenate the batches of ``read_batches``."""
    if not (batches := list(read_batches(layout, columns, nullable=nullable, skip_pattern=skip_pattern))):
        raise ValueError(f"{layout.path} contains no data.")
    return pd.concat(batches)


def read_batches(
    layout: TableLayout, columns: ColumnSpecs, *, nullable: Sequence[str] = (), skip_pattern: str = ""
) -> Iterator[pd.DataFrame]:
    """Yield batches of rows, without comments, ``track`` lines, repeated headers and matches of ``skip_pattern``."""
    line_number = layout.first_line + layout.has_header
    with open_text(layout.path) as handle:
        preamble = list(islice(handle, line_number - 1))
        header_pattern = re.escape(preamble[-1].strip()) + r'[\s,;"]*$' if layout.has_header else ""
        is_skipped = re.compile("|".join(filter(None, [_NON_DATA_LINE, skip_pattern, header_pattern]))).match
        while lines := handle.readlines(_BYTES_PER_BATCH):
            is_data = [not is_skipped(line) for line in lines]
            if any(is_data):
                text = "".join(compress(lines, is_data))
                yield _parse_batch(layout, text, line_number + np.flatnonzero(is_data), columns, nullable)
            line_number += len(lines)


def _parse_batch(
    layout: TableLayout, text: str, line_numbers: np.ndarray, columns: ColumnSpecs, nullable: Sequence[str]
) -> pd.DataFrame:
    n_fields = len(layout.fields)
    dtypes = {index: object if value_type is str else None for index, value_type in columns.values()}
    table = _read_csv(layout, text, line_numbers, dtypes | ({n_fields: object} if layout.has_header else {}))
    if layout.has_header:
        validate_rows(layout.path, table[n_fields].notna(), f"there are more fields than the {n_fields} of the header.")
    # Columns that pandas could not parse are read again as text, to be converted or quoted in the error.
    unparsed = {index for index, dtype in columns.values() if table[index].dtype.kind not in _DTYPE_KINDS[dtype]}
    raw_table = _read_csv(layout, text, line_numbers, dict.fromkeys(unparsed, object)) if unparsed else table
    result = {}
    for name, (index, value_type) in columns.items():
        if value_type is str:
            codes, labels = pd.factorize(table[index])
            values = pd.Series(np.array([*map(str.strip, labels), None], object)[codes], line_numbers, dtype=object)
        else:
            values = _parse_numbers(layout, name, raw_table[index], value_type) if index in unparsed else table[index]
        if name not in nullable:
            is_missing = values.isna() if value_type is str else ~np.isfinite(values)
            validate_rows(layout.path, is_missing, f"there is no value for {name} (delimiter {layout.delimiter!r}).")
        result[name] = values if value_type is str else values.astype(value_type)
    return pd.DataFrame(result)


def _read_csv(
    layout: TableLayout, text: str, line_numbers: np.ndarray, dtypes: Mapping[int, type | None]
) -> pd.DataFrame:
    header = layout.delimiter.join(map(str, range(max(dtypes) + 1)))  # allows rows with more or fewer fields
    try:
        table = pd.read_csv(
            io.BytesIO(f"{header}\n{text}".encode()),
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            usecols=list(dtypes),
            dtype={str(index): dtype for index, dtype in dtypes.items() if dtype},
            keep_default_na=False,
            na_values={str(index): [""] if dtype else _MISSING_NUMBERS for index, dtype in dtypes.items()},
            index_col=False,
            low_memory=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError:
        table = pd.DataFrame()
    if len(table) != len(line_numbers):
        row = np.argmax([line.count('"') % 2 for line in text.split("\n")])
        raise make_parse_error(layout.path, line_numbers[row], "a quotation mark is unbalanced.")
    return table.set_axis(line_numbers).rename(columns=int)


def _parse_numbers(layout: TableLayout, name: str, values: pd.Series, value_type: type) -> pd.Series:
    """Parse numbers as spreadsheets format them. An ambiguous comma or a rounded integer raises ``ValueError``."""
    tokens = values.where(values.notna(), "").str.strip().str.replace("\N{MINUS SIGN}", "-")
    if value_type is int:
        tokens = tokens.mask(tokens.str.fullmatch(_GROUPED_INTEGER), tokens.str.replace(r"\D", "", regex=True))
    numbers = pd.to_numeric(tokens.str.replace(",", "."), errors="coerce")
    if value_type is int:
        # A spreadsheet's 1.23E+08 has lost digits, unless it has as many decimals as its exponent.
        groups = tokens.str.extract(r"^\d(?:[.,](?P<decimals>\d+))?E\+?(?P<exponent>\d\d?)$")
        is_exact = groups["decimals"].fillna("").str.len() >= pd.to_numeric(groups["exponent"])
        is_valid = (tokens.str.fullmatch(_INTEGER) | is_exact) & (numbers % 1 == 0)
    else:
        has_comma = tokens.str.contains(",")
        is_ambiguous = layout.delimiter != ";" and tokens[has_comma].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
        is_valid = numbers.notna() & ~(has_comma & is_ambiguous)
    if (is_invalid := ~is_valid & ~tokens.isin(_MISSING_NUMBERS)).any():
        expected = "an integer with all its digits" if value_type is int else "a number such as 1234.5"
        message = f"{name} is {tokens[is_invalid].iloc[0]!r}; expected {expected}."
        raise make_parse_error(layout.path, is_invalid.idxmax(), message)
    return numbers


def validate_rows(path: FilePath, is_invalid: pd.Series, message: str) -> None:
    """Raise ``ValueError`` for the first line at which ``is_invalid`` is true."""
    if is_invalid.any():
        raise make_parse_error(path, is_invalid.idxmax(), message)
