"""The HTML report of a result."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from .._data.containers import Data, get_modalities, validate_container
from .._docs import insert_parameter_docs
from .._io.text import FilePath
from .._io.writing import write_atomically
from ._report_annotation import build_annotation_report
from ._report_topics import build_topics_report


@insert_parameter_docs
def report(
    data: Data,
    path: str | PathLike[str],
    *,
    genes: FilePath | None = None,
    overwrite: bool = False,
    key: str | None = None,
    mod: str | None = None,
) -> Path:
    """Write a report of an annotation or a topic fit, as a self-contained HTML file that needs no network access.

    It shows the verdict and the warnings, then cell counts, figures, top peaks or genes, parameters and versions. It
    contains no names or counts of individual cells.

    Parameters
    ----------
    data
        Data after :func:`~scmingle.tl.annotate` or :func:`~scmingle.tl.lda_topics`. Specific peaks, clusters and their
        marker types are included if they have been computed.
    path
        The path of the HTML file.
    genes
        Gene coordinates, to list each specific peak's nearest gene as in :func:`scmingle.get.specific_peaks`.
    overwrite
        Replace the file if it exists.
    key
        The key of the result; by default whichever of ``"mingle"`` and ``"lda"`` is in ``uns``.
    {result_mod}

    Returns
    -------
    The file's path.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> query = sm.tl.annotate(cells[::2], cells[1::2], "cell_type", copy=True)
    >>> sm.pl.report(query, "report.html").name
    'report.html'
    """
    validate_container(data, mod)
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
    containers = [data, *get_modalities(data).values()] if mod is None else [get_modalities(data)[mod]]
    candidate_keys = ("mingle", "lda") if key is None else (key,)
    results = {
        name: container.uns[name]
        for container in containers
        for name in candidate_keys
        if isinstance(container.uns.get(name), Mapping)
    }
    if not results:
        raise KeyError(
            f"uns has no result {' or '.join(map(repr, candidate_keys))}. Run tl.annotate or tl.lda_topics first."
        )
    if len(results) > 1:
        raise ValueError("The data contain both an annotation and a topic fit. Pass key='mingle' or key='lda'.")
    ((key, result),) = results.items()
    if "functions" in result:
        contents = build_topics_report(data, mod, key)
    else:
        contents = build_annotation_report(data, mod, key, genes)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(contents.to_html(), encoding="utf-8")
    return path
