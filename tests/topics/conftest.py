import anndata
import numpy as np
import pandas as pd
import pytest

import scmingle as sm


@pytest.fixture(scope="session")
def cached_fit():
    adata = sm.datasets.simulate_rna(400, n_genes=300, n_types=4, type_shares=[4, 3, 2, 1], de_strength=0.7)
    sm.tl.lda_topics(adata, 4)
    return adata


@pytest.fixture
def fitted_adata(cached_fit):
    """Four well-separated cell types of 160, 120, 80 and 40 cells, fitted with four topics."""
    return cached_fit.copy()


@pytest.fixture(scope="session")
def rna_loader(real_data):
    return lambda name: anndata.read_h5ad(real_data / "rna" / f"{name}.h5ad")


@pytest.fixture(scope="session")
def stored_fit_factory():
    """A factory for an AnnData without counts that holds ``theta`` and ``beta`` as a topic fit."""

    def build_adata(theta, beta=None, **obs):
        theta = np.asarray(theta, np.float32)
        beta = np.eye(theta.shape[1]) if beta is None else np.asarray(beta, float)
        topic_names = np.array([f"PF{index + 1}" for index in range(theta.shape[1])], object)
        return anndata.AnnData(
            obs=pd.DataFrame(obs, [f"cell{index}" for index in range(len(theta))]),
            var=pd.DataFrame(index=[f"g{index}" for index in range(len(beta))]),
            obsm={"X_lda": theta},
            varm={"lda": beta},
            uns={"lda": {"params": {"alpha": 5.0}, "functions": topic_names, "fit_id": "synthetic"}},
        )

    return build_adata
