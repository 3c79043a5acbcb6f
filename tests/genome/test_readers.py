import gzip

import pytest

from scmingle._io.bed import read_bed, read_chrom_sizes
from scmingle._io.expression import read_expression
from scmingle._io.genes import read_genes
from scmingle._io.ldsc import read_sumstats


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t100000\t100500\nchr2\t7\t9\n",
        'browser hide all\ntrack name="a b"\n#chr\tstart\tend\nchr1\t100000\t100500\tx y\t0\n\ntrack\nchr2\t7\t9',
        "chr1  100000 100500\r\n chr2 7 9 \r\n",
        "\ufeffsep=;\r\n# My peaks;;\r\nChr;Start;End\r\nchr1;100000;100500,00\r\nchr2;7;9\r\n;;\r\n",
        '"","seqnames","start","end"\n"1","chr1",1e+05,100500\n"2","chr2",7,9\n',
        "chr1\t1.00000E+05\t100500\nchr2\t7E+00\t9\n",
        "chr1\t100,000\t100500.0\nchr2\t7\t9\n",
        "chr1\t100000\t100\xa0500\nchr2\t7\t9\n",
        "chr1\t100000\t100500\nchr2 7 9\n",
        "\ufeffMy peaks;;\r\nChr;Start;End\r\nchr1;100.000;100.500\r\nchr2;7;9\r\n;;\r\n",
        "chrom,start,end\nchr1,100000,100500\nchrom,start,end\nchr2,7,9\n",
        "chr1\t100000\t100500\tchr\tstart\nchr2\t7\t9\n",
    ],
)
def test_bed_format_variants_yield_same_intervals(file_factory, text):
    assert read_bed(file_factory("a.bed", text)).to_numpy().tolist() == [["chr1", 100_000, 100_500], ["chr2", 7, 9]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("chr1\t5", "no value for end"),
        ("chr1\t1.23E+08\t1.24E+08", "start is '1.23E\\+08'; expected an integer"),
        ("chr1\t5.5\t9", "start is '5.5'"),
        ("Total\t5\t9", "total row"),
        ("chr1\t9\t5", "ends before it starts"),
        ('chr1\t"5\t9', "quotation mark"),
    ],
)
def test_malformed_bed_line_raises_with_line_number(file_factory, line, message):
    with pytest.raises(ValueError, match=rf"a\.bed, line 4: .*{message}"):
        read_bed(file_factory("a.bed", f"# peaks\nchr1\t1\t2\n\n{line}\nchr1\t1\t2\n"))


def test_gzipped_file_errors_report_line_number_or_truncation(tmp_path):
    content = gzip.compress(b"chr1\t100000000\t100000500\tpeak\n" * 200_000 + b"chr1\tx\t2\n", 1)
    (tmp_path / "a.bed.gz").write_bytes(content)
    with pytest.raises(ValueError, match="line 200001: start is 'x'"):
        read_bed(tmp_path / "a.bed.gz")
    (tmp_path / "a.bed.gz").write_bytes(content[:1000])
    with pytest.raises(ValueError, match="not a valid gzip file"):
        read_bed(tmp_path / "a.bed.gz")


def format_gtf(*rows):
    return "##gtf\n" + "".join(
        f"chr1\tsrc\t{feature_type}\t{start}\t{end}\t.\t{strand}\t.\t{attributes}\n"
        for feature_type, start, end, strand, attributes in rows
    )


G1_ATTRIBUTES = 'gene_id "G1"; gene_name "NA";'
G2_ATTRIBUTES = 'gene_id "G2"; gene_name "B";'


