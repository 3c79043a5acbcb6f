"""Peaks annotated from an RNA reference, or from marker genes."""

import anndata
import bioframe
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from multiome import CELL_TYPES, simulate_tissue

import scmingle as sm
from scmingle._io.genes import read_genes
from scmingle._io.peak_names import find_coordinates
from scmingle._reference import annotation_input
from scmingle._stats.enrichment import compute_set_sum_log_p
from scmingle._validation.assembly import check_promoter_enrichment


@pytest.fixture
def atac():
    return simulate_tissue().atac


@pytest.fixture
def rna():
    return simulate_tissue().rna


@pytest.fixture
def genes(tmp_path):
    return simulate_tissue().write_genes(tmp_path / "genes.tsv")


def compute_accuracy(obs):
    return (obs["mingle"].astype(str) == obs["cell_type"].astype(str)).mean()


def read_dataset(real_data, name):
    return anndata.read_h5ad(real_data / f"{name}.h5ad")


def get_tss_path(real_data, assembly):
    return real_data / "genome" / "genes" / f"GREATv4.genes.{assembly}.tsv.gz"


def test_rna_reference_writes_same_slots_as_peak_reference(atac, rna, genes, tmp_path):
    from_peaks = sm.tl.annotate(atac, atac[::3], "cell_type", copy=True)
    sm.tl.annotate(atac, rna, "cell_type", genes=genes)
    assert compute_accuracy(atac.obs) > 0.97
    assert atac.obs["mingle_confidence"].median() > 0.9
    for slot in ("obs", "obsm", "uns"):
        assert set(getattr(atac, slot)) == set(getattr(from_peaks, slot))
    table = sm.get.agreement(atac)
    assert list(table["nearest"]) == list(table["cell_type"]) == CELL_TYPES
    assert set(table["verdict"]) == {"matches"}
    atac.write_h5ad(tmp_path / "annotated.h5ad")


def test_saved_rna_reference_yields_identical_predictions(atac, rna, genes, tmp_path):
    sm.tl.fit_reference(rna, "cell_type").save(tmp_path / "rna.h5ad")
    result = sm.tl.annotate(atac, sm.Reference.load(tmp_path / "rna.h5ad"), genes=genes, copy=True)
    pd.testing.assert_frame_equal(result.obs, sm.tl.annotate(atac, rna, "cell_type", genes=genes, copy=True).obs)


def test_type_absent_from_rna_is_novel_in_sampled_and_unsampled_cells(atac, rna, genes, monkeypatch):
    monkeypatch.setattr(annotation_input, "_MAX_QUERY_CELLS", 400)
    sm.tl.annotate(atac, rna[rna.obs["cell_type"] != "type 4"], "cell_type", genes=genes)
    expected = atac.obs["cell_type"].astype(str).replace("type 4", "Novel 1")
    assert (atac.obs["mingle_group"].astype(str) == expected).mean() > 0.95
    assert atac.obs["mingle_confidence"][expected == "Novel 1"].median() < 0.1


def test_single_type_query_is_predicted_as_that_type(atac, rna, genes):
    sorted_cells = sm.tl.annotate(atac[atac.obs["cell_type"] == "type 2"], rna, "cell_type", genes=genes, copy=True)
    assert compute_accuracy(sorted_cells.obs) == 1


def test_permuted_gene_names_yield_low_confidence(atac, rna, genes):
    rna.var_names = np.random.default_rng(0).permutation(rna.var_names)
    with pytest.warns(UserWarning, match="match no type of the reference"):
        sm.tl.annotate(atac, rna, "cell_type", genes=genes)
    assert atac.obs["mingle_confidence"].max() < 0.5


def convert_to_tiles(atac):
    tiles = np.array([int(name.split("-")[1]) - 250 for name in atac.var_names]) // 5000
    tile_map = sp.csr_matrix((np.ones(len(tiles), np.float32), (np.arange(len(tiles)), tiles)))
    names = [f"chr1:{5000 * tile}-{5000 * tile + 5000}" for tile in range(tile_map.shape[1])]
    return anndata.AnnData(atac.X @ tile_map, atac.obs, pd.DataFrame(index=names))


def test_rna_reference_annotates_tiles(atac, rna, genes):
    assert compute_accuracy(sm.tl.annotate(convert_to_tiles(atac), rna, "cell_type", genes=genes, copy=True).obs) > 0.95


