"""The thread pool and the attribution of warnings."""

import pytest

import scmingle as sm
from scmingle._runtime.threads import map_in_threads


def test_map_in_threads_bounds_pending_tasks():
    started_tasks = []
    results = map_in_threads(started_tasks.append, range(1000), 2)
    next(results)
    assert len(started_tasks) <= 5
    assert len(list(results)) == 999


def test_data_warning_is_attributed_to_calling_file():
    adata = sm.datasets.simulate_rna(60, n_genes=50)
    with pytest.warns(UserWarning, match="max_passes") as records:
        sm.tl.lda_topics(adata, 2, max_passes=1)
    assert records[0].filename == __file__
