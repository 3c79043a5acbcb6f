"""A cell's prediction must be robust to the composition of the query and of the reference."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmingle as sm

# The largest acceptable change in accuracy or in mean confidence.
TOLERANCE = 0.05


@pytest.fixture
def single_batch_split():
    """A reference and a query of one batch, with a depth low enough to cause some errors."""
    cells = sm.datasets.simulate_peaks(1600, n_batches=1, depth=120, type_strength=4)
    return cells[::2].copy(), cells[1::2].copy()


def annotate_copy(query, reference, **options):
    return sm.tl.annotate(query, reference, "cell_type", copy=True, **options).obs


def compute_accuracy(query, reference, extra_cells=None, **options):
    combined_query = (
        query if extra_cells is None else anndata.concat([query, extra_cells], join="outer", index_unique="-")
    )
    predicted = annotate_copy(combined_query, reference, **options)["mingle"].to_numpy(object)[: query.n_obs]
    return (predicted == query.obs["cell_type"].to_numpy(object)).mean()


def simulate_multinomial_cells(rates, n_cells, depth, template):
    counts = np.random.default_rng(0).multinomial(depth, rates / rates.sum(), n_cells)
    return anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), var=template.var[[]])


def downsample_nonzeros(cells, fraction):
    cells = cells.copy()
    cells.X.data *= np.random.default_rng(0).random(cells.X.nnz) < fraction
    cells.X.eliminate_zeros()
    return cells


@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_second_query_batch_is_not_predicted_novel(batch_key):
    cells = sm.datasets.simulate_peaks(2400, batch_strength=0.6)
    first_batch, second_batch = (cells[cells.obs["batch"] == name].copy() for name in ("batch 1", "batch 2"))
    assert compute_accuracy(second_batch, first_batch[::2], first_batch[1::2], batch_key=batch_key) > 1 - TOLERANCE


def test_multi_batch_reference_annotates_new_batch():
    cells = sm.datasets.simulate_peaks(2400, n_batches=3, batch_strength=0.6)
    is_query = cells.obs["batch"] == "batch 3"
    assert compute_accuracy(cells[is_query], cells[~is_query], reference_batch_key="batch") > 1 - TOLERANCE


def test_type_confounded_with_batch_warns(single_batch_split):
    reference, _ = single_batch_split
    reference.obs["sample"] = np.where(reference.obs["cell_type"] == "type 3", "sorted", "blood")
    with pytest.warns(UserWarning, match="confounded.*type 3"):
        sm.tl.fit_reference(reference, "cell_type", batch_key="sample")


def test_empty_droplets_do_not_reduce_accuracy(single_batch_split):
    reference, query = single_batch_split
    droplets = simulate_multinomial_cells(np.asarray(reference.X.sum(axis=0), float).ravel(), 3 * query.n_obs, 3, query)
    assert compute_accuracy(query, reference, droplets) > compute_accuracy(query, reference) - TOLERANCE


@pytest.mark.filterwarnings("ignore:.*no counts")
def test_low_depth_majority_does_not_reduce_accuracy(single_batch_split):
    reference, query = single_batch_split
    low_depth_cells = downsample_nonzeros(query[300:], 0.08)
    baseline_accuracy = compute_accuracy(query[:300], reference)
    assert compute_accuracy(query[:300], reference, low_depth_cells) > baseline_accuracy - TOLERANCE


@pytest.mark.parametrize("low_depth_dataset", ["query", "reference"])
def test_accuracy_is_robust_to_depth_mismatch(low_depth_dataset):
    cells = sm.datasets.simulate_peaks(1600, n_peaks=10_000, n_batches=1, depth=1500)
    datasets = {"reference": cells[::2], "query": cells[1::2]}
    datasets[low_depth_dataset] = downsample_nonzeros(datasets[low_depth_dataset], 0.1)
    assert compute_accuracy(**datasets) > 1 - TOLERANCE


def test_update_with_existing_cells_does_not_change_predictions(single_batch_split):
    cells, query = single_batch_split
    reference = sm.tl.fit_reference(cells, "cell_type")
    expected = annotate_copy(query, reference)
    with pytest.warns(UserWarning, match="800 of the new cells are in the reference already"):
        reference.update(cells)
    pd.testing.assert_frame_equal(annotate_copy(query, reference), expected)


def test_balanced_reference_preserves_accuracy_and_confidence(single_batch_split):
    reference, query = single_batch_split
    balanced = sm.pp.balance_classes(reference, "cell_type")
    assert compute_accuracy(query, balanced) > compute_accuracy(query, reference) - TOLERANCE
    original_confidence, balanced_confidence = (
        annotate_copy(query, candidate)["mingle_confidence"].mean() for candidate in (reference, balanced)
    )
    assert balanced_confidence < original_confidence + TOLERANCE


def test_many_small_reference_types_yield_few_novel_cells(single_batch_split):
    reference, query = single_batch_split
    subtype_suffixes = np.random.default_rng(0).integers(12, size=reference.n_obs).astype(str)
    reference.obs["cell_type"] = reference.obs["cell_type"].astype(str) + " " + subtype_suffixes
    assert (annotate_copy(query, reference)["mingle"] == "Novel").mean() < TOLERANCE


def test_uniform_noise_gets_low_confidence(single_batch_split):
    reference, _ = single_batch_split
    with pytest.warns(UserWarning, match="match no type of the reference"):
        obs = annotate_copy(simulate_multinomial_cells(np.ones(reference.n_vars), 300, 120, reference), reference)
    assert obs["mingle_confidence"].max() < 0.5


def test_query_of_one_absent_type_gets_low_confidence(single_batch_split):
    reference, query = single_batch_split
    with pytest.warns(UserWarning, match="match no type of the reference"):
        obs = annotate_copy(
            query[query.obs["cell_type"] == "type 3"], reference[reference.obs["cell_type"].cat.codes < 2]
        )
    assert obs["mingle_confidence"].max() < 0.5


def test_small_low_depth_query_is_not_underconfident():
    cells = sm.datasets.simulate_peaks(700, n_peaks=30_000, n_batches=1, depth=2500)
    obs = annotate_copy(downsample_nonzeros(cells[:100], 0.1), cells[100:])
    assert obs["mingle_confidence"].mean() > (obs["mingle_best"] == obs["cell_type"]).mean() - TOLERANCE


def test_cells_deeper_than_the_whole_reference_are_not_predicted_novel(real_data):
    cells = anndata.read_h5ad(real_data / "atac" / "cerebellum.h5ad")
    reference, query = cells[::2], cells[1::2]
    depths = pd.Series(reference.X.getnnz(axis=1))
    is_shallow = depths.groupby(reference.obs["cell_type"].to_numpy()).rank(pct=True).to_numpy() <= 0.5
    assert (annotate_copy(query, reference[is_shallow])["mingle"] == "Novel").mean() < TOLERANCE
