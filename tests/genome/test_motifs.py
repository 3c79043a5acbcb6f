import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import hypergeom

import scmingle as sm
from scmingle._genome.motifs import scanning
from scmingle._genome.motifs.enrichment import MotifTest
from scmingle._io.motif_files import read_motifs

memelite = pytest.importorskip("memelite")

CONSENSUS_SEQUENCES = {"GATA": "AGATAAGAC", "AP1": "TGACTCATT", "SP1": "GGGGCGGGG", "short": "CACGTA"}
PEAK_SPACING = 400


def build_count_matrix(consensus):
    return 1 + 96 * (np.array(list("ACGT"))[:, None] == np.array(list(consensus)))


def format_jaspar_motifs():
    text = ""
    for index, (name, consensus) in enumerate(CONSENSUS_SEQUENCES.items()):
        text += f">M{index}\t{name}\n"
        for base, counts in zip("ACGT", build_count_matrix(consensus), strict=True):
            text += f"{base}  [ {' '.join(map(str, counts))} ]\n"
    return text


def format_meme_motifs():
    text = "MEME version 4\n\nALPHABET= ACGT\n\n"
    for index, (name, consensus) in enumerate(CONSENSUS_SEQUENCES.items()):
        text += f"MOTIF M{index} {name}\n\nletter-probability matrix: alength= 4 w= {len(consensus)} nsites= 100 E= 0\n"
        text += "".join(" ".join(map(str, counts / 100)) + "\n" for counts in build_count_matrix(consensus).T)
        text += "URL none\n\n"
    return text


def sample_sequence(rng, length, gc_fraction=0.5):
    a_or_t_probability = (1 - gc_fraction) / 2
    return "".join(
        rng.choice(list("ACGT"), length, p=[a_or_t_probability, gc_fraction / 2, gc_fraction / 2, a_or_t_probability])
    )


def compute_max_score(sequence, log_odds):
    """Return the highest log-odds score of any window on either strand."""
    width = log_odds.shape[1]
    base_codes = np.array(["ACGT".index(base) for base in sequence])
    strands = (base_codes, 3 - base_codes[::-1])
    return max(log_odds[sliding_window_view(strand, width), range(width)].sum(axis=1).max() for strand in strands)


@pytest.fixture
def simulated_input(file_factory, adata_factory):
    """Peaks of varying GC content and two widths. Half of the first 200 contain the GATA motif, on either strand."""
    rng = np.random.default_rng(0)
    gc_fractions = rng.uniform(0.3, 0.75, 3000)
    widths = rng.choice([100, PEAK_SPACING], 3000)
    sequences = [sample_sequence(rng, PEAK_SPACING, gc_fraction) for gc_fraction in gc_fractions]
    for row in range(0, 200, 2):
        binding_site = "gtcttatct" if row % 4 == 0 else "AGATAAGAC"
        sequences[row] = sequences[row][:50] + binding_site + sequences[row][59:]
    starts = np.arange(3000) * PEAK_SPACING
    adata = adata_factory(pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + widths}))
    adata.var["gc"] = gc_fractions
    adata.var["size"] = widths
    motif_path = file_factory("motifs.jaspar", format_jaspar_motifs())
    return adata, motif_path, file_factory("genome.fa", ">1 a chromosome\n" + "\n".join(sequences))


