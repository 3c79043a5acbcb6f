"""Every public function that reads counts, with a small valid input, so that one test can cover them all."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from multiome import simulate_tissue

import scmingle as sm
from scmingle._data.containers import load_dataframe


@cache
def _simulate_rna():
    adata = sm.datasets.simulate_rna(120, n_genes=150, n_types=3, de_strength=0.7)
    adata.X.data = np.minimum(adata.X.data, 255)
    del adata.varm["fold_change"]
    return adata


@cache
def _simulate_peaks():
    return sm.datasets.simulate_peaks(180, n_peaks=400, n_types=3, type_shares=[3, 2, 1], depth=100)


@cache
def _simulate_tissue():
    return simulate_tissue(240)


def make_tissue_atac():
    return _simulate_tissue().atac.copy()


def make_rna():
    return _simulate_rna().copy()


def make_query():
    peaks = _simulate_peaks()
    return peaks[peaks.obs["batch"] == "batch 1"].copy()


def make_reference():
    peaks = _simulate_peaks()
    return peaks[peaks.obs["batch"] == "batch 2"].copy()


@cache
def get_topic_fit():
    return sm.tl.lda_topics(_simulate_rna(), 3, copy=True)


@cache
def get_fitted_reference():
    return sm.tl.fit_reference(make_reference(), "cell_type")


def to_dense_array(matrix):
    if hasattr(matrix, "compute"):
        return to_dense_array(matrix.compute())
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def run_lda_topics(adata, **options):
    sm.tl.lda_topics(adata, 3, **options)
    return adata.obsm["X_lda"]


def run_lda_project(adata, **options):
    sm.tl.lda_project(adata, get_topic_fit(), **options)
    return adata.obsm["X_lda"]


def run_annotate(adata, **options):
    sm.tl.annotate(adata, get_fitted_reference(), **options)
    return adata.obsm["mingle_proba"]


def run_annotate_from_rna(adata, **options):
    with tempfile.TemporaryDirectory() as directory:
        genes_path = _simulate_tissue().write_genes(Path(directory, "genes.tsv"))
        sm.tl.annotate(adata, _simulate_tissue().rna, "cell_type", genes=genes_path, **options)
    return adata.obsm["mingle_proba"]


def run_gene_activity(adata, **options):
    with tempfile.TemporaryDirectory() as directory:
        genes_path = _simulate_tissue().write_genes(Path(directory, "genes.tsv"))
        return sm.pp.gene_activity(adata, genes_path, **options).X.toarray()


def run_fit_reference(adata, **options):
    reference = sm.tl.fit_reference(adata, "cell_type", **options)
    return sm.tl.annotate(make_query(), reference, copy=True).obsm["mingle_proba"]


def run_update_reference(adata, **options):
    reference = sm.tl.fit_reference(make_query()[:30], "cell_type").update(adata, **options)
    return sm.tl.annotate(make_query(), reference, copy=True).obsm["mingle_proba"]


def run_cross_validate(adata, **options):
    sm.tl.cross_validate(adata, "cell_type", n_folds=2, **options)
    return adata.obs["mingle_cv_confidence"].to_numpy()


def run_specific_peaks(adata, **options):
    sm.tl.annotate(adata, get_fitted_reference(), **options)
    sm.tl.specific_peaks(adata, get_fitted_reference(), n_peaks=20, **options)
    return pd.DataFrame(adata.varm["mingle_importance"], load_dataframe(adata.var).index).sort_index().to_numpy()


def run_tfidf(adata, **options):
    sm.pp.tfidf(adata, **options)
    return to_dense_array(adata.layers["tfidf"])[:, np.argsort(adata.var_names)]


def run_balance_classes(adata, **options):
    balanced = sm.pp.balance_classes(adata, "cell_type", **options)
    return to_dense_array(balanced.X)[:, np.argsort(balanced.var_names)]


def run_unify_peaks(adata, **options):
    return to_dense_array(sm.pp.unify_peaks([adata, adata], **options)[0].X)


def run_liftover(adata):
    with tempfile.TemporaryDirectory() as directory:
        chain_path = Path(directory, "shift.chain")
        template = "chain 1 chr{0} 900000 + 0 800000 chr{0} 900000 + 50 800050 {0}\n800000\n\n"
        chain_path.write_text("".join(template.format(chromosome) for chromosome in range(1, 20)))
        lifted = sm.pp.liftover(adata, chain_path)
    return to_dense_array(lifted.X)[:, np.argsort(lifted.var_names)]


class Job(NamedTuple):
    """A public function, wrapped to return an array, and a factory for its baseline input."""

    make_input: Callable
    run: Callable
    tolerance: float = 1e-5

    @cache  # noqa: B019
    def get_expected_result(self):
        return self.run(self.make_input())

    def assert_matches_baseline(self, adata, **options):
        np.testing.assert_allclose(self.run(adata, **options), self.get_expected_result(), atol=self.tolerance)


def get_job_name(job):
    return job.run.__name__.removeprefix("run_")


LDA_TOPICS = Job(make_rna, run_lda_topics, 1e-3)
LDA_PROJECT = Job(make_rna, run_lda_project)
ANNOTATE = Job(make_query, run_annotate, 1e-3)
FIT_REFERENCE = Job(make_reference, run_fit_reference, 1e-3)
SPECIFIC_PEAKS = Job(make_query, run_specific_peaks, 1e-3)
TFIDF = Job(make_query, run_tfidf)

MODEL_JOBS = [LDA_TOPICS, LDA_PROJECT, ANNOTATE, FIT_REFERENCE]
COUNT_READERS = [
    *MODEL_JOBS,
    SPECIFIC_PEAKS,
    Job(make_reference, run_update_reference, 1e-3),
    Job(make_reference, run_cross_validate, 1e-3),
    Job(make_tissue_atac, run_annotate_from_rna, 1e-3),
    Job(make_tissue_atac, run_gene_activity),
    TFIDF,
    Job(make_reference, run_balance_classes),
    Job(make_query, run_unify_peaks),
]
ALL_JOBS = [*COUNT_READERS, Job(make_query, run_liftover)]


def run_topic_workflow(data):
    """Run every step of the topic workflow, with gene set names that are invalid as HDF5 or zarr keys."""
    gene_names = make_rna().var_names
    gene_sets = {"CD4+/CD25 T": list(gene_names[:30]), "β\\cell": list(gene_names[30:60])}
    sm.tl.lda_topics(data, 3)
    sm.tl.kmedoids(data, 3)
    sm.tl.hellinger_distances(data)
    sm.tl.representative_functions(data, "kmedoids")
    sm.tl.representative_genes(data, "kmedoids")
    sm.tl.annotate_clusters(data, gene_sets, n_genes=20)
    sm.tl.function_enrichment(data, gene_sets, n_genes=20)


def read_topic_tables(data):
    return [
        sm.get.representative_functions(data),
        sm.get.representative_genes(data),
        sm.get.marker_tests(data),
        sm.get.function_enrichment(data),
    ]
