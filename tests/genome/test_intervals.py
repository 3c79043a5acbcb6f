import numpy as np
import pandas as pd
import pytest

from scmingle._genome.intervals import find_overlaps, merge_overlapping


def sample_intervals(n_intervals, seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 2000, n_intervals)
    widths = rng.choice([0, 1, 5, 30, 900], n_intervals, p=[0.1, 0.2, 0.4, 0.29, 0.01])
    contigs = rng.choice(["1", "2", f"only in {seed}"], n_intervals).astype(object)
    return pd.DataFrame({"chrom": contigs, "start": starts, "end": starts + widths}, index=rng.permutation(n_intervals))


@pytest.mark.parametrize(("n_left", "n_right"), [(400, 300), (0, 5), (5, 0), (0, 0)])
def test_find_overlaps_matches_brute_force(n_left, n_right):
    left = sample_intervals(n_left, 0)
    right = sample_intervals(n_right, 1)
    lengths = np.minimum.outer(left.end.values, right.end.values) - np.maximum.outer(
        left.start.values, right.start.values
    )
    pairs = np.nonzero((lengths > 0) & (np.asarray(left.chrom)[:, None] == np.asarray(right.chrom)))
    np.testing.assert_array_equal(find_overlaps(left, right), [*pairs, lengths[pairs]])


@pytest.mark.parametrize(("max_gap", "expected_ends"), [(-1, [10, 20, 30]), (0, [20, 30]), (1, [30])])
def test_intervals_within_max_gap_are_merged(max_gap, expected_ends):
    intervals = pd.DataFrame({"chrom": "1", "start": [21, 0, 10, 2], "end": [30, 10, 20, 4]})
    merged, merged_indices = merge_overlapping(intervals, max_gap)
    assert merged["end"].tolist() == expected_ends
    assert merged_indices[[0, 1, 3]].tolist() == [len(expected_ends) - 1, 0, 0]
