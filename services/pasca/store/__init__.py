"""The message store: a cache of arrays, with a byte budget, that many processes share."""

import re
from pathlib import Path

from pasca.errors import InputError
from pasca.store.base import MessageStore
from pasca.store.files import FileStore

__all__ = ["MessageStore", "open_store"]

# A mistyped "redis:/…" or a bare "host:6379" must not become a folder, named after a password.
_MEANT_AS_URL = re.compile(r"://|:\d+(/\d+)?$|^\s*rediss?(\+cluster)?:", re.IGNORECASE)


def open_store(location: str, limit_bytes: int) -> MessageStore:
    """Open the store at a Redis URL or in a folder, and bring it within `limit_bytes`."""
    if limit_bytes < 0:
        raise InputError(f"The cache limit must be 0 bytes or more, not {limit_bytes}.")
    if not location:
        raise InputError("The store must be a folder or a Redis URL, not empty.")
    if _MEANT_AS_URL.search(location):
        from pasca.store.redis_store import RedisStore  # redis is slow to import

        return RedisStore(location, limit_bytes)
    return FileStore(Path(location).expanduser(), limit_bytes)
