"""A call of every public function, in workflow order, each with a baseline. interface_timing.py times them.

A baseline is the most similar function of another library or, where there is none, a lower bound on the time.
"""

import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import anndata
import matplotlib.pyplot as plt
import muon
import numpy as np
import pandas as pd
import scanpy as sc
import sklearn.metrics
from common import DATA_DIRECTORY
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import scmingle as sm
from scmingle._io.peak_names import find_coordinates

N_TOPICS = 20
N_TYPES = 12
GENOME_DIRECTORY = DATA_DIRECTORY / "genome"
TSS_PATH = GENOME_DIRECTORY / "genes/GREATv4.genes.hg19.tsv.gz"


class Call(NamedTuple):
    """A function without arguments, and its label in the results."""

    label: str
    function: Callable[[], object]


def draw_minimal_figure():
    _, ax = plt.subplots(layout="constrained")
    plt.colorbar(ax.imshow([[0]]))


FIGURE_BASELINE = Call("an image with a color bar", draw_minimal_figure)


def generate_public_calls(directory):
    """Yield ``(call, baseline)``. Each call must be run before the next is requested, which may use its result."""
    rna, query, reference = (anndata.read_h5ad(directory / f"{name}.h5ad") for name in ("genes", "query", "reference"))
    yield from generate_topic_calls(rna)
    yield from generate_interpretation_calls(rna)
    yield from generate_annotation_calls(query, reference, directory)
    yield from generate_preprocessing_calls(query, reference)
    yield from generate_cross_modality_calls(query, rna, directory)
    yield from generate_enrichment_calls(query)
    yield from generate_metric_calls(query.obs)
    yield from generate_dataset_calls(rna, query, directory)


def make_call(label, *arguments, **options):
    """Bind the arguments to the public function in ``label``, which has the form ``module.function[, description]``."""
    module_name, function_name = label.partition(",")[0].split(".")
    return Call(label, partial(getattr(getattr(sm, module_name), function_name), *arguments, **options))


def make_column_sum_baseline(*datasets):
    return Call("one pass (column sums)", lambda: [adata.X.sum(axis=0) for adata in datasets])


def make_file_read_baseline(*paths):
    return Call(
        "reading the input files", lambda: [pd.read_csv(path, sep="\0", header=None, engine="c") for path in paths]
    )


def generate_getter_calls(adata, *function_names):
    for name in function_names:
        table = getattr(sm.get, name)(adata)
        yield make_call(f"get.{name}", adata), Call("copying the table", table.copy)


def generate_plot_calls(adata, *function_names):
    for name in function_names:
        yield make_call(f"pl.{name}", adata), FIGURE_BASELINE


