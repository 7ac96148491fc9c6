from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """Public data with published answers. It is not ours to ship, so its tests skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "outside"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
