"""``scmingle annotate``: annotate a query file from a reference file."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from .. import Reference, datasets, get, pp, tl
from .._data.containers import find_result
from .._data.features import classify_features
from .._io.datasets import read_data, write_data
from .._io.peak_names import find_coordinates
from ..datasets._download import TSS_FILES
from ..pl._report_annotation import build_annotation_report
from ._output import PEAK_DIRECTORY, REPORT_FILES, get_data_suffix, stage_outputs, write_report, write_table
from ._parser import COUNT_OPTIONS, get_specified_options

_PREDICTION_COLUMNS = ["mingle", "mingle_best", "mingle_confidence", "mingle_novelty", "mingle_group"]
_SHARED_OPTIONS = (
    *COUNT_OPTIONS,
    *(f"reference_{name}" for name in COUNT_OPTIONS),
    "check_counts",
    "label_key",
    "recipe",
    "novel_label",
    "device",
    "rng",
    "n_jobs",
)


def run_command(options: Namespace) -> None:
    query = read_data(options.query)
    needs_peaks = options.specific_peaks or options.n_peaks is not None
    data_file_name = f"annotated{get_data_suffix(query)}"
    output_names = [data_file_name, "calls.csv", "confidence.png", "novelty.png", *REPORT_FILES]
    if needs_peaks:
        output_names += ["specific_peaks.csv", PEAK_DIRECTORY]
    input_paths = [options.query, options.reference, options.genes, options.chain]
    with stage_outputs(options.out, output_names, options.overwrite, input_paths) as paths:
        reference = read_data(options.reference) if options.label_key else _load_reference(options.reference)
        genes = datasets.gene_starts(options.genes) if options.genes in TSS_FILES else options.genes
        if options.chain:
            query = pp.liftover(query, options.chain, **get_specified_options(options, "min_match", "mod"))
        shared_kwargs = get_specified_options(options, *_SHARED_OPTIONS)
        grouping_kwargs = get_specified_options(options, "batch_key", "reference_batch_key", "groupby")
        tl.annotate(query, reference, genes=genes, **grouping_kwargs, **shared_kwargs)
        target = find_result(query, options.mod, "mingle", "tl.annotate")
        columns = [*_PREDICTION_COLUMNS, "mingle_vote"] if options.groupby else _PREDICTION_COLUMNS
        write_table(target.adata.obs[columns].reset_index(names="cell"), paths["calls.csv"])
        if needs_peaks:
            peak_kwargs = get_specified_options(options, "n_peaks")
            tl.specific_peaks(query, reference, genes=genes, **peak_kwargs, **shared_kwargs)
            peaks = get.specific_peaks(query, genes=genes, mod=target.mod)
            write_table(peaks, paths["specific_peaks.csv"])
            if len(peaks) and _has_peak_coordinates(target.adata.var):
                get.write_peak_beds(query, paths[PEAK_DIRECTORY], mod=target.mod)
        write_report(build_annotation_report(query, target.mod, "mingle", genes), paths)
        write_data(query, paths[data_file_name])


def _has_peak_coordinates(var: pd.DataFrame) -> bool:
    is_peak = classify_features(var) == "peaks"
    return bool(is_peak.any()) and find_coordinates(var[is_peak]) is not None


def _load_reference(path: Path) -> Reference:
    try:
        return Reference.load(path)
    except (ValueError, IsADirectoryError) as error:
        raise ValueError(f"Without --label-key, the reference must be a saved Reference. {error}") from error