def generate_topic_calls(adata):
    def run_pca():
        normalized = anndata.AnnData(adata.X.copy())
        sc.pp.normalize_total(normalized)
        sc.pp.log1p(normalized)
        sc.pp.pca(normalized, N_TOPICS)

    pca_baseline = Call("scanpy's log and PCA", run_pca)
    yield make_call("tl.lda_topics, fixed n_topics", adata, N_TOPICS, key_added="fixed"), pca_baseline
    yield make_call("tl.lda_topics, automatic n_topics", adata), pca_baseline
    yield make_call("tl.lda_topics, 3 refits", adata, N_TOPICS, n_refits=3, key_added="refits"), pca_baseline
    beta = adata.varm["fixed"]
    matmul_baseline = Call("counts x topics", lambda: adata.X @ beta)
    yield make_call("tl.lda_project", adata, adata, key="fixed", key_added="projected"), matmul_baseline

    embedding = anndata.AnnData(np.sqrt(adata.obsm["X_lda"]), uns={"iroot": 0})

    def run_kmeans():
        KMeans(N_TOPICS, n_init=10, random_state=0).fit(embedding.X)

    def compute_neighbors():
        sc.pp.neighbors(embedding, use_rep="X", transformer="sklearn")

    def compute_pseudotime():
        compute_neighbors()
        sc.tl.umap(embedding)
        sc.tl.diffmap(embedding)
        sc.tl.dpt(embedding)

    kmeans_baseline = Call("scikit-learn's k-means", run_kmeans)
    yield make_call("tl.kmedoids, fixed n_clusters", adata, N_TOPICS), kmeans_baseline
    yield make_call("tl.kmedoids, resolution 2", adata, resolution=2), kmeans_baseline
    yield make_call("tl.kmedoids, automatic n_clusters", adata), kmeans_baseline
    subset = anndata.AnnData(obs=adata.obs[:10_000], obsm={"X_lda": adata.obsm["X_lda"][:10_000]}, uns=adata.uns)
    compute_distances = partial(sklearn.metrics.euclidean_distances, embedding.X[:10_000])
    distance_baseline = Call("scikit-learn's distances", compute_distances)
    yield make_call("tl.hellinger_distances, up to 10,000 cells", subset), distance_baseline
    yield make_call("pp.hellinger_neighbors", adata), Call("scanpy's exact neighbors", compute_neighbors)
    yield make_call("tl.lda_trajectory", adata, adata.obs_names[0]), Call("scanpy's UMAP and DPT", compute_pseudotime)


def generate_interpretation_calls(adata):
    rng = np.random.default_rng(0)
    gene_sets = {f"set {index}": list(rng.choice(adata.var_names, 100, replace=False)) for index in range(3000)}
    marker_lists = dict(list(gene_sets.items())[:100])
    baseline = make_column_sum_baseline(adata)
    yield make_call("tl.representative_functions", adata, "kmedoids"), baseline
    yield make_call("tl.representative_genes", adata, "kmedoids"), baseline
    yield make_call("tl.annotate_clusters, 100 lists", adata, marker_lists), baseline
    yield make_call("tl.function_enrichment, 3,000 sets", adata, gene_sets), baseline
    adata.obs["mouse"] = np.arange(adata.n_obs) % 8
    adata.obs["diet"] = adata.obs["mouse"] % 2
    yield make_call("tl.compare_functions", adata, "diet", groupby="kmedoids", sample_key="mouse"), baseline
    yield from generate_getter_calls(adata, "representative_functions", "representative_genes", "marker_tests")
    yield from generate_getter_calls(adata, "function_enrichment", "functions", "compare_functions")
    yield from generate_plot_calls(adata, "function_heatmap", "structure", "function_genes", "marker_tests")
    yield from generate_plot_calls(adata, "compare_functions", "topic_selection", "cluster_selection", "convergence")


def generate_annotation_calls(query, reference, directory):
    def run_lsi_transfer():
        model = make_pipeline(TfidfTransformer(), TruncatedSVD(30, random_state=0), KNeighborsClassifier(15))
        model.fit(reference.X, reference.obs["cell_type"]).predict(query.X)

    def run_tsne():
        TSNE(random_state=0).fit(query.obsm["X_mingle"][:2000])

    query.obs["sample"] = np.arange(query.n_obs) % 4
    lsi_baseline = Call("scikit-learn's LSI and kNN", run_lsi_transfer)
    yield make_call("tl.annotate", query, reference, "cell_type"), lsi_baseline
    yield make_call("tl.specific_peaks", query, reference, "cell_type"), lsi_baseline
    yield make_call("pl.report", query, directory / "report.html", overwrite=True), FIGURE_BASELINE
    batch_options = {"batch_key": "sample", "key_added": "batch"}
    yield make_call("tl.annotate, batch_key", query, reference, "cell_type", **batch_options), lsi_baseline
    yield make_call("tl.cross_validate", reference, "cell_type"), lsi_baseline
    yield make_call("tl.fit_reference", reference, "cell_type"), make_column_sum_baseline(reference)

    fitted_reference = sm.tl.fit_reference(reference, "cell_type")
    reference_path = directory / "saved.h5ad"
    copy_path = directory / "copy.h5ad"
    write_baseline = Call("writing the reference cells", partial(reference.write, copy_path, compression="lzf"))
    read_baseline = Call("reading the reference cells", partial(anndata.read_h5ad, copy_path))
    yield Call("Reference.save", partial(fitted_reference.save, reference_path)), write_baseline
    yield Call("Reference.load", partial(sm.Reference.load, reference_path)), read_baseline
    yield Call("Reference.update", partial(fitted_reference.update, reference)), make_column_sum_baseline(reference)

    yield from generate_getter_calls(query, "agreement", "specific_peaks")
    yield from generate_plot_calls(query, "agreement", "confidence", "novelty", "specific_peaks")
    yield from generate_getter_calls(reference, "cross_validation")
    yield make_call("pl.confusion", query, "cell_type"), FIGURE_BASELINE
    yield make_call("pl.joint_embedding", query), Call("t-SNE of 2,000 cells", run_tsne)
    csv_baseline = Call("writing the peaks as CSV", partial(query.var.to_csv, directory / "peaks.csv"))
    yield make_call("get.write_peak_beds", query, directory / "beds", overwrite=True), csv_baseline


