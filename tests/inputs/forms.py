"""The storage formats of a count matrix. Each converter takes an in-memory CSR AnnData and a directory."""

import warnings

import anndata
import dask.array as da
import mudata
import numpy as np
import scipy.sparse as sp
from anndata.experimental import read_lazy


def replace_matrix(adata, matrix, **slots):
    return anndata.AnnData(matrix, obs=adata.obs.copy(), var=adata.var.copy(), **slots)


def make_memory_converter(convert):
    return lambda adata, directory: replace_matrix(adata, convert(adata.X.copy()))


def make_backed_converter(convert):
    def write_and_open(adata, directory):
        replace_matrix(adata, convert(adata.X)).write_h5ad(directory / "backed.h5ad")
        return anndata.read_h5ad(directory / "backed.h5ad", backed="r")

    return write_and_open


def make_noncanonical_csr(matrix):
    """Return an equal read-only matrix with unsorted int64 indices, duplicate entries and explicit zeros."""
    row_indices = np.tile(np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), 2)
    order = np.lexsort([np.random.default_rng(0).random(len(row_indices)), row_indices])
    result = sp.csr_matrix(matrix.shape, dtype=matrix.dtype)
    result.data = np.concatenate([matrix.data - 1, np.ones_like(matrix.data)])[order]
    result.indices = np.tile(matrix.indices, 2)[order].astype(np.int64)
    result.indptr = 2 * matrix.indptr.astype(np.int64)
    for array in (result.data, result.indices, result.indptr):
        array.flags.writeable = False
    return result


def make_view(adata, directory):
    extra_cells = adata[:3].copy()
    extra_cells.obs_names = ["extra1", "extra2", "extra3"]
    return anndata.concat([extra_cells, adata], merge="first")[3:]


def make_backed_modality(adata, directory):
    mudata.MuData({"counts": adata.copy()}).write(directory / "backed.h5mu")
    return mudata.read_h5mu(directory / "backed.h5mu", backed="r").mod["counts"]


def write_zarr(data, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata and zarr warn about changes to their default formats.
        data.write_zarr(path)
    return path


def make_backed_zarr(adata, directory):
    import zarr

    store = zarr.open(write_zarr(adata, directory / "backed.zarr"), mode="r")
    return replace_matrix(adata, anndata.io.sparse_dataset(store["X"]))


def make_lazy_h5ad(adata, directory):
    adata.write_h5ad(directory / "lazy.h5ad")
    return read_lazy(directory / "lazy.h5ad")


def to_dask_array(matrix, rows_per_chunk=37, columns_per_chunk=-1):
    return da.from_array(matrix, chunks=(rows_per_chunk, columns_per_chunk), asarray=False, name=False)


MATRIX_FORMATS = {
    "csc_matrix": make_memory_converter(sp.csc_matrix),
    "csr_array": make_memory_converter(sp.csr_array),
    "csc_array": make_memory_converter(sp.csc_array),
    "dense": make_memory_converter(lambda matrix: matrix.toarray()),
    "dense column-major": make_memory_converter(lambda matrix: np.asfortranarray(matrix.toarray().astype(np.uint16))),
    **{
        dtype: make_memory_converter(lambda matrix, dtype=dtype: matrix.astype(dtype))
        for dtype in ("uint8", "uint16", "uint32", "int64", "float64")
    },
    "non-canonical csr": make_memory_converter(make_noncanonical_csr),
    "view": make_view,
    "backed csr": make_backed_converter(sp.csr_matrix),
    "backed csc": make_backed_converter(sp.csc_matrix),
    "backed dense": make_backed_converter(lambda matrix: matrix.toarray()),
    "backed h5mu": make_backed_modality,
    "backed zarr": make_backed_zarr,
    "dask sparse": make_memory_converter(to_dask_array),
    "dask dense 2d chunks": make_memory_converter(
        lambda matrix: to_dask_array(matrix.toarray(), columns_per_chunk=100)
    ),
    "lazy h5ad": make_lazy_h5ad,
    "lazy zarr": lambda adata, directory: read_lazy(write_zarr(adata, directory / "lazy.zarr")),
}
