"""Where a job runs. None of this is part of the job's spec."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict


def _as_text(store: object) -> object:
    return str(store) if isinstance(store, Path) else store


class Placement(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix="PASCA_", env_ignore_empty=True
    )

    out: Path | None = Field(
        None, description="The folder for the run. Default: a new one under runs/."
    )
    workers: int | None = Field(
        None, ge=1, le=256, description="Worker processes. Default: one for each core, up to 8."
    )
    store: Annotated[str | None, BeforeValidator(_as_text)] = Field(
        None,
        repr=False,
        description="The message store: a redis:// URL or a folder. Default: files in the run.",
    )
    cache_limit: ByteSize = Field(
        ByteSize(8 * 10**9), description="The message store's budget, such as 500MB. Default: 8GB."
    )
