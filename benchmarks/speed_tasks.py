"""The tasks that released.py times. They use only the API of the first release.

Each task takes the directory of the simulated inputs, loads its data, and returns the function to time.
"""

from functools import partial

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import DATA_DIRECTORY, load_dataset

import scmingle as sm

TILE_WIDTH = 500
TILES_PER_CHROMOSOME = 300_000


def prepare_annotation(directory):
    query = anndata.read_h5ad(directory / "query.h5ad")
    reference = anndata.read_h5ad(directory / "reference.h5ad")
    return lambda: sm.tl.annotate(query, reference, "cell_type")


def prepare_many_type_annotation(_directory):
    adata = sm.datasets.simulate_peaks(
        16_000, n_peaks=30_000, n_types=400, depth=1500, type_strength=60, type_shares=[1] * 400, rng=5
    )
    is_query = adata.obs["batch"] == "batch 1"
    query = adata[is_query].copy()
    reference = adata[~is_query].copy()
    return lambda: sm.tl.annotate(query, reference, "cell_type")


def format_tile_name(tile_index):
    start = tile_index % TILES_PER_CHROMOSOME * TILE_WIDTH
    return f"chr{1 + tile_index // TILES_PER_CHROMOSOME}:{start}-{start + TILE_WIDTH}"


def prepare_tile_annotation(directory, n_tiles):
    adata = sm.datasets.simulate_peaks(2000, n_peaks=100_000, n_types=12, depth=3000, rng=5)
    tile_indices = np.sort(np.random.default_rng(5).choice(n_tiles, adata.n_vars, replace=False)).astype(np.int32)
    counts = sp.csr_matrix((adata.X.data, tile_indices[adata.X.indices], adata.X.indptr), (adata.n_obs, n_tiles))
    tile_names = np.fromiter(map(format_tile_name, range(n_tiles)), object, n_tiles)
    var = pd.DataFrame(index=pd.Index(tile_names, dtype=object))
    reference = anndata.AnnData(counts[::2], adata.obs[::2], var)
    query = anndata.AnnData(counts[1::2], adata.obs[1::2], var)

    def fit_and_annotate():
        sm.tl.fit_reference(reference, "cell_type").save(directory / "saved.h5ad")
        sm.tl.annotate(query, sm.Reference.load(directory / "saved.h5ad"))

    return fit_and_annotate


def prepare_projection(directory):
    adata = anndata.read_h5ad(directory / "genes.h5ad")
    topic_model = sm.tl.lda_topics(adata[:5000].copy(), 45, copy=True)
    return lambda: sm.tl.lda_project(adata, topic_model)


def prepare_simulated_topic_selection(directory):
    adata = anndata.read_h5ad(directory / "genes.h5ad")
    return lambda: sm.tl.lda_topics(adata)


def prepare_pbmc_topic_selection(_directory):
    adata = load_dataset("rna/pbmc3k")
    return lambda: sm.tl.lda_topics(adata)


def prepare_snpsea(_directory):
    adata = load_dataset("atac/buenrostro_bm0828")
    paths = [DATA_DIRECTORY / "genome/snpsea" / name for name in ("HPA_35tissues.gct.gz", "genes_hg19.bed.gz")]
    peak_names = np.random.default_rng(5).permutation(np.asarray(adata.var_names, object))
    peak_sets = {f"set {index}": peak_names[2000 * index :][:2000] for index in range(7)}
    return lambda: sm.tl.snpsea(adata, *paths, peaks=peak_sets)


TASKS = {
    "annotate_20000_cells": prepare_annotation,
    "annotate_400_types": prepare_many_type_annotation,
    "two_million_tiles": partial(prepare_tile_annotation, n_tiles=2_000_000),
    "six_million_tiles": partial(prepare_tile_annotation, n_tiles=6_000_000),
    "project_20000_cells": prepare_projection,
    "choose_topics_20000_cells": prepare_simulated_topic_selection,
    "choose_topics_pbmc3k": prepare_pbmc_topic_selection,
    "snpsea_7_sets": prepare_snpsea,
}