def generate_preprocessing_calls(query, reference):
    adata = anndata.AnnData(query.X, var=query.var)
    chain_path = GENOME_DIRECTORY / "liftover/hg19ToHg38.over.chain.gz"
    filter_baseline = Call(
        "scanpy's filter_genes", lambda: sc.pp.filter_genes(adata.copy(), min_cells=adata.n_obs // 100)
    )
    yield make_call("pp.filter_peaks", adata, min_fraction=0.01, copy=True), filter_baseline
    yield make_call("pp.tfidf", adata), Call("muon's tfidf", partial(muon.atac.pp.tfidf, adata, inplace=False))
    del adata.layers["tfidf"]
    yield make_call("pp.balance_classes", reference, "cell_type"), make_column_sum_baseline(reference)
    yield make_call("pp.liftover", adata, chain_path), make_column_sum_baseline(adata)
    yield make_call("pp.unify_peaks", [adata, reference]), make_column_sum_baseline(adata, reference)


def write_tss_table(query, rna, directory):
    """Assign each simulated gene a TSS at a peak. The counts are unrelated, which does not affect the run time."""
    peaks = find_coordinates(query.var).iloc[:: query.n_vars // rna.n_vars][: rna.n_vars]
    table = pd.DataFrame({"chrom": peaks["chrom"], "tss": peaks["start"], "strand": "+", "symbol": rna.var_names})
    path = directory / "tss.tsv"
    table.to_csv(path, sep="\t", index=False)
    return path


def generate_cross_modality_calls(query, rna, directory):
    tss_path = write_tss_table(query, rna, directory)
    atac = anndata.AnnData(query.X, query.obs[["cell_type"]], query.var)
    markers = {f"set {index}": list(rna.var_names[index::100]) for index in range(100)}
    baseline = make_column_sum_baseline(atac)
    yield make_call("pp.gene_activity", atac, tss_path), baseline
    yield (
        make_call("tl.annotate, from RNA", atac, rna, "cell_type", genes=tss_path),
        make_column_sum_baseline(atac, rna),
    )
    yield make_call("tl.annotate_clusters, on peaks", atac, markers, genes=tss_path, groupby="cell_type"), baseline


def generate_enrichment_calls(query):
    great_paths = GENOME_DIRECTORY / "genesets/GO_BP_human_orgHs3.16.gmt.gz", TSS_PATH
    snpsea_paths = GENOME_DIRECTORY / "snpsea/HPA_35tissues.gct.gz", GENOME_DIRECTORY / "snpsea/genes_hg19.bed.gz"
    ldsc_directory = GENOME_DIRECTORY / "ldsc/real"
    sumstats_path = ldsc_directory / "trait.sumstats.gz"
    # The assembly cannot be inferred from simulated peaks.
    chrom_sizes = GENOME_DIRECTORY / "genes/hg19.chrom.sizes"
    yield make_call("tl.great", query, *great_paths, chrom_sizes=chrom_sizes), make_file_read_baseline(*great_paths)
    yield make_call("tl.snpsea", query, *snpsea_paths, chrom_sizes=chrom_sizes), make_file_read_baseline(*snpsea_paths)
    yield (
        make_call(
            "tl.ldsc", query, sumstats_path, ldsc_directory / "1000G.subset.", flank=50_000, chrom_sizes=chrom_sizes
        ),
        make_file_read_baseline(sumstats_path, *ldsc_directory.glob("*.bim")),
    )

    motif_paths = [
        GENOME_DIRECTORY / "motifs" / name for name in ("JASPAR2024_CORE_vertebrates.jaspar", "GRCh37_chr20.fa.gz")
    ]
    peak_names = [f"chr20:{start}-{start + 500}" for start in range(10**6, 6 * 10**7, 6000)]
    chr20_data = anndata.AnnData(var=pd.DataFrame(index=peak_names))
    peak_sets = {f"set {index}": chr20_data.var_names[index::20] for index in range(N_TYPES)}
    motif_baseline = make_file_read_baseline(*motif_paths)
    yield make_call("tl.motifs, 10,000 peaks", chr20_data, *motif_paths, peaks=peak_sets), motif_baseline
    yield from generate_getter_calls(chr20_data, "motifs")
    yield from generate_plot_calls(chr20_data, "motifs")
    yield from generate_getter_calls(query, "great", "snpsea", "ldsc")
    yield from generate_plot_calls(query, "great", "snpsea", "ldsc")


def generate_metric_calls(obs):
    labels = obs["cell_type"]
    predictions = obs["mingle"]
    is_correct = labels.astype(str) == predictions.astype(str)
    baseline = Call("scikit-learn's report", partial(sklearn.metrics.classification_report, labels, predictions))
    for name in ("annotation_scores", "scores_by_type", "rare_type_scores", "eca", "ecp"):
        yield make_call(f"metrics.{name}", labels, predictions), baseline
    yield make_call("metrics.novel_type_scores", labels, predictions, labels.cat.categories[1:]), baseline
    yield make_call("metrics.imbalance_degree", labels), baseline
    yield make_call("metrics.calibration_error", is_correct, obs["mingle_confidence"]), baseline


def make_poisson_baseline(n_draws):
    return Call("one Poisson draw per value", partial(np.random.default_rng(0).poisson, 1.0, n_draws))


def generate_dataset_calls(rna, query, directory):
    yield (
        make_call("datasets.simulate_rna, 2,000 genes", rna.n_obs, n_genes=2000),
        make_poisson_baseline(rna.n_obs * 2000),
    )
    yield make_call("datasets.simulate_peaks", query.n_obs, n_peaks=30_000), make_poisson_baseline(query.n_obs * 3000)
    shutil.copytree(GENOME_DIRECTORY / "genes", directory / "gene_starts_hg19", copy_function=shutil.copyfile)
    yield make_call("datasets.gene_starts", "hg19", cache_dir=directory), make_file_read_baseline(TSS_PATH)
    converted_files = {
        "buenrostro_hematopoiesis": "atac/buenrostro_bm0828.h5ad",
        "pbmc_facs": "rna/zheng_pbmc_facs.h5ad",
        "snare_cortex": "atac/snare_cortex.h5mu",
    }
    for name, relative_path in converted_files.items():
        shutil.copytree(DATA_DIRECTORY / "upstream", directory / name, copy_function=shutil.copyfile)
        baseline = Call("reading the HDF5 file", partial(muon.read, DATA_DIRECTORY / relative_path))
        yield make_call(f"datasets.{name}", cache_dir=directory), baseline
