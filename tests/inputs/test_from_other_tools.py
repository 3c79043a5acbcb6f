"""Objects exported from R, from public benchmarks, or modified after a fit."""

import anndata
import jobs
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmingle as sm
from scmingle._genome.intervals import get_contig_keys


def predict_labels(query, reference):
    return sm.tl.annotate(query, reference, "cell_type", copy=True).obs["mingle"].tolist()


def fit_topic_proportions(adata, **options):
    return sm.tl.lda_topics(adata, 3, copy=True, **options).obsm["X_lda"]


@pytest.mark.parametrize("strand", ["*", "+"])
def test_granges_peaks_are_matched_by_coordinates(strand):
    query = jobs.make_query()[:, ::-1].copy()
    chrom, start, end = query.var_names.str.extract(r"(.+):(\d+)-(\d+)").to_numpy().T
    start = start.astype(int) + 1
    end = end.astype(int)
    columns = {"seqnames": chrom, "start": start, "end": end, "width": end - start + 1, "strand": strand}
    query.var = pd.DataFrame(columns, [str(row + 1) for row in range(query.n_vars)])
    assert predict_labels(query, jobs.make_reference()) == predict_labels(jobs.make_query(), jobs.make_reference())
    del query.var["end"]
    with pytest.raises(ValueError, match="no 'end' column"):
        predict_labels(query, jobs.make_reference())


@pytest.mark.parametrize(
    ("convert_label", "missing_value"), [(str, "NA"), (str.encode, b"NA"), (lambda name: int(name[-1]), -(2**31))]
)
def test_r_missing_values_are_not_classes(convert_label, missing_value):
    reference = jobs.make_reference()
    labels = reference.obs["cell_type"].astype(str)
    reference.obs["cell_type"] = [convert_label(name) if row % 5 else missing_value for row, name in enumerate(labels)]
    with pytest.warns(UserWarning, match="label"):
        classes = sm.tl.fit_reference(reference, "cell_type").classes
    assert [name.removeprefix("type ") for name in classes] == ["1", "2", "3"]


def test_adt_features_are_excluded_from_topic_fit():
    rna = jobs.make_rna()
    antibodies = sp.csr_matrix(np.random.default_rng(0).poisson(200, (rna.n_obs, 5)), dtype=np.float32)
    names = [*rna.var_names, *(f"CD{index}" for index in range(5))]
    var = pd.DataFrame({"feature_types": ["GEX"] * rna.n_vars + ["ADT"] * 5}, names)
    np.testing.assert_array_equal(
        fit_topic_proportions(anndata.AnnData(sp.hstack([rna.X, antibodies], "csr"), var=var)),
        fit_topic_proportions(rna),
    )


def test_seuratdisk_raw_is_aligned_by_index_column():
    adata = jobs.make_rna()
    var = pd.DataFrame({"_index": np.asarray(adata.var_names)}, [str(row) for row in range(adata.n_vars)])
    adata.raw = anndata.AnnData(adata.X, var=var)
    np.testing.assert_array_equal(fit_topic_proportions(adata, use_raw=True), fit_topic_proportions(jobs.make_rna()))


def test_transposed_matrix_raises_value_error():
    adata = jobs.make_rna()
    adata.obs_names = [
        "s1_" + "".join(row) + "-1" for row in np.random.default_rng(0).choice(list("ACGT"), (adata.n_obs, 16))
    ]
    with pytest.raises(ValueError, match="transpose"):
        fit_topic_proportions(adata.T.copy())


def test_contig_keys_distinguish_species_prefixes():
    assert get_contig_keys(["GRCh38_chr1", "GRCh38_chrM"]).tolist() == get_contig_keys(["1", "MT"]).tolist()
    assert len(set(get_contig_keys(["GRCh38_chr1", "mm10___chr1"]))) == 2


def test_concatenated_fits_and_dropped_genes_raise_value_error():
    adata = jobs.make_rna()
    separate_fits = [sm.tl.lda_topics(adata[start::2].copy(), 3, copy=True) for start in (0, 1)]
    with pytest.raises(ValueError, match=r"cannot be concatenated: run tl\.lda_topics again"):
        sm.tl.kmedoids(anndata.concat(separate_fits, merge="first", uns_merge="first"), 3)
    with pytest.raises(ValueError, match=r"Genes were dropped.*run tl\.lda_topics again"):
        sm.tl.representative_genes(separate_fits[0][:, ::2].copy())


def test_list_of_modalities_in_lda_topics_raises_type_error():
    with pytest.raises(TypeError, match="one modality"):
        sm.tl.lda_topics(mudata.MuData({"rna": jobs.make_rna()}), mod=["rna"])


def test_column_chunked_dask_matrix_matches_in_memory_fit():
    da = pytest.importorskip("dask.array")
    adata = jobs.make_rna()
    csc_matrix = adata.X.tocsc()
    adata.X = da.from_array(csc_matrix, chunks=(-1, 40), asarray=False, meta=csc_matrix[:0, :0])
    np.testing.assert_allclose(fit_topic_proportions(adata), fit_topic_proportions(jobs.make_rna()), atol=2e-3)
