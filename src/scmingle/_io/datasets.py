"""Read and write AnnData and MuData files, and read Cell Ranger's output."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import mudata
import pandas as pd

from .._runtime.reporting import format_values
from .extras import import_extra
from .peak_names import format_peak_names
from .writing import DeferredErrorFile, write_hdf5

_MATRIX_FILE_PATTERNS = "matrix.mtx", "barcodes.tsv", "features.tsv|genes.tsv|peaks.bed"


def read_data(path: Path) -> anndata.AnnData | mudata.MuData:
    """Read h5ad, h5mu, zarr or Cell Ranger's output into memory."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix == ".zarr":
        import_extra("zarr", "dask")
    readers: dict[str, Callable[[Path], anndata.AnnData | mudata.MuData]] = {
        ".h5ad": anndata.read_h5ad,
        ".h5mu": mudata.read_h5mu,
        ".zarr": mudata.read_zarr,
        ".h5": _read_10x_h5,
    }
    if suffix not in readers and not path.is_dir():
        raise ValueError(f"{path} is not an .h5ad, .h5mu or .zarr, nor a 10x .h5 file or matrix directory.")
    try:
        data = readers.get(suffix, _read_matrix_directory)(path)
    except Exception as error:  # The readers raise many exception types for a corrupt file or another format.
        raise ValueError(f"Could not read {path}: {error}") from error
    if isinstance(data, anndata.AnnData) and data.raw is not None and "_index" in data.raw.var:
        data.raw = anndata.AnnData(data.raw.X, var=restore_var_index(data.raw.var))
    return data


def write_data(data: anndata.AnnData | mudata.MuData, path: Path, **dataset_kwargs: Any) -> None:
    """Write in-memory data as h5ad or h5mu, with the error and signal handling of ``write_hdf5``."""

    def write_file(file: DeferredErrorFile) -> None:
        if isinstance(data, mudata.MuData):
            mudata.write_h5mu(file, data, **dataset_kwargs)
            return
        # Equivalent to write_h5ad, which does not accept a file object.
        data.strings_to_categoricals()
        if data.raw is not None:
            data.strings_to_categoricals(data.raw.var)
        with h5py.File(file, "w") as root:
            anndata.io.write_elem(root, "/", data, dataset_kwargs=dataset_kwargs)
            if data.raw is None:
                root.pop("raw", None)

    # pandas 2 needs this setting to write the nullable strings of a file from pandas 3.
    with anndata.settings.override(allow_write_nullable_strings=True):
        write_hdf5(write_file, path)


def restore_var_index(var: pd.DataFrame) -> pd.DataFrame:
    """Use SeuratDisk's column ``_index`` of feature names as the index; anndata cannot write such a column."""
    return var.set_index("_index").rename_axis(None) if "_index" in var else var


def _read_10x_h5(path: Path) -> anndata.AnnData:
    import scanpy  # Imported lazily: it takes a second, and the other formats do not need it.

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = scanpy.read_10x_h5(path, gex_only=False)
    adata.var_names_make_unique()
    return adata


def _read_matrix_directory(directory: Path) -> anndata.AnnData:
    """Read the three files of any Cell Ranger or STARsolo version; scanpy supports only some of these layouts."""
    import scanpy

    matrix_path, barcodes_path, features_path = (_find_single_file(directory, name) for name in _MATRIX_FILE_PATTERNS)
    barcodes = _read_headerless_table(barcodes_path)
    features = _read_headerless_table(features_path)
    if ".bed" in features_path.suffixes:
        var = pd.DataFrame(index=format_peak_names(features.iloc[:, :3].set_axis(["chrom", "start", "end"], axis=1)))
    else:
        var = features.rename(columns={0: "gene_ids", 2: "feature_types"}).filter(["gene_ids", "feature_types"])
        names = features[min(1, features.shape[1] - 1)]
        var.index = anndata.utils.make_index_unique(pd.Index(names.to_numpy(), dtype=object))
    counts = scanpy.read_mtx(matrix_path).X.T.tocsr()
    return anndata.AnnData(counts, obs=pd.DataFrame(index=pd.Index(barcodes[0].to_numpy(), dtype=object)), var=var)


def _read_headerless_table(path: Path) -> pd.DataFrame:
    comment = "#" if ".bed" in path.suffixes else None
    return pd.read_table(path, header=None, dtype=object, na_filter=False, comment=comment)


def _find_single_file(directory: Path, pattern: str) -> Path:
    """Find the file that matches ``pattern`` after any prefix, such as GEO's. A gzipped duplicate counts once."""
    paths = {
        path.name.removesuffix(".gz"): path
        for path in sorted(directory.iterdir())
        if re.fullmatch(rf"(?!\.).*({pattern})(\.gz)?", path.name)
    }
    if len(paths) != 1:
        expected = pattern.replace("|", " or ")
        raise ValueError(f"a matrix directory must contain one sample's {expected}; found {format_values(paths)}.")
    return paths.popitem()[1]
