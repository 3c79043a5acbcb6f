"""Project new cells onto the topics of an existing fit."""

from typing import Any

import numpy as np
import pandas as pd

from .._backend.csr import build_subset_map
from .._backend.hashing import compute_fingerprint
from .._data.containers import Data, Target, resolve_modality
from .._data.counts import read_counts, warn_about_empty_cells
from .._data.features import Mask
from .._data.labels import encode_labels
from .._data.results import write_result
from .._data.topic_fits import StoredFit, read_stored_fit
from .._docs import insert_parameter_docs
from .._genome.names import make_no_match_error, match_names
from .._runtime.reporting import logger, record_warnings, warn
from .._topics.parameters import DEFAULT_TOPIC_PARAMETERS
from .._topics.projection import build_query_beta, compute_topic_coverage, has_enough_shared_genes, project_onto_topics


@record_warnings
@insert_parameter_docs
def lda_project(
    query: Data,
    fitted: Data,
    *,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: str | None = None,
    check_counts: bool = True,
    key: str = "lda",
    fitted_mod: str | None = None,
    fitted_feature_key: str | None = None,
    key_added: str = "lda",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Infer the topic proportions of new cells, with the topics of ``fitted`` fixed.

    Genes are matched by name, and the proportions are corrected for genes that the query lacks. If the fit had a
    ``batch_key`` and the query has that column, cells of a fitted batch are evaluated with its batch effects, and other
    cells with those of the average batch.

    Parameters
    ----------
    query
        An AnnData or a MuData with raw counts; backed and Dask matrices are streamed.
    fitted
        An object with a result of :func:`~scmingle.tl.lda_topics`. Only its genes and its fit are read, so it may be
        backed or have no cells, as in ``fitted[:0].copy()``.
    mod
        The modality of ``query``, if it is a MuData; by default the one with the fit's kind of features.
    {layer}
    {use_raw}
    {mask_var}
    {feature_key}
    {check_counts}
    key
        The key of the topic fit in ``fitted.uns``.
    fitted_mod
        The modality of ``fitted``, if it is a MuData; by default the one that holds the fit.
    fitted_feature_key
        The column of ``fitted.var`` that holds the gene names; by default the one that the topic fit used.
    {key_added}
    {copy}
    {n_jobs}

    Returns
    -------
    The copy of ``query`` if ``copy`` is set. These slots are written, and are valid input wherever a fit is:

    ``obsm["X_lda"]``
        Cells x topics; rows sum to 1, and are NaN for cells with no counts on the shared genes.
    ``varm["lda"]``
        The topics on the shared genes; columns sum to 1.
    ``uns["lda"]``
        ``params``, the names of the ``functions``, and the ``coverage``: the probability mass of the shared genes,
        averaged over the topics.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> fitted = adata[:200].copy()
    >>> query = adata[200:].copy()
    >>> sm.tl.lda_topics(fitted, 5)
    >>> sm.tl.lda_project(query, fitted)
    >>> query.obsm["X_lda"].shape
    (100, 5)
    """
    fit = read_stored_fit(fitted, fitted_mod, key)
    beta = fit.get_gene_table(fitted_feature_key)
    kind = fit.record["feature_kind"]
    target = resolve_modality(query, mod, kind, copy=copy)
    source: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "mask_var": mask_var, "feature_key": feature_key}
    counts = read_counts(target.adata, kind, **source, check_counts=check_counts, n_jobs=n_jobs)

    matches = match_names(counts.features.names, beta.index)
    is_shared = matches >= 0
    fitted_rows = matches[is_shared]
    n_shared = len(fitted_rows)
    if not has_enough_shared_genes(n_shared, len(matches), len(beta)):
        raise make_no_match_error(counts.features.names, beta.index, n_shared, "those of the fit")
    shared_beta = beta.to_numpy()[fitted_rows]
    coverage = compute_topic_coverage(shared_beta)
    logger.info("The %d shared features cover %.0f%% of the average topic.", n_shared, 100 * coverage)
    if coverage < DEFAULT_TOPIC_PARAMETERS.min_coverage:
        warn(
            f"The {n_shared} shared features cover only {coverage:.0%} of the average topic; the proportions are "
            "imprecise."
        )

    batches, effects = _match_batches(target, fit, fitted_feature_key, len(beta))
    gene_weights = None
    if "batches" in fit.record:
        gene_weights = fit.get_gene_table(fitted_feature_key, "_weights").to_numpy(np.float32)[fitted_rows, 0]
    blocks = counts.blocks.map_features(build_subset_map(is_shared))
    alpha = fit.record["params"]["alpha"]
    theta = project_onto_topics(blocks, batches, shared_beta, effects[fitted_rows], gene_weights, alpha)
    warn_about_empty_cells(np.isnan(theta[:, 0]))

    query_beta = build_query_beta(shared_beta, is_shared)
    params = {"n_topics": beta.shape[1], "alpha": alpha, **source}
    contents = {
        "functions": fit.topic_names,
        "feature_kind": kind,
        "coverage": coverage,
        "fit_id": compute_fingerprint(query_beta, theta.sum(axis=0, where=~np.isnan(theta))),
    }
    obsm = {f"X_{key_added}": theta, f"X_{key_added}_pca": None}
    varm = {
        key_added: counts.expand_to_var(query_beta),
        f"{key_added}_batch_effects": None,
        f"{key_added}_weights": None,
    }
    return write_result(target, key_added, "tl.lda_project", params, contents, obsm=obsm, varm=varm)


def _match_batches(
    target: Target, fit: StoredFit, feature_key: str | None, n_genes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query cell's column index in the batch effects, and those effects. Column 0 is the average batch."""
    average_effects = np.ones((n_genes, 1), np.float32)
    batch_key = fit.record["params"].get("batch_key")
    if not target.has_column(batch_key):
        return np.zeros(target.adata.n_obs, np.int32), average_effects
    batches = encode_labels(target.get_column(batch_key))
    # The appended 0 is selected by the code -1 of a missing label.
    column_indices = np.append(pd.Index(fit.record["batches"]).get_indexer(batches.classes) + 1, 0)
    effects = np.hstack([average_effects, fit.get_gene_table(feature_key, "_batch_effects")])
    return column_indices[batches.codes].astype(np.int32), effects
