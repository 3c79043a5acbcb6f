"""Fit the topic model."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from .._backend.hashing import compute_fingerprint
from .._data.batches import read_batch_labels
from .._data.containers import Data, resolve_modality
from .._data.counts import read_counts, warn_about_empty_cells
from .._data.features import Mask
from .._data.results import write_result
from .._data.topic_fits import make_topic_names
from .._docs import insert_parameter_docs
from .._runtime.reporting import record_warnings, warn
from .._topics.fitting import compute_count_totals, fit_topics
from .._topics.model import TopicPriors
from .._topics.solver import EMSettings

_MAX_TOPICS = 500
_MAX_REFITS = 100
_MAX_PASSES = 100_000
# A fit holds about a dozen matrices of shape (n_genes, n_topics) or (n_genes, n_batches).
_MAX_MATRIX_SIZE = 100_000_000


@record_warnings
@insert_parameter_docs
def lda_topics(
    data: Data,
    n_topics: int | None = None,
    *,
    batch_key: str | None = None,
    mod: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Mask = None,
    feature_key: str | None = None,
    check_counts: bool = True,
    alpha: float = 5.0,
    eta: float = 0.1,
    tol: float = 5e-5,
    max_passes: int = 300,
    sample_size: int | None = None,
    n_refits: int = 0,
    key_added: str = "lda",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Data | None:
    """Fit latent Dirichlet allocation to raw counts: each cell is a mixture of topics, or gene programs.

    No normalization or gene selection is needed, and a full peak matrix is also valid input. Backed and Dask matrices
    are streamed.

    Parameters
    ----------
    data
        An AnnData or a MuData with raw counts.
    n_topics
        The number of topics, from 2 to 500. ``None`` selects it by held-out likelihood.
    batch_key
        A column of ``obs``. The model then has one factor per gene and batch, and down-weights genes whose factors
        differ between batches. The stored proportions and topics are those of the average batch.
    {gene_mod}
    {layer}
    {use_raw}
    {mask_var}
    {feature_key}
    {check_counts}
    alpha
        The pseudo-counts per cell, divided equally among the topics.
    eta
        The pseudo-count per gene and topic. For peaks and very sparse genes, five times this total is added in
        proportion to the overall feature frequencies.
    tol
        Stop when a pass increases the log-likelihood per count by less than this, or by less than 20 times this for
        peaks and very sparse genes.
    max_passes
        The maximum number of passes.
    sample_size
        The maximum number of cells to hold in memory. With more cells, the fit starts on a random sample and ends with
        a few passes over all cells. By default 100,000, or fewer if they would exceed 50 million non-zeros.
    n_refits
        The number of additional fits, each to a random 80% of the cells, that measure the stability of each topic. Five
        are sufficient. They do not change the topics.
    {key_added}
    {copy}
    {rng}
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written, with the topics in order of decreasing weight:

    ``obsm["X_lda"]``
        Cells x topics; rows sum to 1, and are NaN for cells with no counts.
    ``obsm["X_lda_pca"]``
        The scores on the significant principal components, of which a homogeneous population has none.
        :func:`~scmingle.tl.kmedoids` uses them to select clusters.
    ``varm["lda"]``
        Genes x topics; columns sum to 1, and unused features hold 0.
    ``varm["lda_batch_effects"]``, ``varm["lda_weights"]``
        With ``batch_key``: each batch's factor on each gene, and one column with each gene's weight in the fit.
    ``uns["lda"]``
        ``params``, the names of the ``functions`` and of any ``batches``, the ``trace`` of the log-likelihood,
        whether the fit ``converged``, the probability ``floor`` for genes with no counts and, if ``n_topics`` is
        ``None``, the ``selection`` curve. ``component_noise`` and ``features_per_cell`` are used for clustering. With
        ``n_refits``, ``stability`` has each topic's mean correlation with its match in the refits; a topic above 0.9 is
        stable.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> adata.obsm["X_lda"].shape, adata.varm["lda"].shape
    ((300, 5), (500, 5))
    """
    settings = _build_settings(alpha, eta, tol, max_passes)
    if n_topics is not None:
        check_scalar(n_topics, "n_topics", Integral, min_val=2, max_val=_MAX_TOPICS)
    min_cells = n_topics or 2
    if sample_size is not None:
        check_scalar(sample_size, "sample_size", Integral, min_val=min_cells)
    check_scalar(n_refits, "n_refits", Integral, min_val=0, max_val=_MAX_REFITS)
    generator = np.random.default_rng(rng)
    target = resolve_modality(data, mod, "genes", copy=copy)
    batches = read_batch_labels(target, batch_key)
    source: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "mask_var": mask_var, "feature_key": feature_key}
    counts = read_counts(target.adata, "genes", **source, check_counts=check_counts, n_jobs=n_jobs)
    _validate_matrix_size(len(counts.features), max(n_topics or 0, len(batches.classes)))

    totals = compute_count_totals(counts.blocks, batches.codes)
    warn_about_empty_cells(totals.depths == 0)
    if totals.n_nonempty_cells < min_cells:
        raise ValueError(
            f"n_topics={n_topics} requires at least {min_cells} cells with counts; there are {totals.n_nonempty_cells}."
        )
    fit = fit_topics(
        counts.blocks,
        batches.codes,
        totals,
        n_topics,
        settings,
        is_peak_matrix=counts.features.kind == "peaks",
        sample_size=sample_size,
        n_refits=n_refits,
        rng=generator,
        n_jobs=n_jobs,
    )
    if not fit.converged:
        warn(f"The log-likelihood was still improving after {max_passes} passes. Increase max_passes to converge.")

    topic_names = make_topic_names(fit.beta.shape[1])
    stability = None
    if fit.stability is not None:
        stability = pd.DataFrame({"function": topic_names, "correlation": fit.stability})
    params = {
        "n_topics": len(topic_names),
        "batch_key": batch_key,
        **source,
        "alpha": alpha,
        "eta": eta,
        "tol": tol,
        "max_passes": max_passes,
        "sample_size": sample_size,
        "n_refits": n_refits,
        "rng": rng,
    }
    contents = {
        "functions": topic_names,
        "n_cells": target.adata.n_obs,
        "feature_kind": counts.features.kind,
        "trace": fit.trace,
        "converged": fit.converged,
        "fit_id": compute_fingerprint(fit.beta),
        "selection": fit.selection,
        "stability": stability,
        "component_noise": fit.noise_variances,
        "features_per_cell": totals.mean_nnz_per_cell,
        "floor": fit.floor,
        "batches": None if batch_key is None else batches.classes,
    }
    varm = {
        key_added: counts.expand_to_var(fit.beta),
        f"{key_added}_batch_effects": None if batch_key is None else counts.expand_to_var(fit.effects, fill=1),
        f"{key_added}_weights": None if batch_key is None else counts.expand_to_var(fit.gene_weights[:, None]),
    }
    obsm = {f"X_{key_added}": fit.theta, f"X_{key_added}_pca": fit.pca_scores}
    return write_result(target, key_added, "tl.lda_topics", params, contents, obsm=obsm, varm=varm)


def _build_settings(alpha: float, eta: float, tol: float, max_passes: int) -> EMSettings:
    for name, value in {"alpha": alpha, "eta": eta}.items():
        if not 1e-6 <= value <= 1e6:
            raise ValueError(f"{name} must be between 1e-6 and 1e6; got {value!r}.")
    if not tol >= 0:
        raise ValueError(f"tol must not be negative; got {tol!r}.")
    check_scalar(max_passes, "max_passes", Integral, min_val=1, max_val=_MAX_PASSES)
    return EMSettings(TopicPriors(float(alpha), float(eta)), tol, max_passes)


def _validate_matrix_size(n_features: int, n_columns: int) -> None:
    if n_features * n_columns > _MAX_MATRIX_SIZE:
        raise ValueError(
            f"{n_features:,} features x {n_columns} topics or batches exceeds the limit of {_MAX_MATRIX_SIZE:,} "
            "values. Reduce n_topics or the number of batches, or select features with mask_var."
        )
