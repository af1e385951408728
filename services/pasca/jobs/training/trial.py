"""The training tasks, as a worker runs them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.graph import TEST, VAL
from pasca.jobs.context import TaskContext
from pasca.jobs.training.tasks import MeasureTask, PostScore, TimeTask, TrainResult, TrainTask
from pasca.jobs.training.workspace import Workspace
from pasca.sgap.aggregators import HOPS
from pasca.sgap.architecture import Design, GraphAggregator
from pasca.sgap.cost import forward_cost, parameter_count, post_cost
from pasca.sgap.inference import graph_shape, predict, renormalised, soft_predictions
from pasca.sgap.latency import fastest_ms
from pasca.sgap.metrics import Scorer, best_threshold
from pasca.sgap.network import Network
from pasca.sgap.operators import SparseMatrix
from pasca.sgap.sweep import sweep_post_processing
from pasca.sgap.training import DivergedError, fit

Document = Mapping[str, Any]

# Timing alone goes round the models several times, so that a slow spell cannot single one out.
_TIMING_ROUNDS = 8
_LONG_RUN_MS = 1000


def measure(spec: Document, context: TaskContext) -> Document:
    task = MeasureTask.model_validate(spec)
    space = Workspace.of(task.dataset, context)
    return asdict(graph_shape(space.features, space.classes, space.operator, task.aggregators))


def train(spec: Document, context: TaskContext) -> Document:
    task = TrainTask.model_validate(spec)
    space, design = Workspace.of(task.dataset, context), task.design
    network = Network(design, space.width, space.classes, task.seed).to(space.device)
    network.statistics = space.statistics(design.settings.feature_scaling, task.inductive)
    examples = space.examples(design, task.inductive, task.depth)
    scorer = Scorer(task.metric, task.positive)

    started = time.perf_counter()
    curve = fit(network, *examples, design.settings, scorer, task.seed, context.check)
    train_time = time.perf_counter() - started
    del examples

    scores = _score(task, network, space, scorer, context)
    if task.keep_weights:
        context.upload(safetensors.torch.save(network.state_dict()))
    return TrainResult(
        scores=scores,
        parameters=parameter_count(design, space.width, space.classes),
        train_time=train_time,
        curve=[asdict(check) for check in curve],
    ).model_dump()


def time_alone(spec: Document, context: TaskContext) -> Document:
    """Inference takes the same time whatever the weights are, so untrained ones serve."""
    task = TimeTask.model_validate(spec)
    space = Workspace.of(task.dataset, context)
    runs = {}
    for name, design in task.designs.items():
        network = Network(design, space.width, space.classes).to(space.device)
        network.statistics = space.statistics(design.settings.feature_scaling, inductive=False)
        _prepare_operators(design, space)
        runs[name] = partial(predict, design, network, space.features, space.operator)
    timings: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_TIMING_ROUNDS):
        for name, run in runs.items():
            context.check()
            if sum(timings[name]) < _LONG_RUN_MS:
                timings[name].append(fastest_ms(run, space.device, budget_ms=8, most_runs=3)[1])
    return {name: min(milliseconds) for name, milliseconds in timings.items()}


def _prepare_operators(design: Design, space: Workspace) -> list[GraphAggregator]:
    """Build the design's operators and load the kernel, which are no part of inference."""
    architecture = design.architecture
    aggregators = [architecture.pre_aggregator] * bool(architecture.pre_steps)
    aggregators += [architecture.post_aggregator] * bool(architecture.post_steps)
    for aggregator in aggregators:
        space.operator(HOPS[aggregator].operator)
    nothing = SparseMatrix.from_scipy(sp.csr_array((1, 1)), space.device)
    nothing.times(torch.zeros(1, 1, device=space.device))
    return aggregators


def _score(
    task: TrainTask, network: Network, space: Workspace, scorer: Scorer, context: TaskContext
) -> list[PostScore]:
    design = task.design
    aggregators = _prepare_operators(design, space) + [name for name, steps in task.posts if steps]
    shape = graph_shape(space.features, space.classes, space.operator, aggregators)
    # The pass that scores the network also times it: it starts from raw features, as a model does.
    run = partial(soft_predictions, design, network, space.features, space.operator)
    soft, forward_ms = fastest_ms(run, space.device, budget_ms=20, most_runs=4)
    if not soft.isfinite().all():
        raise DivergedError("Some predictions are not finite numbers.")
    cost = forward_cost(design, shape)

    val_labels, test_labels = (space.labels[space.rows[part]] for part in (VAL, TEST))
    rows = torch.from_numpy(np.concatenate([space.rows[VAL], space.rows[TEST]])).to(space.device)
    scores = {}
    for post, probabilities in sweep_post_processing(soft, task.posts, space.operator, rows):
        context.check()
        val, test = np.split(probabilities.numpy(force=True), [len(val_labels)])
        threshold = None
        if scorer.ranks and task.positive is not None:
            threshold = best_threshold(val[:, task.positive], val_labels == task.positive)
        scores[post] = PostScore(
            val_score=scorer(val, val_labels) or 0.0,
            test_score=scorer(test, test_labels),
            latency_ms=forward_ms + _post_processing_ms(*post, soft, space),
            cost=cost + post_cost(*post, shape),
            threshold=threshold,
        )
    return [scores[post] for post in task.posts]


def _post_processing_ms(
    aggregator: GraphAggregator, steps: int, soft: Tensor, space: Workspace
) -> float:
    """The sum of its stages' timings, each of which a worker takes once for a graph."""

    def stage_ms(key: object, run: Callable[[], object]) -> float:
        if key not in space.stage_timings:
            space.stage_timings[key] = fastest_ms(run, space.device, budget_ms=50, most_runs=20)[1]
        return space.stage_timings[key]

    if not steps:
        return 0.0
    name, restart = HOPS[aggregator]
    hop_ms = stage_ms(
        (name, bool(restart)), lambda: list(space.operator(name).hops(soft, 1, restart))
    )
    return steps * hop_ms + stage_ms("renormalise", lambda: renormalised(soft))
