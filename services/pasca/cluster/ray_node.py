"""Starting one Ray node that talks to nothing but its own cluster.

`ray start` looks up a route to a public DNS address, and starts a process that asks cloud metadata
addresses. It cannot be told not to, so this uses the class beneath it.
"""

import logging
import os
import site
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from pasca.cluster.child_process import wait_for_end
from pasca.cluster.worker_actor import WORKER_TITLE
from pasca.errors import JobFailedError, UnavailableError

# Messages travel through the message store, so Ray's object store can stay near its minimum.
_OBJECT_STORE_BYTES = 100 * 2**20
# A worker takes up to 10 s to hand back its lease.
_DRAIN_SECONDS = 15
_NOTICE_SECONDS = 2

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Wherever Ray is not told an address, it takes loopback in place of that route look-up.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would ship the working folder and start each worker through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_DEFAULTS = {
    # Each of Ray's processes would start a thread for each core. Workers set their own number.
    "OPENBLAS_NUM_THREADS": "1",
    # Ray would refuse a node whose Python differs in its patch version, which runs the same code.
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    # Five missed checks mark a node as dead.
    "RAY_health_check_period_ms": "1000",
    # A node's first call to its own object store comes too early, and would then wait a second.
    "RAY_raylet_client_connect_timeout_milliseconds": "100",
    "RAY_raylet_client_num_connect_attempts": "100",
    # Only Ray's dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


def _confine(home: Path, token: str | None) -> None:
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its call-outs could be turned off")
    # Ray asks cloud metadata addresses, even with usage statistics off, unless this file exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Packages and compiled kernels stay where the real home has them, unless that is read-only.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    cache = cache if os.access(cache, os.W_OK) else home
    os.environ.setdefault("TRITON_HOME", str(cache))
    os.environ.update(_DEFAULTS | dict(os.environ) | _SETTINGS)
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        XDG_CACHE_HOME=str(cache),
        RAY_AUTH_MODE="token" if token else "disabled",
        RAY_AUTH_TOKEN=token or "",
    )


class RayNode:
    """A running Ray node: the head, unless it is given one. The caller must end its processes.

    Start it on the main thread, before anything imports Ray.
    """

    def __init__(
        self,
        folder: Path,
        token: str | None,
        address: str,
        cpus: int,
        gpus: int,
        head: str | None = None,
        port: int = 0,
    ) -> None:
        _confine(folder, token)
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        class QuietNode(Node):
            def start_api_server(self, **options: Any) -> None:
                """Without a dashboard, this process only gathers usage statistics."""

        parameters = RayParams(
            node_ip_address=address,
            gcs_address=head,
            gcs_server_port=None if head else port,
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},  # Or Ray asks Google's metadata server for TPUs.
            object_store_memory=_OBJECT_STORE_BYTES,
            temp_dir=str(folder),
            no_monitor=True,
            include_log_monitor=cpus > 0,  # type: ignore[arg-type]
        )
        try:
            self._node = QuietNode(parameters, head=not head, shutdown_at_exit=False)
        except Exception as error:  # Ray has no class for any of these.
            reason = " ".join(str(error).split())
            kind = JobFailedError if reason.startswith("Version mismatch") else UnavailableError
            raise kind(f"Ray did not start. {reason}") from error

    def connect(self) -> None:
        """Make this process a Ray driver on the node."""
        import ray

        ray.init(
            address=self._node.address,
            logging_level=logging.ERROR,
            _node_ip_address=self._node.node_ip_address,
            _temp_dir=self._node.get_temp_dir_path(),
        )

    def check(self) -> None:
        for name, process in self._node.dead_processes():
            if name in ("raylet", "gcs_server"):
                raise UnavailableError(f"Ray's {name} ended with status {process.returncode}.")

    def drain(self) -> None:
        """Take no new worker, and give those here time to hand back their leases."""
        from ray.core.generated import autoscaler_pb2
        from ray.exceptions import RayError

        deadline_ms = int((time.time() + _DRAIN_SECONDS) * 1000)
        with suppress(RayError):
            self._node.get_gcs_client().drain_node(
                self._node.node_id,
                autoscaler_pb2.DRAIN_NODE_REASON_PREEMPTION,  # type: ignore[attr-defined]
                "The node is stopping.",
                deadline_ms,
                timeout=_NOTICE_SECONDS,
            )
        workers = set()
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(WORKER_TITLE):
                    process.terminate()
                    workers.add(process)
        wait_for_end(workers, _DRAIN_SECONDS)

    def leave(self) -> None:
        """Sign off, so that the head need not find out."""
        raylet = self._node.all_processes["raylet"][0].process
        with suppress(psutil.NoSuchProcess):
            raylet.terminate()
            wait_for_end({psutil.Process(raylet.pid)}, _NOTICE_SECONDS)
