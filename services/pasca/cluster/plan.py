"""How many workers a pool has, and what each of them gets."""

import math
from typing import Literal

from pydantic import BaseModel, Field

Device = Literal["cpu", "cuda"]


class Contact(BaseModel):
    """How workers reach their server."""

    address: str
    token: str = Field(repr=False)
    # Under TLS: the server's certificate as PEM, and a name that it is valid for.
    certificate: str | None = None
    certified_name: str | None = None


class Slot(BaseModel):
    """One worker's share of its Ray node."""

    name: str
    node: str
    device: Device = "cpu"
    threads: int = 1
    # Bytes that a task may hold, beyond what the idle worker does.
    memory: int


class PoolPlan(BaseModel):
    server: Contact
    store: str = Field(repr=False)  # A URL may hold a password.
    cache_limit: int
    # A Ray cluster to join, and the address at which its nodes reach this machine.
    ray: str | None = None
    node_address: str | None = None
    # None on a Ray cluster, to fill every slot.
    workers: int | None
    worker_memory: int | None = None
    # What a private Ray on this machine gets.
    cores: int
    gpus: int

    @property
    def device(self) -> Device:
        return "cuda" if self.gpus else "cpu"

    @property
    def threads(self) -> int:
        """For each worker, so that together they use no more than the cores."""
        return max(1, self.cores // (self.workers or self.cores))

    @property
    def gpu_share(self) -> float:
        """The part of one GPU that a worker reserves. Ray counts in ten-thousandths."""
        workers = self.workers or self.cores
        return 10_000 // math.ceil(workers / self.gpus) / 10_000 if self.gpus else 0.0
