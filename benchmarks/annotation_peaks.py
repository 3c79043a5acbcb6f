"""Measure the replication of specific peaks in held-out cells, and ablate the training of the masks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scanpy as sc
from annotation_pairs import load_development_pairs, load_held_out_pairs
from annotation_parameters import select_mask_peaks
from annotation_tasks import ATAC_DATASETS, get_labels
from common import load_dataset, report_results

import scmingle as sm
from scmingle._annotation.parameters import DEFAULT_RECIPE_PARAMETERS

SEEDS = range(3)
MIN_PEAKS_PER_LIST = 20
MIN_HELD_OUT_CELLS = 20
N_TOP_PEAKS = 200


def group_peak_indices(table, var_names):
    """Convert a table of ``cell_type`` and ``peak`` to a dict from each type to the column indices of its peaks."""
    peaks_by_type = table.groupby("cell_type", observed=True)["peak"]
    return {cell_type: var_names.get_indexer(peaks) for cell_type, peaks in peaks_by_type}


def select_specific_peaks(query, reference, **options):
    result = sm.tl.specific_peaks(query, reference, "cell_type", copy=True, **options)
    return group_peak_indices(sm.get.specific_peaks(result), query.var_names)


def select_t_test_peaks(adata):
    binarized = sc.AnnData(adata.X.sign().astype(np.float32), adata.obs[["cell_type"]], adata.var[[]])
    sc.tl.rank_genes_groups(binarized, "cell_type", method="t-test", n_genes=N_TOP_PEAKS)
    ranked_peaks = binarized.uns["rank_genes_groups"]["names"]
    return {cell_type: adata.var_names.get_indexer(ranked_peaks[cell_type]) for cell_type in ranked_peaks.dtype.names}


def compute_accessibility(adata):
    """Return the fraction of cells in which each peak is accessible."""
    return np.asarray(adata.X.sign().mean(axis=0)).ravel()


def compute_replication_rates(peak_lists, held_out, labels):
    """Return each list's fraction of peaks that are more accessible in its type than in the other held-out cells."""
    rates = []
    for cell_type, peak_indices in peak_lists.items():
        in_type = labels == cell_type
        if len(peak_indices) >= MIN_PEAKS_PER_LIST and min(in_type.sum(), (~in_type).sum()) >= MIN_HELD_OUT_CELLS:
            is_replicated = compute_accessibility(held_out[in_type]) > compute_accessibility(held_out[~in_type])
            rates.append(is_replicated[peak_indices].mean())
    return rates


def compute_specificity(peak_lists, held_out):
    """Return the mean fraction of a list's peaks whose accessibility has its unique maximum in that list's type."""
    labels = get_labels(held_out)
    accessibility = np.vstack([compute_accessibility(held_out[labels == cell_type]) for cell_type in peak_lists])
    is_maximum = accessibility == accessibility.max(axis=0)  # (n_types, n_peaks)
    is_maximum &= is_maximum.sum(axis=0) == 1
    return np.mean(
        [is_maximum[type_index, peak_indices].mean() for type_index, peak_indices in enumerate(peak_lists.values())]
    )


def summarize_replication(peak_lists, held_out, labels):
    rates = compute_replication_rates(peak_lists, held_out, labels)
    return {
        "peaks": sum(map(len, peak_lists.values())),
        "lists scored": len(rates),
        "replication rate": np.mean(rates) if rates else np.nan,
        "minimum rate": min(rates, default=np.nan),
        "lists under 0.9": sum(rate < 0.9 for rate in rates),
    }


def evaluate_within_study(name, seed):
    """Split a data set into stratified thirds: the reference, the query and the held-out cells."""
    adata = load_dataset(f"atac/{name}")
    rng = np.random.default_rng(seed)
    row_order = np.lexsort([rng.random(adata.n_obs), get_labels(adata)])
    reference, query, held_out = (adata[row_order[offset::3]].copy() for offset in range(3))
    labels = get_labels(held_out)
    row = {"dataset": name, **summarize_replication(select_specific_peaks(query, reference), held_out, labels)}
    paper_lists = select_specific_peaks(query, reference, recipe="paper")
    row["replication rate, paper"] = np.mean(compute_replication_rates(paper_lists, held_out, labels))

    for parameters in (replace(DEFAULT_RECIPE_PARAMETERS, n_mask_steps=0), DEFAULT_RECIPE_PARAMETERS):
        mask_lists = group_peak_indices(
            select_mask_peaks(reference, reference, N_TOP_PEAKS, parameters), adata.var_names
        )
        row[f"specificity, {parameters.n_mask_steps} steps"] = compute_specificity(mask_lists, held_out)
    row["specificity, t-test"] = compute_specificity(select_t_test_peaks(reference), held_out)

    reference.obs["cell_type"] = rng.permutation(get_labels(reference))
    null_lists = select_specific_peaks(query, reference)
    list_sizes = pd.Series({group: len(peak_indices) for group, peak_indices in null_lists.items()}, dtype=float)
    is_reference_type = list_sizes.index.isin(get_labels(reference))
    row["shuffled labels, types"] = list_sizes[is_reference_type].sum()
    row["shuffled labels, novel groups"] = list_sizes[~is_reference_type].sum()
    return row


def evaluate_cross_study(name, pair, seed):
    """Select peaks on half of the query, and score them on the predicted groups of the other half."""
    query = sm.tl.annotate(pair.query, pair.reference, "cell_type", copy=True)
    is_held_out = np.random.default_rng(seed).random(query.n_obs) < 0.5
    held_out = query[is_held_out]
    peak_lists = select_specific_peaks(query[~is_held_out].copy(), pair.reference)
    return {"dataset": name, **summarize_replication(peak_lists, held_out, held_out.obs["mingle_group"].to_numpy(str))}


def average_over_seeds(rows):
    return pd.DataFrame(rows).groupby("dataset", sort=False).mean().reset_index()


def main():
    sc.settings.verbosity = 0
    rows = [evaluate_within_study(name, seed) for name in ATAC_DATASETS for seed in SEEDS]
    report_results("annotation_peaks", average_over_seeds(rows))
    for suffix, pairs in {"developed_on": load_development_pairs(), "held_out": load_held_out_pairs()}.items():
        rows = [evaluate_cross_study(name, pair, seed) for name, pair in pairs.items() for seed in SEEDS]
        report_results(f"annotation_peaks_{suffix}", average_over_seeds(rows))


if __name__ == "__main__":
    main()
