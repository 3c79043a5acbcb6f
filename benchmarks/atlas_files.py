"""Write simulated atlases to uncompressed h5ad files in chunks, so that only disk space limits their size.

The type profiles are fixed and ``rng`` seeds only the cells, so one file can serve as the reference for another.
"""

import shutil
from pathlib import Path

import anndata
import h5py
import numba
import numpy as np
import pandas as pd
from scipy.optimize import brentq

import scmingle as sm
from scmingle._backend.csr import build_column_map, make_csr_unchecked
from scmingle._backend.numba.remap import remap_columns
from scmingle._runtime.threads import map_in_threads

CELLS_PER_CHUNK = 1000


def write_rna(path, n_cells=1_000_000, *, n_genes=15_000, n_topics=45, nnz_per_cell=1500, dtype="float32", **options):
    """Write RNA counts in which each cell draws about 70% from its type's topic and 30% from two random topics.

    The options are ``rng``, ``sort_by_type`` and ``rare_fraction``, the fraction of cells of the last type (such as
    0.001). The topic of that rare type occurs in no other cell. The ground truth is in ``obs["cell_type"]`` and
    ``varm["true_functions"]``.
    """
    profile_rng = np.random.default_rng(0)
    is_upregulated = profile_rng.random((n_topics, n_genes)) < 0.04
    base_expression = profile_rng.lognormal(0, 1.5, n_genes)
    profiles = base_expression * np.where(is_upregulated, profile_rng.lognormal(2, 0.5, is_upregulated.shape), 1)
    gene_names = [f"GENE{index + 1}" for index in range(n_genes)]
    return _write_atlas(path, n_cells, gene_names, profiles, [14, 3, 3], nnz_per_cell, dtype, **options)


