"""Read the tables of the topic workflow. A table whose fit or grouping has changed raises ``ValueError``."""

import numpy as np
import pandas as pd

from .._data.containers import Data
from .._data.results import read_stored_table
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs


@insert_parameter_docs
def functions(data: Data, *, key: str = "lda", mod: str | None = None) -> pd.DataFrame:
    """Return each cell's topic proportions.

    Parameters
    ----------
    data
        An AnnData or a MuData with a result of :func:`~scmingle.tl.lda_topics` or :func:`~scmingle.tl.lda_project`.
    {fit_key}
    {result_mod}

    Returns
    -------
    Cells x topics, with NaN for cells with no counts. Assign it to ``obs`` to use it in scanpy's plots.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 3)
    >>> proportions = sm.get.functions(adata)
    >>> adata.obs[proportions.columns] = proportions
    >>> adata.obs.columns.tolist()
    ['cell_type', 'PF1', 'PF2', 'PF3']
    """
    fit = read_stored_fit(data, mod, key)
    return pd.DataFrame(fit.expand_to_obs(fit.theta, np.nan), fit.target.adata.obs_names, fit.topic_names)


@insert_parameter_docs
def compare_functions(data: Data, *, key: str = "compare_functions", mod: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`scmingle.tl.compare_functions`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    One row per ``group``, ``function`` and ``condition``: the mean proportion in the condition (``mean_share``) and in
    the reference (``reference_share``), their difference (``effect``) and ``log2_fold_change``, ``p_value`` and
    ``p_adjusted``. ``replicates`` is the unit of replication, and ``n_condition`` and ``n_reference`` are the numbers
    of replicates. If either is below 2, the p-value is NaN.
    """
    return read_stored_table(data, mod, key, "tl.compare_functions")


@insert_parameter_docs
def representative_functions(
    data: Data, *, all_functions: bool = False, key: str = "representative_functions", mod: str | None = None
) -> pd.DataFrame:
    """Return the table of :func:`scmingle.tl.representative_functions`.

    Parameters
    ----------
    {result_data}
    all_functions
        Also return the rows of the topics that are not representative.
    {result_key}
    {result_mod}

    Returns
    -------
    One row per ``group`` and ``function``: the topic's ``rank``, its mean proportion in the group's cells
    (``mean_share``), its ``specificity`` (that mean divided by the sum of all groups' means) and whether it is
    ``representative``.
    """
    table = read_stored_table(data, mod, key, "tl.representative_functions")
    return table if all_functions else table[table["representative"]].reset_index(drop=True)


@insert_parameter_docs
def representative_genes(data: Data, *, key: str = "representative_genes", mod: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`scmingle.tl.representative_genes`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    One row per ``function`` (or ``group``) and ``gene``: the gene's ``rank``, its ``probability``, and its
    ``specificity`` (that probability divided by its sum over all topics or groups). For groups, ``share_inside`` and
    ``share_outside`` are the fractions of cells inside and outside the group in which the gene is detected.
    """
    return read_stored_table(data, mod, key, "tl.representative_genes")


@insert_parameter_docs
def marker_tests(data: Data, *, key: str = "marker_type", mod: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`scmingle.tl.annotate_clusters`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    One row per ``group`` and ``cell_type``, sorted by p-value within each group: ``n_hits``, ``set_size``,
    ``fold_enrichment``, ``p_value``, ``p_adjusted``, the overlapping ``genes``, the next cell type (``runner_up``), the
    log10 ratio of that type's p-value to this one (``margin``), and whether the type was ``assigned`` to the group.
    """
    return read_stored_table(data, mod, key, "tl.annotate_clusters")


@insert_parameter_docs
def function_enrichment(data: Data, *, key: str = "function_enrichment", mod: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`scmingle.tl.function_enrichment`.

    Parameters
    ----------
    {result_data}
    {result_key}
    {result_mod}

    Returns
    -------
    One row per ``function`` and ``gene_set`` that overlap, sorted by p-value within each topic: ``n_hits``,
    ``set_size``, ``fold_enrichment``, ``p_value``, ``p_adjusted`` and the overlapping ``genes``.
    """
    return read_stored_table(data, mod, key, "tl.function_enrichment")
