"""Tuned values of the test for specific peaks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpecificityParameters:
    """The prior on fold changes, the weights of the specificity score, and the criteria for listing a peak."""

    prior_count: float = 6
    """The shape of the gamma prior on a fold change, in counts. Origin: set by hand."""
    min_prior_fold_change: float = 0.1
    """The lower bound on the mean of that prior. Origin: set by hand."""
    n_competitors: int = 8
    """The number of most accessible groups that each group is compared with. Origin: set by hand."""
    competitor_sum_weight: float = 0.2
    """The weight of the summed log-probabilities against all competitors, relative to the smallest one.

    Origin: set by hand.
    """
    depth_normalized_weight: float = 0.5
    """The weight of the depth-normalized comparison, relative to the per-cell comparison. Origin: set by hand."""
    false_discovery_rate: float = 0.05
    """The Benjamini-Hochberg threshold within each group. Origin: set by hand, at the conventional level."""
    min_replication_probability: float = 0.93
    """The probability with which a listed peak must be enriched in a replicate sample.

    Origin: set by hand, above the target replication rate of 0.9 so that short lists also reach it.
    """
    min_replicate_cells: int = 30
    """A replicate has as many cells of a group as the query, but at least this many. Origin: set by hand."""
    min_count: float = 3
    """The count that a peak needs in total to be tested, and in its group to be listed. Origin: set by hand."""
    min_dispersion_fraction: float = 0.25
    """The binomial correction leaves at least this fraction of a feature's dispersion. Origin: set by hand."""
    min_query_effect_fraction: float = 0.5
    """The fraction of the pooled enrichment that the query alone must show. Origin: set by hand."""


DEFAULT_SPECIFICITY_PARAMETERS = SpecificityParameters()
