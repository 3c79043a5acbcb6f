"""The file format of a saved reference: a versioned h5ad file without pickled objects."""

from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._backend.hashing import compute_fingerprint
from .._backend.modality import Features
from .summary import CellTypes, ModalitySummary, ReferenceSummary

FORMAT_VERSION = 1
REFERENCE_KEY = "scmingle_reference"

type _InMemoryAnnData = Any
"""Untyped, because the annotations of ``AnnData`` also allow for backed and lazy matrices and tables."""


def build_summary_anndata(summary: ReferenceSummary) -> anndata.AnnData:
    modalities = summary.modalities
    var = pd.concat([_build_var_table(index, modality.features) for index, modality in enumerate(modalities)])
    obs = pd.DataFrame({"type": summary.sampled_types, "draw": summary.sampling_keys})
    adata = anndata.AnnData(
        sp.hstack([modality.sampled_counts for modality in modalities], "csr"),
        obs=obs.set_axis(_make_string_index(len(obs))),
        var=var[["modality", "start", "end"]].set_axis(_make_string_index(len(var))),
        varm={"sums": np.vstack([modality.sums for modality in modalities])},
    )
    adata.uns[REFERENCE_KEY] = {
        "format_version": FORMAT_VERSION,
        "label_key": summary.all_labels.key,
        "classes": summary.classes,
        "colors": summary.all_labels.colors,
        "n_cells": summary.n_cells_per_type,
        "cell_hashes": np.column_stack([modality.hashes for modality in modalities]),
        "cell_types": summary.all_labels.codes,
        "modalities": np.array(list(summary.kinds), dtype=object),
        "kinds": np.array(list(summary.kinds.values()), dtype=object),
        "feature_names": np.array(var["name"], dtype=object),
        "contigs": np.array(var["chrom"], dtype=object),
    }
    adata.uns[REFERENCE_KEY]["checksum"] = _compute_checksum(adata)
    adata.uns[REFERENCE_KEY]["labels_checksum"] = _compute_labels_checksum(adata)
    return adata


def _make_string_index(length: int) -> pd.Index:
    return pd.Index(np.arange(length).astype(str), dtype=object)


def _build_var_table(modality_index: int, features: Features) -> pd.DataFrame:
    coordinates = {"chrom": "", "start": -1, "end": -1} if features.coordinates is None else features.coordinates
    return pd.DataFrame({"modality": modality_index, "name": features.names}).assign(**coordinates)


def _compute_checksum(adata: _InMemoryAnnData) -> str:
    metadata = adata.uns[REFERENCE_KEY]
    counts = adata.X
    return compute_fingerprint(
        counts.data,
        counts.indices.astype(np.int32),
        np.diff(counts.indptr).astype(np.int32),
        adata.obs.to_numpy(float),
        adata.var.to_numpy(np.int64),
        adata.varm["sums"],
        *(metadata[key] for key in ("classes", "feature_names", "contigs", "n_cells", "cell_hashes", "cell_types")),
    )


def _compute_labels_checksum(adata: _InMemoryAnnData) -> str:
    metadata = adata.uns[REFERENCE_KEY]
    label_key = np.array([metadata["label_key"]], object)
    return compute_fingerprint(metadata["kinds"], metadata["modalities"], metadata["colors"], label_key)


def _is_intact(adata: _InMemoryAnnData) -> bool:
    metadata = adata.uns[REFERENCE_KEY]
    if _compute_checksum(adata) != metadata["checksum"]:
        return False
    if "labels_checksum" in metadata:
        return _compute_labels_checksum(adata) == metadata["labels_checksum"]
    # Files of release 0.1.0 have no labels_checksum, so check that the contents are consistent with the feature kinds:
    # peaks have integer sums, and genes have no coordinates.
    is_peak = (metadata["kinds"] == "peaks")[adata.var["modality"].to_numpy()]
    return not (adata.varm["sums"][is_peak] % 1).any() and (adata.var["start"][~is_peak] < 0).all()


def read_summary(path: Path) -> ReferenceSummary:
    """Read a saved reference. Raise ``ValueError`` if the file is corrupt, of a newer format, or not a reference."""
    path.open("rb").close()  # raises the specific OSError for a missing or unreadable file
    try:
        with h5py.File(path) as file:
            version = file[f"uns/{REFERENCE_KEY}/format_version"][()] if f"uns/{REFERENCE_KEY}" in file else None
        adata = anndata.read_h5ad(path) if version == FORMAT_VERSION else None
        is_intact = adata is None or _is_intact(adata)
    except Exception as error:  # h5py and anndata raise many exception types on a corrupt file
        raise ValueError(f"{path} is truncated, damaged or not an h5ad file: {error}") from error
    if version is None:
        raise ValueError(f"{path} is not a saved scmingle reference. If it holds labelled cells, use tl.fit_reference.")
    if adata is None:
        raise ValueError(
            f"{path} has format version {version}, and this scmingle reads version {FORMAT_VERSION}. "
            "It was saved by a newer scmingle; upgrade to read it."
        )
    if not is_intact:
        raise ValueError(f"{path} is damaged or was edited: its contents do not match its checksum.")
    return _parse_summary(adata)


def _parse_summary(adata: _InMemoryAnnData) -> ReferenceSummary:
    metadata = adata.uns[REFERENCE_KEY]
    counts = sp.csr_matrix(adata.X)
    modalities = []
    for modality_index, (name, kind) in enumerate(zip(metadata["modalities"], metadata["kinds"], strict=True)):
        columns = np.flatnonzero(adata.var["modality"] == modality_index)
        coordinates = pd.DataFrame(
            {
                "chrom": pd.Series(metadata["contigs"][columns], dtype=object),
                "start": adata.var["start"].to_numpy()[columns],
                "end": adata.var["end"].to_numpy()[columns],
            }
        )
        has_coordinates = coordinates["start"].iloc[0] >= 0
        feature_names = pd.Index(metadata["feature_names"][columns], dtype=object)
        modalities.append(
            ModalitySummary(
                name,
                Features(feature_names, kind, coordinates if has_coordinates else None),
                sums=adata.varm["sums"][columns],
                sampled_counts=counts[:, columns[0] : columns[-1] + 1],
                hashes=metadata["cell_hashes"][:, modality_index],
            )
        )
    all_labels = CellTypes(
        codes=metadata["cell_types"],
        classes=np.array(metadata["classes"], dtype=object),
        colors=np.array(metadata["colors"], dtype=object),
        key=metadata["label_key"],
    )
    return ReferenceSummary(
        tuple(modalities),
        all_labels,
        sampled_types=adata.obs["type"].to_numpy(copy=True),
        sampling_keys=adata.obs["draw"].to_numpy(copy=True),
    )
