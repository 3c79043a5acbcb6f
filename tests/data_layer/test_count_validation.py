"""Transformed values raise ``ValueError``, and estimated counts are accepted."""

import anndata
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import scmingle as sm
from scmingle._data.counts import read_counts


def get_leading_rows(adata):
    matrix = sp.csr_matrix(adata.X[:200], dtype=np.float32)
    return matrix[:, matrix.getnnz(axis=0) > 0]


@pytest.fixture(scope="module", params=[2000, 50_000], ids=["droplets", "plates"])
def gene_counts(request):
    return get_leading_rows(sm.datasets.simulate_rna(200, n_genes=3000, depth=request.param))


@pytest.fixture(scope="module", params=[300, 3000], ids=["shallow", "deep"])
def peak_counts(request):
    return get_leading_rows(sm.datasets.simulate_peaks(200, n_peaks=10_000, depth=request.param))


def compute_tpm(counts):
    gene_lengths = np.random.default_rng(0).lognormal(7, 0.8, counts.shape[1])
    return 1e6 * normalize(counts @ sp.diags(1 / gene_lengths), "l1")


def subtract_ambient_rna(counts):
    ambient_counts = 0.1 * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    return sp.csr_matrix(np.maximum(counts.toarray() - ambient_counts, 0))


def make_pipeline(*steps):
    """Return a matrix transform that applies in-place AnnData functions, and discards ``uns["log1p"]``."""

    def apply_steps(counts):
        adata = anndata.AnnData(counts.copy())
        for step in steps:
            step(adata)
        return sp.csr_matrix(adata.X)

    return apply_steps


def apply_muon_tfidf(adata, **options):
    import muon  # The import takes seconds, which would slow test collection.

    muon.atac.pp.tfidf(adata, **options)


log_normalize = make_pipeline(sc.pp.normalize_total, sc.pp.log1p)
RNA_TRANSFORMS = {
    "log-normalized": log_normalize,
    "log-normalized, gene subset": lambda counts: log_normalize(counts)[:, ::5],
    "log of counts": lambda counts: counts.log1p(),
    "log10": lambda counts: log_normalize(counts) / np.log(10),
    "log2(TPM / 10 + 1)": lambda counts: (compute_tpm(counts) / 10).log1p() / np.log(2),
    "scaled": make_pipeline(sc.pp.normalize_total, sc.pp.log1p, lambda adata: sc.pp.scale(adata, zero_center=False)),
}
ATAC_TRANSFORMS = {
    "muon": make_pipeline(apply_muon_tfidf),
    "muon, binarized": lambda counts: make_pipeline(apply_muon_tfidf)(counts.sign()),
    "Signac": make_pipeline(lambda adata: apply_muon_tfidf(adata, log_tf=False, log_idf=False, log_tfidf=True)),
    "scikit-learn": TfidfTransformer().fit_transform,
    "log-normalized": log_normalize,
}


def read_row_totals(matrix, **options):
    blocks = read_counts(anndata.AnnData(sp.csr_matrix(matrix)), "genes", **options).blocks
    return blocks.take(np.arange(matrix.shape[0])).sum(axis=1).A1


def assert_raises_unless_check_is_disabled(values):
    with pytest.raises(ValueError, match="Raw counts are needed"):
        read_row_totals(values)
    assert read_row_totals(values, check_counts=False).min() > 0


@pytest.mark.parametrize("transform_name", RNA_TRANSFORMS)
def test_transformed_gene_counts_raise_value_error(gene_counts, transform_name):
    assert_raises_unless_check_is_disabled(RNA_TRANSFORMS[transform_name](gene_counts))


@pytest.mark.parametrize("transform_name", ATAC_TRANSFORMS)
def test_transformed_peak_counts_raise_value_error(peak_counts, transform_name):
    assert_raises_unless_check_is_disabled(ATAC_TRANSFORMS[transform_name](peak_counts))


def test_estimated_counts_are_read_unchanged(gene_counts):
    multimapped_counts = gene_counts.copy()
    multimapped_counts.data[::3] *= np.random.default_rng(0).uniform(0.1, 1.3, len(gene_counts.data[::3]))
    for values in (subtract_ambient_rna(gene_counts), multimapped_counts):
        np.testing.assert_allclose(read_row_totals(values), values.sum(axis=1).A1, rtol=1e-4)


def test_depth_normalized_values_are_rescaled(gene_counts):
    tpm = compute_tpm(gene_counts)
    for values in (tpm, tpm[:, 50:], normalize(gene_counts, "l1"), tpm[:1]):
        np.testing.assert_allclose(read_row_totals(values), 10_000, rtol=1e-4)


def test_count_check_separates_counts_from_transforms_on_real_data(real_data, subtests):
    datasets_by_assay = {
        "rna": (["pbmc3k", "sc_celseq2", "baron_human"], RNA_TRANSFORMS),
        "atac": (["leukemia", "buenrostro_bm0828", "granja_bmmc"], ATAC_TRANSFORMS),
    }
    for assay, (dataset_names, transforms) in datasets_by_assay.items():
        for dataset_name in dataset_names:
            counts = get_leading_rows(anndata.read_h5ad(real_data / assay / f"{dataset_name}.h5ad"))
            for transform_name, transform in transforms.items():
                with subtests.test(f"{dataset_name} {transform_name}"):
                    assert_raises_unless_check_is_disabled(transform(counts))
            if assay == "rna":
                test_estimated_counts_are_read_unchanged(counts)
                test_depth_normalized_values_are_rescaled(counts)
