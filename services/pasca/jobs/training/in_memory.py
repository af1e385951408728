"""A data set that a worker holds whole. Whatever is costly to compute goes through the store."""

import re
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.arrays import ALL, WHOLE, GraphReader, Visibility
from pasca.graph.blocks import Block
from pasca.jobs.context import TaskContext
from pasca.jobs.datasets import store_prefix
from pasca.jobs.training.timing import Stopwatch
from pasca.jobs.training.workspace import Inference, Workspace
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import MAX_STEPS, Design, Post
from pasca.sgap.blend import AnyPipeline
from pasca.sgap.features import RawFeatures, features_on
from pasca.sgap.heads.base import VisibleGraph
from pasca.sgap.inputs.base import Input
from pasca.sgap.inputs.blocks import Ready
from pasca.sgap.inputs.reduced import as_trained
from pasca.sgap.memory import MemoryEngine, labels_on
from pasca.sgap.operators import SparseMatrix, as_tensor, build_operator
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.stages import input_of
from pasca.targets.target import Blocks

# From this many multiply-adds, a hop takes a good part of a second, and none is made in vain.
_LARGE_HOP = 5 * 10**8
_SPARE_OPERATORS = 4
_CSR_PARTS = ("data", "indices", "indptr")


class MemoryWorkspace(Workspace):
    @staticmethod
    def of(dataset: str, context: TaskContext) -> "MemoryWorkspace":
        """The worker keeps its latest data set at hand."""
        latest: MemoryWorkspace | None = context.memo.get("workspace")
        if latest is None or latest.prefix != store_prefix(dataset):
            context.memo.clear()
            latest = context.memo["workspace"] = MemoryWorkspace(dataset, context)
        latest.context = context
        return latest

    def __init__(self, dataset: str, context: TaskContext) -> None:
        # Nothing that it holds may keep it, or its memory would outlast the worker's use for it.
        self._unheld = this = weakref.proxy(self)

        def read(name: str, rows: slice | None) -> np.ndarray:
            key = store_prefix(dataset) + "graph/" + re.sub(r"\W+", ".", name).strip(".")
            whole = this.context.store.fetch(key, partial(this.context.read_array, dataset, name))
            return np.asarray(whole[rows or ALL])

        self.context = context
        super().__init__(dataset, GraphReader(read), context)
        self.scoring_bytes, graph = min(2**28, context.memory // 16), self.reader.outline
        room = context.memory - self.footprint.usual_trial(MAX_STEPS)
        if context.device != "cpu":
            room = min(room, context.gpu_budget() - self.footprint.usual_on_gpu(MAX_STEPS))
        self._holds_one_operator = room < _SPARE_OPERATORS * self.footprint.operator
        hop = graph.edges * max(graph.features, self.target.soft_width)
        self._is_large = self._holds_one_operator or hop > _LARGE_HOP
        self._operators: dict[tuple[OperatorName, Visibility], SparseMatrix] = {}
        self._entries: dict[OperatorName, int] = {}

    def entries(self, operator: OperatorName) -> int:
        if operator not in self._entries:
            if operator in ("triangle", "neighbours"):
                count = len(self._operator(WHOLE, operator).values)
            else:  # These need not be built to be counted.
                count = int(np.count_nonzero(self.reader.edges().data)) + self.reader.outline.nodes
            self._entries[operator] = count
        return self._entries[operator]

    def needed(self, design: Design, depth: int) -> int:
        return self.footprint.trial(design, depth)

    def needed_on_gpu(self, design: Design, depth: int) -> int:
        spare = 0 if self._holds_one_operator else _SPARE_OPERATORS * self.footprint.operator
        return self.footprint.on_gpu(design, depth) + spare

    def visible(self, design: Design, training: Visibility) -> VisibleGraph:
        nodes = self.train, ~training.hidden(self.split)
        rows, is_visible = (torch.from_numpy(each).to(self.device) for each in nodes)
        engine = self._engine(design, training, training)
        return VisibleGraph(engine, input_of(design), rows, is_visible)

    @contextmanager
    def inference(self, model: Pipeline, posts: Collection[Post]) -> Iterator[Inference | None]:
        if self.context.team.rank:
            yield None
        else:
            yield Inference(self._stopwatch.engine(model), *self._stopwatch.estimate(model, posts))

    @contextmanager
    def scored_outputs(self, model: AnyPipeline) -> Iterator[Blocks]:
        engine = self._stopwatch.engine(model)
        yield engine.blocks(engine.select(model.outputs(engine), self.scored))

    def time_alone(self, models: Mapping[str, AnyPipeline]) -> dict[str, float]:
        time = self._stopwatch.by_stages if self._is_large else self._stopwatch.whole
        return time(models, self.context.check)

    def _input_rows(self, input: Input, design: Design, training: Visibility, depth: int) -> Tensor:
        def keys(input: Input) -> list[str]:
            return [f"{self.prefix}rows/{training.key}/{key}" for key in input.keys()]  # noqa: SIM118

        wanted, store = input, self.context.store
        # A kept source cannot be continued, so all that the job may need come from one pass. But
        # a short search of a large graph may never come back for more.
        is_first = self._is_large and store.get(keys(wanted)[:2][-1], slice(0)) is None
        made = wanted if is_first else wanted.deepened(depth)

        def compute() -> list[np.ndarray]:
            nodes = np.concatenate([self.train, self.val])
            sources = self._source_rows(made, self._engine(design, training, WHOLE), nodes)
            if training != WHOLE:
                seen = self._source_rows(made, self._engine(design, training, training), self.train)
                for rows, apart in zip(sources, seen, strict=True):
                    rows[: len(apart)] = apart
            return sources

        return self._assembled(wanted, store.fetch_together(keys(made), compute, len(keys(wanted))))

    def _source_rows(
        self, input: Input, engine: MemoryEngine, nodes: np.ndarray
    ) -> list[np.ndarray]:
        width, rows = input.source_width(self.footprint.shape), torch.from_numpy(nodes)
        kept = [torch.empty(len(nodes), width) for _ in input.keys()]  # noqa: SIM118
        for columns, sources in input.sources(engine):
            for place, source in zip(kept, sources, strict=True):
                place[:, columns] = source.index_select(0, rows.to(self.device))
        return [place.numpy() for place in kept]

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(
            self._features(WHOLE),
            partial(MemoryWorkspace._operator, self._unheld, WHOLE),
            cache(partial(MemoryWorkspace._block, self._unheld, WHOLE)),
            self.reader.outline.blocks,
            cache(partial(labels_on, self.target, self._labels, self.split, self.device)),
        )

    def _engine(self, design: Design, training: Visibility, seen: Visibility) -> MemoryEngine:
        is_whole = self.reader.features_spec(seen).visibility == WHOLE
        raw = self._stopwatch.raw if is_whole else self._features(seen)
        statistics = self.statistics(design.settings.feature_scaling, training)
        read = self._stopwatch.block if seen == WHOLE else partial(self._block, seen)
        parts = as_trained(input_of(design), design.settings).parts
        ready = {part.block: read(part.block) for part in parts if isinstance(part, Ready)}
        known = self._stopwatch.known() if design.architecture.reads_labels else None
        operators = partial(self._operator, seen)
        return MemoryEngine(raw, operators, statistics, ready=ready, known=known)

    def _block(self, visibility: Visibility, block: Block) -> Tensor:
        return as_tensor(self.reader.block(block, ALL, visibility), self.device)

    def _features(self, visibility: Visibility) -> RawFeatures:
        return features_on(self.reader.features(ALL, visibility), self.device)

    def _operator(self, visibility: Visibility, name: OperatorName) -> SparseMatrix:
        def build() -> list[np.ndarray]:
            operator = build_operator(name, self.reader.edges(ALL, visibility))
            return [getattr(operator, part) for part in _CSR_PARTS]

        if (name, visibility) not in self._operators:
            if self._holds_one_operator:
                self._operators.clear()
            keys = [f"{self.prefix}operator/{visibility.key}/{name}.{part}" for part in _CSR_PARTS]
            parts, nodes = self.context.store.fetch_together(keys, build), self.reader.outline.nodes
            matrix = sp.csr_array(tuple(parts), shape=(nodes, nodes))
            self._operators[name, visibility] = SparseMatrix.from_scipy(matrix, self.device)
        return self._operators[name, visibility]
