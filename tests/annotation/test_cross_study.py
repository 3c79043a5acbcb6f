"""Annotation from a reference of another study: predictions, confidence and the agreement table."""

import anndata
import numpy as np
import pandas as pd
import pytest

import scmingle as sm
from scmingle._reference import annotation_input


@pytest.fixture
def query_with_novel_types():
    """A query of six types from another batch, annotated from four of them."""
    cells = sm.datasets.simulate_peaks(2400, n_types=6, type_shares=[3, 3, 2, 3, 1, 3], batch_strength=0.3)
    is_query = cells.obs["batch"] == "batch 2"
    reference = cells[~is_query & ~cells.obs["cell_type"].isin(["type 3", "type 5"])]
    return sm.tl.annotate(cells[is_query], reference, "cell_type", copy=True)


def test_distinct_novel_populations_get_distinct_labels(query_with_novel_types):
    obs = query_with_novel_types.obs
    expected = obs["cell_type"].astype(str).replace({"type 3": "Novel 1", "type 5": "Novel 2"})
    assert (obs["mingle_group"].astype(str) == expected).mean() > 0.97
    assert obs["mingle_confidence"][obs["mingle"] == "Novel"].max() < 0.5


def test_agreement_table_summarizes_each_group(query_with_novel_types):
    table = sm.get.agreement(query_with_novel_types).set_index("cell_type")
    assert table["n_cells"].to_dict() == query_with_novel_types.obs["mingle_group"].value_counts().to_dict()
    known_rows = table.iloc[:4]
    novel_rows = table.iloc[4:]
    assert list(known_rows["nearest"]) == list(known_rows.index)
    assert set(known_rows["verdict"]) == {"matches"}
    assert list(novel_rows["nearest"]) == ["type 4", "type 6"]
    assert set(novel_rows["verdict"]) == {"matches no reference type"}
    assert novel_rows["agreement"].max() < known_rows["agreement"].min()


def test_agreement_plot_matches_table(query_with_novel_types):
    ax = sm.pl.agreement(query_with_novel_types)
    table = sm.get.agreement(query_with_novel_types)
    plotted_points = np.vstack(
        [scatter.get_offsets() for scatter in ax.collections if scatter.get_label() in set(table["verdict"])]
    )
    np.testing.assert_allclose(plotted_points[plotted_points[:, 1].argsort(), 0], table["agreement"])
    assert [label.get_text().split(" (")[0] for label in ax.get_yticklabels()] == list(table["cell_type"])


def test_reference_type_named_like_novel_group_raises_value_error(simulated):
    reference, query = simulated
    reference.obs["cell_type"] = reference.obs["cell_type"].cat.rename_categories({"type 2": "Novel 2"})
    with pytest.raises(ValueError, match="a type called 'Novel 2'"):
        sm.tl.annotate(query, reference, "cell_type")


def test_query_only_peaks_improve_accuracy_of_sampled_and_unsampled_cells(monkeypatch):
    monkeypatch.setattr(annotation_input, "_MAX_QUERY_CELLS", 1000)
    cells = sm.datasets.simulate_peaks(4000, n_peaks=6000, n_batches=1, depth=300, type_strength=5)
    reference = cells[::2, ::10]
    query = cells[1::2]

    def compute_accuracy(query_cells):
        obs = sm.tl.annotate(query_cells, reference, "cell_type", copy=True).obs
        return (obs["mingle_best"] == obs["cell_type"]).mean()

    all_peaks_accuracy = compute_accuracy(query)
    shared_peaks_accuracy = compute_accuracy(query[:, ::10])
    assert shared_peaks_accuracy < 0.9 < 0.96 < all_peaks_accuracy


