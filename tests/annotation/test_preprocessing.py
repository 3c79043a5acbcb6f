import numpy as np
import pytest

import scmingle as sm


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_tfidf_matches_dense_formula(simulated, recipe):
    cells, _ = simulated
    counts = cells.X.toarray().astype(float)
    sm.pp.tfidf(cells, recipe=recipe)
    divisor = counts.sum(axis=0) if recipe == "paper" else (counts > 0).sum(axis=0)
    weighted = counts / counts.sum(axis=1, keepdims=True) * np.log(cells.n_obs / np.maximum(divisor, 1))
    expected = weighted / np.linalg.norm(weighted, axis=1, keepdims=True)
    np.testing.assert_allclose(cells.layers["tfidf"].toarray(), expected, atol=1e-6)
    np.testing.assert_array_equal(cells.X.toarray(), counts)


def test_filter_peaks_drops_peaks_accessible_in_under_one_percent_of_cells(simulated):
    cells, _ = simulated
    expected = cells.var_names[(cells.X.toarray() > 0).mean(axis=0) >= 0.01]
    assert len(expected) < cells.n_vars
    sm.pp.filter_peaks(cells)
    assert list(cells.var_names) == list(expected)


def test_balance_classes_undersamples_large_types_and_masks_copies_of_rare_types(simulated):
    cells, _ = simulated
    balanced = sm.pp.balance_classes(cells, "cell_type", cells_per_type=60)
    assert set(balanced.obs["cell_type"].value_counts()) == {60}
    is_copy = balanced.obs["is_masked_copy"].to_numpy()
    assert is_copy.sum() == (60 - cells.obs["cell_type"].value_counts()).clip(lower=0).sum()

    counts = balanced.X.toarray()
    parent_counts = cells[balanced.obs["parent"].to_numpy(str)].X.toarray()
    np.testing.assert_array_equal(counts[counts > 0], parent_counts[counts > 0])
    n_masked = (parent_counts > 0).sum(axis=1) - (counts > 0).sum(axis=1)
    np.testing.assert_array_equal(n_masked, np.rint(0.15 * (parent_counts > 0).sum(axis=1)) * is_copy)


def test_excessive_cells_per_type_raises_value_error(simulated):
    with pytest.raises(ValueError, match="Reduce cells_per_type"):
        sm.pp.balance_classes(simulated[0], "cell_type", cells_per_type=10**8)
