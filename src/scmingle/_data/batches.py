"""Reading of batch labels."""

import numpy as np

from .._reference.summary import CellTypes
from .._runtime.reporting import format_values, warn
from .._validation.labels import find_confounded_classes, validate_batch_codes
from .containers import Target
from .labels import Labels, encode_labels


def read_batch_labels(target: Target, batch_key: str | None) -> Labels:
    """Return the batch of each cell. If ``batch_key`` is ``None``, all cells form one batch."""
    if batch_key is None:
        return Labels(np.zeros(target.adata.n_obs, np.int32), np.array(["all"], dtype=object))
    batches = encode_labels(target.get_column(batch_key))
    validate_batch_codes(batches.codes, len(batches.classes), batch_key)
    return batches


def warn_if_confounded(target: Target, cell_types: CellTypes, batch_key: str | None) -> None:
    """Warn if the cell types of a reference are confounded with its batches."""
    if batch_key is None:
        return
    confounded_classes = find_confounded_classes(cell_types.codes, read_batch_labels(target, batch_key).codes)
    if len(confounded_classes):
        warn(
            f"The reference's cell types and its batches in obs[{batch_key!r}] are confounded: no batch contains "
            f"{format_values(cell_types.classes[confounded_classes])} together with the other types. The batch effect "
            "is learnt as a difference between types, so check these predictions against marker genes."
        )
