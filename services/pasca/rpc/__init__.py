"""Stubs generated from proto/, and what both ends of the contract agree on."""

from importlib.metadata import version
from typing import Literal

CHUNK_BYTES = 2**20
# A report is one message, and the learning curve of a long training can be large.
MAX_MESSAGE_BYTES = 64 * 2**20
KEEPALIVE_MS = 10_000

RELEASE = version("pasca")
RELEASE_HEADER = "pasca-version"

Cause = Literal["crashed", "memory", "preempted"]


def authorization(token: str) -> tuple[str, str]:
    return "authorization", f"Bearer {token}"
