"""A private Ray on this machine that talks to nothing but loopback."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# Messages travel through the message store, so Ray's object store can stay near its minimum.
_OBJECT_STORE_BYTES = 100 * 2**20
# Ray's sockets lie deep inside its folder, and a socket's path may have about 100 characters.
_LONGEST_TEMP_PATH = 16


def _offline_environment(home: Path) -> dict[str, str]:
    # Ray asks cloud metadata addresses, even with usage statistics off, unless this file exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        # Packages and compiled kernels stay where the real home has them.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        # Binds to loopback, and skips a route look-up towards a public DNS address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[None]:
    """Start Ray and connect to it. Call this before anything else imports Ray."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before it could be confined to loopback")
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="pasca-", dir=parent) as home:
        os.environ.update(_offline_environment(Path(home)))
        import ray

        earlier_children = set(psutil.Process().children(recursive=True))
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},  # Or Ray asks Google's metadata server for TPUs.
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=home,
        )
        try:
            yield
        finally:
            # Ray's own shutdown does not wait for its agents and workers.
            started = set(psutil.Process().children(recursive=True)) - earlier_children
            ray.shutdown()
            for process in started:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
