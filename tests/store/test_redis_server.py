"""The test servers themselves."""

import socket

import pytest

from tests.redis_server import HOST, RedisServer, wait_until
from tests.store.support import stuck_process


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def serve(hang, folder):
    with RedisServer(folder) as server:
        (folder / "port").write_text(str(server.port))
        hang()


def test_a_server_dies_with_the_process_that_started_it(tmp_path):
    with stuck_process(serve, tmp_path):
        port = int((tmp_path / "port").read_text())
        assert is_listening(port)
    wait_until(lambda: not is_listening(port), "the server is gone")


def test_a_missing_redis_server_fails_the_test(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pytest.fail.Exception, match="not on PATH"):
        RedisServer(tmp_path).start()
