"""Read a genes x tissues matrix from a GCT file or a delimited table."""

import pandas as pd

from .._validation.parse_errors import make_parse_error
from .headers import normalize_header
from .tables import TableLayout, detect_layout, read_columns
from .text import FilePath

_ID_HEADERS = {"", "name", "id", "gene", "geneid"}
_SYMBOL_HEADERS = {"description", "genename", "symbol", "genesymbol"}


def read_expression(path: FilePath) -> tuple[pd.DataFrame, list[pd.Index]]:
    """Return the matrix, with a column for each tissue, and each column of gene identifiers or symbols."""
    layout = detect_layout(path, min_fields=2, has_header=True)
    n_declared_genes = None
    if all(field.isdigit() for field in layout.fields):
        n_declared_genes = int(layout.fields[0])
        layout = _detect_gct_layout(layout)
    elif _has_unnamed_index(layout):
        layout = layout._replace(fields=["", *layout.fields])
    name_indices = _find_name_columns(layout.fields) if n_declared_genes is None else [0, 1]
    name_columns = {f"the gene (column {index + 1})": (index, str) for index in name_indices}
    tissue_columns = {name: (index, float) for index, name in enumerate(layout.fields) if index not in name_indices}
    if len(name_columns) + len(tissue_columns) < len(layout.fields) or "" in tissue_columns:
        raise make_parse_error(path, layout.first_line, "each tissue must have a unique, non-empty name.")
    table = read_columns(layout, {**name_columns, **tissue_columns}, nullable=list(name_columns)[1:])
    if n_declared_genes not in {None, len(table)}:
        message = f"{n_declared_genes} genes are declared, but the file has {len(table)}."
        raise make_parse_error(path, layout.first_line - 1, message)
    return table[list(tissue_columns)], [pd.Index(table[name]) for name in name_columns]


def _find_name_columns(headers: list[str]) -> list[int]:
    """Return the indices of the identifier columns (by default the first), followed by those of symbol columns."""
    keys = list(map(normalize_header, headers))
    symbol_indices = [index for index, key in enumerate(keys) if key in _SYMBOL_HEADERS]
    id_indices = [index for index, key in enumerate(keys) if key in _ID_HEADERS and (key or index == 0)]
    return list(dict.fromkeys((id_indices or [0]) + symbol_indices))


def _has_unnamed_index(layout: TableLayout) -> bool:
    """Return whether the header is one field short, as R's ``write.table`` writes it.

    In a comma-separated file, a decimal comma would have the same effect, so such a file never qualifies.
    """
    first_row = detect_layout(layout.path, min_fields=2, has_header=False, n_skip=layout.first_line).fields
    return len(first_row) == len(layout.fields) + 1 and layout.delimiter != ","


def _detect_gct_layout(dimensions: TableLayout) -> TableLayout:
    """Return the layout of the table below the line with the numbers of genes and tissues."""
    layout = detect_layout(dimensions.path, min_fields=3, has_header=True, n_skip=dimensions.first_line)
    n_tissues = len(layout.fields) - 2
    if dimensions.fields[1:] != [str(n_tissues)]:
        message = f"expected the numbers of genes and tissues, as in GCT 1.2; the header has {n_tissues} tissues."
        raise make_parse_error(dimensions.path, dimensions.first_line, message)
    return layout
