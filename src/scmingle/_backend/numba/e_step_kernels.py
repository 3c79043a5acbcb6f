"""The kernels behind ``run_e_step``. Their cost is proportional to the number of non-zeros, not of transcripts.

One EM iteration on a cell with counts ``x`` and starting proportions ``start`` is::

    weights[k] = start[k] * normalizers[batch, k]
    rates[g] = sum_k(weights[k] * beta[g, k])
    expected_counts[k] = weights[k] * sum_g(x[g] / rates[g] * beta[g, k])

followed by ``_update_proportions``. The two kernels differ in the SIMD layout of those sums. Every matrix with a column
per topic is zero-padded to whole vectors, and ``width`` is its ``get_row_width``.
"""

from typing import Any

import numpy as np

from .jit import jit, jit_helper
from .simd import LANES, horizontal_sum, load_row, prefetch, store

# Prevents 0 / 0 in the padding.
_EPSILON = 1e-30
_PREFETCH_DISTANCE = 12
_TILE_WIDTH = (0, 0, 0, 0)
GENES_PER_TILE = LANES * len(_TILE_WIDTH)


@jit_helper
def extrapolate_step(current: Any, previous: Any, momentum: float) -> Any:
    """Approximate ``current * (current / previous) ** momentum`` by a rational function that is bounded and fast."""
    upper = 1 + momentum
    lower = 1 - momentum
    return current * ((upper * current + lower * previous) / (lower * current + upper * previous + _EPSILON))


@jit_helper
def _update_proportions(
    expected_counts: Any, pseudo_counts: Any, previous: Any, momenta: np.ndarray, iteration: int
) -> tuple[Any, Any]:
    """Return a cell's MAP proportions, and the extrapolated proportions from which its next iteration starts."""
    posterior_counts = expected_counts + pseudo_counts
    proportions = posterior_counts / horizontal_sum(posterior_counts)
    extrapolated = extrapolate_step(proportions, previous, momenta[iteration])
    return proportions, extrapolated / horizontal_sum(extrapolated)


@jit_helper
def _compute_weighted_log_sum(weights: np.ndarray, values: np.ndarray) -> float:
    """Return ``weights @ log(values)`` from exponent bits and a series, because ``log`` is not vectorized."""
    result = np.float32(0)
    for entry in range(len(weights)):
        bits = np.float32(values[entry]).view(np.int32)
        exponent = np.int32((bits - 0x3F3504F3) >> 23)  # The mantissa is then between sqrt(1/2) and sqrt(2).
        mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
        # log(mantissa) = 2 * (z + z^3 / 3 + z^5 / 5 + ...)
        z = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        series = z * (np.float32(2) + z * z * (np.float32(2 / 3) + z * z * np.float32(2 / 5)))
        result += weights[entry] * (np.float32(exponent) * np.float32(np.log(2)) + series)
    return float(result)


@jit_helper
def _prefetch_row(matrix: np.ndarray, genes: np.ndarray, entry: int, width: tuple[int, ...]) -> None:
    offset = genes[min(entry + _PREFETCH_DISTANCE, len(genes) - 1)] * len(width) * LANES
    for vector in range(len(width)):
        prefetch(matrix, offset + vector * LANES)


