from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._data.labels import make_categorical
from .._docs import insert_parameter_docs
from .._io.peak_names import format_peak_names
from ._simulation import assign_cell_types, broadcast_to_types, make_numbered_names, validate_positive

_N_CHROMOSOMES = 19
_PEAK_WIDTH = 500


@insert_parameter_docs
def simulate_peaks(
    n_cells: int = 600,
    *,
    n_peaks: int = 2000,
    n_types: int = 5,
    n_batches: int = 2,
    type_shares: Sequence[float] | None = None,
    depth: float | None = None,
    type_strength: float = 8.0,
    batch_strength: float = 0.2,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate sparse scATAC-seq peak counts with known cell types and batches.

    Types form related pairs (1 and 2, 3 and 4, ...). A fifth of the peaks are more accessible in one type, and another
    fifth in one pair. One call simulates one tissue: split it by ``obs["batch"]`` to get a reference and a query.

    Parameters
    ----------
    n_cells, n_peaks, n_types, n_batches
        The number of cells, peaks, cell types and batches.
    type_shares
        The relative size of each type. By default the sizes decrease geometrically, to a tenth of the first.
    depth
        The median number of fragments per cell, which varies about threefold between cells. By default a tenth of
        ``n_peaks``, and at most 5,000.
    type_strength
        The fold change in the accessibility of a marker peak in its types.
    batch_strength
        The standard deviation of the natural log of the batch effect, on every peak and on the depth.
    {rng}

    Returns
    -------
    anndata.AnnData
        Sparse counts on peaks named like ``chr1:1000-1500``, with ``obs["cell_type"]``, ``obs["batch"]`` and
        ``var["specific_to"]``, the single type of which a peak is a marker, if any.

    Examples
    --------
    >>> import scmingle as sm
    >>> adata = sm.datasets.simulate_peaks()
    >>> reference, query = (adata[adata.obs["batch"] == batch].copy() for batch in ("batch 1", "batch 2"))
    >>> reference.shape, query.shape
    ((300, 2000), (300, 2000))
    """
    depth = min(n_peaks / 10, 5000) if depth is None else depth
    validate_positive(n_cells=n_cells, n_peaks=n_peaks, n_types=n_types, n_batches=n_batches, depth=depth)
    generator = np.random.default_rng(rng)
    type_weights = np.geomspace(10, 1, n_types).tolist() if type_shares is None else type_shares
    cell_types = assign_cell_types(n_cells, broadcast_to_types(type_weights, n_types, "type_shares"), generator)
    batch_codes = np.empty(n_cells, int)
    batch_codes[np.argsort(cell_types.codes, kind="stable")] = np.arange(n_cells) % n_batches

    peak_specificity = generator.choice(["type", "pair", "none"], n_peaks, p=[0.2, 0.2, 0.6])
    peak_type_codes = generator.integers(n_types, size=n_peaks)
    base_accessibility = generator.lognormal(0, 0.8, n_peaks) * np.where(peak_specificity == "none", 1, 0.4)
    batch_effects = generator.lognormal(0, batch_strength, (n_batches, n_peaks))
    cell_depths = generator.lognormal(np.log(depth), 0.5, n_cells)
    batch_depth_factors = generator.lognormal(0, batch_strength, n_batches)
    cell_depths = np.ceil(cell_depths * batch_depth_factors[batch_codes]).astype(int)

    blocks = []
    for type_code in range(n_types):
        is_type_marker = (peak_specificity == "type") & (peak_type_codes == type_code)
        is_pair_marker = (peak_specificity == "pair") & (peak_type_codes // 2 == type_code // 2)
        type_accessibility = base_accessibility * np.where(is_type_marker | is_pair_marker, type_strength, 1)
        for batch_code in range(n_batches):
            cell_mask = (cell_types.codes == type_code) & (batch_codes == batch_code)
            peak_weights = type_accessibility * batch_effects[batch_code]
            blocks.append(_sample_fragment_counts(cell_depths[cell_mask], peak_weights, generator))
    # The stacked rows are sorted by type and batch; the inverse permutation restores the cell order.
    counts = sp.vstack(blocks, format="csr")[np.argsort(np.lexsort([batch_codes, cell_types.codes]))]

    batches = make_categorical(batch_codes, make_numbered_names("batch ", n_batches))
    marker_types = make_categorical(np.where(peak_specificity == "type", peak_type_codes, -1), cell_types.categories)
    return AnnData(
        counts,
        obs=pd.DataFrame({"cell_type": cell_types, "batch": batches}, make_numbered_names("cell", n_cells)),
        var=pd.DataFrame({"specific_to": marker_types}, _sample_peak_names(n_peaks, generator)),
    )


def _sample_fragment_counts(
    cell_depths: np.ndarray, peak_weights: np.ndarray, generator: np.random.Generator
) -> sp.csr_matrix:
    """Draw multinomial counts of shape ``(n_cells, n_peaks)`` whose row sums are ``cell_depths``.

    The fragments of all cells are drawn at once, shuffled, and partitioned among the cells.
    """
    n_peaks = len(peak_weights)
    peak_totals = generator.multinomial(cell_depths.sum(), peak_weights / peak_weights.sum())
    peak_indices = np.repeat(np.arange(n_peaks, dtype=np.int32), peak_totals)
    generator.shuffle(peak_indices)
    indptr = np.concatenate([[0], np.cumsum(cell_depths)])
    counts = sp.csr_matrix((np.ones(len(peak_indices), np.float32), peak_indices, indptr), (len(cell_depths), n_peaks))
    counts.sum_duplicates()
    return counts


def _sample_peak_names(n_peaks: int, generator: np.random.Generator) -> pd.Index:
    """Return the names of non-overlapping peaks at random positions, divided evenly among the chromosomes."""
    chromosomes = np.arange(n_peaks) * _N_CHROMOSOMES // n_peaks + 1
    spacings = pd.Series(generator.integers(2 * _PEAK_WIDTH, 16 * _PEAK_WIDTH, n_peaks))
    starts = spacings.groupby(chromosomes).cumsum()
    chromosome_names = [f"chr{chromosome}" for chromosome in chromosomes]
    return format_peak_names(pd.DataFrame({"chrom": chromosome_names, "start": starts, "end": starts + _PEAK_WIDTH}))
