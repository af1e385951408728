"""A graph as named arrays, the form in which it travels to workers."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from pasca.graph.graph import Graph

_CSR_PARTS = ("data", "indices", "indptr")


def graph_arrays(graph: Graph) -> dict[str, np.ndarray]:
    is_sparse = sp.issparse(graph.features)
    arrays = {
        "sizes": np.array([*graph.features.shape, graph.trained_classes, is_sparse]),
        "labels": graph.labels,
        "split": graph.split,
    }
    features = csr_arrays("features", graph.features) if is_sparse else {"features": graph.features}
    return arrays | features | csr_arrays("adjacency", graph.adjacency)


def csr_arrays(name: str, matrix: sp.csr_array) -> dict[str, np.ndarray]:
    return {f"{name}.{part}": getattr(matrix, part) for part in _CSR_PARTS}


def csr_names(name: str) -> list[str]:
    return [f"{name}.{part}" for part in _CSR_PARTS]


def read_csr(name: str, read: Callable[[str], np.ndarray], shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array(tuple(map(read, csr_names(name))), shape=shape)
