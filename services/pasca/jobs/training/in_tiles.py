"""A data set that is too large for a worker, which then holds only tiles of it."""

import hashlib
import math
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.arrays import ORDER, WHOLE, GraphReader, Visibility
from pasca.graph.blocks import Block
from pasca.graph.locality import inverse
from pasca.jobs.context import TaskContext
from pasca.jobs.tile_budget import tile_budget
from pasca.jobs.training.tasks import Tiling
from pasca.jobs.training.timing import Stopwatch
from pasca.jobs.training.workspace import Inference, Workspace
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import MAX_STEPS, Design, Post
from pasca.sgap.blend import AnyPipeline
from pasca.sgap.features import features_on
from pasca.sgap.footprint import Footprint
from pasca.sgap.inputs.base import Input
from pasca.sgap.memory import labels_on
from pasca.sgap.operators import SparseMatrix, as_tensor
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.records import Traffic
from pasca.sgap.stages import input_of
from pasca.targets.target import Blocks
from pasca.tiles.engine import TileEngine
from pasca.tiles.graph import TiledGraph
from pasca.tiles.layout import least_memory
from pasca.tiles.matrices import TiledMatrix
from pasca.tiles.scheduler import BYTES_PER_NUMBER, Tiles
from pasca.tiles.scratch import scratch_vector

# A larger sample would only take longer to time.
_MOST_SAMPLED_NODES = 2**17
# Runs from all over the graph, since a node's number may say something of its degree.
_SAMPLED_RUNS = 8