@jit
def update_cells(
    width: tuple[int, ...],
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    batches: np.ndarray,
    theta: np.ndarray,
    extrapolated: np.ndarray,
    log_likelihoods: np.ndarray,
    beta: np.ndarray,
    normalizers: np.ndarray,
    prior: np.ndarray,
    momenta: np.ndarray,
    influence: np.ndarray | None,
    eta: float,
    max_left_out_fraction: float,
    min_proportions: np.ndarray,
    below_threshold_weight: float,
    gene_counts: np.ndarray,
    topic_counts: np.ndarray,
    rates: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Run the E-step with one topic in each SIMD lane.

    ``theta``, ``extrapolated`` and ``log_likelihoods`` are updated in place. The last iteration adds its expected
    counts to ``topic_counts[batch]`` and, unless that has no rows, to ``gene_counts``. ``rates`` and ``ratios`` are
    scratch space for one cell's genes.
    """
    pseudo_counts = load_row(prior, 0, width)
    count_influence = 0 * pseudo_counts
    if influence is not None:
        count_influence = load_row(influence, 0, width)
    min_beta = eta * count_influence
    for cell in range(len(theta)):
        entries = slice(indptr[cell], indptr[cell + 1])
        genes = indices[entries]
        values = data[entries]
        batch = batches[cell]
        proportions = load_row(theta, cell, width)
        start = load_row(extrapolated, cell, width)
        depth = np.float32(0)
        for entry in range(len(values) if influence is not None else 0):
            depth += values[entry]
        for iteration in range(len(momenta)):
            is_last = iteration == len(momenta) - 1
            update_mask = start >= load_row(min_proportions, 0, width)
            # What one count of this cell has added to each topic; the leave-one-out correction subtracts it.
            contribution = start * update_mask * count_influence
            weights = start * max(update_mask, below_threshold_weight) * load_row(normalizers, batch, width)
            weights /= max(1 - depth * contribution, 1 - max_left_out_fraction)
            masked_weights = update_mask * weights
            expected_counts = 0 * weights
            # Three short loops keep their vectors in registers, and allow LLVM to vectorize the divisions.
            for entry in range(len(genes)):
                if iteration == 0:
                    _prefetch_row(beta, genes, entry, width)
                row = load_row(beta, genes[entry], width)
                if influence is not None:
                    row = max(row - values[entry] * contribution, min_beta)
                rates[entry] = horizontal_sum(weights * row)
            for entry in range(len(genes)):
                ratios[entry] = values[entry] / rates[entry]
            is_accumulating = is_last and len(gene_counts) > 0
            for entry in range(len(genes)):
                row = load_row(beta, genes[entry], width)
                if influence is not None:
                    row = max(row - values[entry] * contribution, min_beta)
                expected_counts += ratios[entry] * row
                if is_accumulating:
                    _prefetch_row(gene_counts, genes, entry, width)
                    total = load_row(gene_counts, genes[entry], width) + masked_weights * (ratios[entry] * row)
                    store(gene_counts, genes[entry], 0, total)
            expected_counts *= weights
            if is_last:
                store(topic_counts, batch, 0, load_row(topic_counts, batch, width) + update_mask * expected_counts)
            proportions, start = _update_proportions(expected_counts, pseudo_counts, proportions, momenta, iteration)
        store(theta, cell, 0, proportions)
        store(extrapolated, cell, 0, start)
        log_likelihoods[cell] = _compute_weighted_log_sum(values, rates)


@jit_helper
def _fill_tiles(
    genes: np.ndarray, values: np.ndarray, beta: np.ndarray, n_topics: int, tiles: np.ndarray, width: tuple[int, ...]
) -> int:
    """Transpose one cell's rows of ``beta`` into ``tiles``, and return the number of tiles.

    A tile covers ``GENES_PER_TILE`` genes. Its first row holds their counts, and one row per topic follows. The last
    tile is padded with counts of zero.
    """
    n_tiles = (len(genes) + GENES_PER_TILE - 1) // GENES_PER_TILE
    for entry in range(n_tiles * GENES_PER_TILE):
        _prefetch_row(beta, genes, entry, width)
        first_row = np.uint32(entry // GENES_PER_TILE * (n_topics + 1))
        lane = np.uint32(entry % GENES_PER_TILE)
        source = np.uint64(min(entry, len(genes) - 1))
        gene = genes[source]
        tiles[first_row, lane] = values[source] if entry < len(genes) else 0
        for topic in range(np.uint32(n_topics)):
            tiles[first_row + np.uint32(1) + topic, lane] = beta[gene, topic]
    return n_tiles


@jit
def update_cells_tiled(
    width: tuple[int, ...],
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    batches: np.ndarray,
    theta: np.ndarray,
    extrapolated: np.ndarray,
    log_likelihoods: np.ndarray,
    beta: np.ndarray,
    normalizers: np.ndarray,
    prior: np.ndarray,
    momenta: np.ndarray,
    n_topics: int,
    tiles: np.ndarray,
    tile_rates: np.ndarray,
    weight_buffer: np.ndarray,
    sum_buffer: np.ndarray,
) -> None:
    """Run the E-step with one gene in each SIMD lane, for fixed topics. The last four arguments are scratch space."""
    pseudo_counts = load_row(prior, 0, width)
    for cell in range(len(theta)):
        entries = slice(indptr[cell], indptr[cell + 1])
        n_tiles = _fill_tiles(indices[entries], data[entries], beta, n_topics, tiles, width)
        proportions = load_row(theta, cell, width)
        start = load_row(extrapolated, cell, width)
        for iteration in range(len(momenta)):
            weights = start * load_row(normalizers, batches[cell], width)
            store(weight_buffer, 0, 0, weights)
            store(sum_buffer, 0, 0, 0 * weights)
            for tile in range(n_tiles):
                first_row = tile * (n_topics + 1)
                rates = 0 * load_row(tiles, first_row, _TILE_WIDTH) + _EPSILON
                for topic in range(n_topics):
                    rates += weight_buffer[0, topic] * load_row(tiles, first_row + 1 + topic, _TILE_WIDTH)
                store(tile_rates, tile, 0, rates)
                ratios = load_row(tiles, first_row, _TILE_WIDTH) / rates
                for topic in range(n_topics):
                    sum_buffer[0, topic] += horizontal_sum(ratios * load_row(tiles, first_row + 1 + topic, _TILE_WIDTH))
            expected_counts = load_row(sum_buffer, 0, width) * weights
            proportions, start = _update_proportions(expected_counts, pseudo_counts, proportions, momenta, iteration)
        store(theta, cell, 0, proportions)
        store(extrapolated, cell, 0, start)
        log_likelihoods[cell] = _compute_weighted_log_sum(data[entries], tile_rates.reshape(-1))
