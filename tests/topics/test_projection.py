import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import softmax

import scmingle as sm


def project_cells(query, fitted_adata):
    return sm.tl.lda_project(query, fitted_adata, copy=True).obsm["X_lda"]


def compute_negative_log_posterior(logits, counts, beta):
    theta = softmax(logits)
    return -counts @ np.log(beta @ theta) - 5 / 4 * np.log(theta).sum()


def test_projected_proportions_maximize_posterior(fitted_adata):
    beta = fitted_adata.varm["lda"].astype(float)
    query = fitted_adata[:5].copy()
    for counts, actual in zip(query.X.toarray(), project_cells(query, fitted_adata), strict=True):
        optimum = minimize(compute_negative_log_posterior, np.zeros(4), args=(counts, beta))
        np.testing.assert_allclose(actual, softmax(optimum.x), atol=2e-3)


def test_saved_fit_without_cells_projects_query_with_permuted_genes(fitted_adata, tmp_path):
    sm.tl.lda_topics(fitted_adata, 4, tol=1e-6)  # The expected proportions must have converged.
    fitted_adata[:0].copy().write_h5ad(tmp_path / "fit.h5ad")
    permuted = fitted_adata[:, np.random.default_rng(0).permutation(fitted_adata.n_vars)].copy()
    actual = project_cells(permuted, anndata.read_h5ad(tmp_path / "fit.h5ad"))
    np.testing.assert_allclose(actual, fitted_adata.obsm["X_lda"], atol=0.01)


def test_proportions_are_corrected_for_missing_genes(stored_fit_factory):
    # The cell has equal proportions of both topics, but the query lacks the gene with 60% of the first topic's mass.
    fit = stored_fit_factory([[0.5, 0.5]], [[0.6, 0], [0.4, 0], [0, 1]])
    query = anndata.AnnData(sp.csr_matrix([[2000, 5000]]), var=fit.var[1:])
    np.testing.assert_allclose(project_cells(query, fit), [[0.5, 0.5]], atol=1e-3)


def test_low_coverage_warns_and_no_shared_genes_raises_value_error(fitted_adata):
    query = fitted_adata[:, :40].copy()
    with pytest.warns(UserWarning, match="proportions are imprecise"):
        sm.tl.lda_project(query, fitted_adata)
    query.var_names = [f"ENSG{index}" for index in range(40)]
    with pytest.raises(ValueError, match=r"ENSG.*GENE"):
        sm.tl.lda_project(query, fitted_adata)
