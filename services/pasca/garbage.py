"""The garbage collector of a process that pasca owns."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    """At Python's usual pace, collecting takes a fifth of the time of importing torch."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
