"""The training tasks, as a worker runs them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pasca.errors import NoRoomError
from pasca.jobs.checkpointing import run_training
from pasca.jobs.context import TaskContext
from pasca.jobs.training.in_memory import MemoryWorkspace
from pasca.jobs.training.in_tiles import TileWorkspace
from pasca.jobs.training.tasks import (
    GraphTask,
    MeasureResult,
    MeasureTask,
    PostScore,
    PropagateTask,
    TimeTask,
    TrainResult,
    TrainTask,
)
from pasca.jobs.training.workspace import Workspace
from pasca.phrases import shown_bytes
from pasca.sgap.aggregators import HOPS
from pasca.sgap.architecture import Design
from pasca.sgap.blend import AnyPipeline, Blend
from pasca.sgap.heads.base import DivergedError, Fitted, Lesson
from pasca.sgap.inputs.columns import OwnColumns
from pasca.sgap.inputs.reduced import Reduced
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.shape import Shape
from pasca.sgap.smoothing import sweep
from pasca.sgap.stages import (
    forward_cost,
    head_of,
    input_of,
    operators_used,
    parameter_count,
    post_cost,
)
from pasca.targets.target import Scorer

Document = Mapping[str, Any]


def measure(spec: Document, context: TaskContext) -> Document:
    task = MeasureTask.model_validate(spec)
    with opened(task, context) as space:
        names = sorted({HOPS[aggregator].operator for aggregator in task.aggregators})
        entries = {name: space.entries(name) for name in names}
        return MeasureResult(entries=entries, traffic=space.traffic).model_dump()


def propagate(spec: Document, context: TaskContext) -> Document:
    task = PropagateTask.model_validate(spec)
    with opened(task, context) as space:
        space.propagate(task.design, task.visibility)
        return {"traffic": space.traffic and space.traffic.model_dump()}


def train(spec: Document, context: TaskContext) -> Document:
    task = TrainTask.model_validate(spec)
    with opened(task, context) as space:
        design, scorer = task.design, Scorer(space.target, task.metric, task.positive)
        needed = space.needed(design, task.depth)
        if _keeps_sparse(task, space):
            needed = space.footprint.sparse_trial(design)
        if needed > context.memory:
            raise NoRoomError(
                f"Training {design.architecture} needs about {shown_bytes(needed)}, and a worker "
                f"has {shown_bytes(context.memory)}: lower hidden_size or batch_size, or raise "
                "`worker_memory`."
            )
        streams = context.device != "cpu" and not _has_room_for_examples(task, space)
        statistics = space.statistics(design.settings.feature_scaling, task.visibility)
        model = space.untrained(design, statistics, task.seed)
        fitted = _fit(task, model, scorer, space, streams)
        design = design.with_settings(fitted.settled)
        model = replace(model, design=design)
        scores = _score(task, model, scorer, space)
        if context.team.rank:
            return {}
        if task.keep_weights:
            context.upload(model.weights())
        parameters = parameter_count(design, space.footprint.shape)
        return TrainResult(
            scores=scores, parameters=parameters, traffic=space.traffic, **fitted._asdict()
        ).model_dump()


def time_alone(spec: Document, context: TaskContext) -> Document:
    """Inference takes the same time whatever the weights are, so untrained ones serve."""
    task = TimeTask.model_validate(spec)
    with opened(task, context) as space:

        def untrained(design: Design) -> Pipeline:
            return space.untrained(design, space.statistics(design.settings.feature_scaling))

        models: dict[str, AnyPipeline] = {n: untrained(each) for n, each in task.designs.items()}
        for name, designs in task.blends.items():
            models[name] = Blend.of([*map(untrained, designs)], [1 / len(designs)] * len(designs))
        return space.time_alone(models)


@contextmanager
def opened(task: GraphTask, context: TaskContext) -> Iterator[Workspace]:
    if task.sharding is None:
        yield MemoryWorkspace.of(task.dataset, context)
    else:
        space = TileWorkspace(task.dataset, task.sharding, context)
        with space.tiles:
            yield space


def _has_room_for_examples(task: TrainTask, space: Workspace) -> bool:
    """On the GPU. A trial that needs more than its share even without them ends here."""
    needed = space.needed_on_gpu(task.design, task.depth)
    return needed + space.footprint.examples(task.design) <= space.context.gpu_budget(needed)


def _fit(
    task: TrainTask, model: Pipeline, scorer: Scorer, space: Workspace, streams: bool
) -> Fitted:
    design, team, shape = task.design, space.context.team, space.footprint.shape
    if _keeps_sparse(task, space):
        train, val, sparse = space.sparse_examples(design, task.visibility)
    else:
        (train, val), sparse = space.examples(design, task.visibility, task.depth), None
    may_centre = task.may_centre and not (sparse or design.settings.components)
    lesson = Lesson(
        train,
        val,
        scorer,
        task.seed,
        team.rank,
        team.size,
        centred_width=shape.features if may_centre else None,
        graph=space.visible(design, task.visibility) if design.settings.consistency else None,
        streams=streams,
        sparse=sparse,
        rival_score=task.rival_score,
    )
    drive = partial(run_training, context=space.context)
    head, input = head_of(design), space.training_input(design, task.visibility)
    if not isinstance(reduced := input.parts[0], Reduced):
        return head.fit(model.predictor, lesson, drive)
    narrow = head.untrained(input, shape, task.seed, space.device)
    fitted = head.fit(narrow, lesson, drive)
    model.predictor.load(reduced.widened(narrow.arrays(), shape))
    return fitted


def _keeps_sparse(task: TrainTask, space: Workspace) -> bool:
    design = task.design
    is_plain = isinstance(input_of(design), OwnColumns) and design.architecture.head == "mlp"
    is_sparse = space.reader.outline.stored_features is not None and not design.settings.components
    is_alone = task.sharding is None and space.context.team.size == 1
    return task.keeps_sparse and is_plain and is_sparse and is_alone and space.device.type == "cpu"


def _score(task: TrainTask, model: Pipeline, scorer: Scorer, space: Workspace) -> list[PostScore]:
    """The model under each of the task's smoothings."""
    with space.inference(model, task.posts) as inference:
        if inference is None:
            return []
        engine, soft, latencies = inference
        names = operators_used(model.design, task.posts)
        shape = Shape.of(space.reader.outline, {name: space.entries(name) for name in names})
        judge, cost, scores = space.judge(scorer), forward_cost(model.design, shape), {}
        with engine.held([soft]):
            if not all(block.sum().isfinite() for block in engine.blocks(soft)()):
                raise DivergedError("Some predictions are not finite numbers.")
        for post, blocks in sweep(engine, soft, task.posts, space.scored):
            space.context.check()
            val, test, threshold, thresholds = judge(blocks)
            scores[post] = PostScore(
                val_score=val,
                test_score=test,
                latency_ms=latencies[post],
                cost=cost + post_cost(*post, shape),
                threshold=threshold,
                thresholds=thresholds,
            )
    return [scores[post] for post in task.posts]
