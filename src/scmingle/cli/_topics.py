"""``scmingle topics``: fit topics to the cells in a file, then cluster and annotate them."""

from argparse import Namespace

import pandas as pd

from .. import get, tl
from .._data.containers import resolve_modality
from .._io.datasets import read_data, write_data
from .._io.gene_sets import read_gene_sets
from ..pl._report_topics import build_topics_report
from ._output import REPORT_FILES, get_data_suffix, stage_outputs, write_report, write_table
from ._parser import COUNT_OPTIONS, get_specified_options


def run_command(options: Namespace) -> None:
    data = read_data(options.data)
    target = resolve_modality(data, options.mod, "genes")
    markers = _read_markers(options, target.adata.var)  # Read first, so that an invalid file fails before the fit.
    data_file_name = f"topics{get_data_suffix(data)}"
    output_names = [data_file_name, "calls.csv", "genes.csv", "function_heatmap.png", "function_genes.png"]
    output_names += REPORT_FILES
    with stage_outputs(options.out, output_names, options.overwrite, [options.data, options.markers]) as paths:
        shared_kwargs = get_specified_options(options, "rng", "n_jobs")
        count_kwargs = get_specified_options(options, *COUNT_OPTIONS, "check_counts", "batch_key")
        tl.lda_topics(data, options.n_topics, **count_kwargs, **shared_kwargs)
        tl.kmedoids(data, options.n_clusters, resolution=options.resolution, mod=target.mod, **shared_kwargs)
        if markers:
            tl.annotate_clusters(data, markers, mod=target.mod)
        adata = target.adata
        tl.representative_genes(adata)
        labels = adata.obs[["kmedoids", "marker_type"] if markers else ["kmedoids"]].reset_index(names="cell")
        write_table(labels.join(get.functions(adata).reset_index(drop=True)), paths["calls.csv"])
        write_table(get.representative_genes(adata), paths["genes.csv"])
        write_report(build_topics_report(data, target.mod, "lda"), paths)
        write_data(data, paths[data_file_name])


def _read_markers(options: Namespace, var: pd.DataFrame) -> dict[str, list[str]]:
    filters = get_specified_options(options, "species", "tissue")
    if not options.markers:
        if filters:
            raise ValueError("--species and --tissue select rows of a marker file, and require --markers.")
        return {}
    columns = "wide" if options.columns == ["wide"] else options.columns
    genes = pd.Index(var.get(options.feature_key, var.index), dtype=object)
    return read_gene_sets(options.markers, columns=columns, genes=genes, **filters)
