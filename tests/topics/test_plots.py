import matplotlib.pyplot as plt
import numpy as np
import pytest

import scmingle as sm


def get_texts(labels):
    return [label.get_text() for label in labels]


@pytest.fixture(scope="module")
def annotated_clusters():
    adata = sm.datasets.simulate_rna(300, n_genes=300, n_types=3, de_strength=0.7)
    sm.tl.lda_topics(adata)
    sm.tl.kmedoids(adata)
    markers = {f"${index}$": adata.var_names[adata.varm["fold_change"][:, index] > 1.5] for index in range(3)}
    sm.tl.annotate_clusters(adata, markers)
    return adata


@pytest.mark.parametrize(
    "plot_name",
    "function_heatmap structure function_genes marker_tests topic_selection cluster_selection convergence".split(),  # noqa: SIM905
)
def test_plot_returns_passed_axes_and_does_not_modify_data(annotated_clusters, plot_name):
    adata = annotated_clusters.copy()
    figure, ax = plt.subplots()
    assert getattr(sm.pl, plot_name)(adata, ax=ax) is ax
    figure.canvas.draw()
    assert ax.has_data()
    assert adata.uns.keys() == annotated_clusters.uns.keys()
    assert adata.obs.equals(annotated_clusters.obs)


def test_grouped_heatmap_is_block_diagonal_and_widens_small_groups(stored_fit_factory):
    groups = np.repeat([2, 0, 1], [10, 60_000, 40_000])
    ax = sm.pl.function_heatmap(stored_fit_factory(np.eye(3)[[1, 2, 0]][groups], group=groups), "group")
    image = np.asarray(ax.images[0].get_array())
    assert get_texts(ax.get_yticklabels()) == ["PF2", "PF3", "PF1"]
    assert (np.diff(image.argmax(axis=0)) >= 0).all()
    assert image.shape[1] < 2000
    assert image[2].mean() > 0.015


def test_heatmap_order_by_sorts_cells_and_requires_numeric_column(stored_fit_factory):
    time = np.random.default_rng(0).permutation(np.linspace(0, 1, 500))
    adata = stored_fit_factory(
        np.column_stack([time, 1 - time]), time=time, stage=np.where(time < 0.5, "early", "late")
    )
    ax = sm.pl.function_heatmap(adata, "stage", order_by="time")
    assert get_texts(ax.get_yticklabels()) == ["PF2", "PF1"]
    assert (np.diff(ax.images[0].get_array()[1]) >= 0).all()
    with pytest.raises(TypeError, match="Pass it as groupby"):
        sm.pl.function_heatmap(adata, order_by="stage")


def test_function_genes_labels_match_representative_genes(annotated_clusters):
    table = sm.get.representative_genes(sm.tl.representative_genes(annotated_clusters, n_genes=4, copy=True))
    assert get_texts(sm.pl.function_genes(annotated_clusters, n_genes=4).texts) == table["gene"].tolist()


def test_selection_plots_mark_selected_value(annotated_clusters):
    for plot_function in (sm.pl.topic_selection, sm.pl.cluster_selection):
        assert get_texts(plot_function(annotated_clusters).get_legend().get_texts())[-1] == "selected: 3"


def test_topic_selection_with_fixed_n_topics_raises_key_error(fitted_adata):
    with pytest.raises(KeyError, match="n_topics=None"):
        sm.pl.topic_selection(fitted_adata)
