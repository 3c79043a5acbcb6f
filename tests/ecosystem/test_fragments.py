"""Execution of the code blocks in docs/how-to/fragments.md."""

import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import scmingle as sm

PAGE_PATH = Path(__file__).parents[2] / "docs" / "how-to" / "fragments.md"
SETUP_CODE, SNAPATAC2_CODE, MUON_CODE = re.findall(
    r"```python\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL
)


@pytest.mark.parametrize(
    ("library", "code"), [("snapatac2", SNAPATAC2_CODE), ("pysam", MUON_CODE)], ids=["snapatac2", "muon"]
)
def test_fragments_counted_on_reference_regions_are_annotated(real_data, library, code):
    pytest.importorskip(library)
    archr_counts = anndata.read_h5ad(real_data / "atac" / "archr_pbsmall.h5ad")
    chrom_sizes = pd.read_table(real_data / "genome" / "genes" / "hg19.chrom.sizes", header=None, index_col=0)[1]
    namespace = {
        "reference_cells": archr_counts[::2].copy(),
        "fragments": str(real_data / "genome" / "fragments" / "PBSmall.tsv.gz"),
        "chrom_sizes": chrom_sizes.to_dict(),
        "min_fragments": 10,
        "barcodes": archr_counts.obs_names,
    }
    exec(SETUP_CODE + code, namespace)
    query = namespace["query"][archr_counts.obs_names[1::2]]
    expected = archr_counts[1::2]
    assert query.uns["mingle"]["mapped_share"] == 1
    actual_nonzero = query.X.toarray() > 0
    expected_nonzero = expected[:, query.var_names].X.toarray() > 0
    assert (actual_nonzero & expected_nonzero).sum() > 0.95 * (actual_nonzero | expected_nonzero).sum()
    assert np.mean(query.obs["mingle_best"].astype(str) == expected.obs["cell_type"].astype(str)) > 0.85


def test_reference_regions_use_canonical_peak_names():
    cells = sm.datasets.simulate_peaks()
    peak_names = set(cells.var_names)
    cells.var_names = cells.var_names.str.replace(r"[:-]", "_", regex=True)
    regions = sm.tl.fit_reference(cells, "cell_type").regions
    assert set(regions.index) == peak_names == {f"{row.chrom}:{row.start}-{row.end}" for row in regions.itertuples()}
    with pytest.raises(ValueError, match="no peak coordinates"):
        _ = sm.tl.fit_reference(sm.datasets.simulate_rna(100, n_genes=100), "cell_type").regions
