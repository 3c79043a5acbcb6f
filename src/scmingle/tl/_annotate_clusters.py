"""Assign cell types to clusters from marker gene lists."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from .._data.containers import Data, Target
from .._data.gene_coordinates import load_gene_coordinates
from .._data.labels import Labels, encode_groups, make_categorical
from .._data.modalities import CountOptions, has_feature_kind, read_inputs
from .._data.results import get_current_column, write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs
from .._genome.activity import compute_differential_activity, compute_symbol_weights
from .._genome.names import build_membership_matrix
from .._genome.parameters import DEFAULT_GENOME_PARAMETERS
from .._io.gene_sets import GeneSets, read_gene_sets
from .._io.set_tables import SetColumns
from .._io.text import FilePath
from .._markers.overrepresentation import (
    assign_best_gene_sets,
    compute_activity_enrichment,
    compute_overrepresentation,
    get_default_gene_count,
)
from .._runtime.reporting import format_values, logger
from ._group_genes import GeneRankingOptions, Recipe, rank_group_genes


@insert_parameter_docs
def annotate_clusters(
    data: Data,
    markers: GeneSets,
    *,
    genes: FilePath | None = None,
    groupby: str = "kmedoids",
    columns: SetColumns = None,
    species: str | None = None,
    tissue: str | Sequence[str] | None = None,
    n_genes: int | None = None,
    max_p: float = 0.01,
    min_margin: float = 1.0,
    recipe: Recipe = "default",
    unassigned_label: str = "unassigned",
    feature_key: str | None = None,
    key: str = "lda",
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str = "marker_type",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Assign to each cluster the cell type whose markers are most enriched among its representative genes.

    The test is hypergeometric, with all genes that have counts as the background. The p-values are adjusted over the
    marker lists by the Benjamini-Hochberg procedure. Peak data needs no topic fit: the test then compares the
    differential accessibility of a list's genes in the cluster with that of random genes.

    Parameters
    ----------
    data
        An AnnData or a MuData with a result of :func:`~scmingle.tl.lda_topics`, or with peak counts and ``genes``.
    markers
        Each cell type's genes: a dict, a DataFrame, a GMT file, or a CSV, TSV or xlsx file with one column per type or
        with named columns, as in PanglaoDB and ScType.
    genes
        For peak data, the gene coordinates, as in :func:`~scmingle.tl.annotate`.
    groupby
        A column of ``obs`` with two or more clusters.
    columns
        The headers of a table's set and gene columns, if they are not recognized; or ``"wide"``, for one column per
        set.
    species, tissue
        Use only the matching rows of a table that has these columns.
    n_genes
        The number of representative genes to test per cluster; by default the smaller of 200 and a fifth of all genes.
        For peak data, these are the genes with the highest differential activity, and determine only the listed hits.
    max_p
        A cluster is unassigned unless its smallest adjusted p-value is below this.
    min_margin
        A cluster is unassigned unless its smallest p-value is this many orders of magnitude below the runner-up's.
    recipe
        The method that ranks the genes, as in :func:`~scmingle.tl.representative_genes`. ``"paper"`` also ignores
        ``min_margin``.
    unassigned_label
        The label of unassigned clusters.
    {fit_feature_key}
    {fit_key}
    {result_mod}
    layer
        The layer that holds the counts; by default the matrix that the fit used or, for peak data, ``X``.
    {use_raw}
    {key_added}
    {copy}
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``obs["marker_type"]``
        Each cell's type, or ``"unassigned"``.
    ``uns["marker_type"]``
        ``params``, and the ``table`` that :func:`scmingle.get.marker_tests` returns.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500, de_strength=1)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.kmedoids(adata, 5)
    >>> markers = {"A": adata.var_names[adata.varm["fold_change"][:, 0] > 1.3]}
    >>> sm.tl.annotate_clusters(adata, markers, n_genes=50)
    >>> adata.obs["marker_type"].value_counts().to_dict()
    {'unassigned': 240, 'A': 60}
    """
    if not 0 < max_p <= 1:
        raise ValueError(f"max_p must be above 0 and at most 1; got {max_p!r}.")
    if not min_margin >= 0:
        raise ValueError(f"min_margin must not be negative; got {min_margin!r}.")
    if n_genes is not None:
        check_scalar(n_genes, "n_genes", Integral, min_val=1)
    ranking_options = GeneRankingOptions(recipe, feature_key, layer, use_raw)
    is_peak_data = genes is not None or not has_feature_kind(data, mod, "genes")
    if is_peak_data:
        count_options = CountOptions(mod, layer, use_raw, feature_key=feature_key, n_jobs=n_jobs)
        target, groups, activity = _read_group_activity(data, genes, groupby, count_options, copy)
        gene_names = activity.index
        group_codes = groups.codes
    else:
        fit = read_stored_fit(data, mod, key, copy=copy)
        target = fit.target
        groups = fit.get_groups(groupby, min_groups=2)
        gene_names = fit.get_gene_table(feature_key).index
        group_codes = fit.expand_to_obs(groups.codes, -1)
    markers_by_type = read_gene_sets(markers, columns=columns, genes=gene_names, species=species, tissue=tissue)
    if unassigned_label in markers_by_type:
        raise ValueError(
            f"unassigned_label={unassigned_label!r} is also the name of a marker list. Pass another unassigned_label."
        )
    n_genes = get_default_gene_count(len(gene_names)) if n_genes is None else n_genes
    cell_types = np.array(list(markers_by_type), dtype=object)
    membership = build_membership_matrix(markers_by_type, gene_names)
    has_markers = membership.getnnz(axis=1) > 0
    if not has_markers.all():
        logger.info("No marker of %s is among the data's genes.", format_values(cell_types[~has_markers]))
    cell_types = cell_types[has_markers]
    membership = membership[has_markers]

    if is_peak_data:
        table = compute_activity_enrichment(activity.to_numpy(), membership, gene_names, n_genes)
    else:
        top_genes = rank_group_genes(fit, groups, n_genes, ranking_options, n_jobs)
        table = compute_overrepresentation(top_genes, membership, gene_names)
    table = table.assign(set=cell_types[table["set"]])
    table = assign_best_gene_sets(table, max_p, 0 if recipe == "paper" else min_margin)

    group_types = table[table["assigned"]].set_index("group")["set"]
    group_types = group_types.reindex(range(len(groups.classes)), fill_value=unassigned_label)
    classes = pd.Index([*cell_types, unassigned_label]).intersection(pd.Index(group_types), sort=False)
    # The appended -1 is selected by the code -1 of a cell without a group.
    obs = {key_added: make_categorical(np.append(classes.get_indexer(group_types), -1)[group_codes], classes)}
    table = table.assign(group=groups.classes[table["group"]]).rename(columns={"set": "cell_type"})
    fit_key = None if is_peak_data else key
    params = {
        "markers": markers,
        "genes": genes,
        "groupby": groupby,
        "species": species,
        "tissue": tissue,
        "n_genes": n_genes,
        "max_p": max_p,
        "min_margin": min_margin,
        **ranking_options._asdict(),
        "key": fit_key,
    }
    return write_result(
        target, key_added, "tl.annotate_clusters", params, {"table": table}, fit=fit_key, columns=[groupby], obs=obs
    )


def _read_group_activity(
    data: Data, genes: FilePath | None, groupby: str, options: CountOptions, copy: bool
) -> tuple[Target, Labels, pd.DataFrame]:
    """Return the target, each cell's group, and the differential gene activity with shape ``(n_genes, n_groups)``."""
    inputs = read_inputs(data, options, ["peaks"], copy=copy)
    (peaks,) = inputs.modalities
    gene_coordinates = load_gene_coordinates(genes, [data], peaks)
    groups = encode_groups(get_current_column(inputs.target, groupby), groupby, min_groups=2)
    pseudobulks = peaks.compute_statistics(groups.codes, len(groups.classes)).sums
    is_detected = pseudobulks.any(axis=1)
    peak_coordinates = pd.DataFrame(peaks.features.coordinates)[is_detected]
    weights, symbols = compute_symbol_weights(
        peak_coordinates, gene_coordinates, DEFAULT_GENOME_PARAMETERS.marker_decay
    )
    activity = compute_differential_activity(pseudobulks[is_detected], weights)
    return inputs.target, groups, pd.DataFrame(activity, symbols.index)
