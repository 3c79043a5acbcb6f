from os import PathLike
from pathlib import Path

import pandas as pd

from .._data.containers import Data
from .._data.peak_sets import build_ranked_peak_sets, count_open_cells, read_peak_sets
from .._data.ranked_peaks import read_ranked_peaks
from .._data.results import read_stored_table
from .._docs import insert_parameter_docs
from .._genome.activity import find_nearest_genes
from .._genome.intervals import is_tiled, normalize_contig_names
from .._io.genes import read_genes
from .._io.text import FilePath
from .._io.writing import make_safe_file_names, write_atomically
from .._validation.assembly import validate_assembly


@insert_parameter_docs
def specific_peaks(
    data: Data, *, genes: FilePath | None = None, mod: str | None = None, key: str = "mingle"
) -> pd.DataFrame:
    """Return each type's specific peaks: ``cell_type``, ``peak``, ``score`` and ``rank`` (from 1).

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.specific_peaks`.
    genes
        A GTF, a GFF3 or a table of transcription start sites (TSS) on the peaks' assembly. This adds the ``gene`` with
        the nearest TSS, and the ``distance`` in bases between that TSS and the midpoint of the peak.
    {result_mod}
    {peak_set_key}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.specific_peaks(cells[::2], cells[1::2], "cell_type", n_peaks=20, copy=True)
    >>> int(sm.get.specific_peaks(query)["rank"].max())
    20
    """
    ranked = read_ranked_peaks(data, mod, key)
    if genes is None:
        return ranked.table
    if ranked.table.empty:
        return ranked.table.assign(gene=pd.Series(dtype=object), distance=pd.Series(dtype=float))
    peak_sets = build_ranked_peak_sets(ranked)
    peaks = normalize_contig_names(peak_sets.peaks)
    gene_coordinates = normalize_contig_names(read_genes(genes))
    tile_counts = count_open_cells(ranked.target, peak_sets, None, None) if is_tiled(peaks) else None
    validate_assembly(peaks, gene_coordinates, genes, tile_counts)
    return pd.DataFrame(peak_sets.ranked).join(find_nearest_genes(peaks, gene_coordinates)).reset_index(drop=True)


@insert_parameter_docs
def cross_validation(data: Data, *, mod: str | None = None, key: str = "mingle_cv") -> pd.DataFrame:
    """Return the result of :func:`scmingle.tl.cross_validate`, as a table like :func:`scmingle.metrics.scores_by_type`.

    Parameters
    ----------
    {result_data}
    {result_mod}
    {result_key}

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.tl.cross_validate(sm.datasets.simulate_peaks(), "cell_type", n_folds=2, copy=True)
    >>> int(sm.get.cross_validation(cells)["n_cells"].sum()) == cells.n_obs
    True
    """
    return read_stored_table(data, mod, key, "tl.cross_validate")


@insert_parameter_docs
def write_peak_beds(
    data: Data, folder: str | PathLike[str], *, overwrite: bool = False, mod: str | None = None, key: str = "mingle"
) -> dict[str, Path]:
    """Write one BED file of each type's specific peaks, and one of ``Other peaks``, the paper's background set.

    Parameters
    ----------
    data
        Data with a result of :func:`scmingle.tl.specific_peaks`.
    folder
        The output directory, which is created if it does not exist.
    overwrite
        Replace existing files. Otherwise they raise ``FileExistsError``, and nothing is written.
    {result_mod}
    {peak_set_key}

    Returns
    -------
    The path of each set's file. Its rows are in genome order, and its columns are the contig, start, end, peak name,
    score (from 0 to 1,000), strand (``.``) and rank. Other peaks have the score and rank 0.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.specific_peaks(cells[::2], cells[1::2], "cell_type", n_peaks=20, copy=True)
    >>> sm.get.write_peak_beds(query, "peaks")["Other peaks"].name
    'Other_peaks.bed'
    """
    _, peak_sets = read_peak_sets(data, mod, key)
    output_directory = Path(folder).expanduser()
    file_stems = make_safe_file_names(peak_sets.members)
    paths = {label: output_directory / f"{stem}.bed" for label, stem in zip(peak_sets.members, file_stems, strict=True)}
    existing_paths = [path for path in paths.values() if path.exists()]
    if existing_paths and not overwrite:
        raise FileExistsError(f"{existing_paths[0]} exists. Choose another directory, or pass overwrite=True.")
    output_directory.mkdir(parents=True, exist_ok=True)
    ranked_table = pd.DataFrame(peak_sets.ranked)
    for label, rows in peak_sets.members.items():
        ranking = ranked_table.loc[ranked_table["cell_type"] == label, ["score", "rank"]].groupby(level=0).first()
        ranking = ranking.reindex(rows, fill_value=0)
        bed_scores = (1000 * ranking["score"]).round().astype(int)
        bed_table = peak_sets.peaks.iloc[rows].assign(score=bed_scores, strand=".", rank=ranking["rank"])
        with write_atomically(paths[label]) as temporary_path:
            bed_table.to_csv(temporary_path, sep="\t", header=False, index=False, lineterminator="\n")
    return paths


@insert_parameter_docs
def agreement(data: Data, *, mod: str | None = None, key: str = "mingle") -> pd.DataFrame:
    """Return the similarity to the reference of each group that :func:`scmingle.tl.annotate` predicted.

    Parameters
    ----------
    {result_data}
    {result_mod}
    {result_key}

    Returns
    -------
    pandas.DataFrame
        A row for each value of ``obs["mingle_group"]``:

        - ``cell_type``, ``n_cells``: the group and its size;
        - ``nearest``, ``agreement``: the reference type with the most similar pseudobulk profile, and the cosine
          similarity, corrected for depth. It is about 1 within a study and 0.5 to 0.95 across studies, so compare the
          rows;
        - ``runner_up``, ``runner_up_agreement``: the same for the second most similar type;
        - ``verdict``: ``matches``, ``ambiguous`` (another type is about as probable), ``holds several distinct
          populations``, ``uncertain: may be a type that the reference lacks``, ``closer to another type``, ``too few
          cells to judge`` or ``matches no reference type``.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True)
    >>> set(sm.get.agreement(query)["verdict"])
    {'matches'}
    """
    return read_stored_table(data, mod, key, "tl.annotate", "agreement")
