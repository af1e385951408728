"""A data set as a worker holds it. Whatever is costly to compute goes through the store."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pasca.graph.graph import TEST, TRAIN, VAL
from pasca.jobs.context import TaskContext
from pasca.jobs.datasets import csr_arrays, csr_names, read_csr
from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import Design, FeatureScaling
from pasca.sgap.features import ScaledFeatures, column_statistics, features_on
from pasca.sgap.messages import combine_powers, power_rows
from pasca.sgap.operators import SparseMatrix, build_operator, without_nodes
from pasca.sgap.training import Examples
from pasca.store.arrays import aligned

# Part of every key: raise it when what a key stands for is computed differently.
_FORMAT = "v1"


class Workspace:
    @staticmethod
    def of(dataset: str, context: TaskContext) -> "Workspace":
        """The worker keeps its latest data set at hand."""
        latest: Workspace | None = context.memo.get("workspace")
        if latest is None or latest.dataset != dataset:
            latest = context.memo["workspace"] = Workspace(dataset, context)
        return latest

    def __init__(self, dataset: str, context: TaskContext) -> None:
        self.dataset, self._context = dataset, context
        self.device = torch.device(context.device)
        nodes, self.width, self.classes, is_sparse = self._array("sizes").tolist()
        self._adjacency = read_csr("adjacency", self._array, (nodes, nodes))
        self._features = (
            read_csr("features", self._array, (nodes, self.width))
            if is_sparse
            else self._array("features")
        )
        self.features = features_on(self._features, self.device)
        self.labels, self._split = self._array("labels"), self._array("split")
        self.rows = {
            part: np.flatnonzero((self._split == part) & (self.labels >= 0))
            for part in (TRAIN, VAL, TEST)
        }
        self._operators: dict[tuple[OperatorName, bool], SparseMatrix] = {}
        self._statistics: dict[bool, Tensor] = {}
        self.stage_timings: dict[object, float] = {}

    def operator(self, name: OperatorName, training_graph: bool = False) -> SparseMatrix:
        """`training_graph` is the graph without the validation and test nodes' edges."""

        def build() -> list[np.ndarray]:
            adjacency = self._adjacency
            if training_graph:
                adjacency = without_nodes(adjacency, self._held_out)
            return list(csr_arrays(stem, build_operator(name, adjacency)).values())

        if (name, training_graph) not in self._operators:
            stem = f"operator/{'training' if training_graph else 'whole'}/{name}"
            parts = dict(zip(csr_names(stem), self._shared(csr_names(stem), build), strict=True))
            matrix = read_csr(stem, parts.__getitem__, self._adjacency.shape)
            self._operators[name, training_graph] = SparseMatrix.from_scipy(matrix, self.device)
        return self._operators[name, training_graph]

    def statistics(self, scaling: FeatureScaling, inductive: bool) -> Tensor:
        if scaling != "standard":
            return torch.tensor([[0.0], [1.0]], device=self.device).repeat(1, self.width)
        if inductive not in self._statistics:
            rows = np.flatnonzero(~self._held_out) if inductive else np.arange(len(self.labels))
            statistics = column_statistics(self._features, rows)
            self._statistics[inductive] = torch.from_numpy(statistics).to(self.device)
        return self._statistics[inductive]

    def examples(self, design: Design, inductive: bool, depth: int) -> tuple[Examples, Examples]:
        """The training and the validation examples."""
        architecture, scaling = design.architecture, design.settings.feature_scaling
        steps, name = architecture.pre_steps, HOPS[architecture.pre_aggregator].operator
        depth = max(depth, steps) if steps else 0
        rows = np.concatenate([self.rows[TRAIN], self.rows[VAL]])
        train_rows = len(self.rows[TRAIN])

        def propagate() -> list[np.ndarray]:
            features = ScaledFeatures(self.features, scaling, self.statistics(scaling, inductive))
            wanted = torch.from_numpy(rows).to(self.device)
            powers = power_rows(features, self.operator(name) if depth else None, depth, wanted)
            if inductive and depth:
                apart = power_rows(features, self.operator(name, True), depth, wanted[:train_rows])
                for power, training_power in zip(powers, apart, strict=True):
                    power[:train_rows] = training_power
            return [power.numpy() for power in powers]

        stem = f"rows/{'inductive' if inductive else 'whole'}/{scaling}"
        names = [f"{stem}/raw", *(f"{stem}/{name}/{hop}" for hop in range(1, depth + 1))]
        powers = [torch.from_numpy(rows) for rows in self._shared(names, propagate, steps + 1)]
        messages = combine_powers(architecture, powers).to(self.device)
        labels = torch.from_numpy(self.labels[rows]).long().to(self.device)
        return (
            Examples(messages[:train_rows], labels[:train_rows]),
            Examples(messages[train_rows:], labels[train_rows:]),
        )

    @cached_property
    def _held_out(self) -> np.ndarray:
        return np.isin(self._split, (VAL, TEST))

    def _array(self, name: str) -> np.ndarray:
        key = f"{_FORMAT}/{self.dataset}/graph/{name}"
        return self._context.store.fetch(key, lambda: self._context.read_array(self.dataset, name))

    def _shared(
        self,
        names: Sequence[str],
        compute: Callable[[], list[np.ndarray]],
        count: int | None = None,
    ) -> list[np.ndarray]:
        """The first `count` of some arrays that are computed together, by one worker."""
        store = self._context.store
        keys = [f"{_FORMAT}/{self.dataset}/{name}" for name in names]

        def stored() -> list[np.ndarray] | None:
            arrays = [array for key in keys[:count] if (array := store.get(key)) is not None]
            return arrays if len(arrays) == len(keys[:count]) else None

        with store.pinned(keys[:count]):
            if arrays := stored():
                return arrays
            with store.exclusive(keys[-1]):
                if arrays := stored():
                    return arrays
                arrays = compute()
                for key, array in zip(keys, arrays, strict=True):
                    store.put(key, array)
        # Rounding depends on alignment, so a miss must be laid out like a hit.
        return [aligned(array) for array in arrays[:count]]