def test_tiles_of_another_assembly_raise_value_error(rna, tmp_path):
    simulated_tissue = simulate_tissue()
    tiles = convert_to_tiles(simulated_tissue.atac)
    tiles.X = tiles.X + sp.random(*tiles.shape, 0.002, "csr", np.float32, 0, np.ones)
    shifted_tissue = simulated_tissue._replace(
        starts=simulated_tissue.starts.assign(tss=simulated_tissue.starts["tss"] + 123_456)
    )
    with pytest.raises(ValueError, match="different assemblies"):
        sm.tl.annotate(tiles, rna, "cell_type", genes=shifted_tissue.write_genes(tmp_path / "moved.tsv"))


def test_gene_coordinates_are_read_from_multiome_var(atac, rna):
    rna.var["interval"] = [f"chr1:{start}-{start + 1}" for start in simulate_tissue().starts["tss"]]
    paired_rna = rna.copy()
    paired_rna.obs_names = atac.obs_names
    query = mudata.MuData({"atac": atac, "rna": paired_rna})
    sm.tl.annotate(query, simulate_tissue().rna, "cell_type", mod="atac")
    assert compute_accuracy(query["atac"].obs) > 0.97


def test_genes_option_pairs_query_peaks_with_reference_rna_in_mudata(atac, rna, genes):
    query, reference = (mudata.MuData({"atac": atac.copy(), "rna": rna.copy()}) for _ in range(2))
    del reference["atac"].obs["cell_type"]
    sm.tl.annotate(query, reference, "cell_type", genes=genes)
    assert compute_accuracy(query["atac"].obs) > 0.97


def test_missing_gene_coordinates_raise_value_error_with_advice(atac, rna):
    with pytest.raises(ValueError, match=r"pass genes=.*gene_starts"):
        sm.tl.annotate(atac, rna, "cell_type")


def test_specific_peaks_are_enhancers_of_marker_genes(atac, rna, genes):
    sm.tl.specific_peaks(atac, rna, "cell_type", 30, genes=genes)
    table = sm.get.specific_peaks(atac)
    peak_indices = atac.var_names.get_indexer(table["peak"])
    assert ((peak_indices >= 600) & (peak_indices % 10 == table["cell_type"].cat.codes)).mean() > 0.95


def test_gene_activity_weights_decay_with_distance(tmp_path):
    peaks = ["chr1:100-600", "chr1:20000-20500", "chr1:52000-52500", "chr1:61000-61500", "chr2:20000-20500"]
    cells = anndata.AnnData(np.array([[9, 2, 3, 5, 7]]), var=pd.DataFrame(index=peaks))
    (tmp_path / "genes.bed").write_text("chr1\t19000\t30000\tA\t0\t+\nchr1\t55000\t56000\tB\t0\t-\n")
    activity = sm.pp.gene_activity(cells, tmp_path / "genes.bed").to_df()
    assert activity.iloc[0].to_dict() == pytest.approx({"A": 2, "B": 3 * np.exp(-0.5) + 5 * np.exp(-1)})


def test_marker_genes_annotate_peak_clusters(atac, genes):
    markers = {
        name: [f"GENE{gene_index}" for gene_index in range(offset, 300, 10)] for offset, name in enumerate("ABCXY")
    }
    del markers["X"]
    sm.tl.annotate_clusters(atac, markers, genes=genes, groupby="cell_type")
    cluster_labels = atac.obs.groupby("cell_type", observed=True)["marker_type"].first()
    assert list(cluster_labels) == ["A", "B", "C", "unassigned"]
    assert sm.pl.marker_tests(atac).get_title()


def test_marker_test_controls_type_i_error_on_skewed_values():
    rng = np.random.default_rng(0)
    values = np.sqrt(np.maximum(rng.standard_t(3, (2000, 20)), 0))
    members = sp.csr_matrix(rng.random((3000, 2000)) < 0.004)
    assert 0.005 < np.mean(compute_set_sum_log_p(values, members[members.getnnz(axis=1) > 0]) < np.log(0.01)) < 0.015


@pytest.mark.filterwarnings("ignore:.*no counts")
def test_pbmc_rna_reference_annotates_bone_marrow_peaks(real_data):
    marrow = read_dataset(real_data, "atac/granja_bmmc")
    sm.tl.annotate(marrow, read_dataset(real_data, "rna/pbmc3k"), "cell_type", genes=get_tss_path(real_data, "hg19"))
    lineages = marrow.obs["mingle"].str.extract("(B|NK|T|Mono|Novel)$")[0]
    confusion = pd.crosstab(marrow.obs["cell_type"], lineages, normalize="index")
    for cell_type, lineage in {"B": "B", "CD4.M": "T", "NK": "NK", "CD14.Mono.2": "Mono", "HSC": "Novel"}.items():
        assert confusion.loc[cell_type, lineage] > 0.8


