"""Where a job runs. None of this is part of the job's spec."""

from pathlib import Path
from typing import Any

from pydantic import Field

from pasca.errors import InputError
from pasca.server.settings import PoolOptions
from pasca.validation import checked


class Placement(PoolOptions):
    out: Path | None = Field(
        None, description="The folder for the run. Default: a new one under runs/."
    )
    server: str | None = Field(
        None, description="Submit to this `pasca serve` instead, with the token in PASCA_TOKEN."
    )


def take_placement(options: dict[str, Any]) -> Placement:
    """Remove the placement's fields from the options of a Python function, and check them."""
    if "server" in options:
        raise InputError("This function runs on this machine: to use a server, use pasca.Client.")
    where = {name: options.pop(name) for name in Placement.model_fields if name in options}
    return checked(Placement, where)
