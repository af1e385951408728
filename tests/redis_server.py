"""Real Redis servers and clusters on loopback, for tests."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"
SLOTS = 16384

# Standard input is a pipe from the test process, so it closes even when that is killed outright.
# The watcher then ends its own process group, which holds only itself and the server.
TIED_TO_PARENT = 'exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$@"'


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up waiting until {what}.")
        time.sleep(0.02)


def make_certificate(folder):
    """A self-signed certificate for loopback. Returns it, with its key beside it as *.key."""
    certificate = folder / "loopback.crt"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subject = ["-subj", "/CN=pasca-test", "-addext", f"subjectAltName=IP:{HOST}"]
    paths = ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    subprocess.run([*command.split(), *subject, *paths], check=True, capture_output=True)
    return certificate


class RedisServer:
    """A redis-server that runs within a `with` block. `settings` are redis.conf's, with _ for -.

    `kill()` and then `start()` is a crash and a restart: the same port, and no data.
    """

    def __init__(self, folder, password=None, certificate=None, cluster=False, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.bus_port = free_ports(2)
        self.log = folder / "redis.log"
        self.process = None
        self.settings = {"bind": HOST, "port": self.port, "dir": folder, "save": "", **settings}
        scheme, login, query, tls = "redis", "", "", {}
        if password:
            self.settings["requirepass"] = password
            login = f":{password}@"
        if certificate:
            self.settings |= {
                "port": 0,
                "tls_port": self.port,
                "tls_cert_file": certificate,
                "tls_key_file": certificate.with_suffix(".key"),
                "tls_ca_cert_file": certificate,
                "tls_auth_clients": "no",
                "tls_cluster": "yes" if cluster else "no",
            }
            scheme, query = "rediss", f"?ssl_ca_certs={certificate}"
            tls = {"ssl": True, "ssl_ca_certs": str(certificate)}
        if cluster:
            self.settings |= {"cluster_enabled": "yes", "cluster_port": self.bus_port}
            scheme += "+cluster"
        self.url = f"{scheme}://{login}{HOST}:{self.port}{query}"
        self.client = redis.Redis(
            HOST, self.port, password=password, retry=Retry(NoBackoff(), 1), **tls
        )

    def start(self):
        program = shutil.which("redis-server")
        if program is None:
            pytest.fail("redis-server is not on PATH: install Debian's or conda-forge's package.")
        command = ["sh", "-c", TIED_TO_PARENT, "sh", program]
        for name, value in self.settings.items():
            command += [f"--{name.replace('_', '-')}", str(value)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_until(self._answers, "redis-server answers")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
            self.process = None
        self.client.close()

    def _answers(self):
        if self.process.poll() is not None:
            pytest.fail(f"redis-server stopped:\n{self.log.read_text()}")
        with suppress(redis.ConnectionError, redis.TimeoutError):
            return self.client.ping()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


@contextmanager
def redis_cluster(folder, masters=3, **options):
    """The masters of a running, empty Redis Cluster. The `url` of any one reaches them all."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(RedisServer(folder / f"master{index}", cluster=True, **options))
            for index in range(masters)
        ]
        for index, server in enumerate(servers):
            send = server.client.execute_command
            first, end = SLOTS * index // masters, SLOTS * (index + 1) // masters
            send("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            send("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other in servers[:index]:
                send("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        wait_for_cluster(servers)
        yield servers


def wait_for_cluster(servers):
    def is_ready(server):
        return server.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok"

    wait_until(lambda: all(map(is_ready, servers)), "the cluster is up")


@pytest.fixture
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """The URL of an empty Redis that this test has to itself."""
    return redis_server.url
