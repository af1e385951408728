"""A private Ray on this machine that talks to nothing but loopback."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from pasca.cluster.options import LOOPBACK
from pasca.cluster.ray_node import RayNode
from pasca.cluster.tied import kill_descendants, new_ray_folder


def private_node(folder: Path, cpus: int, gpus: int) -> RayNode:
    return RayNode(folder, secrets.token_hex(32), LOOPBACK, cpus, gpus)


@contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[None]:
    """Start Ray and connect to it. Call this before anything else imports Ray."""
    folder, earlier = new_ray_folder(), frozenset(psutil.Process().children(recursive=True))
    try:
        private_node(folder, cpus, gpus).connect()
        import ray

        try:
            yield
        finally:
            ray.shutdown()
    finally:
        kill_descendants(spared=earlier)
        shutil.rmtree(folder, ignore_errors=True)
