"""A data set as a training task has it, whether in memory or in tiles."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.arrays import ALL, WHOLE, ArraySpec, GraphReader, Visibility
from pasca.graph.graph import TEST, TRAIN, VAL
from pasca.jobs.context import TaskContext
from pasca.jobs.datasets import store_prefix
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import Design, FeatureScaling, Post
from pasca.sgap.blend import AnyPipeline
from pasca.sgap.components import balanced, directions
from pasca.sgap.engine import Engine
from pasca.sgap.features import column_statistics, unit_statistics
from pasca.sgap.footprint import Footprint
from pasca.sgap.heads.base import Examples, SparseRows, VisibleGraph
from pasca.sgap.inputs.base import Input
from pasca.sgap.inputs.reduced import as_trained
from pasca.sgap.memory import Tensors
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.records import Traffic
from pasca.sgap.stages import input_of
from pasca.sgap.wide_features import WITH_MANY_TOKENS
from pasca.targets.target import Blocks, Judge, Scorer
from pasca_kernels.product import empty_rows


class Inference(NamedTuple):
    """A model's soft predictions, on their engine, and its milliseconds with each smoothing."""

    engine: Engine[Any]
    soft: Any
    latencies: Mapping[Post, float]


class Workspace(ABC):
    """`training` is what a training may see. Validation and inference see the whole graph."""

    # What scoring may hold of the predictions at once.
    scoring_bytes: int

    def __init__(self, dataset: str, reader: GraphReader, context: TaskContext) -> None:
        self.prefix = store_prefix(dataset)
        self.reader, self.context, self.device = reader, context, torch.device(context.device)
        self.footprint, self.target = Footprint(reader.outline), reader.outline.target
        self._labels = reader.array(ArraySpec(name="labels"))
        self.split, known = reader.array(ArraySpec(name="split")), self.target.known(self._labels)
        self.train, self.val = (np.flatnonzero((self.split == p) & known) for p in (TRAIN, VAL))
        self.scored = np.flatnonzero(np.isin(self.split, (VAL, TEST)) & known)
        self._statistics: dict[Visibility, Tensor] = {}

    @property
    def traffic(self) -> Traffic | None:
        return None

    @abstractmethod
    def entries(self, operator: OperatorName) -> int: ...

    @abstractmethod
    def needed(self, design: Design, depth: int) -> int:
        """The bytes that a trial holds at its peak."""

    def needed_on_gpu(self, design: Design, depth: int) -> int:
        """The bytes that a trial cannot do without on a GPU. Its examples can stay on the host."""
        return self.footprint.training(design)

    def statistics(self, scaling: FeatureScaling, training: Visibility = WHOLE) -> Tensor:
        width = self.reader.outline.features
        if scaling != "standard":
            return unit_statistics(width, self.device)
        if training not in self._statistics:
            key = f"{self.prefix}statistics/{training.key}"
            moments = self.context.store.fetch(key, partial(self._moments, training))
            self._statistics[training] = torch.tensor(moments, device=self.device)
        return self._statistics[training]

    def untrained(self, design: Design, statistics: Tensor, seed: int = 0) -> Pipeline:
        return Pipeline.untrained(design, self.target, statistics, seed, self.reader.outline.blocks)

    def trained(self, design: Design, weights: bytes) -> Pipeline:
        model = self.untrained(design, unit_statistics(self.reader.outline.features, self.device))
        model.load(weights)
        return model

    def training_input(self, design: Design, training: Visibility) -> Input:
        """The design's input, with any components that it trains on."""
        settings, features = design.settings, self.reader.outline.features
        if not (count := min(settings.components, features)):
            return as_trained(input_of(design), settings)
        scaling, blocks = settings.feature_scaling, partial(self._seen_features, training)
        key, fetch = f"{self.prefix}components/{training.key}", self.context.store.fetch

        def compute() -> np.ndarray:
            # One set of directions serves every usual number of components.
            made = min(max(count, *WITH_MANY_TOKENS["components"]), features)
            found = fetch(f"{key}/{made}", partial(directions, blocks, features, made))
            return balanced(found[:, :count], blocks, scaling, self.statistics(scaling, training))

        basis = torch.tensor(fetch(f"{key}/{count}.{scaling}", compute), device=self.device)
        return as_trained(input_of(design), settings, basis)

    def sparse_examples(
        self, design: Design, training: Visibility
    ) -> tuple[Examples, Examples, SparseRows]:
        """For a design that reads only a node's own sparse features."""
        seen = self.reader.features(ALL, training)[self.train], self.reader.features()[self.val]
        statistics = self.statistics(design.settings.feature_scaling, training)
        rows = SparseRows(sp.vstack(seen, "csr"), statistics)
        return *self._labelled(torch.arange(rows.features.shape[0])), rows

    def examples(
        self, design: Design, training: Visibility, depth: int
    ) -> tuple[Examples, Examples]:
        """The training and the validation examples, on the CPU."""
        input, shape = self.training_input(design, training), self.footprint.shape
        if len(input.parts) == 1:
            rows = self._input_rows(input, design, training, depth)
        else:
            rows = self._empty_rows(input, design)
            places = rows.split([part.row_width(shape) for part in input.parts], dim=1)
            for part, place in zip(input.parts, places, strict=True):
                if place.shape[1]:  # Linked rows need have no columns of their own.
                    place.copy_(self._input_rows(part, design, training, depth))
        hops = input.gated_hops
        return self._labelled(rows.unflatten(1, (hops, -1)) if hops else rows)

    def _labelled(self, rows: Tensor) -> tuple[Examples, Examples]:
        parts = rows.tensor_split([len(self.train)])
        train, val = (
            Examples(inputs, torch.from_numpy(self.target.encoded(self._labels[nodes])))
            for inputs, nodes in zip(parts, (self.train, self.val), strict=True)
        )
        return train, val

    def judge(self, scorer: Scorer) -> Judge:
        """Of the `scored` nodes."""
        labels = self.target.encoded(self._labels[self.scored])
        return Judge(scorer, labels, self.split[self.scored] == VAL, self.scoring_bytes)

    def perfect_outputs(self, nodes: np.ndarray) -> np.ndarray:
        return self.target.as_outputs(self._labels[nodes])

    def in_stored_order(self, places: np.ndarray) -> np.ndarray:
        """These rising places among the `scored` nodes, in the order that the graph stores them."""
        return places

    def propagate(self, design: Design, training: Visibility) -> None:  # noqa: B027
        """Help to compute the sources of another worker's training, if they can be shared out."""

    def visible(self, design: Design, training: Visibility) -> VisibleGraph | None:
        """The whole graph, for a training that passes over it. None where no worker can."""
        return None

    @abstractmethod
    def inference(
        self, model: Pipeline, posts: Collection[Post]
    ) -> AbstractContextManager[Inference | None]:
        """Every rank of a team calls this. A rank that cannot help gets None."""

    @abstractmethod
    def scored_outputs(self, model: AnyPipeline) -> AbstractContextManager[Blocks]:
        """The outputs of the `scored` nodes."""

    @abstractmethod
    def time_alone(self, models: Mapping[str, AnyPipeline]) -> dict[str, float]: ...

    @abstractmethod
    def _input_rows(self, input: Input, design: Design, training: Visibility, depth: int) -> Tensor:
        """One part of the design's input: the training rows, and then the validation rows."""

    def _empty_rows(self, input: Input, design: Design) -> Tensor:
        rows = len(self.train) + len(self.val)
        return empty_rows(rows, input.row_width(self.footprint.shape), like=torch.empty(0))

    def _feature_batches(self, training: Visibility) -> Iterable[slice]:
        return [ALL]

    def _moments(self, training: Visibility) -> np.ndarray:
        return column_statistics(self._seen_features(training), self.reader.outline.features)

    def _seen_features(self, training: Visibility) -> Iterable[np.ndarray | sp.csr_array]:
        is_seen = ~training.hidden(self.split)
        return (
            self.reader.features(rows, training)[ALL if is_seen.all() else is_seen[rows]]
            for rows in self._feature_batches(training)
        )

    def _assembled(self, input: Input, sources: Sequence[np.ndarray]) -> Tensor:
        """Training rows, from the same rows of the input's sources."""
        parts = iter(input.assembled([torch.from_numpy(rows) for rows in sources], Tensors()))
        first, width = next(parts), input.row_width(self.footprint.shape)
        if first.shape[1] == width:
            return first
        rows = empty_rows(len(first), width, like=first)
        places = rows.split(first.shape[1], dim=1)
        for place, part in zip(places, chain([first], parts), strict=True):
            place.copy_(part)
        return rows
