"""Sharing this machine among workers."""

import shutil
from typing import TYPE_CHECKING

import joblib

from pasca.errors import InputError
from pasca.graph.limits import available_memory

if TYPE_CHECKING:
    from pasca.graph.graph import Graph

_MOST_DEFAULT_WORKERS = 8
_IDLE_WORKER_BYTES = 600 * 10**6
# A trial holds up to eleven hops of its rows, and as much again while it combines them.
_COPIES_OF_ROWS = 22
_ACTIVATION_COLUMNS = 512


def usable_cores() -> int:
    """Counts what affinity and a container's quota allow."""
    return int(joblib.cpu_count())


def usable_gpus(device: str) -> int:
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return 0
    import torch

    if not (gpus := torch.cuda.device_count()) and device == "cuda":
        raise InputError("The device is cuda, but torch finds no GPU on this machine.")
    return gpus


def default_workers(graph: "Graph | None" = None) -> int:
    each = _IDLE_WORKER_BYTES
    if graph is not None:
        from pasca.graph.graph import TRAIN, VAL  # `pasca node` need not hold the table readers.

        nodes, width = graph.features.shape
        rows = len(graph.rows(TRAIN)) + len(graph.rows(VAL))
        each += 4 * (_COPIES_OF_ROWS * rows * width + _ACTIVATION_COLUMNS * nodes)
    return max(1, min(usable_cores(), _MOST_DEFAULT_WORKERS, available_memory() // each))
