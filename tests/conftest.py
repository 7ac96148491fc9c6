import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

# There is a worker for each core, and the workers start after this is read.
os.environ.setdefault("OMP_NUM_THREADS", "1")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    begun = set()
    for item in items:
        if item.get_closest_marker("sweep"):
            if item.function in begun:
                item.add_marker(pytest.mark.slow)
            begun.add(item.function)


@pytest.fixture(scope="session")
def outside():
    """Public data with published answers. It is not ours to ship, so its tests skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "outside"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
