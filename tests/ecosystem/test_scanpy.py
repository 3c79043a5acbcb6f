"""Downstream analysis of scmingle's results with scanpy."""

import jobs
import numpy as np
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score

import scmingle as sm

LEIDEN_OPTIONS = {"flavor": "igraph", "n_iterations": 2, "resolution": 0.1}


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_umap_leiden_paga_and_dotplot_accept_topic_results():
    adata = jobs.get_topic_fit().copy()
    sm.tl.kmedoids(adata, 3)
    sm.pp.hellinger_neighbors(adata)
    sc.tl.umap(adata, maxiter=20)
    sc.tl.leiden(adata, **LEIDEN_OPTIONS)
    assert adjusted_rand_score(adata.obs["leiden"], adata.obs["cell_type"]) == 1
    assert get_legend_labels(sc.pl.umap(adata, color="kmedoids", show=False)) == ["C1", "C2", "C3"]

    sm.pp.hellinger_neighbors(adata, n_neighbors=60)  # Enough neighbours to connect the cell types.
    sc.tl.paga(adata, "kmedoids")
    assert adata.uns["paga"]["connectivities"].nnz > 0

    sm.tl.representative_genes(adata, "kmedoids", n_genes=2)
    genes = sm.get.representative_genes(adata)["gene"].tolist()
    means = sc.pl.dotplot(adata, genes, "kmedoids", return_fig=True).dot_color_df
    assert means.to_numpy().argmax(axis=0).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("job", "representation"), [(jobs.LDA_TOPICS, "X_lda"), (jobs.ANNOTATE, "X_mingle")])
def test_scanpy_neighbors_on_each_embedding_have_same_cell_type(job, representation):
    adata = job.make_input()
    job.run(adata)
    sc.pp.neighbors(adata, use_rep=representation, n_neighbors=8)
    cell_indices, neighbor_indices = adata.obsp["distances"].nonzero()
    cell_types = adata.obs["cell_type"].to_numpy()
    assert np.mean(cell_types[cell_indices] == cell_types[neighbor_indices]) > 0.95


def test_predictions_are_plotted_with_reference_colors():
    query = jobs.make_query()
    reference = jobs.make_reference()
    reference.uns["cell_type_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    sm.tl.annotate(query, reference, "cell_type")
    query.obsm["X_umap"] = query.obsm["X_mingle"][:, :2]
    prediction_ax, _ = sc.pl.umap(query, color=["mingle", "mingle_confidence"], show=False)
    assert get_legend_labels(prediction_ax)[:3] == ["type 1", "type 2", "type 3"]
    assert list(query.uns["mingle_colors"][:3]) == reference.uns["cell_type_colors"]


def test_scanpy_approximate_neighbors_on_topics_have_same_cell_type():
    adata = sm.datasets.simulate_rna(10_000, n_genes=100, n_types=3, de_strength=1)
    sm.tl.lda_topics(adata, 3)
    sc.pp.neighbors(adata, use_rep="X_lda")
    cell_indices, neighbor_indices = adata.obsp["distances"].nonzero()
    cell_types = adata.obs["cell_type"].to_numpy()
    assert np.mean(cell_types[cell_indices] == cell_types[neighbor_indices]) > 0.95
