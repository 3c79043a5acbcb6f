from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.containers import Data, Target, load_dataframe, resolve_modality
from .._data.peak_sets import LIFTED_FROM, get_peak_rows
from .._data.results import wrap_in_container, write_result
from .._docs import insert_parameter_docs
from .._genome.intervals import normalize_contig_names
from .._genome.liftover import Chains, apply_naming_convention, deduplicate_chains, infer_min_match, lift_intervals
from .._genome.parameters import DEFAULT_GENOME_PARAMETERS
from .._io.chain import read_chains
from .._io.peak_names import find_coordinate_columns, format_peak_names
from .._io.text import FilePath
from .._runtime.reporting import logger, record_warnings, warn
from .._validation.assembly import require_shared_contigs, validate_contig_bounds

_UNMAPPED_FRACTION_WARNING_THRESHOLD = 0.05
_CHAIN_DIRECTION_ADVICE = "Check that the source assembly of the chain file is that of the peaks."


@record_warnings
@insert_parameter_docs
def liftover(
    data: Data, chain: FilePath, *, min_match: float | None = None, mod: str | None = None, key_added: str = "liftover"
) -> Data:
    r"""Map peaks to another assembly or species with the algorithm of UCSC liftOver.

    A peak is mapped if exactly one chain aligns a fraction of at least ``min_match`` of its bases. The new interval
    spans the first to the last aligned base. Unmapped peaks are logged by reason, with a warning above 5%.

    Parameters
    ----------
    data
        Peaks named like ``chr1:100-600``, or with coordinates in ``var``. Other features are unchanged.
    chain
        A UCSC or Ensembl chain file, optionally gzipped, such as ``hg38ToHg19.over.chain.gz``.
    min_match
        The minimum fraction of aligned bases; by default 0.95 within a species and 0.1 between species. A chain file
        between species is detected by its short blocks.
    {peak_mod}
    {key_added}

    Returns
    -------
    anndata.AnnData or mudata.MuData
        A new object with the mapped peaks, renamed, and:

        - ``var["lifted_from"]``: each peak's original name;
        - ``var["lifted_share"]``: the fraction of its bases that are aligned;
        - ``uns["liftover"]``: ``lost`` (the unmapped peaks, as a table of ``peak`` and ``reason``) and ``params``.

    Examples
    --------
    >>> import anndata, pandas as pd, scmingle as sm
    >>> chain = getfixture("tmp_path") / "old_to_new.chain"
    >>> _ = chain.write_text("chain 1 chr1 9000 + 0 8000 chr1 9500 + 500 8500 1\n8000\n")
    >>> adata = anndata.AnnData(var=pd.DataFrame(index=["chr1:100-600"]))
    >>> sm.pp.liftover(adata, chain).var_names.tolist()
    ['chr1:600-1100']
    """
    if min_match is not None and not 0 < min_match <= 1:
        raise ValueError(f"min_match must be a fraction above 0 and at most 1; got {min_match!r}.")
    target = resolve_modality(data, mod, "peaks")
    adata = target.adata
    chains = deduplicate_chains(read_chains(chain))
    if min_match is None:
        min_match = infer_min_match(chains)

    retained_rows, var, unmapped = _lift_var(load_dataframe(adata.var), chains, min_match, chain)
    _report_unmapped_peaks(unmapped, len(unmapped) + int(var["lifted_share"].notna().sum()), min_match)
    if n_duplicates := var.index.duplicated().sum():
        logger.info("%d peaks map to the same interval and name as another; scmingle's tools sum them.", n_duplicates)
    lifted = _subset_features(adata, retained_rows, var)
    if adata.raw is not None:
        # Slicing loads a backed matrix into memory.
        raw = AnnData(adata.raw.X[:], var=load_dataframe(adata.raw.var), varm=dict(adata.raw.varm))
        raw_rows, raw_var, _ = _lift_var(raw.var, chains, min_match, chain)
        lifted.raw = _subset_features(raw, raw_rows, raw_var)
    write_result(Target(lifted), key_added, "pp.liftover", {"chain": chain, "min_match": min_match}, {"lost": unmapped})
    return wrap_in_container(target, lifted)


