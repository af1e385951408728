"""How many workers a pool has, and what each of them gets."""

import math
from typing import Literal

from pydantic import BaseModel, Field

Device = Literal["cpu", "cuda"]


class PoolPlan(BaseModel):
    server: str
    token: str = Field(repr=False)
    store: str = Field(repr=False)  # A URL may hold a password.
    cache_limit: int
    workers: int
    cores: int
    gpus: int

    @property
    def device(self) -> Device:
        return "cuda" if self.gpus else "cpu"

    @property
    def threads(self) -> int:
        """For each worker, so that together they use no more than the cores."""
        return max(1, self.cores // self.workers)

    @property
    def gpu_share(self) -> float:
        """The part of one GPU that a worker reserves. Ray counts in ten-thousandths."""
        return 10_000 // math.ceil(self.workers / self.gpus) / 10_000 if self.gpus else 0.0
