import numpy as np
import pytest
import scipy.sparse as sp

import scmingle as sm
from scmingle._topics.parameters import DEFAULT_TOPIC_PARAMETERS
from scmingle._topics.pca import fit_sqrt_pca
from scmingle._topics.sample import CellSample


def build_sample(counts):
    counts = sp.csr_matrix(counts, dtype=np.float32)
    return CellSample(counts[:, counts.getnnz(axis=0) > 0].sorted_indices(), np.zeros(counts.shape[0], np.int32), 1, 1)


@pytest.mark.parametrize("n_types", [1, 2, 6])
def test_number_of_significant_components_is_n_types_minus_one(n_types):
    adata = sm.datasets.simulate_rna(900, n_genes=600, n_types=n_types, de_strength=0.5)
    pca = fit_sqrt_pca(build_sample(adata.X), 16, np.random.default_rng(0), DEFAULT_TOPIC_PARAMETERS)
    assert pca.n_significant == n_types - 1


@pytest.mark.parametrize("shape", [(300, 4000), (3000, 300)])
def test_noise_edge_matches_largest_eigenvalue_of_poisson_noise(shape):
    rng = np.random.default_rng(0)
    sample = build_sample(rng.poisson(rng.lognormal(-1, 1, shape[1]), shape))
    pca = fit_sqrt_pca(sample, 16, rng, DEFAULT_TOPIC_PARAMETERS)
    assert pca.all_scores[:, 0].var() == pytest.approx(pca.noise_variance, rel=0.08)


def test_held_out_cells_project_to_training_centroid_of_their_type():
    adata = sm.datasets.simulate_rna(1000, n_genes=300, de_strength=0.7)
    sample = build_sample(adata.X)
    labels = adata.obs["cell_type"].cat.codes.to_numpy()
    is_held_out = np.arange(1000) % 2 == 1
    held_out = sample.select_cells(is_held_out)
    model = fit_sqrt_pca(
        sample.select_cells(~is_held_out), 16, np.random.default_rng(0), DEFAULT_TOPIC_PARAMETERS
    ).model
    held_out_scores = model.transform_cells(held_out.blocks, held_out.batches)
    for label in range(5):
        training_centroid = model.scores[labels[~is_held_out] == label].mean(axis=0)
        held_out_centroid = held_out_scores[labels[is_held_out] == label].mean(axis=0)
        assert np.linalg.norm(training_centroid - held_out_centroid) < 0.1 * np.linalg.norm(training_centroid)