def test_genes_of_another_assembly_or_species_raise_value_error(real_data, subtests):
    for assembly in ["hg38", "mm10"]:
        with subtests.test(assembly=assembly):
            peaks = read_dataset(real_data, "atac/buenrostro_bm0828")
            rna = read_dataset(real_data, "rna/pbmc3k")
            with pytest.raises(ValueError, match="different assemblies"):
                sm.tl.annotate(peaks, rna, "cell_type", genes=get_tss_path(real_data, assembly))


def test_archr_gene_scores_yield_no_confident_error(real_data):
    cells = read_dataset(real_data, "atac/archr_pbsmall")
    scores = anndata.AnnData(cells.obsm["archr_gene_score"])
    scores.var_names = list(cells.uns["archr_genes"]["name"])
    with pytest.warns(UserWarning, match="match no type of the reference"):
        sm.tl.annotate(scores, read_dataset(real_data, "rna/pbmc3k"), "cell_type")
    assert scores.obs["mingle_confidence"].max() < 0.8


def test_mostly_distal_peaks_are_not_rejected_as_another_assembly(real_data):
    peaks = find_coordinates(anndata.read_h5ad(real_data / "atac" / "granja_bmmc_97k.h5ad", backed="r").var)
    genes = read_genes(get_tss_path(real_data, "hg19"))
    promoters = genes.assign(start=(genes["tss"] - 1000).clip(0), end=genes["tss"] + 1000)
    is_retained = np.random.default_rng(0).random(len(peaks)) < 0.25
    is_retained |= bioframe.count_overlaps(peaks, promoters)["count"].to_numpy() == 0
    distal_peaks = peaks[is_retained].reset_index(drop=True)
    assert check_promoter_enrichment(distal_peaks, genes, "hg19") is None
    other_genes = read_genes(get_tss_path(real_data, "hg38"))
    assert "different assemblies" in check_promoter_enrichment(distal_peaks, other_genes, "hg38")


def annotate_with_panglaodb(real_data, name, assembly, species):
    """Return each true type's predicted label, and the marker tests. Assert that uniform mixtures are unassigned."""
    cells = read_dataset(real_data, f"atac/{name}")
    markers = real_data / "markers" / "PanglaoDB_markers_27_Mar_2020.tsv"
    cells.obs["mixed"] = (cells.obs.groupby("cell_type", observed=True).cumcount() % 8).astype(str)
    options = {"genes": get_tss_path(real_data, assembly), "species": species}
    sm.tl.annotate_clusters(cells, markers, groupby="mixed", **options)
    assert set(cells.obs["marker_type"]) == {"unassigned"}
    sm.tl.annotate_clusters(cells, markers, groupby="cell_type", **options)
    return cells.obs.groupby("cell_type", observed=True)["marker_type"].first().astype(str), sm.get.marker_tests(cells)


def test_panglaodb_annotates_real_clusters_but_not_uniform_mixtures(real_data):
    labels, marker_tests = annotate_with_panglaodb(real_data, "granja_bmmc", "hg19", "human")
    expected = {"B": "B cells", "CD4.M": "T ", "CD8.CM": "T ", "CD14.Mono.1": "Mono|Neutro|Macro"}
    assert all(labels.str.match(pattern)[cell_type] for cell_type, pattern in expected.items())
    # The marker sets of two cytotoxic types have nearly equal scores.
    top_test = marker_tests.query("group == 'NK'").iloc[0]
    assert (top_test["cell_type"], top_test["runner_up"]) == ("NK cells", "Gamma delta T cells")
    labels, _ = annotate_with_panglaodb(real_data, "cerebellum", "mm9", "mouse")
    assert all(labels[name].startswith(name) for name in ("Astrocytes", "Microglia", "Oligodendrocytes"))


@pytest.mark.filterwarnings("ignore:.*match no type")
def test_single_low_depth_rna_cell_passes_gene_activity_check():
    cells = sm.datasets.simulate_rna(200, n_genes=3000)
    cell = cells[:1].copy()
    cell.X = sp.csr_matrix(np.random.default_rng(0).binomial(cell.X.toarray().astype(int), 0.002))
    assert sm.tl.annotate(cell, cells[1:], "cell_type", copy=True).obs["mingle_best"].notna().all()


def test_paper_recipe_accepts_rna_reference(atac, rna, genes):
    assert compute_accuracy(sm.tl.annotate(atac, rna, "cell_type", genes=genes, recipe="paper", copy=True).obs) > 0.9
