"""The latency of inference: estimated during a trial, and taken alone for the chosen few."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import scipy.sparse as sp
from torch import Tensor

from pasca.graph.blocks import Block, BlockSize
from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import Post
from pasca.sgap.blend import AnyPipeline
from pasca.sgap.engine import KnownLabels
from pasca.sgap.features import RawFeatures
from pasca.sgap.latency import fastest_ms
from pasca.sgap.memory import MemoryEngine
from pasca.sgap.operators import Operators, SparseMatrix
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.stages import head_of, input_of, operators_of, operators_used
from pasca_kernels.product import empty_rows

# Timing alone goes round the models several times, so that a slow spell cannot single one out.
_TIMING_ROUNDS = 5
# A slower model is spared further rounds once it has had this long, and at least two.
_ENOUGH_MS, _LONG_RUN_MS = 60, 1000


@dataclass(frozen=True)
class Stopwatch:
    """Times models on a graph in memory, which stands for one that takes `scale` times as long.

    Blocks were timed as they were made, over the whole graph. A model is charged for its own.
    """

    raw: RawFeatures
    operators: Operators
    block: Callable[[Block], Tensor]
    block_sizes: Mapping[Block, BlockSize]
    known: Callable[[], KnownLabels[Tensor]]
    scale: float = 1.0
    _stages: dict[object, float] = field(default_factory=dict)

    def engine(self, model: AnyPipeline) -> MemoryEngine:
        ready = {block: self.block(block) for block in _blocks_of(model)}
        reads_labels = any(each.design.architecture.reads_labels for each in model.members)
        known = self.known() if reads_labels else None
        return MemoryEngine(self.raw, self.operators, model.statistics, ready=ready, known=known)

    def estimate(
        self, model: Pipeline, posts: Collection[Post]
    ) -> tuple[Tensor, dict[Post, float]]:
        """The model's soft predictions, timed as they are made, and its latency by smoothing."""
        run = partial(model.soft, self._prepared(model, operators_used(model.design, [])))
        soft, forward_ms = fastest_ms(run, model.statistics.device, budget_ms=20, most_runs=4)
        forward_ms = forward_ms * self.scale + self._blocks_ms(model)
        return soft, {post: forward_ms + self._smoothing_ms(model, post, soft) for post in posts}

    def whole(
        self, models: Mapping[str, AnyPipeline], check: Callable[[], None]
    ) -> dict[str, float]:
        timings: dict[str, list[float]] = {name: [] for name in models}
        for turn in range(_TIMING_ROUNDS):
            for name, model in models.items():
                check()
                if sum(timings[name]) * self.scale < (_LONG_RUN_MS if turn < 2 else _ENOUGH_MS):
                    used = operators_of(each.design for each in model.members)
                    run = partial(model.outputs, self._prepared(model, used))
                    device = model.statistics.device
                    timings[name].append(fastest_ms(run, device, budget_ms=4, most_runs=3)[1])
        return {
            name: min(timings[name]) * self.scale + self._blocks_ms(model)
            for name, model in models.items()
        }

    def by_stages(
        self, models: Mapping[str, AnyPipeline], check: Callable[[], None]
    ) -> dict[str, float]:
        """For a large graph: the models of a front share the timings of the stages they share."""
        return {
            name: sum(self._stages_ms(each, check) for each in model.members)
            + self._blocks_ms(model)
            for name, model in models.items()
        }

    def _stages_ms(self, model: Pipeline, check: Callable[[], None]) -> float:
        check()
        architecture, width = model.design.architecture, model.target.soft_width
        shape, head = self.engine(model).shape(model.target, []), head_of(model.design)
        size = tuple(head.widths(shape)), head.row_work(shape), bool(architecture.correction)
        if (forward := (input_of(model.design), architecture.head, size)) not in self._stages:
            unsmoothed: Post = ("aug_na", 0)
            estimate = self.estimate(model, [unsmoothed])[1][unsmoothed]
            self._stages[forward] = estimate - self._blocks_ms(model)
        soft = empty_rows(self.raw.shape[0], width, like=model.statistics).fill_(1 / width)
        return self._stages[forward] + self._smoothing_ms(
            model, architecture.post, soft, alone=True
        )

    def _blocks_ms(self, model: AnyPipeline) -> float:
        return sum(self.block_sizes[block].milliseconds for block in _blocks_of(model))

    def _smoothing_ms(
        self, model: Pipeline, post: Post, soft: Tensor, alone: bool = False
    ) -> float:
        """The sum of its stages' timings, each of which a worker takes once for a graph."""

        def stage_ms(stage: object, run: Callable[[MemoryEngine], object]) -> float:
            if (key := (stage, alone)) not in self._stages:
                timed = partial(run, self._prepared(model, [name]))
                self._stages[key] = fastest_ms(timed, soft.device, budget_ms=50, most_runs=20)[1]
            return self._stages[key] * self.scale

        (name, restart), steps, target = HOPS[post[0]], post[1], model.target
        if not steps:
            return 0.0
        hop_ms = stage_ms(
            (name, bool(restart)), lambda engine: list(engine.operator(name).hops(soft, 1, restart))
        )
        return steps * hop_ms + stage_ms(
            "normalise", lambda engine: engine.map_rows(target.normalised, soft, target.outputs)
        )

    def _prepared(self, model: AnyPipeline, operators: Iterable[OperatorName]) -> MemoryEngine:
        """With these operators built and the kernel loaded, which are no part of inference."""
        built = {name: self.operators(name) for name in operators}
        nothing = SparseMatrix.from_scipy(sp.csr_array((1, 1)), model.statistics.device)
        nothing.times(model.statistics.new_zeros(1, 1))
        return replace(self.engine(model), operators=built.__getitem__)


def _blocks_of(model: AnyPipeline) -> list[Block]:
    return [*dict.fromkeys(b for each in model.members for b in each.design.architecture.blocks)]
