import pickle
import socket
from collections import deque
from contextlib import suppress

import numpy as np
import pytest

from pasca.cluster.line import Line, LineServer
from pasca.jobs.context import TeamBrokenError


@pytest.fixture
def connect():
    """Serves what `make` makes, and returns the door and a line to it."""
    opened = []

    def connect(make):
        server = LineServer("127.0.0.1", make)
        opened.append((server, Line(lambda: server.door, TeamBrokenError)))
        return server.door, opened[-1][1]

    yield connect
    for server, line in opened:
        line.close()
        server.shutdown()
        server.server_close()


def test_calls_run_in_order_on_the_arguments_as_they_were(connect):
    _, line = connect(deque)
    array = np.zeros(500_000, np.float32)
    for _ in range(5):
        line.call("append", array)
        array += 1
    for number, reply in enumerate([line.call("popleft") for _ in range(5)]):
        np.testing.assert_array_equal(reply.result(), np.full(500_000, number))


def test_an_object_s_own_errors_arrive_as_themselves(connect):
    _, line = connect(dict)
    with pytest.raises(KeyError, match="absent"):
        line.call("pop", "absent").result()
    assert line.call("__len__").result() == 0
    _, line = connect(lambda: open("/no/such/file"))  # noqa: PTH123, SIM115
    with pytest.raises(FileNotFoundError):
        line.call("read").result()


def test_a_caller_without_the_key_is_not_served(connect):
    (address, port, key), line = connect(list)
    with socket.create_connection((address, port)) as stranger, suppress(ConnectionResetError):
        stranger.sendall(bytes(len(key)) + pickle.dumps(("append", (1,))))
        assert stranger.recv(1) == b""
    assert line.call("copy").result() == []


def test_every_call_fails_once_the_other_end_is_lost():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = Line(lambda: (*listener.getsockname(), b"key"), TeamBrokenError)
        pending = line.call("copy")
        listener.accept()[0].close()
    assert isinstance(pending.exception(), TeamBrokenError)
    assert isinstance(line.call("copy").exception(), TeamBrokenError)
    line.close()
