import pytest

import pasca
from pasca.jobs.search.spec import SearchSpec
from pasca.server.home import Home


@pytest.fixture
def home(tmp_path, customers):
    """A home with one job, j1."""
    with Home(tmp_path / "run", own=True, create=True) as home:
        home.ledger.add_job("search", home.add_dataset(pasca.load_graph(customers)), SearchSpec())
        yield home
