import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real data sets and of the saved outputs of other tools."""
    directory = Path(os.environ.get("SCMINGLE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        skip_or_fail = pytest.fail if os.environ.get("SCMINGLE_REQUIRE_DATA") == "1" else pytest.skip
        skip_or_fail(f"no real data at {directory}; set SCMINGLE_TEST_DATA")
    return directory
