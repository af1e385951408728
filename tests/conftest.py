from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.redis_server"]


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real graphs that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real graphs in ../shared/data are absent")
    return folder
