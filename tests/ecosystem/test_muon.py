"""Both workflows on one simulated multiome, with muon for preprocessing and downstream analysis."""

from importlib.metadata import version

import mudata
import numpy as np
import pytest
import scanpy as sc

import scmingle as sm


def test_muon_neighbors_and_plots_accept_both_results(tmp_path):
    import muon  # The import takes seconds, which would slow test collection.

    modalities = {"atac": sm.datasets.simulate_peaks(1000), "rna": sm.datasets.simulate_rna(1000, n_genes=500)}
    modalities["rna"].obs_names = modalities["atac"].obs_names
    reference, mdata = (
        mudata.MuData({mod: adata[rows].copy() for mod, adata in modalities.items()})
        for rows in (slice(400, None), slice(400))
    )
    atac = mdata.mod["atac"]
    rna = mdata.mod["rna"]
    atac.layers["counts"] = atac.X.astype(np.float32)
    atac.X = atac.layers["counts"].copy()
    with np.errstate(divide="ignore"):  # muon divides by zero for peaks without counts.
        muon.atac.pp.tfidf(atac)
    with pytest.raises(ValueError, match="layer='counts'"):
        sm.tl.annotate(mdata, reference, "cell_type")

    sm.tl.annotate(mdata, reference, "cell_type", layer="counts")
    sm.tl.lda_topics(mdata, 8)
    sm.tl.kmedoids(mdata, 6)
    assert np.mean(atac.obs["mingle_best"].astype(str) == atac.obs["cell_type"].astype(str)) > 0.9

    sc.pp.neighbors(atac, use_rep="X_mingle")
    sm.pp.hellinger_neighbors(mdata)
    if version("muon") == "0.2.0":
        # muon 0.2.0 cannot parse the use_rep that scanpy 1.13 stores. The tutorial uses the same workaround.
        for adata in (atac, rna):
            adata.uns["neighbors"]["params"]["use_rep"] = "obsm." + adata.uns["neighbors"]["params"]["use_rep"]
    muon.pp.neighbors(mdata, n_multineighbors=30)
    assert mdata.obsp["connectivities"].getnnz(axis=1).min() > 0
    for basis in ("atac:X_mingle", "rna:X_lda"):
        axes = muon.pl.embedding(mdata, basis, color=["atac:mingle", "rna:kmedoids"], show=False)
        assert [len(ax.collections[0].get_offsets()) for ax in axes] == [400, 400]

    mdata.write(tmp_path / "result.h5mu")
    restored = mudata.read_h5mu(tmp_path / "result.h5mu")
    assert restored.obs["atac:mingle"].tolist() == atac.obs["mingle"].tolist()
    np.testing.assert_array_equal(restored.mod["rna"].obsm["X_lda"], rna.obsm["X_lda"])
