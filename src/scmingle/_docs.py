"""Documentation of the parameters that several public functions share."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

_PARAMETER_DOCS = {
    "fitted_data": """data
    An AnnData or a MuData with a result of :func:`~scmingle.tl.lda_topics`.""",
    "result_data": """data
    The AnnData or MuData that holds the result.""",
    "peak_data": """data
    Peaks with coordinates. Unless ``peaks`` is given, it must hold a result of :func:`~scmingle.tl.specific_peaks`.""",
    "peaks": """peaks
    Custom sets of the data's peaks: a dict of peak names or of BED files, or a table of ``cell_type`` and ``peak``.""",
    "peak_mod": """mod
    The modality of a MuData; by default the one with peaks.""",
    "gene_mod": """mod
    The modality of a MuData; by default the one with genes.""",
    "result_mod": """mod
    The modality of a MuData; by default the one that holds the result.""",
    "result_key": """key
    The key of the result in ``uns``.""",
    "fit_key": """key
    The key of the topic fit in ``uns``.""",
    "peak_set_key": """key
    The key of the result of :func:`~scmingle.tl.specific_peaks`, or ``"lda"`` for the topics of a fit on peaks.""",
    "layer": """layer
    The layer that holds the counts; by default ``X``.""",
    "use_raw": """use_raw
    Read the counts from ``.raw``.""",
    "mask_var": """mask_var
    The features to use: the name of a boolean column of ``var``, or a boolean array.""",
    "feature_key": """feature_key
    The column of ``var`` that holds the feature names; by default its index.""",
    "fit_feature_key": """feature_key
    The column of ``var`` that holds the gene names; by default the one that the topic fit used.""",
    "check_counts": """check_counts
    Raise ``ValueError`` if the values appear to be log-transformed, scaled or TF-IDF weighted.""",
    "key_added": """key_added
    The key under which the result is stored.""",
    "copy": """copy
    Write the result to a copy and return it, instead of modifying the input.""",
    "rng": """rng
    A seed or a :class:`numpy.random.Generator`.""",
    "n_jobs": """n_jobs
    The number of threads; by default one for each core. It does not affect the result.""",
    "recipe_n_jobs": """n_jobs
    The number of threads; by default one for each core. It does not affect the result of the default recipe.""",
    "device": """device
    The device for the networks of ``recipe="paper"``: ``"cpu"``, ``"cuda"``, or ``"auto"`` for CUDA if available.""",
    "ax": """ax
    The axes to draw on; by default those of a new figure.""",
}
_PLACEHOLDER = re.compile(r"^( *)\{([a-z_]+)\}$", re.MULTILINE)


def insert_parameter_docs[F: Callable[..., Any]](function: F) -> F:
    """Replace each docstring line of the form ``{name}`` with the shared documentation of that name."""
    function.__doc__ = _PLACEHOLDER.sub(
        lambda match: textwrap.indent(_PARAMETER_DOCS[match[2]], match[1]), function.__doc__ or ""
    )
    return function
