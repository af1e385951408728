"""Where a job runs. None of this is part of the job's spec."""

from pathlib import Path

from pydantic import Field

from pasca.server.settings import PoolOptions


class Placement(PoolOptions):
    out: Path | None = Field(
        None, description="The folder for the run. Default: a new one under runs/."
    )
    server: str | None = Field(
        None, description="Submit to this `pasca serve` instead, with the token in PASCA_TOKEN."
    )