class TileWorkspace(Workspace):
    """It lasts for one task, so that an idle worker holds nothing of the graph."""

    def __init__(self, dataset: str, tiling: Tiling, context: TaskContext) -> None:
        context.memo.clear()
        reader = GraphReader(partial(context.read_array, dataset), is_local=True)
        super().__init__(dataset, reader, context)
        graph, order = reader.outline, reader.fact(ORDER)
        # Examples keep the stored order, so a training draws the batches that it would in memory.
        self._rising = self.train, self.val
        turns = [order[nodes].argsort() for nodes in self._rising]
        self.train, self.val = self.train[turns[0]], self.val[turns[1]]
        self._places = inverse(turns[0]), len(self.train) + inverse(turns[1])
        # A smaller worker that joins later cuts its own tiles.
        memory = min(max(tiling.memory, least_memory(graph.nodes)), context.memory)
        memory = tile_budget(memory, graph.nodes, context)
        widths = (size.width for size in graph.blocks.values())
        widest = max(graph.features, self.target.soft_width, *widths)
        self.tiles = Tiles(
            context.store,
            self.prefix,
            reader,
            memory,
            widest,
            tiling.workers,
            context.check,
            self.device,
        )
        layout, self._graph = self.tiles.layout, cache(partial(TiledGraph, self.tiles))
        self.scoring_bytes, self._beside_tiles = layout.batch_bytes // 2, memory - layout.tile_bytes
        unlabelled = Footprint(graph.model_copy(update={"train_rows": 0, "val_rows": 0}))
        share = layout.tile_bytes / (unlabelled.usual_trial(MAX_STEPS) + 2 * unlabelled.operator)
        self._sampled_nodes = max(1, min(int(min(share, 1) * graph.nodes), _MOST_SAMPLED_NODES))

    @property
    def traffic(self) -> Traffic:
        return self.tiles.traffic + Traffic(served=self.reader.served)

    def entries(self, operator: OperatorName) -> int:
        return self._graph(WHOLE).entries(operator)

    def needed(self, design: Design, depth: int) -> int:
        """Training, and the timing of the sample, each take the place of the tiles."""
        timing = self.footprint.inference(design) * self._sampled_nodes // self.reader.outline.nodes
        return self._beside_tiles + max(self.footprint.training(design), timing)

    def in_stored_order(self, places: np.ndarray) -> np.ndarray:
        return np.asarray(places[self.reader.fact(ORDER)[self.scored[places]].argsort()])

    def propagate(self, design: Design, training: Visibility) -> None:
        for part in self.training_input(design, training).parts:
            if part.width(self.footprint.shape):
                with self._sources(part, design, training):
                    pass

    @contextmanager
    def inference(self, model: Pipeline, posts: Collection[Post]) -> Iterator[Inference]:
        team, weights = self.context.team, model.weights()
        if team.size > 1:
            # With equal weights, the whole team asks for the same tiles, and so shares their work.
            parcel = team.share("weights", partial(dict, weights=weights))
            weights = parcel.call("get", "weights").result()
        latencies = self._sample().estimate(model, posts)[1]
        model = self.trained(model.design, weights)
        content = hashlib.sha256(f"{model.design!r} {posts}".encode() + weights)
        scope = f"trial.{content.hexdigest()[:16]}"
        engine = TileEngine(self._graph(WHOLE), model.statistics, scope)
        yield Inference(engine, model.soft(engine), latencies)
        if not team.rank:  # Its result is the one that counts.
            self.tiles.discard(scope)

    @contextmanager
    def scored_outputs(self, model: AnyPipeline) -> Iterator[Blocks]:
        scope = f"scoring.{secrets.token_hex(8)}"  # No other worker helps with it.
        engine = TileEngine(self._graph(WHOLE), model.statistics, scope)
        with engine.held([rows := engine.select(model.outputs(engine), self.scored)]):
            yield engine.blocks(rows)
        self.tiles.discard(scope)

    def time_alone(self, models: Mapping[str, AnyPipeline]) -> dict[str, float]:
        return self._sample().whole(models, self.context.check)

    def _feature_batches(self, training: Visibility) -> Iterable[slice]:
        return self._graph(training).feature_batches()

    def _empty_rows(self, input: Input, design: Design) -> Tensor:
        """In memory if they fit, and otherwise in a mapped file that ends with them."""
        shape = len(self.train) + len(self.val), input.row_width(self.footprint.shape)
        size = self.footprint.examples(design) * min(2, len(input_of(design).parts))
        if size + self.footprint.training(design) <= self.tiles.layout.tile_bytes:
            return torch.from_numpy(np.empty(shape, np.float32))
        return torch.from_numpy(scratch_vector(math.prod(shape), "training rows").reshape(shape))

    def _input_rows(self, input: Input, design: Design, training: Visibility, depth: int) -> Tensor:
        layout = self.tiles.layout
        with self._sources(input, design, training) as parts:
            rows = self._empty_rows(input, design).numpy()
            for sources, chosen, places in zip(parts, self._rising, self._places, strict=True):
                row_bytes = BYTES_PER_NUMBER * sum(source.width for source in sources)
                for batch in layout.batches(row_bytes, slice(0, len(chosen))):
                    self.context.check()
                    nodes = slice(int(chosen[batch.start]), int(chosen[batch.stop - 1]) + 1)
                    read = [each.read(nodes) for each in sources]
                    rows[places[batch]] = self._assembled(input, read).numpy()
        return torch.from_numpy(rows)

    @contextmanager
    def _sources(
        self, input: Input, design: Design, training: Visibility
    ) -> Iterator[list[list[TiledMatrix]]]:
        """The training rows of each of the input's sources, and then the validation rows."""
        statistics = self.statistics(design.settings.feature_scaling, training)

        def kept(part: str, nodes: np.ndarray, seen: Visibility) -> list[TiledMatrix]:
            scope = f"rows.{training.key}.{seen.key}/{input.keys()[-1]}"
            ((_, sources),) = input.sources(TileEngine(self._graph(seen), statistics, scope))
            return [self.tiles.selected(each, f"{each.key}/{part}", nodes) for each in sources]

        train, val = kept("train", self._rising[0], training), kept("val", self._rising[1], WHOLE)
        # Rows are taken from a hop while it is at hand.
        in_turns = [matrix for pair in zip(train, val, strict=True) for matrix in pair]
        with self.tiles.completed(in_turns if training == WHOLE else train + val):
            self.tiles.release()
            yield [train, val]

    def _sample(self) -> Stopwatch:
        """Some nodes with their features and all their edges, whose far ends are folded onto them.

        It is the same for every design, so that their timings compare.
        """
        self.tiles.release()
        graph, whole = self._graph(WHOLE), self.reader.outline.nodes
        count = min(_SAMPLED_RUNS, self._sampled_nodes)
        length = self._sampled_nodes // count
        starts = np.linspace(0, whole - length, count, dtype=int).tolist()
        runs, nodes = [slice(start, start + length) for start in starts], count * length

        @cache
        def operator(name: OperatorName) -> SparseMatrix:
            wide = sp.vstack([graph.operator_rows(name, run) for run in runs], "csr")
            folded = sp.csr_array((wide.data, wide.indices % nodes, wide.indptr), (nodes, nodes))
            return SparseMatrix.from_scipy(folded, self.device)

        blocks = [graph.feature_rows(run) for run in runs]
        stacked = sp.vstack(blocks, "csr") if sp.issparse(blocks[0]) else np.concatenate(blocks)

        @cache
        def block(block: Block) -> Tensor:
            rows = np.concatenate([self.reader.block(block, run) for run in runs])
            return as_tensor(rows, self.device)

        raw, sizes = features_on(stacked, self.device), self.reader.outline.blocks
        labels, split = (
            np.concatenate([x[run] for run in runs]) for x in (self._labels, self.split)
        )
        known = cache(partial(labels_on, self.target, labels, split, self.device))
        return Stopwatch(raw, operator, block, sizes, known, scale=whole / nodes)