@pytest.mark.filterwarnings("ignore:.*(features are shared|have no counts|match no type)")
def test_progenitor_reference_annotates_progenitors_and_predicts_lymphocytes_novel(real_data, leukemia):
    progenitors, marrow = (
        anndata.read_h5ad(real_data / "atac" / f"{name}.h5ad") for name in ("buenrostro_bm0828", "granja_bmmc")
    )
    with pytest.warns(UserWarning, match="match no type of the reference"):
        obs = sm.tl.annotate(marrow, progenitors, "cell_type", copy=True).obs
    confusion = pd.crosstab(obs["cell_type"], obs["mingle"], normalize="index")
    assert confusion.loc[["CD4.M", "CD8.N", "NK", "B"], "Novel"].min() > 0.9
    assert confusion.loc["HSC", "HSC"] > 0.6
    assert confusion.loc["CMP.LMPP", "Novel"] < 0.5
    obs = sm.tl.annotate(anndata.concat(leukemia), progenitors, "cell_type", copy=True).obs
    assert (obs["mingle_best"][obs["cell_type"] == "LMPP"] == "LMPP").mean() > 0.8


def test_subtypes_of_coarse_label_are_not_predicted_novel():
    cells = sm.datasets.simulate_peaks(2000, n_types=6, n_batches=1)
    cells.obs["cell_type"] = np.where(cells.obs["cell_type"] == "type 2", "narrow", "broad")
    obs = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True).obs
    assert (obs["mingle"] == obs["cell_type"]).mean() > 0.98


def test_group_with_two_populations_is_flagged():
    cells = sm.datasets.simulate_peaks(2000, n_types=6, n_batches=1, type_shares=[1] * 6)
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).replace("type 5", "type 1")
    table = sm.get.agreement(sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True)).set_index("cell_type")
    assert table.loc["type 1", "verdict"] == "holds several distinct populations"
    assert set(table["verdict"].drop("type 1")) == {"matches"}


def test_indistinguishable_reference_types_are_ambiguous(simulated):
    reference, query = simulated
    labels = reference.obs["cell_type"].astype(str)
    reference.obs["cell_type"] = labels.mask((labels == "type 1") & (np.arange(len(labels)) % 2 == 0), "copy")
    table = sm.get.agreement(sm.tl.annotate(query, reference, "cell_type", copy=True)).set_index("cell_type")
    assert set(table.loc[["type 1", "copy"], "verdict"]) == {"ambiguous"}


def test_reference_type_of_three_cells_does_not_capture_an_absent_type():
    cells = sm.datasets.simulate_peaks(2400, n_types=6, n_batches=1, type_shares=[1] * 6)
    reference, query = cells[::2], cells[1::2]
    labels = reference.obs["cell_type"].astype(str)
    is_retained = (labels != "type 5") & ((labels != "type 6") | (labels.groupby(labels).cumcount() < 3))
    obs = sm.tl.annotate(query, reference[is_retained], "cell_type", copy=True).obs
    assert (obs["mingle"][obs["cell_type"] == "type 5"] == "type 6").mean() < 0.05


@pytest.mark.filterwarnings("ignore:.*(features are shared|have no counts)")
def test_rna_reference_of_another_tissue_warns_and_never_matches(real_data):
    query = anndata.read_h5ad(real_data / "atac" / "cerebellum.h5ad")
    reference = anndata.read_h5ad(real_data / "rna" / "pancreas_endocrinogenesis.h5ad")
    with pytest.warns(UserWarning, match="match no type of the reference"):
        sm.tl.annotate(query, reference, "cell_type", genes=real_data / "genome/genes/GREATv4.genes.mm9.tsv.gz")
    assert query.obs["mingle_confidence"].max() < 0.5
    assert "matches" not in set(sm.get.agreement(query)["verdict"])


def test_nuclei_are_annotated_from_cells(real_data):
    heart = anndata.read_h5ad(real_data / "rna" / "heart_atlas.h5ad")
    is_nucleus = heart.obs["cell_source"].str.contains("Nuclei").to_numpy(bool)
    obs = sm.tl.annotate(heart[is_nucleus], heart[~is_nucleus], "cell_type", copy=True).obs
    scored = obs[obs["cell_type"].isin(["Endothelial", "Fibroblast", "Lymphoid"])]
    assert (scored["mingle"].astype(str) == scored["cell_type"].astype(str)).mean() > 0.85