def test_batched_scan_matches_brute_force(monkeypatch):
    monkeypatch.setattr(scanning, "_BASE_BATCH_SIZE", 50_000)
    rng = np.random.default_rng(0)
    sequences = [sample_sequence(rng, length) for length in rng.integers(8, 900, 400)]
    sequences += ["TTTTAGAT", "AAGATTTT"]  # AGATAAGA spans the boundary between these two.
    matrices = [rng.dirichlet([0.3] * 4, 8).T for _ in range(5)]
    matrices += [build_count_matrix("AGATAAGA") / 100, build_count_matrix("CACGTA") / 100]
    has_match = scanning.scan_motifs(memelite.fimo, matrices, sequences, 1e-4, 1).toarray()
    for column, matrix in enumerate(matrices):
        log_odds = np.log2((matrix + 1e-4) / 0.25)
        width = matrix.shape[1]
        all_kmers = np.indices([4] * width).reshape(width, -1).T
        sorted_scores = np.sort(log_odds[all_kmers, range(width)].sum(axis=1))[::-1]
        n_matching_kmers = max(int(1e-4 * 4**width), 1)
        max_scores = np.array([compute_max_score(sequence, log_odds) for sequence in sequences])
        # memelite discretizes scores to 0.1 bits per position, so sites near the threshold may differ.
        assert has_match[max_scores > sorted_scores[n_matching_kmers] + 0.4, column].all()
        assert not has_match[max_scores < sorted_scores[n_matching_kmers - 1] - 0.4, column].any()
        assert has_match[:, column].any()
    assert not has_match[-2:, 5].any()


def test_only_inserted_motif_is_significant(simulated_input, round_trip):
    adata, motif_path, genome_path = simulated_input
    sm.tl.motifs(adata, motif_path, genome_path, peaks={"ery/throid": adata.var_names[:200]})
    table = sm.get.motifs(round_trip(adata))
    significant = table.loc[table["q_value"] <= 0.05, ["cell_type", "motif", "motif_id"]]
    assert significant.to_numpy().tolist() == [["ery/throid", "GATA", "M0"]]
    assert table["fold"][0] > 5
    assert sm.pl.motifs(adata).get_yticklabels()[0].get_text() == "GATA (M0)"
    assert sm.pl.motifs(adata, "ery/throid").has_data()


@pytest.mark.filterwarnings("ignore:Most peaks of")
def test_gc_or_width_biased_sets_have_no_significant_motif(simulated_input):
    adata, motif_path, genome_path = simulated_input
    background = adata.var[200:]
    uniforms = np.random.default_rng(1).random(2800)
    peak_sets = {
        "highest GC": background.index[background["gc"] > 0.68],
        "GC-biased": background.index[uniforms < (background["gc"] - 0.3) ** 2 * 4],
        "width-biased": background.index[uniforms < background["size"] / 600],
    }
    sm.tl.motifs(adata, motif_path, genome_path, peaks=peak_sets)
    assert sm.get.motifs(adata)["q_value"].min() > 0.05


def test_single_stratum_approximates_fisher_exact_test():
    matches = np.random.default_rng(0).random((2000, 40)) < np.geomspace(0.005, 0.5, 40)
    matches[:100:12] = True
    table = MotifTest(sp.csr_matrix(matches), np.zeros(2000, int)).compute_enrichment(np.arange(100)).sort_index()
    expected = hypergeom.sf(matches[:100].sum(axis=0) - 1, 2000, matches.sum(axis=0), 100)
    np.testing.assert_allclose(np.log(table["p_value"]), np.log(expected), rtol=0.1)


@pytest.mark.parametrize("text", [format_jaspar_motifs(), format_meme_motifs()], ids=["jaspar", "meme"])
@pytest.mark.parametrize(("prefix", "newline"), [("", "\n"), ("\ufeff", " \r\n\r\n")], ids=["unix", "windows"])
def test_jaspar_and_meme_files_parse_to_expected_matrices(file_factory, text, prefix, newline):
    motifs = read_motifs(file_factory("motifs.txt", prefix + text.replace("\n", newline)))
    assert [motif.name for motif in motifs] == list(CONSENSUS_SEQUENCES)
    for motif, consensus in zip(motifs, CONSENSUS_SEQUENCES.values(), strict=True):
        np.testing.assert_allclose(motif.probabilities, build_count_matrix(consensus) / 100)


