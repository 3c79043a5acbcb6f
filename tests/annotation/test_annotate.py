import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmingle as sm
from scmingle._backend.blocks import compute_block_edges
from scmingle._reference import annotation_input, summary


def drop_type(cells, cell_type):
    return cells[cells.obs["cell_type"] != cell_type].copy()


def test_default_recipe_reaches_macro_f1_floor_on_leukemia(leukemia, macro_f1):
    reference, query = leukemia
    assert macro_f1(query, reference) >= 0.85


def test_paper_recipe_matches_published_package_macro_f1_on_leukemia(leukemia, macro_f1):
    reference, query = leukemia
    assert np.mean([macro_f1(query, reference, recipe="paper", rng=seed) for seed in range(3)]) >= 0.59


def test_paper_recipe_predicts_cells_outside_its_graph(simulated, monkeypatch):
    reference, query = simulated
    true_labels = query.obs["cell_type"].astype(str)
    all_sampled = sm.tl.annotate(query, reference, "cell_type", recipe="paper", copy=True).obs["mingle_best"]
    monkeypatch.setattr(annotation_input, "_MAX_QUERY_CELLS", 40)
    with_unsampled_cells = sm.tl.annotate(query, reference, "cell_type", recipe="paper", copy=True).obs["mingle_best"]
    baseline_accuracy = np.mean(all_sampled.astype(str) == true_labels)
    assert baseline_accuracy > 0.8
    assert np.mean(with_unsampled_cells.astype(str) == true_labels) > baseline_accuracy - 0.05


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_cell_missing_one_modality_is_predicted_from_the_other(recipe):
    peaks = sm.datasets.simulate_peaks(400, n_peaks=1000, n_types=3, type_shares=[1] * 3)
    rng = np.random.default_rng(0)
    var = pd.DataFrame(index=[f"GENE{index}" for index in range(200)])
    rates = rng.lognormal(-1, 1, (3, 200))[peaks.obs["cell_type"].cat.codes]
    genes = anndata.AnnData(sp.csr_matrix(rng.poisson(rates)), peaks.obs.copy(), var)
    reference = mudata.MuData({"atac": peaks[::2].copy(), "rna": genes[::2].copy()})
    query = mudata.MuData({"atac": peaks[1:300:2].copy(), "rna": genes[101::2].copy()})
    sm.tl.annotate(query, reference, "cell_type", mod=["atac", "rna"], recipe=recipe)
    is_correct = query.obs["mingle_best"].astype(str) == peaks.obs["cell_type"].astype(str)[query.obs_names]
    for unimodal_cells in (peaks.obs_names[1:100:2], peaks.obs_names[301::2]):
        assert is_correct[unimodal_cells].mean() > 0.9


def test_held_out_donor_reaches_macro_f1_floor(real_data, macro_f1):
    cells = anndata.read_h5ad(real_data / "atac" / "buenrostro_2donors.h5ad")
    is_query = cells.obs["batch"] == cells.obs["batch"].iloc[0]
    assert macro_f1(cells[is_query], cells[~is_query]) >= 0.9


def test_human_rna_reference_annotates_mouse_query(real_data, macro_f1):
    human, mouse = (anndata.read_h5ad(real_data / "rna" / f"baron_{name}.h5ad") for name in ("human", "mouse"))
    mouse = mouse[mouse.obs["cell_type"].isin(["alpha", "beta", "delta", "ductal", "endothelial"])]
    assert macro_f1(mouse, human) >= 0.7


