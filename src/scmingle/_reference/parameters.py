"""Tuned values of the feature maps between a reference and a query."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureMapParameters:
    """Thresholds for matching features by name, by position, or from peaks to genes."""

    min_overlap_fraction: float = 0.25
    """Two peaks match if their overlap is at least this fraction of the shorter one. Origin: set by hand."""
    max_width_ratio: float = 1.5
    """The query's peaks become the shared features if their median width exceeds the reference's by this factor.

    Origin: set by hand.
    """
    min_overlapping_peaks: int = 50
    """Fewer shared peaks raise ``ValueError``, unless they are half of either data set. Origin: set by hand."""
    min_identical_fraction: float = 0.9
    """A map in which a smaller fraction of peaks have identical coordinates needs validation. Origin: set by hand."""
    min_name_match_fraction: float = 0.25
    """The fraction of the smaller feature set that must match by name. Origin: set by hand."""
    min_coverage_without_warning: float = 0.25
    """A warning is issued if a smaller fraction of both feature sets is mapped. Origin: set by hand."""
    min_update_coverage: float = 0.5
    """The fraction of the reference's features that the cells of an update must cover. Origin: set by hand."""
    near_complete_coverage: float = 0.95
    """If this fraction of the query's features is mapped, the others do not justify another pass over the counts.

    Origin: set by hand.
    """
    min_linked_genes: int = 30
    """The number of genes of an RNA reference that must have a query peak nearby. Origin: set by hand."""


DEFAULT_FEATURE_MAP_PARAMETERS = FeatureMapParameters()
