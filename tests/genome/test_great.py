import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, hypergeom

import scmingle as sm
from scmingle._genome.great.domains import DomainRule, compute_regulatory_domains
from scmingle._genome.great.enrichment import build_genome_background, compute_binomial_log_p
from scmingle._io.bed import read_bed, read_chrom_sizes
from scmingle._io.genes import read_genes
from scmingle._stats.enrichment import compute_hypergeometric_log_p

HG19_GENES_PATH = "genes/GREATv4.genes.hg19.tsv.gz"
TERMS = {"first/two": ["A", "B"], "last": ["C"], "unknown": ["Z"]}


def compute_hg19_pairs(genome_directory, adata):
    sm.tl.great(
        adata,
        {"SRF targets": ["ACTB", "EGR1", "FOS"]},
        genome_directory / HG19_GENES_PATH,
        peaks={"all": adata.var_names},
        background="genome",
        chrom_sizes=genome_directory / "genes/hg19.chrom.sizes",
        gaps=genome_directory / "genes/hg19.gaps.bed",
    )
    return sm.get.great(adata, table="pairs")


@pytest.mark.filterwarnings("ignore:The peaks cover")  # The regions are random, so they are not enriched at promoters.
def test_region_gene_pairs_match_great_server(genome_directory, adata_factory):
    regions = pd.read_csv(genome_directory / "great/web404_hg19_regions.tsv", sep="\t")
    actual = compute_hg19_pairs(genome_directory, adata_factory(regions)).astype({"peak": object, "gene": object})
    expected = pd.read_csv(genome_directory / "great/web404_hg19_associations.tsv", sep="\t").dropna(subset="gene")
    expected["peak"] = [f"{chrom}:{start}-{end}" for chrom, start, end in expected.iloc[:, :3].to_numpy()]
    merged = actual.merge(expected, how="outer", on=["peak", "gene"], indicator=True)
    assert (merged["_merge"] == "both").sum() == len(expected) == 1558
    assert merged.loc[merged["_merge"] != "both", "gene"].tolist() == ["KIAA1715"]  # Adjacent to HOXD's curated domain.
    assert (merged["distance"] - merged["distTSS"]).abs().max() <= 1


def test_srf_genes_match_great_server(genome_directory, adata_factory):
    adata = adata_factory(read_bed(genome_directory / "great/03_srf_hg19.bed"))
    actual = set(compute_hg19_pairs(genome_directory, adata)["gene"])
    expected = set(
        pd.read_csv(genome_directory / "great/03_srf_hg19_gene_asso.tsv", sep="\t", comment="#", header=None)[1]
    )
    assert len(expected) == 791
    assert expected <= actual
    assert len(actual - expected) == 3


def test_p_values_from_server_counts_match_great_server(genome_directory):
    expected = pd.read_csv(genome_directory / "great/web404_hg19_GOBP_table.tsv.gz", sep="\t")
    n_hit_genes = pd.read_csv(genome_directory / "great/web404_hg19_associations.tsv", sep="\t")["gene"].nunique()
    region_log_p = compute_binomial_log_p(
        expected["Binom_Observed_Region_Hits"], 1000, expected["Binom_Genome_Fraction"]
    )
    gene_log_p = compute_hypergeometric_log_p(
        expected["Hyper_Observed_Gene_Hits"], n_hit_genes, expected["Hyper_Total_Genes"], 18_549
    )
    np.testing.assert_allclose(np.exp(region_log_p), expected["Binom_Raw_PValue"], rtol=1e-5)
    np.testing.assert_allclose(np.exp(gene_log_p), expected["Hyper_Raw_PValue"], rtol=1e-5)


def test_domains_and_genome_size_match_published_values(genome_directory):
    genes = read_genes(genome_directory / HG19_GENES_PATH)
    contig_sizes = read_chrom_sizes(genome_directory / "genes/hg19.chrom.sizes").set_index("chrom")["size"]
    domains = compute_regulatory_domains(genes, DomainRule(5000, 1000, 1_000_000), contig_sizes)
    expected = pd.read_csv(genome_directory / "great/hg19_regulatory_domain.bed", sep="\t")
    merged = domains.assign(name=genes["symbol"].to_numpy()).merge(expected, on="name")
    assert ((merged["start"] == merged["chr_start"]) & (merged["end"] == merged["chr_end"])).sum() >= 18_518
    background = build_genome_background(contig_sizes, genes, read_bed(genome_directory / "genes/hg19.gaps.bed"))
    assert (background["end"] - background["start"]).sum() == 2_861_349_177


@pytest.fixture
def three_gene_input(adata_factory, file_factory):
    """With an extension of 10,000, the domains are A 10,000-29,000, B 21,000-40,000 and C 70,000-90,000."""
    genes = file_factory("genes.tsv", "chr\ttss\tstrand\tgene\n1\t20000\t+\tA\n1\t30000\t-\tB\n1\t80000\t+\tC\n")
    adata = adata_factory([f"chr1:{start}-{start + 1000}" for start in range(0, 100_000, 1000)])
    foreground_peaks = adata.var_names[[11, 12, 22, 23, 24, 35, 50, 51]]
    return adata, {"genes": genes, "extension": 10_000, "peaks": {"CD4+/T $1": foreground_peaks}}


