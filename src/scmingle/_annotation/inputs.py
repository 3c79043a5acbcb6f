"""The input of a recipe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend.modality import Modality


class SharedFeatureCounts(NamedTuple):
    """One modality of the sampled reference and query cells, on the features that both data sets have."""

    reference: sp.csr_matrix
    query: sp.csr_matrix
    unsampled_sums: np.ndarray
    """Features x types: the summed transformed counts of the reference cells that are not in ``reference``."""
    is_binary: bool


class FullQueryCounts(NamedTuple):
    """The query's most informative modality on all of its features, including those that the reference lacks."""

    modality_index: int
    modality: Modality
    rows: sp.csr_matrix
    """The counts of the sampled cells."""


class AnnotationInput(NamedTuple):
    """Bounded samples of the reference and the query, for fitting, and the whole query, for prediction."""

    shared_counts: Sequence[SharedFeatureCounts]
    reference_types: np.ndarray
    """The label of each sampled reference cell."""
    n_cells_per_type: np.ndarray
    """The size of each type in the whole reference."""
    query: Sequence[Modality]
    sampled_cells: np.ndarray
    """The indices of the query cells that are in ``shared_counts``."""
    has_counts: np.ndarray
    batches: np.ndarray
    full_query: FullQueryCounts
    is_pseudo_reference: bool = False
    """Whether the reference consists of pseudo-labelled query cells, so that no cell is novel."""
