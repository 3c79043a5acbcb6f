"""Files written by episcanpy 0.4, which requires numpy 1 and therefore a separate environment.

They contain ``simulate_peaks(90, n_peaks=400, n_types=3, depth=80)``, as counts or after ``binarize``, then filtered,
weighted by ``tfidf``, and transformed by ``normalize_total`` and ``log1p``.
"""

from pathlib import Path

import anndata
import numpy as np
import pytest

import scmingle as sm


@pytest.fixture(params=["counts", "binary"])
def episcanpy_adata(request):
    return anndata.read_h5ad(Path(__file__).with_name(f"episcanpy_{request.param}.h5ad"))


def test_episcanpy_count_layer_is_annotated(episcanpy_adata):
    query = episcanpy_adata[::3].copy()
    reference = episcanpy_adata[np.arange(episcanpy_adata.n_obs) % 3 > 0].copy()
    sm.tl.annotate(query, reference, "cell_type", layer="counts", reference_layer="counts")
    assert np.mean(query.obs["mingle_best"].astype(str) == query.obs["cell_type"].astype(str)) > 0.85


def test_episcanpy_tfidf_and_log_values_raise_value_error(episcanpy_adata):
    with pytest.raises(ValueError, match=r"TF-IDF.*layer='counts'"):
        sm.tl.lda_topics(episcanpy_adata, 3, layer="tf-idf")
    with pytest.raises(ValueError, match=r"log-transformed.*layer='counts'"):
        sm.tl.lda_topics(episcanpy_adata, 3)
