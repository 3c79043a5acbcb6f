"""Real example data, converted from the published files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData

from .._data.labels import encode_labels
from .._io.extras import import_extra
from .._io.peak_names import format_peak_names, require_coordinates
from ._download import CacheDir, fetch_files
from ._simulation import make_numbered_names


def snare_cortex(*, cache_dir: CacheDir = None) -> MuData:
    """Load a multiome of adult mouse cortex: 10,309 cells, with 1,677 genes and 25,734 peaks on mm10 (6 MB).

    The SNARE-seq data and their labels are from Chen, Lake and Zhang 2019, Nat Biotechnol 37:1452. The authors of
    scMoMaT chose the genes and peaks and merged the labels; the files come from their repository. The ATAC depth is
    very low, about 100 accessible peaks per cell.

    Parameters
    ----------
    cache_dir
        The directory for downloaded files; by default ``$SCMINGLE_CACHE``, or else the user's cache directory.

    Returns
    -------
    mudata.MuData
        Counts in the modalities ``rna`` and ``atac``. ``obs`` has ``cell_type`` (15 clusters of the RNA),
        ``cell_type_fine`` and ``batch``.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.datasets.snare_cortex().mod["atac"].shape  # doctest: +SKIP
    (10309, 25734)
    """
    paths = fetch_files("snare_cortex", cache_dir)
    cell_metadata = pd.read_csv(paths["meta_c1.csv"], index_col=0)
    obs = _build_obs(
        cell_metadata.index,
        cell_type=cell_metadata["cluster (remapped)"],
        cell_type_fine=cell_metadata["Ident"],
        batch=cell_metadata["Batch"],
    )
    source = {"study": "Chen, Lake and Zhang 2019, Nat Biotechnol 37:1452", "prepared_by": "scMoMaT"}
    gene_names = _make_string_index(paths["genes.txt"].read_text().split())
    peak_names = _make_peak_index(paths["regions.txt"].read_text().split())
    rna = _build_anndata(sp.load_npz(paths["GxC1.npz"]).T, obs, gene_names, source)
    atac = _build_anndata(sp.load_npz(paths["RxC1.npz"]).T, obs, peak_names, source | {"assembly": "mm10"})
    with warnings.catch_warnings():
        # mudata 0.3 warns that 0.4 no longer copies the columns of each modality to the MuData.
        warnings.filterwarnings("ignore", "From 0.4", FutureWarning)
        mdata = MuData({"rna": rna, "atac": atac})
    mdata.obs = obs
    return mdata


def buenrostro_hematopoiesis(*, cache_dir: CacheDir = None) -> AnnData:
    """Load scATAC-seq of sorted human blood progenitors: 533 cells and 35,983 peaks on hg19 (1.4 MB).

    The data and their labels are from Buenrostro et al. 2018, Cell 173:1535 (donor BM0828). The authors of RA3 chose
    the peaks; the files come from their repository. The types form a continuum, so they are hard to separate.

    Parameters
    ----------
    cache_dir
        The directory for downloaded files; by default ``$SCMINGLE_CACHE``, or else the user's cache directory.

    Returns
    -------
    anndata.AnnData
        Counts, with the seven FACS gates in ``obs["cell_type"]``.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.datasets.buenrostro_hematopoiesis().shape  # doctest: +SKIP
    (533, 35983)
    """
    paths = _fetch_r_files("buenrostro_hematopoiesis", cache_dir)
    counts = _read_r_object(paths["donorBM0828_sc_mat.rda"])
    labels = _read_r_object(paths["donorBM0828_label_mat.rda"])
    peak_names = _make_peak_index(_read_r_object(paths["donorBM0828_peak_vec.rda"]))
    obs = _build_obs(make_numbered_names("cell", len(labels)), cell_type=labels)
    source = {"study": "Buenrostro et al. 2018, Cell 173:1535", "prepared_by": "RA3", "assembly": "hg19"}
    return _build_anndata(counts.T, obs, peak_names, source)


def pbmc_facs(*, cache_dir: CacheDir = None) -> AnnData:
    """Load scRNA-seq of sorted human blood cells: 3,774 cells and 16,791 genes (3.7 MB).

    The data and their labels are from Zheng et al. 2017, Nat Commun 8:14049. The authors of fastTopics chose this
    subset; the file comes from their repository. Each population was sequenced in a separate run.

    Parameters
    ----------
    cache_dir
        The directory for downloaded files; by default ``$SCMINGLE_CACHE``, or else the user's cache directory.

    Returns
    -------
    anndata.AnnData
        UMI counts on gene symbols, with ``obs["cell_type"]`` (ten sorted populations), ``obs["cell_type_coarse"]``
        and ``var["ensembl_id"]``.

    Examples
    --------
    >>> import scmingle as sm
    >>> sm.datasets.pbmc_facs().shape  # doctest: +SKIP
    (3774, 16791)
    """
    r_object = _read_r_object(_fetch_r_files("pbmc_facs", cache_dir)["pbmc_facs.RData"])
    matrix = r_object["counts"]
    cell_metadata = r_object["samples"]
    gene_metadata = r_object["genes"]
    adata = _build_anndata(
        sp.csc_matrix((matrix.x, matrix.i, matrix.p), tuple(matrix.Dim)),
        _build_obs(matrix.Dimnames[0], cell_type=cell_metadata["celltype"], cell_type_coarse=cell_metadata["subpop"]),
        make_index_unique(_make_string_index(gene_metadata["symbol"])),
        {"study": "Zheng et al. 2017, Nat Commun 8:14049", "prepared_by": "fastTopics"},
    )
    adata.var["ensembl_id"] = _make_string_index(gene_metadata["ensembl"])
    return adata


def _fetch_r_files(dataset: str, cache_dir: CacheDir) -> dict[str, Path]:
    import_extra("rdata", "datasets")  # Fail before the download if the reader is not installed.
    return fetch_files(dataset, cache_dir)


def _read_r_object(path: Path) -> Any:
    """Read the object of an R data file that is named like the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        return import_extra("rdata", "datasets").read_rda(path)[path.stem]


def _make_string_index(values: Any) -> pd.Index:
    return pd.Index([str(value) for value in values], dtype=object)


def _make_peak_index(peak_names: Any) -> pd.Index:
    """Return ``peak_names`` in the format ``chrom:start-end``."""
    return format_peak_names(require_coordinates(pd.DataFrame(index=_make_string_index(peak_names))))


def _build_obs(cell_names: Any, **columns: Any) -> pd.DataFrame:
    categorical_columns = {
        name: encode_labels(pd.Series(_make_string_index(values))).to_categorical() for name, values in columns.items()
    }
    return pd.DataFrame(categorical_columns, _make_string_index(cell_names))


def _build_anndata(counts: Any, obs: pd.DataFrame, feature_names: pd.Index, source: dict[str, str]) -> AnnData:
    matrix = sp.csr_matrix(counts).astype(np.float32)
    return AnnData(matrix, obs=obs.copy(), var=pd.DataFrame(index=feature_names), uns={"source": source})
