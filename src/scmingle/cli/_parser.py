"""The argument parser. It imports only the standard library, so that ``--help`` is fast."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

COUNT_OPTIONS = ("mod", "layer", "use_raw", "feature_key")
_INPUT_FORMATS = "an .h5ad, .h5mu or .zarr, or a 10x .h5 file or matrix directory"


class _OneLineErrorParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scmingle: error: {message} (see '{self.prog} --help')\n")


def make_parser() -> ArgumentParser:
    description = "Annotate scATAC-seq cells, or fit topics to scRNA-seq cells."
    parser = _OneLineErrorParser(prog="scmingle", description=description)
    parser.add_argument("--version", action="version", version=version("scmingle-tools"))
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, default_directory: Path | None = None) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        _add_common_arguments(subparser, default_directory)
        return subparser

    _add_annotate_arguments(add_command("annotate", "Annotate a scATAC-seq query from a labelled reference."))
    _add_reference_arguments(add_command("reference", "Save labelled cells as a reference, or add them to one."))
    _add_topics_arguments(add_command("topics", "Fit topics to scRNA-seq counts, then cluster and annotate the cells."))
    add_command("demo", "Annotate and cluster simulated data, and score the results.", Path("scmingle-demo"))
    return parser


def get_specified_options(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the named options that are not ``None``, so that the called function's defaults apply to the others."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _parse_seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a non-negative integer, got {text!r}")
    return int(text)


def _add_common_arguments(parser: ArgumentParser, default_directory: Path | None) -> None:
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        default=default_directory,
        required=default_directory is None,
        metavar="DIRECTORY",
        help="the output directory" + (f" (default: {default_directory})" if default_directory else ""),
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing results in the output directory")
    parser.add_argument("--rng", type=_parse_seed, default=0, metavar="SEED", help="the random seed (default: 0)")
    parser.add_argument("--n-jobs", type=int, metavar="N", help="the number of threads (default: all cores)")
    parser.add_argument("--verbose", action="store_true", help="show the log, and the traceback of an error")


def _add_annotate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", type=Path, help=f"raw counts: {_INPUT_FORMATS}")
    parser.add_argument("reference", type=Path, help="labelled counts, or a saved scmingle.Reference")
    parser.add_argument("--label-key", metavar="COLUMN", help="the reference's labels; not for a saved Reference")
    parser.add_argument(
        "--genes",
        metavar="FILE",
        help="gene coordinates, for an RNA reference and for each peak's nearest gene: a GTF file, a table of "
        "transcription start sites, or hg38, hg19, mm10 or mm9",
    )
    parser.add_argument("--batch-key", metavar="COLUMN", help="the query's samples")
    parser.add_argument("--reference-batch-key", metavar="COLUMN", help="the reference's samples")
    parser.add_argument("--groupby", metavar="COLUMN", help="the query's clusters, for a vote within each cluster")
    parser.add_argument("--chain", type=Path, metavar="FILE", help="first lift the query to the reference's assembly")
    parser.add_argument("--min-match", type=float, metavar="FRACTION", help="of a peak's bases that must be lifted")
    parser.add_argument("--specific-peaks", action="store_true", help="also write each type's specific peaks")
    parser.add_argument("--n-peaks", type=int, metavar="N", help="maximum specific peaks per type (default: 2000)")
    parser.add_argument("--recipe", choices=["default", "paper"], help="'paper' runs the published settings")
    parser.add_argument("--novel-label", metavar="LABEL", help="the label for novel types (default: Novel)")
    parser.add_argument("--device", help="auto (the default), cpu or cuda")
    _add_count_arguments(parser, "query")
    _add_count_arguments(parser, "reference", "reference-")


def _add_reference_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help=f"raw counts of labelled cells: {_INPUT_FORMATS}")
    parser.add_argument("--label-key", metavar="COLUMN", help="the cell types (default with --update: the saved key)")
    parser.add_argument("--update", type=Path, metavar="FILE", help="a saved reference to extend; it is not modified")
    parser.add_argument("--batch-key", metavar="COLUMN", help="the samples, to check that types are not confounded")
    _add_count_arguments(parser, "data")


def _add_topics_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help=f"raw counts: {_INPUT_FORMATS}")
    parser.add_argument("--n-topics", type=int, metavar="N", help="the number of topics (default: automatic)")
    parser.add_argument("--n-clusters", type=int, metavar="N", help="the number of clusters (default: automatic)")
    parser.add_argument("--resolution", type=float, metavar="X", help="above 1 for finer clusters, below for coarser")
    parser.add_argument("--batch-key", metavar="COLUMN", help="the batches, whose effects are removed from the topics")
    parser.add_argument("--markers", type=Path, metavar="FILE", help="marker lists with which to annotate the clusters")
    parser.add_argument("--columns", nargs="+", metavar="HEADER", help="the markers' type and gene columns, or 'wide'")
    parser.add_argument("--species", help="use only this species' rows of a marker database")
    parser.add_argument("--tissue", help="use only this tissue's rows of a marker database")
    _add_count_arguments(parser, "data")


def _add_count_arguments(parser: ArgumentParser, dataset_name: str, prefix: str = "") -> None:
    group = parser.add_argument_group(f"location of the counts in the {dataset_name}")
    group.add_argument(f"--{prefix}mod", metavar="NAME", help="the modality of a MuData")
    group.add_argument(f"--{prefix}layer", metavar="NAME", help="the layer to read instead of X")
    group.add_argument(f"--{prefix}use-raw", action="store_true", default=None, help="read .raw instead of X")
    group.add_argument(f"--{prefix}feature-key", metavar="COLUMN", help="the column of var that names the features")
    if not prefix:
        group.add_argument(
            "--no-check-counts", dest="check_counts", action="store_false", help="accept values that appear transformed"
        )