def test_peak_background_matches_hypergeometric_test(three_gene_input):
    adata, options = three_gene_input
    sm.tl.great(adata, TERMS, **options)
    table = sm.get.great(adata).set_index(["cell_type", "term"])
    assert len(table) == 4
    assert table.loc[("CD4+/T $1", "first/two"), ["hits", "fold", "p_value"]].tolist() == pytest.approx(
        [6, 6 / (8 * 0.3), hypergeom.sf(5, 100, 30, 8)]
    )
    assert table.loc[("Other peaks", "last"), "p_value"] == pytest.approx(hypergeom.sf(19, 100, 20, 92))
    assert table.loc[("CD4+/T $1", "first/two"), "genes"] == "A, B"


def test_genome_background_excludes_gaps_and_scaffolds(three_gene_input, file_factory):
    adata, options = three_gene_input
    files = {
        "chrom_sizes": file_factory("sizes", "chr1\t200000\nchr1_alt\t900\n"),
        "gaps": file_factory("gaps.bed", "1\t38000\t45000"),
    }
    sm.tl.great(adata, TERMS, background="genome", **files, **options)
    top_term = sm.get.great(adata).iloc[0]
    assert top_term["p_value"] == pytest.approx(binom.sf(5, 8, 28_000 / 193_000))
    assert top_term[["gene_p_value", "gene_fold"]].tolist() == pytest.approx([hypergeom.sf(1, 3, 2, 2), 1.5])
    with pytest.raises(ValueError, match="pass background='genome'"):
        sm.tl.great(adata, TERMS, **files, **options)


def test_term_with_single_gene_hit_is_not_significant(three_gene_input):
    adata, options = three_gene_input
    peak_sets = {"at A and B": adata.var_names[15:35], "at C": adata.var_names[70:90]}
    table = sm.get.great(sm.tl.great(adata, TERMS, **options | {"peaks": peak_sets}, copy=True))
    enriched = table[table["q_value"] < 1e-6]
    assert enriched[["term", "significant"]].to_numpy().tolist() == [["first/two", True], ["last", False]]


def test_result_is_invariant_to_feature_order_and_gene_case(three_gene_input):
    adata, options = three_gene_input
    reversed_adata = adata[:, ::-1].copy()
    sm.tl.great(adata, TERMS, **options)
    sm.tl.great(reversed_adata, {term: [gene.lower() for gene in genes] for term, genes in TERMS.items()}, **options)
    pd.testing.assert_frame_equal(sm.get.great(reversed_adata), sm.get.great(adata))


def test_result_is_equal_and_plottable_after_round_trip(three_gene_input, file_factory, round_trip):
    adata, options = three_gene_input
    sm.tl.great(adata, file_factory("go.gmt", "GO:1\tgrowth\tA\tB\nGO:2\tdeath\tC\n"), **options)
    reloaded = round_trip(adata)
    assert sm.get.great(reloaded).astype(str).equals(sm.get.great(adata).astype(str))
    ax = sm.pl.great(reloaded, "CD4+/T $1")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["growth", "death"]
    assert ax.patches[0].get_width() == pytest.approx(-np.log10(hypergeom.sf(5, 100, 30, 8)))
    # The overview shows only significant terms.
    assert [label.get_text() for label in sm.pl.great(reloaded).get_yticklabels()] == ["growth"]


def test_assembly_mismatch_raises_value_error(adata_factory, file_factory):
    rng = np.random.default_rng(0)
    starts = np.sort(rng.choice(100_000, 8000, replace=False)) * 2000 + 1000
    adata = adata_factory(pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 500}))

    def write_genes(name, offset):
        lines = (f"chr1\t{tss}\t{tss + 900}\tG{index}\t0\t+\n" for index, tss in enumerate(starts[::4] + offset))
        return file_factory(name, "".join(lines))

    genes = write_genes("genes.bed", 250)
    terms = {"term": ["G1", "G2", "G3", "G4"]}
    peak_sets = {"subset": adata.var_names[:50]}
    with pytest.raises(ValueError, match=r"shifted\.bed, and \d+ are expected under the null.* pp\.liftover"):
        sm.tl.great(adata, terms, write_genes("shifted.bed", 1_234_250), peaks=peak_sets)
    chrom_sizes = file_factory("short.chrom.sizes", "chr1\t150000000\n")
    with pytest.raises(ValueError, match=r"short\.chrom\.sizes, line 1: .* another assembly"):
        sm.tl.great(adata, terms, genes, chrom_sizes=chrom_sizes, peaks=peak_sets)
    assert "great" not in adata.uns
    sm.tl.great(adata, terms, genes, peaks=peak_sets)
    assert sm.get.great(adata).iloc[0]["genes"] == "G1, G2, G3, G4"


def test_distal_peaks_pass_assembly_validation(genome_directory, real_data):
    adata = anndata.read_h5ad(real_data / "atac/leukemia.h5ad")
    terms = {"term": ["ACTB", "CD34", "GATA2"]}
    sm.tl.great(adata, terms, genome_directory / HG19_GENES_PATH, peaks={"subset": adata.var_names[:50]})
    assert len(sm.get.great(adata)) == 2


def test_unmatched_genes_and_missing_strands_raise_value_error(three_gene_input, file_factory):
    adata, options = three_gene_input
    with pytest.raises(ValueError, match=r"named 'ENSG01'.* 'A', 'B'"):
        sm.tl.great(adata, {"term": ["ENSG01"]}, **options)
    with pytest.raises(ValueError, match=r"genes\.bed, line 1: GREAT requires each gene's strand"):
        sm.tl.great(adata, TERMS, **options | {"genes": file_factory("genes.bed", "chr1\t5\t90\tA\n")})