def test_output_slots_are_consistent(simulated):
    reference, query = simulated
    reference.uns["cell_type_colors"] = ["red", "green", "blue", "cyan", "pink"]
    sm.tl.annotate(query, reference, "cell_type", key_added="custom")
    probabilities = query.obsm["custom_proba"]
    classes = query.uns["custom"]["classes"]
    assert list(classes) == list(reference.obs["cell_type"].cat.categories)
    assert list(query.uns["custom_best_colors"]) == reference.uns["cell_type_colors"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert list(query.obs["custom_best"]) == list(classes[probabilities.argmax(axis=1)])
    expected = probabilities.max(axis=1) * (1 - query.obs["custom_novelty"])
    np.testing.assert_allclose(query.obs["custom_confidence"], expected, atol=0.01)
    np.testing.assert_array_equal(query.obs["custom"] == "Novel", query.obs["custom_novelty"] > 0.5)


def test_result_depends_on_seed_but_not_on_n_jobs():
    cells = sm.datasets.simulate_peaks(2400, n_peaks=10_000)
    reference = cells[::2].copy()
    query = cells[1::2].copy()
    assert len(compute_block_edges(query.X.indptr)) > 3  # a single block would use only one thread
    baseline, repeated, multithreaded, other_seed = (
        sm.tl.annotate(query, reference, "cell_type", copy=True, n_jobs=n_jobs, rng=rng).obsm["mingle_proba"]
        for n_jobs, rng in ((1, 0), (1, 0), (2, 0), (1, 1))
    )
    np.testing.assert_array_equal(baseline, repeated)
    np.testing.assert_array_equal(baseline, multithreaded)
    assert not np.array_equal(baseline, other_seed)


def test_confidence_is_calibrated_at_low_accuracy():
    cells = sm.datasets.simulate_peaks(9000, n_batches=1, depth=100, type_strength=2.2)
    obs = sm.tl.annotate(cells[1::2], cells[::2], "cell_type", copy=True).obs
    is_correct = obs["mingle_best"] == obs["cell_type"]
    assert is_correct.mean() < 0.9
    assert sm.metrics.calibration_error(is_correct, obs["mingle_confidence"]) <= 0.05


def test_only_held_out_type_is_predicted_novel(leukemia):
    reference, query = leukemia
    assert (sm.tl.annotate(query, reference, "cell_type", copy=True).obs["mingle"] == "Novel").mean() <= 0.03
    reference = drop_type(reference, "Mono")
    sm.tl.annotate(query, reference, "cell_type")
    scores = sm.metrics.novel_type_scores(query.obs["cell_type"], query.obs["mingle"], reference.obs["cell_type"])
    assert scores["f1"] > 0.9


def test_single_type_query_is_predicted_as_that_type(simulated):
    reference, query = simulated
    sorted_cells = sm.tl.annotate(query[query.obs["cell_type"] == "type 3"], reference, "cell_type", copy=True)
    assert (sorted_cells.obs["mingle"] == "type 3").mean() > 0.9


def test_unsampled_query_cells_are_predicted_correctly(monkeypatch):
    monkeypatch.setattr(annotation_input, "_MAX_QUERY_CELLS", 500)
    cells = sm.datasets.simulate_peaks(3000, n_types=4, type_shares=[1] * 4)
    reference = drop_type(cells[::3], "type 4")
    obs = sm.tl.annotate(cells[np.arange(3000) % 3 > 0], reference, "cell_type", copy=True).obs
    expected = obs["cell_type"].astype(str).replace("type 4", "Novel")
    assert (obs["mingle"].astype(str) == expected).mean() > 0.95


def test_cells_shared_with_reference_do_not_leak_labels(monkeypatch):
    monkeypatch.setattr(summary, "_MAX_CELLS_PER_TYPE", 100)
    cells = sm.datasets.simulate_peaks(600, n_peaks=20_000, n_types=2, depth=100, type_strength=1, n_batches=1)
    obs = sm.tl.annotate(cells, cells, "cell_type", copy=True).obs
    assert not (obs["mingle"] == "Novel").any()
    # The labels are unrelated to the counts, so only label leakage could separate the types.
    assert abs(sm.metrics.annotation_scores(obs["cell_type"], obs["mingle_best"])["kappa"]) < 0.2


def test_groupby_majority_vote_corrects_errors():
    cells = sm.datasets.simulate_peaks(900, n_types=3, type_shares=[1] * 3, depth=80, type_strength=4)
    obs = sm.tl.annotate(cells[1::2], cells[::2], "cell_type", groupby="cell_type", copy=True).obs
    assert (obs["mingle_best"] != obs["cell_type"]).any()
    assert list(obs["mingle_vote"]) == list(obs["cell_type"])


def test_two_modalities_outperform_each_single_modality():
    peaks = sm.datasets.simulate_peaks(1200, n_batches=1, depth=100, type_strength=2.5, type_shares=[1] * 5)
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 0.15, (5, 100))[peaks.obs["cell_type"].cat.codes]
    var = pd.DataFrame(index=[f"GENE{index}" for index in range(100)])
    genes = anndata.AnnData(sp.csr_matrix(rng.poisson(rates)), peaks.obs.copy(), var)
    reference, query = (mudata.MuData({"atac": peaks[i::2].copy(), "rna": genes[i::2].copy()}) for i in (0, 1))
    true_labels = query["atac"].obs["cell_type"]
    scores = {}
    for mod, column in (("atac", "atac:mingle_best"), ("rna", "rna:mingle_best"), (("atac", "rna"), "mingle_best")):
        sm.tl.annotate(query, reference, "cell_type", mod=mod)
        scores[column] = sm.metrics.annotation_scores(true_labels, query.obs[column])["macro_f1"]
    assert scores.pop("mingle_best") > max(scores.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "fast"}, "'default' or 'paper'"),
        ({"device": "tpu"}, "device must be"),
        ({"key_added": "cell_type"}, "overwrite the query's labels"),
        ({"label_key": "depth"}, "occur in one cell only"),
        ({"reference": "saved.h5ad"}, "Reference.load"),
    ],
)
def test_invalid_argument_raises_error_and_writes_nothing(simulated, options, message):
    reference, query = simulated
    reference.obs["depth"] = np.arange(reference.n_obs) / 7
    with pytest.raises((TypeError, ValueError), match=message):
        sm.tl.annotate(query, **{"reference": reference, "label_key": "cell_type"} | options)
    assert list(query.obs) == ["cell_type", "batch"]


def test_type_with_two_reference_cells_is_predicted():
    cells = sm.datasets.simulate_peaks(2000, n_types=4, type_shares=[1] * 4, n_batches=1)
    reference = cells[::2]
    query = cells[1::2]
    rank_in_type = reference.obs.groupby("cell_type", observed=True).cumcount()
    cell_mask = (reference.obs["cell_type"] != "type 4") | (rank_in_type < 2)
    obs = sm.tl.annotate(query, reference[cell_mask], "cell_type", copy=True).obs
    assert (obs["mingle_best"][obs["cell_type"] == "type 4"] == "type 4").mean() > 0.7


def test_confidence_matches_accuracy_with_100_types():
    cells = sm.datasets.simulate_peaks(4000, n_peaks=10_000, n_types=100, type_strength=20, type_shares=[1] * 100)
    obs = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True).obs
    accuracy = np.mean(obs["mingle"].astype(str) == obs["cell_type"].astype(str))
    assert accuracy > 0.8
    assert obs["mingle_confidence"].mean() == pytest.approx(accuracy, abs=0.1)


def test_small_reference_rarely_yields_false_novel_group():
    samples = (sm.datasets.simulate_peaks(n_types=3, rng=seed) for seed in range(100, 120))
    predictions = (sm.tl.annotate(cells[::3], cells[1::3], "cell_type", copy=True).obs["mingle"] for cells in samples)
    assert sum((labels == "Novel").any() for labels in predictions) <= 4
