"""Arrays of a graph that are worked out when a worker first asks for them."""

import re
import threading
from weakref import WeakKeyDictionary

import numpy as np

from pasca.graph.graph import TEST, VAL, Graph

_triangles: WeakKeyDictionary[Graph, dict[str, np.ndarray]] = WeakKeyDictionary()
_counting = threading.Lock()


class GraphArrays(dict[str, np.ndarray]):
    """Adds `features:A:B`, a run of columns, and the edges' `triangles` or `triangles.training`."""

    def __init__(self, graph: Graph, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self._graph = graph

    def __missing__(self, name: str) -> np.ndarray:
        if columns := re.fullmatch(r"(\w*features):(\d+):(\d+)", name):
            return self[columns[1]][:, int(columns[2]) : int(columns[3])]
        if name not in ("triangles", "triangles.training"):
            raise KeyError(name)
        from pasca.sgap.operators import edge_triangles, without_nodes

        with _counting:
            counts = _triangles.setdefault(self._graph, {})
            if name not in counts:
                adjacency = self._graph.adjacency
                if name == "triangles.training":
                    adjacency = without_nodes(adjacency, np.isin(self._graph.split, (VAL, TEST)))
                counts[name] = edge_triangles(adjacency)
            return counts[name]
