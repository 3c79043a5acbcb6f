import numpy as np
import pytest
from scipy.special import expit

import scmingle as sm

SIMULATORS = [sm.datasets.simulate_rna, sm.datasets.simulate_peaks]


def select_group_counts(adata, column, code):
    return adata.X[(adata.obs[column].cat.codes == code).to_numpy()]


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_seed_determines_counts(simulator):
    assert (simulator(100, rng=1).X != simulator(100, rng=1).X).nnz == 0
    assert (simulator(100, rng=1).X != simulator(100, rng=2).X).nnz > 0


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_class_sizes_match_requested_proportions(simulator):
    adata = simulator(1000, n_types=3, type_shares=[0.9, 0.099, 0.001])
    class_sizes = adata.obs["cell_type"].value_counts(sort=False)
    np.testing.assert_allclose(class_sizes, [900, 99, 1], atol=2)
    assert class_sizes.min() >= 1


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize(
    ("options", "message"),
    [({"n_cells": 0}, "positive"), ({"n_cells": 3}, "too few"), ({"type_shares": [1, 2]}, "each of the 5 types")],
)
def test_invalid_size_raises_value_error(simulator, options, message):
    with pytest.raises(ValueError, match=message):
        simulator(**options)


def test_rna_counts_are_independent_of_n_jobs():
    assert (sm.datasets.simulate_rna(n_jobs=1).X != sm.datasets.simulate_rna(n_jobs=2).X).nnz == 0


def test_observed_rna_fold_changes_correlate_with_ground_truth():
    adata = sm.datasets.simulate_rna(1000, n_genes=300, n_types=2, de_prob=(0.5, 0))
    perturbed_means = select_group_counts(adata, "cell_type", 0).mean(axis=0).A1
    baseline_means = select_group_counts(adata, "cell_type", 1).mean(axis=0).A1
    is_expressed = baseline_means > 2
    observed = np.log(perturbed_means[is_expressed] / baseline_means[is_expressed])
    expected = np.log(adata.varm["fold_change"][is_expressed, 0])
    assert np.corrcoef(observed, expected)[0, 1] > 0.95
    assert np.median(adata.X.sum(axis=1).A1) == pytest.approx(1200, rel=0.05)


def test_dropout_rate_follows_logistic_function():
    complete_counts = sm.datasets.simulate_rna(depth=100_000).X
    dropout_counts = sm.datasets.simulate_rna(depth=100_000, dropout_mid=4).X
    gene_means = complete_counts.mean(axis=0).A1
    is_expressed = gene_means > 30
    dropout_rates = 1 - dropout_counts.getnnz(axis=0)[is_expressed] / complete_counts.getnnz(axis=0)[is_expressed]
    expected_rates = expit(-1.2 * (np.log(gene_means[is_expressed]) - 4))
    assert np.abs(dropout_rates - expected_rates).mean() < 0.03


def test_marker_peaks_are_most_accessible_in_their_type():
    adata = sm.datasets.simulate_peaks(2000)
    marker_type_codes = adata.var["specific_to"].cat.codes.to_numpy()
    type_means = np.stack([select_group_counts(adata, "cell_type", code).mean(axis=0).A1 for code in range(5)])
    assert (type_means.argmax(axis=0) == marker_type_codes)[marker_type_codes >= 0].mean() > 0.98
    assert adata.var_names.is_unique


def test_batch_strength_sets_standard_deviation_of_batch_effect():
    def compute_log_ratio_std(batch_strength):
        adata = sm.datasets.simulate_peaks(2000, n_peaks=200, depth=500, batch_strength=batch_strength)
        batch_totals = [select_group_counts(adata, "batch", code).sum(axis=0).A1 for code in (0, 1)]
        return np.log(batch_totals[0] / batch_totals[1]).std()

    assert compute_log_ratio_std(0) < 0.1
    assert compute_log_ratio_std(0.5) == pytest.approx(0.5 * np.sqrt(2), rel=0.15)
