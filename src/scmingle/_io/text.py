"""Open text files and spreadsheets."""

import csv
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile

import pandas as pd

from .._runtime.reporting import format_values
from .._validation.parse_errors import make_parse_error
from .extras import import_extra

FilePath = str | PathLike[str]

_MAX_SAMPLE_LINES = 20


@contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    """Open a UTF-8 file, which may be gzipped."""
    path = Path(path).expanduser()
    opener: Any = gzip.open if path.suffix.lower() in {".gz", ".bgz"} else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as handle:
            yield handle
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 or, if it is gzipped, name it *.gz.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a valid gzip file: {error}.") from None


def normalize_unicode(text: str) -> str:
    """Compose combining accents with their letters, and replace no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def detect_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that splits the most lines of a sample. Ties go to tabs."""
    sample = list(islice((line for line in lines if not line.startswith("#")), _MAX_SAMPLE_LINES))
    if sample and re.match(r'"[^"]*" "', sample[0]):  # the default of R's write.table
        return " "
    return max("\t;,|", key=lambda char: sum(len(next(csv.reader([line], delimiter=char))) > 1 for line in sample))


def read_rows(path: FilePath) -> list[list[Any]]:
    """Return the cells of a delimited text file, or of the only table in a workbook."""
    if Path(path).suffix.lower() in {".xlsx", ".xlsm"}:
        return _read_workbook(path)
    with open_text(path) as handle:
        lines = list(map(normalize_unicode, handle))
    rows: list[list[Any]] = []
    try:
        rows.extend(csv.reader(lines, delimiter=detect_delimiter(lines), skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise make_parse_error(path, len(rows) + 1, f"a quotation mark is unbalanced ({error}).") from None
    return rows


def _read_workbook(path: FilePath) -> list[list[Any]]:
    import_extra("openpyxl", "excel")
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except BadZipFile:
        raise ValueError(f"{path} is not an Excel workbook.") from None
    names = [name for name, sheet in sheets.items() if not sheet.empty]
    names = [name for name in names if sheets[name].shape[1] > 1] or names  # a sheet of notes has one column
    if len(names) > 1:
        advice = "Pass one: pandas.read_excel(path, sheet_name=...)."
        raise ValueError(f"{path} has the sheets {format_values(names)}. {advice}")
    rows = sheets[names[0]].to_numpy().tolist() if names else []
    return [[normalize_unicode(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