def write_peaks(path, n_cells=1_000_000, *, n_peaks=200_000, n_types=30, nnz_per_cell=3000, dtype="uint8", **options):
    """Write peak counts of types that form related pairs. The options are those of ``write_rna``."""
    profile_rng = np.random.default_rng(0)
    is_type_marker = profile_rng.random((n_types, n_peaks)) < 0.01
    is_pair_marker = (profile_rng.random((n_types, n_peaks)) < 0.03)[np.arange(n_types) // 2]
    profiles = profile_rng.lognormal(0, 1, n_peaks) * np.where(is_type_marker | is_pair_marker, 5, 1)
    peak_names = sm.datasets.simulate_peaks(1, n_peaks=n_peaks, n_types=1).var_names
    return _write_atlas(path, n_cells, peak_names, profiles, [1], nnz_per_cell, dtype, **options)


def _validate_disk_space(path, nnz, dtype):
    required_bytes = 1.1 * nnz * (4 + np.dtype(dtype).itemsize)
    free_bytes = shutil.disk_usage(path.parent).free
    if required_bytes > free_bytes:
        raise OSError(f"{path} requires {required_bytes / 1e9:.1f} GB, but only {free_bytes / 1e9:.1f} GB are free.")


def _write_atlas(
    path,
    n_cells,
    feature_names,
    profiles,
    concentrations,
    nnz_per_cell,
    dtype,
    *,
    rng=0,
    sort_by_type=False,
    rare_fraction=None,
):
    """Sample each cell from a mixture of the rows of ``profiles``, of shape ``(n_types, n_features)``.

    The mixture weights follow ``Dirichlet(concentrations)``, and the first component is the profile of the cell's type.
    """
    path = Path(path)
    _validate_disk_space(path, n_cells * nnz_per_cell, dtype)

    n_types, n_features = profiles.shape
    profiles = profiles / profiles.sum(axis=1, keepdims=True)
    cell_rng = np.random.default_rng([1, rng])
    n_common_types = n_types - (rare_fraction is not None)
    type_weights = np.geomspace(5, 1, n_common_types)
    type_codes = cell_rng.choice(n_common_types, n_cells, p=type_weights / type_weights.sum())
    if rare_fraction is not None:
        type_codes[cell_rng.choice(n_cells, round(rare_fraction * n_cells), replace=False)] = n_types - 1
    if sort_by_type:
        type_codes.sort()
    secondary_components = cell_rng.integers(n_common_types, size=(n_cells, len(concentrations) - 1))
    component_indices = np.column_stack([type_codes, secondary_components])  # (n_cells, n_components)
    # Under Poisson sampling, E[nnz] = sum(1 - exp(-depth * profile)).
    mean_depth = brentq(lambda depth: -np.expm1(-depth * profiles[0]).sum() - nnz_per_cell, 1, 1e9)
    mixture_weights = cell_rng.dirichlet(concentrations, n_cells)
    depth_factors = cell_rng.lognormal(-0.08, 0.4, (n_cells, 1))
    draw_counts = np.ceil(mixture_weights * mean_depth * depth_factors).astype(int)  # (n_cells, n_components)
    alias_tables = np.stack([_build_alias_table(profile) for profile in profiles])
    identity_map = build_column_map(np.arange(n_features), n_features)

    def sample_chunk(start):
        rows = slice(start, start + CELLS_PER_CHUNK)
        random_bits = np.random.SFC64([2, rng, start]).random_raw(draw_counts[rows].sum())
        feature_indices = _sample_features(
            random_bits, alias_tables, component_indices[rows].ravel(), draw_counts[rows].ravel()
        )
        indptr = np.concatenate([[0], np.cumsum(draw_counts[rows].sum(axis=1))])
        counts = make_csr_unchecked(np.ones(len(feature_indices), np.float32), feature_indices, indptr, n_features)
        return remap_columns(counts, identity_map)  # Sorts the indices and sums duplicates.

    type_names = pd.Index([f"type {index + 1}" for index in range(n_types)], dtype=object)
    cell_names = pd.Index(np.arange(n_cells).astype(str), dtype=object)
    anndata.AnnData(
        obs=pd.DataFrame({"cell_type": pd.Categorical.from_codes(type_codes, type_names)}, cell_names),
        var=pd.DataFrame(index=pd.Index(feature_names, dtype=object)),
        varm={"true_functions": profiles.T.astype(np.float32)} if len(concentrations) > 1 else None,
    ).write_h5ad(path)
    chunks = map_in_threads(sample_chunk, range(0, n_cells, CELLS_PER_CHUNK), None)
    _write_csr_chunks(path, chunks, (n_cells, n_features), dtype)
    return path


def _write_csr_chunks(path, chunks, shape, dtype):
    """Concatenate the CSR matrices in ``chunks`` into ``X`` of the existing h5ad file at ``path``."""
    with h5py.File(path, "r+") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
        datasets = {
            name: group.create_dataset(name, (0,), dataset_dtype, maxshape=(None,), chunks=(2**18,))
            for name, dataset_dtype in {"data": dtype, "indices": "int32"}.items()
        }
        row_lengths = [[0]]
        for chunk in chunks:
            for name, dataset in datasets.items():
                dataset.resize((len(dataset) + chunk.nnz,))
                dataset[-chunk.nnz :] = getattr(chunk, name).astype(dataset.dtype, copy=False)
            row_lengths.append(np.diff(chunk.indptr))
        group["indptr"] = np.cumsum(np.concatenate(row_lengths), dtype=np.int64)


@numba.njit(cache=True)
def _build_alias_table(probabilities):
    """Return the table of Walker's alias method, with one row ``(threshold, alias)`` per outcome.

    Slot ``i`` yields ``i`` if a uniform 32-bit integer is below its threshold, and its alias otherwise.
    """
    scaled_probabilities = probabilities * len(probabilities)
    table = np.zeros((len(probabilities), 2), np.uint32)
    table[:, 1] = np.arange(len(probabilities))
    underfull_slots = list(np.flatnonzero(scaled_probabilities < 1))
    overfull_slots = list(np.flatnonzero(scaled_probabilities >= 1))
    while underfull_slots and overfull_slots:
        slot = underfull_slots.pop()
        alias = overfull_slots[-1]
        table[slot, 0] = scaled_probabilities[slot] * 2**32
        table[slot, 1] = alias
        scaled_probabilities[alias] -= 1 - scaled_probabilities[slot]
        if scaled_probabilities[alias] < 1:
            underfull_slots.append(overfull_slots.pop())
    return table


@numba.njit(cache=True, nogil=True)
def _sample_features(random_bits, alias_tables, component_indices, draw_counts):
    """Draw ``draw_counts[i]`` feature indices from ``alias_tables[component_indices[i]]``, for each ``i``.

    The high 32 bits of each value in ``random_bits`` select a slot, and the low 32 bits are compared to its threshold.
    """
    feature_indices = np.empty(len(random_bits), np.int32)
    shift = np.uint64(32)
    n_slots = np.uint64(alias_tables.shape[1])
    offset = 0
    for segment_index in range(len(draw_counts)):
        table = alias_tables[component_indices[segment_index]]
        for draw_index in range(np.uint64(offset), np.uint64(offset + draw_counts[segment_index])):
            slot = np.int64((random_bits[draw_index] >> shift) * n_slots >> shift)
            is_aliased = np.uint32(random_bits[draw_index]) >= table[slot, 0]
            feature_indices[draw_index] = slot + is_aliased * (table[slot, 1] - slot)
        offset += draw_counts[segment_index]
    return feature_indices
