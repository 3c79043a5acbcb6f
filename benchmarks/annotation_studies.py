"""Evaluate annotation with references from other studies, over three seeds: annotation_studies.py [PAIRS ...]."""

import sys

import annotation_pairs
from common import report_results

PAIR_LOADERS = {
    "developed_on": annotation_pairs.load_development_pairs,
    "held_out": annotation_pairs.load_held_out_pairs,
    "rna_developed_on": annotation_pairs.load_rna_development_pairs,
    "rna_hidden": annotation_pairs.load_rna_novel_type_pairs,
    "rna_fine": annotation_pairs.load_rna_subtype_pairs,
    "rna_held_out": annotation_pairs.load_rna_held_out_pairs,
    "bulk": annotation_pairs.load_bulk_pairs,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PAIR_LOADERS:
        metrics = annotation_pairs.evaluate_pairs(PAIR_LOADERS[name]())
        metrics.loc["mean"] = annotation_pairs.average_over_pairs(metrics)
        report_results(f"annotation_{name}", metrics.reset_index(names="pair"))