@pytest.mark.parametrize(
    "text",
    [
        "#Gene_IDs\tCHROM\tPOS\tSTRAND\tSymbol\nG1\tchr1\t100\t+\tNA\nG2\tchr1\t899\t-\tB\n",
        "G1\tchr1\t100\t+\tNA\nG2\tchr1\t899\t-\tB\n",
        "chr1\t100\t300\tNA\t0\t+\nchr1\t500\t900\tB\t0\t-\n",
        format_gtf(
            ("exon", 101, 150, "+", G1_ATTRIBUTES),
            ("exon", 250, 300, "+", G1_ATTRIBUTES),
            ("exon", 501, 600, "-", G2_ATTRIBUTES),
            ("CDS", 800, 900, "-", G2_ATTRIBUTES),
        ),
        format_gtf(
            ("gene", 51, 300, "+", G1_ATTRIBUTES + ' gene_type "protein_coding";'),
            ("transcript", 51, 300, "+", G1_ATTRIBUTES),
            ("transcript", 101, 300, "+", G1_ATTRIBUTES + ' tag "Ensembl_canonical";'),
            ("exon", 101, 150, "+", G1_ATTRIBUTES),
            ("gene", 400, 450, "+", 'gene_id "G3"; gene_type "lncRNA";'),
            ("gene", 501, 900, "-", G2_ATTRIBUTES + ' gene_biotype "protein_coding";'),
        ),
        "name\tchrom\tstrand\ttxStart\ttxEnd\tname2\nNM_1\tchr1\t+\t150\t300\tNA\nNM_2\tchr1\t+\t100\t200\tNA\n"
        "NM_3\tchr1\t-\t500\t700\tB\nNM_4\tchr1\t-\t600\t900\tB\n",
        "".join(
            f"1\tNM_{end}\tchr1\t{strand}\t100\t{end}\t1\t2\t1\t1,\t2,\t0\t{name}\tcmpl\tcmpl\t0,\n"
            for strand, end, name in [("+", 300, "NA"), ("-", 800, "B"), ("-", 900, "B")]
        ),
        "Gene stable ID,Chromosome/scaffold name,Transcription start site (TSS),Strand,Gene name\n"
        "G1,1,101,1,NA\nG1,1,201,1,NA\nG2,1,900,-1,B\n",
        "Gene name,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand\nNA,1,101,300,1\nB,1,501,900,-1\n",
        format_gtf(
            ("gene", 101, 300, "+", 'note "a; gene 3"; ' + G1_ATTRIBUTES), ("gene", 501, 900, "-", G2_ATTRIBUTES)
        ),
    ],
    ids=["table", "GREAT", "BED", "exons", "GENCODE", "UCSC", "refGene", "BioMart starts", "BioMart genes", "NCBI"],
)
def test_gene_formats_yield_same_transcription_start_sites(file_factory, text):
    genes = read_genes(file_factory("genes.txt", text))
    assert genes[["symbol", "tss", "strand"]].to_numpy().tolist() == [["NA", 100, "+"], ["B", 899, "-"]]


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n2\t2\nName\tDescription\tbone marrow\tliver\nG1\t\t1.5\t2\nG2\tB\t0\t4\n",
        "#1.2\t\t\t\r\n2\t2\t\t\r\nName\tDescription\tbone marrow\tliver\r\nG1\tna\t1,5\t2\r\nG2\tB\t0\t4\r\n",
        ",bone marrow,liver\nG1,1.5,2\nG2,0,4\n",
        "bone marrow,liver,Gene,Gene name\n1.5,2,G1,A\n0,4,G2,B\n",
        "gene;bone marrow;liver\nG1;1,500;2\nG2;0;4\n",
        '"bone marrow"\t"liver"\n"G1"\t1.5\t2\n"G2"\t0\t4\n',
    ],
)
def test_expression_format_variants_yield_same_matrix(file_factory, text):
    matrix, gene_names = read_expression(file_factory("a.gct", text))
    assert matrix.to_dict("list") == {"bone marrow": [1.5, 0], "liver": [2, 4]}
    assert gene_names[0].tolist() == ["G1", "G2"]


@pytest.mark.parametrize(
    ("read_file", "text", "message"),
    [
        (read_expression, "#1.2\n3\t2\nName\tDescription\ta\tb\nG1\tA\t1\t2\n", "line 2: 3 genes are declared"),
        (read_expression, "gene,a,b\nG1,1,2\nG2,1,5,2\n", "line 3: there are more fields"),
        (read_sumstats, "SNP\tZ\tN\nrs1\t1.5\t327,209\n", "line 2: N is '327,209'"),
        (read_sumstats, "SNP;Z;N\nrs1;1,5;327.209\n", "line 2: N appears to have a point"),
        (read_genes, "chr1\t1\t9\tA\t0\t+\nchr1\t1\t9\tB\t0\t\u2212\n", "line 2: strand is '\u2212'"),
        (read_chrom_sizes, "chr1\t#REF!\nchr2\t5\n", "line 1: size is '#REF!'"),
        (read_chrom_sizes, "chr1\t0\t500\n", "line 1: the second column is not"),
    ],
)
def test_ambiguous_table_raises_with_line_number(file_factory, read_file, text, message):
    with pytest.raises(ValueError, match=message):
        read_file(file_factory("a.txt", text))


def test_sumstats_drop_snps_with_missing_values(file_factory):
    table = read_sumstats(
        file_factory("a.sumstats", "SNP\tA1\tA2\tZ\tN\nrs1\t\t\tn/a\t\nrs2\tA\tG\t\u22121.5\t9.000\n")
    )
    assert table.to_dict("index") == {"rs2": {"z": -1.5, "n": 9}}


def test_ensembl_gff3_yields_protein_coding_genes(tmp_path):
    rows = [
        ("chromosome", 1, 9000, ".", "ID=chromosome:1;Alias=CM000663.2,chr1"),
        ("gene", 101, 900, "-", "ID=gene:E1;Name=A;biotype=protein_coding;description=a gene of note;gene_id=E1"),
        ("mRNA", 101, 800, "-", "ID=transcript:T1;Parent=gene:E1;Name=A-201;biotype=protein_coding"),
        ("exon", 101, 200, "-", "Parent=transcript:T1;Name=X1"),
        ("gene", 2001, 2500, "+", "ID=gene:E2;biotype=protein_coding;gene_id=E2"),
        ("transcript", 2001, 2500, "+", "ID=transcript:T2;Parent=gene:E2"),
        ("gene", 3001, 3500, "+", "ID=gene:E3;Name=C;biotype=TEC;gene_id=E3"),
    ]
    (tmp_path / "genes.gff3").write_text("###\n".join(format_gtf(row) for row in rows))
    genes = read_genes(tmp_path / "genes.gff3")[["id", "symbol", "start", "end", "tss"]]
    assert genes.to_numpy().tolist() == [["E1", "A", 100, 900, 899], ["E2", "E2", 2000, 2500, 2000]]
