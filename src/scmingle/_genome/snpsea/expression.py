"""Align an expression matrix with a gene annotation."""

import numpy as np
import pandas as pd

from ..names import match_genes
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters

_MIN_UNIQUE_SYMBOL_FRACTION = 0.9


def align_expression(
    expression: pd.DataFrame,
    name_variants: list[pd.Index],
    genes: pd.DataFrame,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Subset the (n_genes, n_tissues) matrix ``expression`` and the annotation ``genes`` to their common genes.

    ``name_variants`` are the matrix's name columns, with the identifiers first. Return the matrix indexed by display
    name, and the annotation with each gene's row in that matrix as the column ``gene``.
    """
    expression_rows = match_genes(genes, name_variants, "the expression matrix", parameters)
    is_matched = expression_rows >= 0
    gene_indices, matched_rows = pd.factorize(expression_rows[is_matched])
    # The descriptions in a GCT file are usually symbols, which are more readable than its identifiers.
    identifiers = name_variants[0]
    has_symbols = name_variants[-1].nunique() > _MIN_UNIQUE_SYMBOL_FRACTION * len(expression)
    symbols = name_variants[-1] if has_symbols else identifiers
    display_names = np.where(symbols.isna(), identifiers, symbols).astype(str)
    return expression.set_axis(display_names).iloc[matched_rows], genes[is_matched].assign(gene=gene_indices)
