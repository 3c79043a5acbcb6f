"""Divide a broad reference label, such as "glia", into its lineages, none of which need resemble their mean."""

import numpy as np
import scipy.sparse as sp

from ..._backend.modality import transform_counts
from ..._stats.kmeans import run_bisecting_kmeans
from ..parameters import AnnotationParameters
from .lineages import cluster_lineages

_MIN_CELLS = 30
_MAX_LINEAGE_FRACTION = 0.6
_MAX_CLUSTERS_PER_TYPE = 8
_N_LLOYD_ITERATIONS = 3


def find_subpopulations(
    counts: sp.csr_matrix,
    is_binary: bool,
    embedding: np.ndarray,
    labels: np.ndarray,
    n_jobs: int | None,
    parameters: AnnotationParameters,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each reference cell's subpopulation, and each subpopulation's type.

    The first subpopulations are the types. Each retains its largest lineage, and those that are too small to separate.
    A type with a dominant lineage is not divided, since its other lineages are often mislabelled cells.
    """
    subpopulations = labels.astype(np.int64)
    type_sizes = np.bincount(labels)
    parent_types = list(range(len(type_sizes)))
    for type_index in np.flatnonzero(type_sizes >= 2 * _MIN_CELLS):
        rows = np.flatnonzero(labels == type_index)
        n_clusters = min(len(rows) // _MIN_CELLS, _MAX_CLUSTERS_PER_TYPE)
        clusters = run_bisecting_kmeans(embedding[rows], n_clusters, _N_LLOYD_ITERATIONS, n_jobs)
        clusters = np.unique(clusters, return_inverse=True)[1]
        type_counts = transform_counts(counts[rows], is_binary)
        lineages = cluster_lineages(type_counts, clusters, np.eye(clusters.max() + 1), parameters)[clusters]
        lineage_sizes = np.bincount(lineages)
        if lineage_sizes.max() > _MAX_LINEAGE_FRACTION * len(rows):
            continue
        lineage_sizes[lineage_sizes.argmax()] = 0
        for lineage in np.flatnonzero(lineage_sizes >= _MIN_CELLS):
            subpopulations[rows[lineages == lineage]] = len(parent_types)
            parent_types.append(int(type_index))
    return subpopulations, np.array(parent_types)
