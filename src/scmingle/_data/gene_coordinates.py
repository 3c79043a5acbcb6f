"""Gene coordinates from an annotation file or from the ``var`` of a multiome."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._backend.modality import Modality
from .._genome.intervals import is_tiled, normalize_contig_names
from .._io.genes import get_five_prime_ends, read_genes
from .._io.peak_names import find_coordinates, is_peak_name
from .._io.text import FilePath
from .._runtime.reporting import format_values
from .._validation.assembly import validate_assembly
from .containers import load_dataframe
from .features import classify_features

_ID_COLUMNS = ("gene_ids", "gene_id", "ensembl_id")


def load_gene_coordinates(path: FilePath | None, datasets: Sequence[Any], peaks: Modality) -> pd.DataFrame:
    """Return a table in the format of ``read_genes``, validated against the assembly of ``peaks``.

    If ``path`` is ``None``, the genes come from the first of ``datasets`` that has their coordinates in ``var``.
    """
    peak_coordinates = peaks.features.coordinates
    if peak_coordinates is None:
        raise ValueError(
            "Linking peaks to genes requires peak coordinates such as chr1:1000-1500, but the features are named "
            f"{format_values(peaks.features.names, 3)}."
        )
    genes = read_genes(path) if path is not None else _find_genes_in_datasets(datasets)
    if genes is None:
        raise ValueError(
            "To compare peaks with genes, pass genes=: a GTF, a GFF3 or a table of transcription start sites on the "
            'assembly of the peaks, such as scmingle.datasets.gene_starts("hg38").'
        )
    genes = normalize_contig_names(genes)
    cells_per_tile = peaks.compute_statistics().sums[:, 0] if is_tiled(peak_coordinates) else None
    validate_assembly(normalize_contig_names(peak_coordinates), genes, path or "var", cells_per_tile)
    return genes


def _find_genes_in_datasets(datasets: Sequence[Any]) -> pd.DataFrame | None:
    for data in datasets:
        for adata in data.mod.values() if isinstance(data, MuData) else [data]:
            if isinstance(adata, AnnData) and (genes := _extract_genes(load_dataframe(adata.var))) is not None:
                return genes
    return None


def _extract_genes(var: pd.DataFrame) -> pd.DataFrame | None:
    """Return the genes in ``var`` with their coordinates, or ``None`` if no gene has coordinates."""
    var = var[classify_features(var) == "genes"]
    if "interval" in var:  # Cell Ranger ARC writes this column, with no interval for mitochondrial genes.
        var = var[is_peak_name(var["interval"].astype(str))]
        coordinates = find_coordinates(var.set_axis(var["interval"].astype(str)))
    else:
        coordinates = find_coordinates(var)
    if coordinates is None or not len(var):
        return None
    symbols = np.asarray(var.index, dtype=object)
    gene_ids = next((var[column].to_numpy(object) for column in _ID_COLUMNS if column in var), symbols)
    coordinates["strand"] = var["strand"].to_numpy(object) if "strand" in var else None
    return coordinates.assign(id=gene_ids, symbol=symbols, tss=get_five_prime_ends(coordinates))
