"""The test for cell types that are confounded with batches."""

import numpy as np
import pytest

from scmingle._validation.labels import find_confounded_classes


@pytest.mark.parametrize(("n_connecting_cells", "expected_classes"), [(0, [2]), (1, [2]), (2, [])])
def test_class_is_confounded_unless_two_percent_of_its_cells_are_in_common_batch(n_connecting_cells, expected_classes):
    class_codes = np.repeat([0, 1, -1, 2], 100)
    batch_codes = np.repeat([0, 0, 1, 1], 100)
    batch_codes[np.flatnonzero(class_codes == 2)[:n_connecting_cells]] = 0
    assert find_confounded_classes(class_codes, batch_codes).tolist() == expected_classes
