import warnings

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp


def build_empty_frame(names):
    return pd.DataFrame(index=pd.Index(list(names), dtype=object))


@pytest.fixture(scope="session")
def genome_directory(real_data):
    return real_data / "genome"


@pytest.fixture(scope="session")
def adata_factory():
    """A function that builds four cells from peak names, or from a table whose first columns are the coordinates."""

    def build_adata(peaks):
        if isinstance(peaks, pd.DataFrame):
            peaks = [f"{chrom}:{start}-{end}" for chrom, start, end in peaks.iloc[:, :3].to_numpy().tolist()]
        counts = np.random.default_rng(0).poisson(1.5, (4, len(peaks)))
        return anndata.AnnData(sp.csr_matrix(counts), obs=build_empty_frame("abcd"), var=build_empty_frame(peaks))

    return build_adata


@pytest.fixture(scope="session")
def mudata_factory():
    """A function that combines an ATAC modality with an RNA modality of partially overlapping cells."""

    def build_mudata(atac):
        rna = anndata.AnnData(
            np.ones((2, 2)), obs=build_empty_frame(["z", "b"]), var=build_empty_frame(["CD4", "CD8A"])
        )
        return mudata.MuData({"rna": rna, "atac": atac})

    return build_mudata


@pytest.fixture(params=["h5ad", "zarr", "h5mu"])
def round_trip(request, tmp_path, mudata_factory):
    """A function that writes an AnnData in each storage format and reads it back."""

    def write_and_read(adata):
        path = tmp_path / f"data.{request.param}"
        if request.param == "h5mu":
            mudata_factory(adata).write(path)
            return mudata.read_h5mu(path)["atac"]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Writing zarr v2")
            getattr(adata, f"write_{request.param}")(path)
        return getattr(anndata, f"read_{request.param}")(path)

    return write_and_read


@pytest.fixture
def file_factory(tmp_path):
    """A function that writes text to a temporary file, without newline translation, and returns its path."""

    def write_text(name, text):
        path = tmp_path / name
        path.write_bytes(text.encode())
        return path

    return write_text
