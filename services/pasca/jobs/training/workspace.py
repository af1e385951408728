"""A data set as a worker holds it. Whatever is costly to compute goes through the store."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.graph import TEST, TRAIN, VAL
from pasca.jobs.context import TaskContext
from pasca.jobs.datasets import csr_arrays, csr_names, read_csr, store_prefix
from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import MAX_STEPS, Design, FeatureScaling, GraphAggregator
from pasca.sgap.consistency import VisibleGraph
from pasca.sgap.cost import Shape
from pasca.sgap.features import ScaledFeatures, column_statistics, features_on
from pasca.sgap.footprint import Footprint
from pasca.sgap.messages import combine_powers, power_rows
from pasca.sgap.operators import SparseMatrix, build_operator, without_nodes
from pasca.sgap.training import Examples

# From this many multiply-adds, a hop takes a good part of a second, and none is made in vain.
_LARGE_HOP = 5 * 10**8


class Labelled:
    """The labelled nodes of each part of the split."""

    def __init__(self, labels: np.ndarray, split: np.ndarray) -> None:
        self.labels = labels
        self.train, self.val = (np.flatnonzero((split == p) & (labels >= 0)) for p in (TRAIN, VAL))
        self.scored = np.flatnonzero(np.isin(split, (VAL, TEST)) & (labels >= 0))
        self.scored_is_val = split[self.scored] == VAL

    def examples(self, messages: Tensor) -> tuple[Examples, Examples]:
        """messages: the training rows, and then the validation rows."""
        train, val = (
            Examples(part, torch.from_numpy(self.labels[rows]).long().to(part.device))
            for part, rows in zip(
                messages.tensor_split([len(self.train)]), (self.train, self.val), strict=True
            )
        )
        return train, val


class Workspace:
    # Inference is timed on the graph itself.
    scale = 1.0

    @staticmethod
    def of(dataset: str, context: TaskContext) -> "Workspace":
        """The worker keeps its latest data set at hand."""
        latest: Workspace | None = context.memo.get("workspace")
        if latest is None or latest.dataset != dataset:
            context.memo.clear()
            latest = context.memo["workspace"] = Workspace(dataset, context)
        latest._context = context
        return latest

    def __init__(self, dataset: str, context: TaskContext) -> None:
        self.dataset, self._context, self._prefix = dataset, context, store_prefix(dataset)
        self.device = torch.device(context.device)
        self._nodes, self.width, self.classes, self._is_sparse, *apart = self._array(
            "sizes"
        ).tolist()
        # Features that are derived from edges differ on the training graph.
        self._training_features = "training_features" if any(apart) else "features"
        self._split = self._array("split")
        self.labelled = Labelled(self._array("labels"), self._split)
        stored = int(self._array("features.indptr")[-1]) if self._is_sparse else None
        edges = int(self._array("adjacency.indptr")[-1])
        rows = len(self.labelled.train), len(self.labelled.val)
        self.footprint = Footprint(self._nodes, self.width, self.classes, stored, edges, *rows)
        needed = self.footprint.usual_trial(MAX_STEPS) + 4 * self.footprint.operator
        self._holds_one_operator = needed > context.memory
        self.is_large = (
            self._holds_one_operator or edges * max(self.width, self.classes) > _LARGE_HOP
        )
        self._operators: dict[tuple[OperatorName, bool], SparseMatrix] = {}
        self._entries: dict[OperatorName, int] = {}
        self._statistics: dict[bool, Tensor] = {}
        self.stage_timings: dict[object, float] = {}

    @cached_property
    def features(self) -> Tensor | SparseMatrix:
        return features_on(self._stored_features("features"), self.device)

    def operator(self, name: OperatorName, training_graph: bool = False) -> SparseMatrix:
        """`training_graph` is the graph without the validation and test nodes' edges."""

        def build() -> list[np.ndarray]:
            adjacency = read_csr("adjacency", self._array, shape)
            if training_graph:
                adjacency = without_nodes(adjacency, self._held_out)
            return list(csr_arrays(stem, build_operator(name, adjacency)).values())

        if (name, training_graph) not in self._operators:
            if self._holds_one_operator:
                self._operators.clear()
            stem = f"operator/{'training' if training_graph else 'whole'}/{name}"
            shape = (self._nodes, self._nodes)
            parts = dict(zip(csr_names(stem), self._shared(csr_names(stem), build), strict=True))
            matrix = read_csr(stem, parts.__getitem__, shape)
            self._operators[name, training_graph] = SparseMatrix.from_scipy(matrix, self.device)
        return self._operators[name, training_graph]

    def shape(self, aggregators: Iterable[GraphAggregator]) -> Shape:
        names = sorted({HOPS[aggregator].operator for aggregator in aggregators})
        for name in names:
            if name in self._entries:
                continue
            if name == "triangle":
                self._entries[name] = len(self.operator(name).values)
            else:
                self._entries[name] = np.count_nonzero(self._array("adjacency.data")) + self._nodes
        entries = {name: int(self._entries[name]) for name in names}
        return Shape(self._nodes, self.width, self.classes, self.footprint.stored_features, entries)

    def statistics(self, inductive: bool) -> Tensor:
        if inductive not in self._statistics:
            rows = np.flatnonzero(~self._held_out) if inductive else np.arange(self._nodes)
            features = self._stored_features(self._training_features if inductive else "features")
            statistics = torch.from_numpy(column_statistics(features, rows))
            self._statistics[inductive] = statistics.to(self.device)
        return self._statistics[inductive]

    def examples(self, design: Design, inductive: bool, depth: int) -> tuple[Examples, Examples]:
        """The training and the validation examples, on the CPU."""
        architecture, scaling = design.architecture, design.settings.feature_scaling
        steps, name = architecture.pre_steps, HOPS[architecture.pre_aggregator].operator
        stem = f"rows/{'inductive' if inductive else 'whole'}/{scaling}"
        depth = max(depth, steps) if steps else 0
        first_hop = f"{self._prefix}{stem}/{name}/1"
        if self.is_large and self._context.store.get(first_hop, slice(0)) is None:
            depth = steps  # A short search may never come back for more.
        names = [f"{stem}/raw", *(f"{stem}/{name}/{hop}" for hop in range(1, depth + 1))]
        powers = self._shared(
            names, lambda: self._powers(scaling, name, inductive, depth), steps + 1
        )
        messages = combine_powers(architecture, [torch.from_numpy(power) for power in powers])
        return self.labelled.examples(messages)

    def visible(self, scaling: FeatureScaling, inductive: bool) -> VisibleGraph:
        is_visible = ~self._held_out if inductive else np.ones(self._nodes, np.bool_)
        return VisibleGraph(
            self._scaled(scaling, inductive, training_graph=inductive),
            partial(self.operator, training_graph=inductive),
            torch.from_numpy(self.labelled.train).to(self.device),
            torch.from_numpy(is_visible).to(self.device),
        )

    def _scaled(
        self, scaling: FeatureScaling, inductive: bool, training_graph: bool
    ) -> ScaledFeatures:
        features = self.features
        if training_graph and self._training_features != "features":
            features = features_on(self._stored_features(self._training_features), self.device)
        unused = torch.empty(0, device=self.device)
        statistics = self.statistics(inductive) if scaling == "standard" else unused
        return ScaledFeatures(features, scaling, statistics)

    def _powers(
        self, scaling: FeatureScaling, name: OperatorName, inductive: bool, depth: int
    ) -> list[np.ndarray]:
        def propagated(rows: np.ndarray, training_graph: bool) -> list[Tensor]:
            scaled = self._scaled(scaling, inductive, training_graph)
            operator = self.operator(name, training_graph) if depth else None
            return power_rows(scaled, operator, depth, torch.from_numpy(rows))

        train = self.labelled.train
        powers = propagated(np.concatenate([train, self.labelled.val]), training_graph=False)
        if inductive:
            for power, apart in zip(powers, propagated(train, training_graph=True), strict=True):
                power[: len(train)] = apart
        return [power.numpy() for power in powers]

    @cached_property
    def _held_out(self) -> np.ndarray:
        return np.isin(self._split, (VAL, TEST))

    def _stored_features(self, name: str) -> np.ndarray | sp.csr_array:
        if self._is_sparse:
            return read_csr(name, self._array, (self._nodes, self.width))
        return self._array(name)

    def _array(self, name: str) -> np.ndarray:
        key = f"{self._prefix}graph/{name}"
        return self._context.store.fetch(key, lambda: self._context.read_array(self.dataset, name))

    def _shared(
        self,
        names: Sequence[str],
        compute: Callable[[], list[np.ndarray]],
        count: int | None = None,
    ) -> list[np.ndarray]:
        keys = [f"{self._prefix}{name}" for name in names]
        return self._context.store.fetch_together(keys, compute, count)
