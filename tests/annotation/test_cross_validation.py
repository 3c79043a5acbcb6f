import numpy as np
import pytest

import scmingle as sm
from scmingle._data.counts import read_counts
from scmingle._reference.cross_validation import assign_folds


def test_indistinguishable_types_are_reported_as_confused(simulated):
    cells, _ = simulated
    labels = cells.obs["cell_type"].to_numpy(object, copy=True)
    labels[np.flatnonzero(labels == "type 1")[::2]] = "type 1b"
    cells.obs["cell_type"] = labels
    sm.tl.cross_validate(cells, "cell_type", n_folds=3)
    table = sm.get.cross_validation(cells).set_index("cell_type")
    assert table.loc["type 1b", "confused_with"] == "type 1"
    assert table.loc["type 1b", "f1"] < 0.7 < table.loc["type 3", "f1"]


def test_masked_copies_do_not_leak_labels():
    cells = sm.datasets.simulate_peaks(400, n_batches=1, type_strength=1)
    balanced = sm.pp.balance_classes(cells, "cell_type")
    sm.tl.cross_validate(balanced, "cell_type")
    # The labels are unrelated to the counts, so the expected recall is 0.2.
    assert sm.get.cross_validation(balanced)["recall"].mean() < 0.3


def test_folds_are_stratified_and_grouped_by_duplicate(simulated):
    cells, _ = simulated
    source_rows = np.concatenate([np.arange(cells.n_obs), np.arange(50)])
    modality = read_counts(cells[source_rows], "peaks").to_modality()
    label_codes = cells.obs["cell_type"].cat.codes.to_numpy()[source_rows]
    folds, is_duplicate = assign_folds(modality, label_codes, 4, np.random.default_rng(0))
    np.testing.assert_array_equal(np.flatnonzero(is_duplicate), cells.n_obs + np.arange(50))
    np.testing.assert_array_equal(folds, folds[source_rows])
    for code in np.unique(label_codes):
        assert np.ptp(np.bincount(folds[~is_duplicate & (label_codes == code)], minlength=4)) <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("type_sizes", [[40, 30, 2, 1], [40, 1, 1], [3, 3, 3], [1, 1, 1]])
def test_types_with_fewer_cells_than_folds_are_scored_without_warning(simulated, type_sizes):
    cells, _ = simulated
    label_codes = cells.obs["cell_type"].cat.codes
    rows = np.concatenate([np.flatnonzero(label_codes == code)[:size] for code, size in enumerate(type_sizes)])
    cells = cells[rows].copy()
    sm.tl.cross_validate(cells, "cell_type", n_folds=5)
    assert cells.obs["mingle_cv"].notna().all()
    assert sm.get.cross_validation(cells)["n_cells"].tolist() == type_sizes
