"""``scmingle reference``: save labelled cells as a reference, or add them to a saved one."""

from argparse import Namespace

from .. import Reference, tl
from .._io.datasets import read_data
from ._output import stage_outputs, write_table
from ._parser import COUNT_OPTIONS, get_specified_options


def run_command(options: Namespace) -> None:
    if not options.label_key and not options.update:
        raise ValueError("--label-key is required: the column of obs that holds the cell types.")
    if options.batch_key and options.update:
        raise ValueError("--batch-key applies only to a new reference, and cannot be combined with --update.")
    output_names = ["reference.h5ad", "types.csv"]
    with stage_outputs(options.out, output_names, options.overwrite, [options.data, options.update]) as paths:
        kwargs = get_specified_options(
            options, *COUNT_OPTIONS, "label_key", "batch_key", "check_counts", "rng", "n_jobs"
        )
        fit_reference = Reference.load(options.update).update if options.update else tl.fit_reference
        reference = fit_reference(read_data(options.data), **kwargs)
        reference.save(paths["reference.h5ad"])
        write_table(reference.n_cells.rename_axis("cell_type").reset_index(), paths["types.csv"])
        print(reference)
