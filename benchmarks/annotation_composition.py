"""Measure the accuracy loss caused by query composition and reference construction: annotation_composition.py."""

from functools import partial

import anndata
import numpy as np
import scipy.sparse as sp
from annotation_tasks import annotate_copy, compute_novel_rate, downsample_nonzeros, get_labels
from common import load_dataset, report_results

import scmingle as sm

DATASETS = ["atac/buenrostro_bm0828", "atac/cerebellum", "atac/granja_bmmc", "rna/baron_human"]
MULTI_SAMPLE_DATASETS = ["atac/buenrostro_2donors", "atac/granja_bmmc", "rna/kang_ifnb"]


def compute_accuracy(annotate, query, reference, *extra_cells, **options):
    """Annotate ``query`` together with ``extra_cells``, and return the accuracy on ``query`` only."""
    combined = anndata.concat([query, *extra_cells], join="outer", index_unique="-")
    predictions = annotate(combined, reference, **options)["mingle"].to_numpy()
    return np.mean(predictions[: query.n_obs] == get_labels(query))


def split_randomly(adata, rng):
    is_reference = rng.random(adata.n_obs) < 0.5
    return adata[is_reference].copy(), adata[~is_reference].copy()


def compute_confident_assignment_rate(obs):
    """Return the fraction of cells that are assigned a reference type with a confidence of at least 0.5."""
    return np.mean((obs["mingle"] != "Novel") & (obs["mingle_confidence"] >= 0.5))


def simulate_background_cells(var, feature_weights, n_cells, depth, rng):
    """Draw ``depth`` counts per cell from one multinomial distribution over the features in ``var``."""
    row_indices = np.repeat(np.arange(n_cells), depth)
    column_indices = rng.choice(len(var), n_cells * depth, p=feature_weights / feature_weights.sum())
    values = np.ones(n_cells * depth, np.float32)
    return anndata.AnnData(sp.csr_matrix((values, (row_indices, column_indices)), (n_cells, len(var))), var=var[[]])


def evaluate_pure_novel_queries(annotate, query, reference):
    """Yield the confident assignment rate of each held-out type when it is the entire query.

    Types that are not detected as novel in the mixed query are skipped.
    """
    for held_out_type in np.unique(get_labels(query)):
        is_held_out = get_labels(query) == held_out_type
        reduced_reference = reference[get_labels(reference) != held_out_type]
        if is_held_out.sum() >= 20 and compute_novel_rate(annotate(query, reduced_reference)[is_held_out]) >= 0.9:
            obs = annotate(query[is_held_out], reduced_reference, check_counts=False)
            yield compute_confident_assignment_rate(obs)


def evaluate_perturbations(annotate, adata, seed):
    """Return the accuracy loss under each perturbation; for the last three, the error rate."""
    rng = np.random.default_rng(seed)
    reference, query = split_randomly(adata, rng)
    is_full_depth = rng.random(query.n_obs) < 0.4
    full_depth_query = query[is_full_depth]
    feature_totals = np.asarray(adata.X.sum(axis=0), float).ravel()
    empty_droplets = simulate_background_cells(adata.var, feature_totals, 3 * query.n_obs, 3, rng)
    noise_cells = simulate_background_cells(adata.var, np.ones(adata.n_vars), 300, adata.X.nnz // adata.n_obs, rng)
    oversplit_reference = reference.copy()
    label_suffixes = rng.integers(10, 22, reference.n_obs).astype(str)
    oversplit_reference.obs["cell_type"] = np.char.add(get_labels(reference), label_suffixes)
    low_depth_cells = downsample_nonzeros(query[~is_full_depth], rng, 0.05)
    duplicated_reference = sm.tl.fit_reference(reference, "cell_type").update(reference)
    balanced_reference = sm.pp.balance_classes(reference, "cell_type")

    baseline_accuracy = compute_accuracy(annotate, query, reference)
    full_depth_accuracy = compute_accuracy(annotate, full_depth_query, reference)
    return {
        "empty droplets": baseline_accuracy - compute_accuracy(annotate, query, reference, empty_droplets),
        "low-depth majority": full_depth_accuracy
        - compute_accuracy(annotate, full_depth_query, reference, low_depth_cells),
        "duplicated reference": baseline_accuracy - compute_accuracy(annotate, query, duplicated_reference),
        "balanced reference": baseline_accuracy - compute_accuracy(annotate, query, balanced_reference),
        "many small types": compute_novel_rate(annotate(query, oversplit_reference)),
        "noise": compute_confident_assignment_rate(annotate(noise_cells, reference, check_counts=False)),
        "pure novel type": np.mean(list(evaluate_pure_novel_queries(annotate, query, reference)) or np.nan),
    }


def compute_mixed_sample_loss(annotate, adata, seed, **options):
    """Return the accuracy loss on the other samples when the query also contains cells of the reference's sample."""
    is_largest_sample = (adata.obs["batch"] == adata.obs["batch"].mode()[0]).to_numpy()
    reference, same_sample_cells = split_randomly(adata[is_largest_sample], np.random.default_rng(seed))
    query = adata[~is_largest_sample]
    baseline_accuracy = compute_accuracy(annotate, query, reference)
    return baseline_accuracy - compute_accuracy(annotate, query, reference, same_sample_cells, **options)


def compute_mean_losses(seeds=range(3), annotate=annotate_copy):
    """Return ``{perturbation: {dataset: accuracy loss}}``, averaged over ``seeds``."""

    def run_each_seed(evaluate, name, **options):
        return [evaluate(partial(annotate, rng=seed), load_dataset(name), seed, **options) for seed in seeds]

    mean_losses = {}
    for name in DATASETS:
        runs = run_each_seed(evaluate_perturbations, name)
        for perturbation in runs[0]:
            mean_losses.setdefault(perturbation, {})[name] = np.nanmean([losses[perturbation] for losses in runs])
    for perturbation, options in {"second sample": {}, "second sample, batch_key": {"batch_key": "batch"}}.items():
        mean_losses[perturbation] = {
            name: np.mean(run_each_seed(compute_mixed_sample_loss, name, **options)) for name in MULTI_SAMPLE_DATASETS
        }
    return mean_losses


if __name__ == "__main__":
    rows = [{"perturbation": perturbation, **losses} for perturbation, losses in compute_mean_losses().items()]
    report_results("annotation_composition", rows)
