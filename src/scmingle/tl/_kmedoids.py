"""Cluster cells by their topic proportions."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from .._clustering.automatic import find_clusters
from .._clustering.distances import compute_hellinger_coordinates
from .._clustering.distinctness import ClusteringInput
from .._clustering.kmedoids import find_cluster_medoids, run_kmedoids
from .._data.containers import Data
from .._data.labels import MAX_GROUPS
from .._data.results import write_result
from .._data.topic_fits import StoredFit, read_stored_fit
from .._docs import insert_parameter_docs


@insert_parameter_docs
def kmedoids(
    data: Data,
    n_clusters: int | None = None,
    *,
    resolution: float | None = None,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "kmedoids",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Data | None:
    """Cluster cells by Hellinger distances.

    Memory use is linear in the number of cells.

    Parameters
    ----------
    {fitted_data}
    n_clusters
        The number of k-medoids clusters, up to 1,000: each cell is assigned to the medoid with the nearest topic
        proportions. ``None`` selects the clusters automatically, and their sizes may then differ widely: two groups
        of cells are separate clusters if their separation exceeds the noise and they have marker genes.
    resolution
        The granularity of automatic clusters, from 0.01 to 10. As in scanpy, values above 1 produce more clusters and
        values below 1 fewer; 4 approximately doubles their number.
    {fit_key}
    {result_mod}
    {key_added}
    {copy}
    {rng}
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``obs["kmedoids"]``
        The clusters ``C1``, ``C2``, ..., largest first; missing for cells with no counts.
    ``obs["kmedoids_medoid"]``
        True for each cluster's medoid.
    ``uns["kmedoids"]``
        ``params``, the ``loss`` (the sum of the distances from the cells to their medoids) and, for automatic
        clusters, the ``selection`` curve.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.kmedoids(adata, 3)
    >>> adata.obs["kmedoids"].cat.categories.tolist(), int(adata.obs["kmedoids_medoid"].sum())
    (['C1', 'C2', 'C3'], 3)
    """
    if resolution is not None and n_clusters is not None:
        raise ValueError(f"Pass n_clusters or resolution, not both; got {n_clusters=} and {resolution=}.")
    if resolution is not None and not 0.01 <= resolution <= 10:
        raise ValueError(f"resolution must be between 0.01 and 10; got {resolution!r}.")
    fit = read_stored_fit(data, mod, key, copy=copy)
    points = compute_hellinger_coordinates(fit.theta)
    generator = np.random.default_rng(rng)
    selection_curve = None
    if n_clusters is None:
        labels, selection_curve = find_clusters(
            _build_clustering_input(fit, points), resolution or 1, generator, n_jobs
        )
        clustering = find_cluster_medoids(points, labels, n_jobs).sort_by_size()
    else:
        max_clusters = min(len(points), MAX_GROUPS)
        check_scalar(n_clusters, f"For {len(points)} cells, n_clusters", Integral, min_val=1, max_val=max_clusters)
        clustering = run_kmedoids(points, n_clusters, generator, n_jobs)

    n_clusters = len(clustering.medoids)
    cluster_names = [f"C{index + 1}" for index in range(n_clusters)]
    is_medoid = np.isin(np.arange(len(points)), clustering.medoids)
    obs = {
        key_added: fit.expand_labels_to_obs(clustering.labels, cluster_names),
        f"{key_added}_medoid": fit.expand_to_obs(is_medoid, False),
    }
    params = {"n_clusters": n_clusters, "resolution": resolution, "key": key, "rng": rng}
    contents = {"loss": clustering.loss, "selection": selection_curve}
    return write_result(fit.target, key_added, "tl.kmedoids", params, contents, fit=key, obs=obs)


def _build_clustering_input(fit: StoredFit, hellinger_points: np.ndarray) -> ClusteringInput:
    """Embed the cells by the fit's principal components, or by ``hellinger_points`` if it has none.

    A projection has no principal components and no mean number of non-zeros per cell.
    """
    points, noise_variances = fit.components or (hellinger_points, np.zeros(hellinger_points.shape[1]))
    beta = fit.get_gene_table().to_numpy()
    batch_key = fit.record["params"].get("batch_key")
    batches = fit.get_groups(batch_key).codes + 1 if fit.target.has_column(batch_key) else np.zeros(len(points), int)
    features_per_cell = fit.mean_nnz_per_cell
    return ClusteringInput(points, noise_variances, fit.theta, beta, features_per_cell, batches)
