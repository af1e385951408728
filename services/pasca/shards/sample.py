"""A small stand-in for a graph that no worker can hold, on which inference is timed."""

import numpy as np
import scipy.sparse as sp
import torch

from pasca.sgap.aggregators import OperatorName
from pasca.sgap.features import features_on
from pasca.sgap.operators import SparseMatrix
from pasca.shards.inputs import Inputs

# Runs from all over the graph, since a node's number may say something of its degree.
_RUNS = 8


class Sample:
    """Some nodes with their features and all their edges, whose far ends are folded onto them."""

    def __init__(self, inputs: Inputs, nodes: int, device: torch.device) -> None:
        self._inputs, self.device = inputs, device
        graph, runs = inputs.graph, min(_RUNS, nodes)
        self._nodes = nodes // runs * runs
        starts = np.linspace(0, graph.nodes - nodes // runs, runs, dtype=int).tolist()
        self._runs = [slice(start, start + nodes // runs) for start in starts]
        blocks = [graph.features(run) for run in self._runs]
        stacked = sp.vstack(blocks, "csr") if graph.is_sparse else np.concatenate(blocks)
        self.features = features_on(stacked, device)
        # How many times as long the whole graph takes.
        self.scale = graph.nodes / self._nodes
        self.stage_timings: dict[object, float] = {}
        self._operators: dict[OperatorName, SparseMatrix] = {}

    def operator(self, name: OperatorName) -> SparseMatrix:
        if name not in self._operators:
            rows = [self._inputs.operator_rows(name, False, run) for run in self._runs]
            wide = sp.vstack(rows, "csr")
            arrays = (wide.data, wide.indices % self._nodes, wide.indptr)
            folded = sp.csr_array(arrays, shape=(self._nodes, self._nodes))
            self._operators[name] = SparseMatrix.from_scipy(folded, self.device)
        return self._operators[name]
