"""The sizes past which a graph is refused, or a column is cut short."""

from pathlib import Path

import psutil
from pydantic import ByteSize

from pasca.errors import InputError

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 1_000
MAX_TOKENS = 20_000
MAX_CLASSES = 1_000
# The adjacency holds each edge twice, under int32 offsets.
MAX_EDGES = 2**30 - 1
MAX_LINE_BYTES = 8 * 2**20

# Peak bytes while importing.
BYTES_PER_EDGE = 56
BYTES_PER_CELL = 24

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit."""
    available = int(psutil.virtual_memory().available)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
    return min(available, int(limit)) if limit.isdigit() else available


def require_memory(needed: float, what: str) -> None:
    """Refuse work that cannot fit, before it starts. Small amounts are not worth a look."""
    if needed > 2**20 and needed > (available := available_memory()):
        raise InputError(
            f"Importing {what} needs about {shown_bytes(needed)} of memory, and "
            f"{shown_bytes(available)} is available: use fewer rows or columns, or a larger "
            "machine."
        )


def shown_bytes(count: float) -> str:
    return ByteSize(int(count)).human_readable(decimal=True, separator=" ")
