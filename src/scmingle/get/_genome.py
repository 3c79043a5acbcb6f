"""Accessors for the results of the genome tools."""

from typing import Literal

import pandas as pd

from .._data.containers import Data
from .._data.results import read_stored_table
from .._docs import insert_parameter_docs


@insert_parameter_docs
def great(
    data: Data, *, table: Literal["terms", "pairs"] = "terms", key: str = "great", mod: str | None = None
) -> pd.DataFrame:
    """Return the result of :func:`scmingle.tl.great`.

    Parameters
    ----------
    {result_data}
    table
        ``"terms"`` selects the tests. ``"pairs"`` selects the genes of each specific peak: ``cell_type``, ``peak``,
        ``gene`` and the ``distance`` downstream of the transcription start site.
    {result_key}
    {result_mod}

    Returns
    -------
    pandas.DataFrame
        A row for each ``cell_type`` (``"Other peaks"`` last) and ``term``, by increasing p-value within a cell type:

        - ``description``: the term's description, if the GMT file has one;
        - ``hits``, ``expected``, ``fold``, ``p_value``, ``q_value``, ``neg_log10_p``: the test over peaks;
        - ``n_genes``, ``gene_hits``, ``gene_fold``, ``gene_p_value``, ``gene_q_value``: the test over genes;
        - ``significant``: ``q_value`` is at most 0.05 and, against all peaks, more than one gene is hit; against the
          genome, ``gene_q_value`` is at most 0.05 too and ``fold`` at least 2;
        - ``genes``: the ten genes with the most peaks, where ``q_value`` is at most 0.05.
    """
    if table not in {"terms", "pairs"}:
        raise ValueError(f"table must be 'terms' or 'pairs'; got {table!r}.")
    return read_stored_table(data, mod, key, "tl.great", "table" if table == "terms" else table)


@insert_parameter_docs
def ldsc(data: Data, *, key: str = "ldsc", mod: str | None = None) -> pd.DataFrame:
    """Return the result of :func:`scmingle.tl.ldsc`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    pandas.DataFrame
        A row for each ``cell_type`` (``"Other peaks"`` last) and ``trait``:

        - ``prop_snps``, ``prop_h2``, ``prop_h2_se``: the peaks' proportions of common SNPs and of heritability;
        - ``enrichment``, ``enrichment_se``, ``enrichment_p``: the ratio of the two, and a two-sided test;
        - ``coefficient``, ``coefficient_se``, ``coefficient_z``, ``coefficient_p``: the peaks' contribution to the
          per-SNP heritability, conditional on the baseline, and a one-sided test;
        - ``h2``, ``h2_se``, ``intercept``, ``n_snps``: the total heritability, and the regression's intercept and size.
    """
    return read_stored_table(data, mod, key, "tl.ldsc")


@insert_parameter_docs
def snpsea(data: Data, *, key: str = "snpsea", mod: str | None = None) -> pd.DataFrame:
    """Return the result of :func:`scmingle.tl.snpsea`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    pandas.DataFrame
        A row for each ``cell_type`` (``"Other peaks"`` last) and ``tissue``, by increasing p-value within a cell type:

        - ``score``, ``n_loci``: the sum of the locus scores, and the number of loci;
        - ``z_score``: the statistic standardized by its null distribution, which ranks tissues with tied p-values;
        - ``p_value``, ``q_value``, ``n_draws``: the empirical p-value, its false discovery rate adjustment over the
          tissues, and the number of null sets;
        - ``genes``: the set's five genes that are most specific to the tissue.
    """
    return read_stored_table(data, mod, key, "tl.snpsea")


@insert_parameter_docs
def motifs(data: Data, *, key: str = "motifs", mod: str | None = None) -> pd.DataFrame:
    """Return the result of :func:`scmingle.tl.motifs`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    pandas.DataFrame
        A row for each ``cell_type`` and motif, by increasing p-value within a cell type:

        - ``motif``, ``motif_id``: the factor's name and the matrix's identifier, as in the file;
        - ``n_peaks``, ``hits``: the number of the set's peaks that were tested, and of those that contain the motif;
        - ``expected``, ``fold``: the hits expected at the rate of the matched background, and
          ``(hits + 0.5) / (expected + 0.5)``;
        - ``p_value``, ``q_value``: the one-sided test, and its false discovery rate adjustment over the motifs.
    """
    return read_stored_table(data, mod, key, "tl.motifs")
