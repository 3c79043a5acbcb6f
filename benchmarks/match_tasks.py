"""Build the match model's training tasks: pairs of a query and a reference, with the statistics of each cluster.

Queries are whole data sets, samples, sorted samples of a few types, downsampled counts and noise. References are whole
data sets, samples, and either with a lineage removed or with only a few types.
"""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import DATA_DIRECTORY, load_dataset
from match_labels import DATASETS, UNSCORED, are_related, get_canonical_types

import scmingle as sm
from scmingle._annotation.matching.pseudobulk import Pseudobulks, aggregate_cells, aggregate_samples
from scmingle._annotation.matching.query_clusters import QueryClusters
from scmingle._annotation.matching.statistics import PairStatistics, ReferenceProfiles, compare_profiles
from scmingle._annotation.parameters import DEFAULT_RECIPE_PARAMETERS
from scmingle._backend.modality import Features
from scmingle._data.modalities import CountOptions, read_inputs
from scmingle._io.genes import read_genes
from scmingle._reference.feature_map import build_feature_map
from scmingle._reference.parameters import DEFAULT_FEATURE_MAP_PARAMETERS
from scmingle._reference.profiles import compute_gene_weights

LIFTOVERS = {"hg38": ("hg19", "hg38ToHg19.over.chain.gz"), "mm9": ("mm10", "ensembl_NCBIM37_to_GRCm38.chain.gz")}
MIN_SHARED_FEATURES = 300
MAX_QUERY_CELLS = 4000
MAX_SORTED_TYPES = 3
DATASETS_SPLIT_BY_BATCH = {"rna/heart_atlas", "rna/kang_full", "atac/granja_bmmc"}
# The data sets in each set have cells in common.
OVERLAPPING_DATASETS = [
    {"atac/buenrostro_full", "atac/buenrostro_bm0828"},
    {"atac/granja_bmmc", "atac/granja_bmmc_97k"},
    {"atac/leukemia", "atac/schep_mixture"},
    {"atac/pbmc10k_40cells", "atac/pbmc10k_windows"},
]


class LabelledCounts(NamedTuple):
    """A data set, with its split for the tasks within it."""

    counts: sp.csr_matrix
    labels: np.ndarray
    features: Features
    reference_rows: np.ndarray
    """A random half, or one batch, in random order."""
    query_rows: np.ndarray
    """The other rows."""


class Query(NamedTuple):
    """The clusters of one variant of a data set."""

    pseudobulks: Pseudobulks
    kernel_weights: np.ndarray
    label_counts: pd.DataFrame
    """Clusters x labels."""


class Task(NamedTuple):
    """One comparison of a query's clusters with a reference's types."""

    query_name: str
    reference_name: str
    statistics: PairStatistics
    label_counts: pd.DataFrame
    reference_labels: np.ndarray


def make_rng(*names):
    return np.random.default_rng(zlib.crc32(" ".join(names).encode()))


def get_assembly(name):
    """Return the assembly after any liftover, or ``None`` for genes."""
    assembly = DATASETS[name].assembly
    return LIFTOVERS[assembly][0] if assembly in LIFTOVERS else assembly


@cache
def load_counts(name):
    path, _, mod = name.partition("#")
    adata = load_dataset(path, mod or "atac")
    if (assembly := DATASETS[name].assembly) in LIFTOVERS:
        adata = sm.pp.liftover(adata, DATA_DIRECTORY / "genome" / "liftover" / LIFTOVERS[assembly][1])
    (modality,) = read_inputs(adata, CountOptions(n_jobs=1), ["peaks"]).modalities
    labels = adata.obs["cell_type_coarse" if name == "rna/mop_cortex" else "cell_type"].to_numpy(str)
    order = make_rng(name).permutation(adata.n_obs)
    if name == "rna/heart_atlas":
        is_reference = adata.obs["cell_source"].str.contains("Nuclei").to_numpy(bool)[order]
    elif name in DATASETS_SPLIT_BY_BATCH:
        is_reference = (adata.obs["batch"] == adata.obs["batch"].iloc[0]).to_numpy()[order]
    else:
        is_reference = np.arange(adata.n_obs) % 2 == 0
    counts = modality.take(np.arange(adata.n_obs))
    return LabelledCounts(counts, labels, modality.features, order[is_reference], order[~is_reference])


