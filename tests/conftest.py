import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from examples import make_graph
from pasca_kernels.threads import one_thread

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.redis_server"]

# At Ray's usual priority, workers would starve beside the tests that run in parallel.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Whole clusters first, so that the run does not end on one core."""
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "parallel", "system"))


@pytest.fixture(autouse=True)
def torch_on_one_thread():
    """The tests' matrices are too small to share out."""
    with one_thread():
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real graphs that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real graphs in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def customers(tmp_path_factory):
    """A folder with a small synthetic graph."""
    folder = tmp_path_factory.mktemp("customers")
    make_graph.main(str(folder), "400")
    return folder
