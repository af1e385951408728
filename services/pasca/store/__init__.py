"""The message store: a cache of arrays, with a byte budget, that many processes share."""

from pathlib import Path

from pasca.errors import InputError
from pasca.store.base import MessageStore
from pasca.store.files import FileStore

__all__ = ["MessageStore", "open_store"]


def open_store(location: str, limit_bytes: int) -> MessageStore:
    """Open the store at a Redis URL or in a folder, and bring it within `limit_bytes`."""
    if limit_bytes < 0:
        raise InputError(f"The cache limit must be 0 bytes or more, not {limit_bytes}.")
    if not location or "://" in location:
        raise InputError("The store must be a folder.")
    return FileStore(Path(location).expanduser(), limit_bytes)
