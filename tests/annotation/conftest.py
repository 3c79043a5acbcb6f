import anndata
import pytest
from sklearn.model_selection import StratifiedKFold

import scmingle as sm


@pytest.fixture
def simulated():
    """A reference and a query of five types, each with cells of both batches."""
    cells = sm.datasets.simulate_peaks()
    return cells[::2].copy(), cells[1::2].copy()


@pytest.fixture
def leukemia(real_data):
    """The reference and the query of the first of five folds."""
    cells = anndata.read_h5ad(real_data / "atac" / "leukemia.h5ad")
    labels = cells.obs["cell_type"].to_numpy(str)
    train_indices, test_indices = next(StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels))
    return cells[train_indices].copy(), cells[test_indices].copy()


@pytest.fixture
def low_depth_split():
    """A reference and a query of 1,000 cells each, with a depth low enough to cause some errors."""
    cells = sm.datasets.simulate_peaks(2000, n_peaks=6000, depth=150, type_strength=4, type_shares=[4, 3, 2, 1, 1])
    return cells[::2].copy(), cells[1::2].copy()


@pytest.fixture
def macro_f1():
    """A function that annotates a copy of the query, and returns the macro F1 score of ``mingle_best``."""

    def compute_macro_f1(query, reference, **options):
        obs = sm.tl.annotate(query, reference, "cell_type", copy=True, **options).obs
        return sm.metrics.annotation_scores(obs["cell_type"], obs["mingle_best"])["macro_f1"]

    return compute_macro_f1
