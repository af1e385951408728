"""The arrays of a snapshot, each written to a file of its own as it is made."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Arrays:
    """`written` has them by name, mapped from their files."""

    folder: Path
    written: dict[str, np.ndarray] = field(default_factory=dict)
    prefix: str = ""

    def under(self, prefix: str) -> Self:
        """It writes to the same snapshot, with this before each name."""
        return replace(self, prefix=prefix)

    def put(self, name: str, array: np.ndarray | sp.csr_array) -> None:
        if isinstance(array, np.ndarray):
            np.save(path := self.folder / f"{self.prefix}{name}.npy", np.ascontiguousarray(array))
            self.written[self.prefix + name] = np.asarray(np.load(path, "r"))
            return
        parts = {"indptr": array.indptr, "indices": array.indices, "values": array.data}
        for part, values in (parts | {"shape": np.array(array.shape)}).items():
            self.put(f"{name}.{part}", values)

    def empty(self, name: str, *shape: int) -> np.ndarray:
        """A float32 array to fill. Its room is taken first: a map would crash on a full disk."""
        path = self.folder / f"{self.prefix}{name}.npy"
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            left = 4 * int(np.prod(shape))
            while left:
                left -= file.write(bytes(min(left, 2**24)))
        self.written[self.prefix + name] = np.asarray(np.load(path, "r+"))
        return self.written[self.prefix + name]
