"""Parse gene sets from a table in long or wide format. An ambiguous table raises ``ValueError``."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from .._genome.names import match_names
from .._runtime.reporting import format_values, logger
from .._validation.parse_errors import make_parse_error
from .headers import match_headers, normalize_header
from .missing_values import MISSING_VALUE_TOKENS

type SetColumns = Sequence[str] | Literal["wide"] | None
type SetRecords = list[tuple[str, int, list[str]]]
"""Each record has the name of a set, a line number, and genes from that line."""

MISSING_GENE_TOKENS = MISSING_VALUE_TOKENS | {"N/A", "NULL", "NaT", "-"}

_MAX_TITLE_ROWS = 20
_MIN_UNIQUE_GENE_FRACTION = 0.6
# Normalized headers of databases with several candidate columns: the sets, the genes, and any that identify it.
_DATABASE_HEADERS = {
    "CellMarker": ("cellname", "genesymbol", "celltype"),
    "CellMarker 2": ("cellname", "symbol", "celltype", "marker"),
    "CellTypist": ("lowhierarchycelltypes", "curatedmarkers"),
}
_SET_HEADERS = (
    "celltypes?|cellname|gsname|genesets?(name)?|terms?(name)?|pathways?|signatures?|cluster|group|label",
    "set(name)?|type|cell|source|name",
)
_GENE_HEADERS = (
    "(official|hgnc)?(gene)?symbols?|genesymbolmore1",
    r"(marker)?genes?(names?|\d+)?",
    r"(cell|positive)?markers?\d*|target|names|features?|geneid",
)
_SIGN_HEADERS = ("(avg)?log2?(fc|foldchanges?)|avgdiff|sign|direction|mor|weight|regulation|posneg",)
_FILTER_HEADERS = {"species": ("species(type)?|organism",), "tissue": ("tissue(type)?|organ",)}
_DOWNREGULATED = "(?i)[-(\N{MINUS SIGN}]|.*-$|down|neg|low"
_SPECIES = {"hs": "human", "homo sapiens": "human", "mm": "mouse", "mus musculus": "mouse", "mm hs": "mouse, human"}
_SPACE_SEPARATED_GENES = re.compile(r"[A-Z]\S+(?: +[A-Z]\S+)+")
_COLUMNS_ADVICE = "Name the columns with columns=(set, genes), or pass columns='wide' if each column is one gene set."


def format_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if not pd.api.types.is_scalar(cell):
        return ",".join(parse_gene_list(cell))
    return "" if pd.isna(cell) else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def parse_gene_list(genes: Any) -> list[str]:
    """Return the genes in a collection, or in a cell such as ``A, B``, ``A B`` or ``['A', 'B']``."""
    if isinstance(genes, Iterable) and not isinstance(genes, str):
        return sorted(map(format_cell, genes)) if isinstance(genes, set | frozenset) else list(map(format_cell, genes))
    items = [item.strip(" \t\r[]'\"") for item in re.split(r"[,;|\n]", format_cell(genes))]
    return [gene for item in items for gene in (item.split() if _SPACE_SEPARATED_GENES.fullmatch(item) else [item])]


def is_long_header(row: Sequence[str], column_keys: Sequence[str] = ()) -> bool:
    """Return whether ``row`` has the ``column_keys`` or, by default, a known set column and gene column."""
    if column_keys:
        return set(column_keys) <= set(map(normalize_header, row))
    return bool(_find_database_keys(row) or (match_headers(row, _SET_HEADERS) and match_headers(row, _GENE_HEADERS)))


def _find_database_keys(header: Sequence[str]) -> Sequence[str]:
    return next((keys[:2] for keys in _DATABASE_HEADERS.values() if is_long_header(header, keys)), ())


def parse_set_table(
    cells: list[list[Any]], columns: SetColumns, filters: Mapping[str, Any], genes: pd.Index | None, source: str
) -> SetRecords:
    """Parse rows of cells, of which the first few may be titles. ``source`` names the table in error messages."""
    if columns is not None and columns != "wide" and (isinstance(columns, str) or len(columns) != 2):
        raise ValueError(f"columns must be two headers, of the sets and of their genes, or 'wide'; got {columns!r}.")
    column_keys = [] if columns is None or columns == "wide" else list(map(normalize_header, columns))
    rows = {line_number: list(map(format_cell, row)) for line_number, row in enumerate(cells, 1)}
    rows = {line_number: row for line_number, row in rows.items() if any(row) and not re.match(r"#[\s#]", row[0])}
    if not rows:
        return []
    header, table = _split_header(rows, column_keys, source)
    if columns == "wide" or not (column_keys or is_long_header(header)):
        require_no_filters(filters, source)
        return _parse_wide_table(table, header, genes, source, check_columns=columns != "wide")
    set_column, gene_columns = _select_columns(header, column_keys, source)
    table = _filter_rows(table, header, filters, source)
    records: SetRecords = []
    canonical_names: dict[str, str] = {}
    for line_number, name, *members in table[[set_column, *gene_columns]].itertuples(name=None):
        if any(members) and not name:
            message = f"{format_values(members, 1)} belongs to no set. Name the set on every row."
            raise make_parse_error(source, line_number, message)
        name = canonical_names.setdefault(name.casefold(), name)
        records.append((name, line_number, parse_gene_list(",".join(members))))
    return records


def _split_header(rows: dict[int, list[str]], column_keys: list[str], source: str) -> tuple[list[str], pd.DataFrame]:
    """Return the header and the rows below it, padded to equal width. A title is a row with a single cell."""
    candidates = list(rows)[:_MAX_TITLE_ROWS]
    header_lines = [index for index in candidates if is_long_header(rows[index], column_keys)]
    header_line = min(header_lines or [index for index in candidates if sum(map(bool, rows[index])) > 1] or candidates)
    header = rows[header_line]
    # Concatenated files repeat their header.
    body = {index: row for index, row in rows.items() if index > header_line and row != header}
    # R's write.table omits the header of the row names.
    if {len(row) for row in body.values()} == {len(header) + 1} and any(row[-1] for row in body.values()):
        if len(header) == 2 and not all(row[0].isdigit() for row in body.values()):
            advice = "Remove its row names, or add a header for the third column."
            raise ValueError(f"{source} has two headers over three columns. {advice}")
        header = ["", *header]
    width = max(map(len, [header, *body.values()]))
    header, *padded_rows = (row + [""] * (width - len(row)) for row in [header, *body.values()])
    return header, pd.DataFrame(padded_rows, list(body), range(width), dtype=object)


def _select_columns(header: list[str], column_keys: Sequence[str], source: str) -> tuple[int, list[int]]:
    """Return the index of the set column and the indices of the gene columns."""
    keys = list(map(normalize_header, header))
    if missing_keys := [key for key in column_keys if key not in keys]:
        available = format_values(filter(None, header), 20)
        raise KeyError(f"{source} has no column {format_values(missing_keys)}, only {available}.")
    if column_keys := column_keys or _find_database_keys(header):
        return keys.index(column_keys[0]), [keys.index(column_keys[1])]
    set_columns = match_headers(header, _SET_HEADERS)
    if len(set_columns) > 1:
        candidates = format_values(header[index] for index in set_columns)
        raise ValueError(f"In {source}, any of {candidates} could name the sets. {_COLUMNS_ADVICE}")
    gene_columns = match_headers(header, _GENE_HEADERS)
    if not any(header[gene_columns[-1] + 1 :]):  # an unquoted list of genes extends beyond the header
        gene_columns += range(gene_columns[-1] + 1, len(header))
    return set_columns[0], gene_columns


def _parse_wide_table(
    table: pd.DataFrame, header: list[str], genes: pd.Index | None, source: str, *, check_columns: bool
) -> SetRecords:
    columns = [(name, table[index][~table[index].isin(MISSING_GENE_TOKENS)]) for index, name in enumerate(header)]
    columns = [(name, cells) for name, cells in columns if len(cells) and name not in {"#", "Unnamed: 0"}]
    if columns and not columns[0][0] and columns[0][1].str.isdigit().all():  # row numbers
        del columns[0]
    has_long_format_shape = len(columns) == 2 and len(columns[0][1]) == len(columns[1][1])
    for name, cells in columns:
        is_gene_list = (
            not match_headers([name], _SET_HEADERS[:1] + _GENE_HEADERS[:2])
            and cells.nunique() >= _MIN_UNIQUE_GENE_FRACTION * len(cells)
            and cells.str.contains(r"[^\s,;]\s|^-?\d*[.,]\d+$").mean() < 0.5  # phrases or decimal numbers
        )
        if is_gene_list and has_long_format_shape:
            is_gene_list = genes is not None and (match_names(pd.Index(cells, dtype=object), genes) >= 0).any()
        if not name or (check_columns and not is_gene_list):
            raise ValueError(
                f"{source} has the columns {format_values(header)}, and {name!r} does not look like a named list of "
                f"genes. {_COLUMNS_ADVICE} A GMT file should be named *.gmt."
            )
    return [(name, index, parse_gene_list(cell)) for name, cells in columns for index, cell in cells.items()]


def _filter_rows(table: pd.DataFrame, header: list[str], filters: Mapping[str, Any], source: str) -> pd.DataFrame:
    """Select the rows of the requested species and tissues, and drop downregulated genes."""
    for option, requested in filters.items():
        if not (indices := match_headers(header, _FILTER_HEADERS[option])):
            require_no_filters({option: requested}, source)
        cells = table[indices[0]]
        cell_values = {cell: _parse_filter_values(cell) for cell in cells.unique() if cell not in MISSING_GENE_TOKENS}
        available = set().union(*cell_values.values())
        selected = set().union(*map(_parse_filter_values, [requested] if isinstance(requested, str) else requested))
        if unknown := selected - available:
            choices = format_values(sorted(available), 40)
            raise ValueError(f"{source} has no {option} {format_values(unknown)}, only {choices}.")
        table = table[cells.isin([cell for cell, values in cell_values.items() if values & selected])]
    for index in match_headers(header, _SIGN_HEADERS):
        is_downregulated = table[index].astype(str).str.match(_DOWNREGULATED)
        logger.info("Dropping %d genes that %r marks as downregulated.", is_downregulated.sum(), header[index])
        table = table[~is_downregulated]
    return table


def _parse_filter_values(cell: str) -> set[str]:
    return set(parse_gene_list(_SPECIES.get(cell.lower(), cell.lower())))


def require_no_filters(filters: Mapping[str, Any], source: str) -> None:
    if filters:
        raise ValueError(f"{source} has no column for the {' or '.join(filters)}; omit that option.")
