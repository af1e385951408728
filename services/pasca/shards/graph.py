"""A graph that stays with the server, from which runs of rows are read."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pasca.shards.tiles import ALL


class GraphRows:
    """`read(name, rows)` gives some rows, or all, of one of the data set's arrays."""

    def __init__(self, read: Callable[[str, slice | None], np.ndarray]) -> None:
        self._read = read
        self._offsets: dict[str, np.ndarray] = {}
        self.served = 0
        sizes: list[int] = self.array("sizes").tolist()
        self.nodes, self.width, self.classes, self.is_sparse, *apart = sizes
        # Features that are derived from edges differ on the training graph.
        self.training_features = "training_features" if any(apart) else "features"

    @cached_property
    def indptr(self) -> np.ndarray:
        return self.offsets("adjacency")

    def array(self, name: str, rows: slice | None = None) -> np.ndarray:
        array = self._read(name, rows)
        self.served += array.nbytes
        return array

    def offsets(self, name: str) -> np.ndarray:
        if name not in self._offsets:
            self._offsets[name] = self.array(f"{name}.indptr")
        return self._offsets[name]

    def adjacency(self, rows: slice, values: str = "adjacency.data") -> sp.csr_array:
        """[rows, nodes]. `values` names an array with a number for each edge."""
        return self._csr_rows("adjacency", values, rows, self.nodes)

    def features(
        self, rows: slice, columns: slice = ALL, name: str = "features"
    ) -> np.ndarray | sp.csr_array:
        start, stop, _ = columns.indices(self.width)
        if self.is_sparse:
            block = self._csr_rows(name, f"{name}.data", rows, self.width)
            return block if stop - start == self.width else block[:, columns]
        return self.array(name if stop - start == self.width else f"{name}:{start}:{stop}", rows)

    def _csr_rows(self, name: str, values: str, rows: slice, width: int) -> sp.csr_array:
        indptr = self.offsets(name)[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        data = self.array(values, entries).astype(np.float32, copy=False)
        arrays = (data, self.array(f"{name}.indices", entries), indptr - indptr[0])
        return sp.csr_array(arrays, shape=(len(indptr) - 1, width))