def downsample_counts(counts, rng):
    counts = counts.copy()
    counts.data = rng.binomial(counts.data.astype(np.int64), 0.3).astype(np.float32)
    counts.eliminate_zeros()
    return counts


@cache
def build_reference(name, variant):
    """Return the pseudobulks and the labels of a reference."""
    dataset = load_counts(name)
    rows = dataset.reference_rows
    rows = {"all": np.arange(len(dataset.labels)), "small": rows[: max(len(rows) // 6, 80)], "odd": rows[1::2]}.get(
        variant, rows
    )
    counts = dataset.counts[rows]
    if variant == "shallow":
        counts = downsample_counts(counts, make_rng(name, variant))
    labels, codes = np.unique(dataset.labels[rows], return_inverse=True)
    if name.startswith("bulk"):
        return aggregate_samples(counts, codes, len(labels)), labels
    return aggregate_cells(counts, codes, len(labels), dataset.features.kind == "peaks"), labels


def select_query_rows(dataset, variant, rng):
    """Return the rows for a variant. The variants that are used within a study come from ``query_rows``."""
    held_out = dataset.query_rows
    all_rows = rng.permutation(len(dataset.labels))
    kind, _, size = variant.partition(" ")
    if kind in ("sorted", "sorted_half"):
        rows = all_rows if kind == "sorted" else held_out
        names, sizes = np.unique(dataset.labels[rows], return_counts=True)
        candidates = names[sizes >= min(40, sizes.max())]
        selected = rng.choice(candidates, min(int(size[0]), len(candidates)), replace=False)
        return rows[np.isin(dataset.labels[rows], selected)][:1000]
    if kind == "cells":
        return rng.permutation(held_out)[: int(size)]
    return {
        "all": all_rows[:MAX_QUERY_CELLS],
        "shallow": all_rows[:1500],
        "half": held_out[:MAX_QUERY_CELLS],
        "two_batches": np.concatenate([dataset.reference_rows[::2][:1000], held_out[:2000]]),
        "small": held_out[: max(len(held_out) // 6, 100)],
        "noise": held_out[:200],
    }[kind]


def build_query(name, variant):
    dataset = load_counts(name)
    rng = make_rng(name, variant)
    rows = select_query_rows(dataset, variant, rng)
    counts = dataset.counts[rows]
    labels = dataset.labels[rows]
    if variant == "shallow":
        counts = downsample_counts(counts, rng)
    elif variant == "noise":
        counts.indices = rng.integers(counts.shape[1], size=counts.nnz).astype(np.int32)
        counts.has_canonical_format = counts.has_sorted_indices = False
        counts.sum_duplicates()
        labels = np.full(len(rows), "Noise")
    has_counts = np.diff(counts.indptr) > 0
    counts = counts[has_counts]
    is_binary = dataset.features.kind == "peaks"
    clusters = QueryClusters.fit(counts, is_binary, rng, 1, DEFAULT_RECIPE_PARAMETERS)
    pseudobulks = aggregate_cells(counts, clusters.fit_labels, len(clusters.centroids), is_binary)
    return Query(pseudobulks, clusters.kernel_weights, pd.crosstab(clusters.labels, labels[has_counts]))


@cache
def load_genes(assembly):
    return read_genes(DATA_DIRECTORY / "genome" / "genes" / f"GREATv4.genes.{assembly}.tsv.gz")


def map_features(query_name, reference_name):
    """Return the kind of pair and the reference's and the query's weights, or ``None`` with too few shared features."""
    query = load_counts(query_name).features
    reference = load_counts(reference_name).features
    try:
        if query.kind == reference.kind:
            feature_map = build_feature_map(reference, query, DEFAULT_FEATURE_MAP_PARAMETERS)
            mapping = query.kind, feature_map.reference_weights, feature_map.query_weights
        else:
            weights = compute_gene_weights(query, reference, load_genes(get_assembly(query_name)))
            mapping = "peaks_from_genes", *weights
    except ValueError:
        return None
    return mapping if mapping[1].shape[1] >= MIN_SHARED_FEATURES else None


def get_type_sets(name, labels):
    return [get_canonical_types(name, label) for label in labels]


def select_variants(query_name, reference_name, rng):
    """Return the pairs of a query variant and a reference variant for two data sets."""
    if query_name == reference_name:
        query_variants = ["half", "small", "cells 1", "cells 4", "cells 15", "noise"]
        query_variants += [f"sorted_half {size}" for size in ("1", "1b", "1c", "2")]
        two_batches = [("two_batches", "odd")] * (query_name in DATASETS_SPLIT_BY_BATCH)
        return [(variant, "half") for variant in query_variants] + [
            ("small", "small"),
            ("small", "shallow"),
            *two_batches,
        ]
    reference_assembly = get_assembly(reference_name)
    if reference_assembly not in (None, get_assembly(query_name)) or any(
        {query_name, reference_name} <= names for names in OVERLAPPING_DATASETS
    ):
        return []
    variants = ["all", "shallow", "small", "sorted 1", "sorted 1b", "sorted 2", "sorted 3", "cells 15"]
    if reference_assembly:
        return [(variant, "all") for variant in variants] + [("all", "small")] * reference_name.startswith("atac")
    query_types, reference_types = (
        get_type_sets(name, np.unique(load_counts(name).labels)) for name in (query_name, reference_name)
    )
    if any(are_related(first, second) for first in query_types for second in reference_types):
        n_variants = 2 if get_assembly(query_name) else 1
        return [(variant, "all") for variant in ["all", *rng.choice(variants[1:], n_variants, replace=False)]]
    return [(rng.choice(["all"] * 3 + variants), "all")] * (rng.random() < 0.5)


def select_type_subsets(query_types, query_sizes, reference_types, rng):
    """Yield all reference types, those unrelated to a query type, a subset of the latter, and a few with a match.

    For a sorted sample, the subset is replaced by all types but a query type, so that its relatives remain.
    """
    n_types = len(reference_types)
    yield np.arange(n_types)
    weights = np.sqrt(query_sizes) * [any(types & other for other in reference_types) for types in query_types]
    if not weights.any():
        return
    first, second, third = (query_types[index] for index in rng.choice(len(weights), 3, p=weights / weights.sum()))
    masks = [np.array([not are_related(first, types) for types in reference_types])]
    if len(query_types) > MAX_SORTED_TYPES:
        masks.append(
            np.array([not are_related(second, types) for types in reference_types]) & (rng.random(n_types) < 0.6)
        )
    else:
        masks.append(np.array([not second & types for types in reference_types]))
    if n_types > 4:
        masks.append(np.array([bool(third & types) for types in reference_types]) | (rng.permutation(n_types) < 3))
    yield from (np.flatnonzero(mask) for mask in masks if mask.sum() >= 2)


def build_tasks(query_name):
    """Return all tasks whose query is from this data set."""
    get_query = cache(lambda variant: build_query(query_name, variant))
    tasks = []
    for reference_name in DATASETS:
        rng = make_rng(query_name, reference_name)
        variants = select_variants(query_name, reference_name, rng)
        if not variants or not (mapping := map_features(query_name, reference_name)):
            continue
        kind, reference_weights, query_weights = mapping
        for query_variant, reference_variant in variants:
            query = get_query(query_variant)
            pseudobulks, labels = build_reference(reference_name, reference_variant)
            pseudobulks = pseudobulks.map_features(reference_weights)
            query_types = get_type_sets(query_name, query.label_counts.columns)
            reference_types = get_type_sets(reference_name, labels)
            for types in select_type_subsets(query_types, query.label_counts.sum().to_numpy(), reference_types, rng):
                profiles = ReferenceProfiles(kind, pseudobulks.select_groups(types), query_weights)
                statistics = compare_profiles(
                    query.pseudobulks, profiles, query.kernel_weights, DEFAULT_RECIPE_PARAMETERS
                )
                tasks.append(Task(query_name, reference_name, statistics, query.label_counts, labels[types]))
    return tasks


def get_correct_types(task):
    """Return query labels x reference types, true for a correct type, and two masks of the absent labels.

    Those are the labels without a relative in the reference, and the labels with one.
    """
    query_types = get_type_sets(task.query_name, task.label_counts.columns)
    reference_types = get_type_sets(task.reference_name, task.reference_labels)
    is_scored = np.array([UNSCORED not in types for types in query_types])
    is_correct = np.array([[bool(types & other) for other in reference_types] for types in query_types])
    has_relative = np.array([any(are_related(types, other) for other in reference_types) for types in query_types])
    is_absent = is_scored & ~is_correct.any(axis=1)
    return is_correct & is_scored[:, None], is_absent & ~has_relative, is_absent & has_relative
