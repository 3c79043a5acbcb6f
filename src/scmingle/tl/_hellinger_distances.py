"""Pairwise distances between cells."""

import numpy as np

from .._clustering.distances import compute_hellinger_distances
from .._data.containers import Data
from .._data.results import write_result
from .._data.topic_fits import read_stored_fit
from .._docs import insert_parameter_docs


@insert_parameter_docs
def hellinger_distances(
    data: Data,
    *,
    max_cells: int = 20_000,
    key: str = "lda",
    mod: str | None = None,
    key_added: str = "hellinger",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Compute the Hellinger distance between the topic proportions of every pair of cells.

    No other function needs this matrix. For large data, use :func:`scmingle.pp.hellinger_neighbors`.

    Parameters
    ----------
    {fitted_data}
    max_cells
        Raise ``ValueError`` if there are more cells. The matrix takes 4 bytes per pair: 1.6 GB at the default.
    {fit_key}
    {result_mod}
    {key_added}
    {copy}
    {n_jobs}

    Returns
    -------
    The copy if ``copy`` is set. These slots are written:

    ``obsp["hellinger"]``
        A dense matrix of distances from 0 to 1; NaN for cells with no counts.
    ``uns["hellinger"]``
        ``params``.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_rna(300, n_genes=500)
    >>> sm.tl.lda_topics(adata, 5)
    >>> sm.tl.hellinger_distances(adata)
    >>> adata.obsp["hellinger"].shape
    (300, 300)
    """
    fit = read_stored_fit(data, mod, key, copy=copy)
    if (n_cells := fit.target.adata.n_obs) > max_cells:
        raise ValueError(
            f"The distance matrix of {n_cells:,} cells would take {4e-9 * n_cells**2:,.1f} GB. Use "
            f"pp.hellinger_neighbors, which stores only nearest neighbours, or increase max_cells from {max_cells:,}."
        )
    obsp = {key_added: compute_hellinger_distances(fit.expand_to_obs(fit.theta, np.nan), n_jobs)}
    return write_result(fit.target, key_added, "tl.hellinger_distances", {"key": key}, fit=key, obsp=obsp)
