"""Mapping .npy files, from any thread."""

import threading
from pathlib import Path

import numpy as np

# NumPy reads a header with `ast`. In Python 3.11.7, two threads that parse at once can fail with
# "AST constructor recursion depth mismatch".
_PARSING = threading.Lock()


def map_npy(path: Path) -> np.ndarray:
    """Writes to the array stay in memory. Raises ValueError for objects, or a file cut short."""
    with _PARSING:
        return np.asarray(np.lib.format.open_memmap(path, mode="c"))