def _lift_var(
    var: pd.DataFrame, chains: Chains, min_match: float, chain_path: FilePath
) -> tuple[np.ndarray, pd.DataFrame, pd.DataFrame]:
    """Return the retained rows of ``var``, their updated table, and the table of unmapped peaks."""
    peak_rows, coordinates = get_peak_rows(var)
    peaks = normalize_contig_names(coordinates)
    require_shared_contigs(peaks, chains.table["chrom"], chain_path)
    validate_contig_bounds(peaks, chains.table, chain_path, advice=_CHAIN_DIRECTION_ADVICE)
    mapped, reasons = lift_intervals(peaks, chains, min_match)
    unmapped_rows = peak_rows[reasons.index]
    unmapped = pd.DataFrame({"peak": var.index[unmapped_rows], "reason": reasons.to_numpy()})

    mapped["chrom"] = apply_naming_convention(mapped["chrom"], coordinates["chrom"])
    peak_names = format_peak_names(mapped)
    updates = {"lifted_share": mapped["aligned_fraction"]}
    for var_column, column in zip(find_coordinate_columns(var) or [], ("chrom", "start", "end"), strict=False):
        updates[var_column] = mapped[column]
    if "interval" in var:  # muon creates this column when it reads 10x files.
        updates["interval"] = peak_names

    retained_rows = np.delete(np.arange(len(var)), unmapped_rows)
    updated_rows = np.searchsorted(retained_rows, peak_rows[mapped.index])
    new_var = var.iloc[retained_rows]
    new_var = new_var.assign(**{LIFTED_FROM: new_var.index, "lifted_share": np.nan})
    for column, values in updates.items():
        new_var[column] = _replace_rows(new_var[column], updated_rows, values)
    new_index = pd.Index(_replace_rows(new_var.index, updated_rows, peak_names), dtype=object, name=var.index.name)
    return retained_rows, new_var.set_axis(new_index), unmapped


def _replace_rows(column: Any, rows: np.ndarray, values: Any) -> np.ndarray:
    """Return a copy of ``column`` with ``values`` at ``rows``, converted to strings if the column is not numeric."""
    if len(rows) == len(column):
        return np.asarray(values)
    is_numeric = pd.api.types.is_numeric_dtype(column)
    updated_column = np.array(column, dtype=None if is_numeric else object)
    updated_column[rows] = np.asarray(values, dtype=None if is_numeric else str)
    return updated_column


def _subset_features(adata: AnnData, var_rows: np.ndarray, var: pd.DataFrame) -> AnnData:
    """Return an in-memory copy of the features at ``var_rows``, with ``var`` as their table."""
    view = adata[:, var_rows]
    subset = view.to_memory(copy=True) if adata.isbacked else view.copy()
    subset.var = var
    return subset


def _report_unmapped_peaks(unmapped: pd.DataFrame, n_peaks: int, min_match: float) -> None:
    """Log the counts by reason. Warn if many peaks are unmapped, and raise ``ValueError`` if all are."""
    n_unmapped = len(unmapped)
    reasons = ", ".join(f"{count:,} {reason.lower()}" for reason, count in unmapped["reason"].value_counts().items())
    summary = f"{n_peaks - n_unmapped:,} of {n_peaks:,} peaks were lifted at min_match={min_match}"
    if n_unmapped == n_peaks:
        raise ValueError(f"{summary}: {reasons}. {_CHAIN_DIRECTION_ADVICE}")
    if n_unmapped > _UNMAPPED_FRACTION_WARNING_THRESHOLD * n_peaks:
        suggested_min_match = DEFAULT_GENOME_PARAMETERS.min_match_between_species
        advice = (
            f" Between species, min_match={suggested_min_match} maps more." if min_match > suggested_min_match else ""
        )
        warn(f"{summary}; {n_unmapped / n_peaks:.0%} are unmapped: {reasons}.{advice}")
    else:
        logger.info("%s; unmapped: %s.", summary, reasons or "none")
