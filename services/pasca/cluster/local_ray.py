"""A private Ray on this machine that talks to nothing but loopback."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Messages travel through the message store, so Ray's object store can stay near its minimum.
_OBJECT_STORE_BYTES = 100 * 2**20


def _offline_environment(home: Path) -> dict[str, str]:
    # Ray asks cloud metadata addresses, even with usage statistics off, unless this file exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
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
    with tempfile.TemporaryDirectory(prefix="pasca-") as home:
        os.environ.update(_offline_environment(Path(home)))
        import ray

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
            ray.shutdown()