def test_jaspar_release_files_match_memelite_parser(genome_directory):
    path = genome_directory / "motifs" / "JASPAR2024_CORE_vertebrates.meme"
    expected = memelite.io.read_meme(str(path))
    for motifs in (read_motifs(path), read_motifs(path.with_suffix(".jaspar"))):
        assert [f"{motif.identifier} {motif.name}" for motif in motifs] == list(expected)
        np.testing.assert_allclose(
            np.hstack([motif.probabilities for motif in motifs]), np.hstack(list(expected.values())), atol=1e-5
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no motif"),
        (">chr1\nACGTACGT\n", "line 2: this is not a row of counts"),
        (">M\nA [1 2]\nC [1 2]\nG [1 2]\n", "one row for each"),
        (">M\nA [1 2]\nC [1 2]\nG [1 2]\nT [1]\n", "differ in length"),
        (">M\n1 2\n1 -2\n1 2\n1 2\n", "not scores"),
        (">M\n1\n1\n1\n2\n>M\n2\n1\n1\n1\n", "another motif is called 'M'"),
        (format_meme_motifs().rsplit("\n", 4)[0], "as many rows"),
    ],
)
def test_malformed_motif_file_raises_value_error(file_factory, text, message):
    with pytest.raises(ValueError, match=message):
        read_motifs(file_factory("motifs.txt", text))


def test_gzipped_genome_matches_uncompressed_and_creates_no_index_file(simulated_input, tmp_path):
    adata, motif_path, genome_path = simulated_input
    gzipped_path = tmp_path / "genome.fa.gz"
    gzipped_path.write_bytes(gzip.compress(genome_path.read_bytes().replace(b"\n", b"\r\n")))
    peak_sets = {"set": adata.var_names[:200]}
    expected = sm.get.motifs(sm.tl.motifs(adata, motif_path, genome_path, peaks=peak_sets, copy=True))
    actual = sm.get.motifs(sm.tl.motifs(adata, motif_path, gzipped_path, peaks=peak_sets, copy=True))
    pd.testing.assert_frame_equal(actual, expected)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("text", "message"), [(">1\nACGT", "another assembly"), (">NC_000001.11\nACGT", "RefSeq"), ("", "no sequence")]
)
def test_incompatible_genome_raises_value_error(simulated_input, file_factory, text, message):
    adata, motif_path, _ = simulated_input
    with pytest.raises(ValueError, match=message):
        sm.tl.motifs(adata, motif_path, file_factory("other.fa", text), peaks={"set": adata.var_names[:200]})
    assert "motifs" not in adata.uns


@pytest.fixture
def progenitor_input(real_data, genome_directory):
    adata = anndata.read_h5ad(real_data / "atac" / "buenrostro_bm0828.h5ad")
    sm.tl.specific_peaks(adata, adata, "cell_type", 10_000)
    motif_directory = genome_directory / "motifs"
    return adata, motif_directory / "JASPAR2024_CORE_vertebrates.jaspar", motif_directory / "GRCh37_chr20.fa.gz"


def test_erythroid_progenitor_peaks_are_enriched_for_gata_motifs(progenitor_input):
    adata, motif_path, genome_path = progenitor_input
    with pytest.warns(UserWarning, match="on chromosomes that"):
        sm.tl.motifs(adata, motif_path, genome_path)
    top_motifs = sm.get.motifs(adata).query("cell_type == 'MEP'").head(3)
    assert top_motifs["motif"].str.upper().str.contains("GATA").all()
    assert top_motifs["q_value"].max() < 0.001


def test_assembly_mismatch_within_contig_bounds_raises_value_error(progenitor_input, genome_directory):
    adata, motif_path, genome_path = progenitor_input
    lifted = sm.pp.liftover(adata, genome_directory / "liftover" / "hg19ToHg38.over.chain.gz")
    ends = lifted.var_names.str.extract(r"-(\d+)$")[0].astype(int).to_numpy()
    lifted = lifted[:, (ends < 62_900_000) | ~lifted.var_names.str.startswith("chr20:")].copy()
    with pytest.raises(ValueError, match=r"CpG.*different assemblies"):
        sm.tl.motifs(lifted, motif_path, genome_path)
