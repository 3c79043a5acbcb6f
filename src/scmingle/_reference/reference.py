"""A labelled reference that annotates a query without the original data.

``Reference`` is public, so this module, unlike the others in its package, may import from every layer.
"""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from .._data.containers import Data
from .._data.modalities import CountOptions, ModalityNames, PerModalityKey, read_inputs_like, read_labels
from .._io.datasets import write_data
from .._io.peak_names import format_peak_names
from .._io.writing import write_atomically
from .._runtime.reporting import format_values, warn
from .._validation.feature_match import align_validated_features
from .file import build_summary_anndata, read_summary
from .parameters import DEFAULT_FEATURE_MAP_PARAMETERS
from .summary import ReferenceSummary, extend_summary


@dataclass(eq=False, repr=False)
class Reference:
    """A summary of labelled cells that is sufficient for annotation. Create one with :func:`scmingle.tl.fit_reference`.

    It holds each type's sums over all of its cells, and the counts of up to 1,000 cells of each type, without their
    names. A saved reference discloses those cells' counts. Every other cell is stored only as a hash.

    Examples
    --------
    >>> import scmingle as sm
    >>> cells = sm.datasets.simulate_peaks()
    >>> sm.tl.fit_reference(cells[::2], "cell_type").save("reference.h5ad")
    >>> reference = sm.Reference.load("reference.h5ad").update(cells[1::2])
    >>> int(reference.n_cells.sum()) == cells.n_obs
    True
    """

    summary: ReferenceSummary

    @property
    def classes(self) -> list[str]:
        """The cell types."""
        return list(self.summary.classes)

    @property
    def n_cells(self) -> pd.Series:
        """The number of cells of each type."""
        return pd.Series(self.summary.n_cells_per_type, self.classes, name="n_cells")

    @property
    def regions(self) -> pd.DataFrame:
        """The peaks, on which to count a query's fragments: ``chrom``, ``start`` and ``end``, named as ``chr1:0-500``.

        muon takes the table as ``features``, and SnapATAC2 a list of its index as ``use_rep``.
        """
        coordinates = [features.coordinates for features in self.summary.features if features.coordinates is not None]
        if not coordinates:
            raise ValueError(f"This reference has no peak coordinates: {self!r}.")
        regions = pd.concat(coordinates).drop_duplicates()
        return regions.set_axis(format_peak_names(regions))

    def __repr__(self) -> str:
        feature_counts = " and ".join(f"{len(features):,} {features.kind}" for features in self.summary.features)
        return (
            f"Reference of {self.n_cells.sum():,} cells on {feature_counts}, with types {format_values(self.classes)}"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the reference to one h5ad file, atomically."""
        with write_atomically(path) as temporary_path:
            write_data(build_summary_anndata(self.summary), temporary_path, compression="lzf")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Reference:
        """Read a file that :meth:`save` wrote."""
        return cls(read_summary(Path(path).expanduser()))

    def update(
        self,
        data: Data,
        label_key: str | None = None,
        *,
        mod: ModalityNames = None,
        layer: PerModalityKey = None,
        use_raw: bool = False,
        feature_key: PerModalityKey = None,
        check_counts: bool = True,
        rng: int | np.random.Generator | None = 0,
        n_jobs: int | None = None,
    ) -> Reference:
        """Add labelled cells, of existing or new types, in place, and return the reference.

        ``label_key`` defaults to the one that the reference was fitted with; the other options are those of
        :func:`scmingle.tl.fit_reference`. Types can only be compared on features that were measured in all of them, so
        the reference is restricted to the features of ``data``. ``ValueError`` is raised if ``data`` lacks more than
        half of them.
        """
        options = CountOptions(mod, layer, use_raw, None, feature_key, check_counts, n_jobs)
        inputs = read_inputs_like(data, options.keep_features_of(*self.summary.features), self.summary.kinds)
        labels = read_labels(inputs, label_key or self.summary.all_labels.key)
        aligned = align_validated_features(self.summary, inputs.modalities)
        if len(aligned.modalities) < len(self.summary.modalities):
            raise ValueError(
                f"The new cells need all of the reference's modalities: {format_values(self.summary.kinds)}."
            )
        coverage = aligned.reference_coverage
        if coverage < DEFAULT_FEATURE_MAP_PARAMETERS.min_update_coverage:
            raise ValueError(
                f"The new cells cover only {coverage:.0%} of the reference's features, and the others would be lost. "
                "Count them on the reference's features, or fit a new reference on both data sets."
            )
        if coverage < 1:
            warn(f"The new cells lack {1 - coverage:.1%} of the reference's features, which are dropped from it.")
        # The cell count is mixed into the seed, so that updates with the same rng draw different sampling keys.
        generator = np.random.default_rng([np.random.default_rng(rng).integers(2**32), self.n_cells.sum()])
        self.summary = extend_summary(aligned.summary, aligned.modalities, labels, generator)
        return self
