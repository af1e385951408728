from contextlib import ExitStack

import pytest

from tests.redis_server import RedisServer, redis_cluster
from tests.store.support import MIB, open_with_short_leases


@pytest.fixture(scope="package")
def running_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield [server]


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as servers:
        yield servers


@pytest.fixture(params=["files", "redis", "cluster"])
def back_end(request):
    return request.param


@pytest.fixture
def servers(back_end, request):
    """The emptied Redis servers behind `location`."""
    running = [] if back_end == "files" else request.getfixturevalue(f"running_{back_end}")
    for server in running:
        server.client.flushall()
    return running


@pytest.fixture
def location(servers, tmp_path):
    return servers[0].url if servers else str(tmp_path / "cache")


@pytest.fixture
def store_of(location):
    """Opens one more handle on the test's store, with this budget."""
    with ExitStack() as stack:
        yield lambda limit_bytes: stack.enter_context(open_with_short_leases(location, limit_bytes))


@pytest.fixture
def store(store_of):
    return store_of(64 * MIB)
