"""The latency of inference: estimated during a trial, and taken alone for the chosen few."""

from collections.abc import Callable, Mapping
from functools import partial

import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.jobs.training.workspace import Workspace
from pasca.sgap.aggregators import HOPS
from pasca.sgap.architecture import Design, Post
from pasca.sgap.inference import predict, renormalised, soft_predictions
from pasca.sgap.latency import fastest_ms
from pasca.sgap.network import Network
from pasca.sgap.operators import SparseMatrix
from pasca.shards.sample import Sample
from pasca_kernels.product import empty_rows

Timed = Workspace | Sample

# Timing alone goes round the models several times, so that a slow spell cannot single one out.
_TIMING_ROUNDS = 8
_LONG_RUN_MS = 1000


def timed_forward(design: Design, network: Network, graph: Timed) -> tuple[Tensor, float]:
    """The pass that scores a network also times it: like a model, it starts from raw features."""
    _prepare(graph, (design.architecture.pre_aggregator, design.architecture.pre_steps))
    run = partial(soft_predictions, design, network, graph.features, graph.operator)
    soft, milliseconds = fastest_ms(run, graph.device, budget_ms=20, most_runs=4)
    return soft, milliseconds * graph.scale


def post_processing_ms(post: Post, soft: Tensor, graph: Timed, alone: bool = False) -> float:
    """The sum of its stages' timings, each of which a worker takes once for a graph."""

    def stage_ms(stage: object, run: Callable[[], object]) -> float:
        if (key := (stage, alone)) not in graph.stage_timings:
            _prepare(graph, post)
            graph.stage_timings[key] = fastest_ms(run, graph.device, budget_ms=50, most_runs=20)[1]
        return graph.stage_timings[key] * graph.scale

    (name, restart), steps = HOPS[post[0]], post[1]
    if not steps:
        return 0.0
    hop_ms = stage_ms(
        (name, bool(restart)), lambda: list(graph.operator(name).hops(soft, 1, restart))
    )
    return steps * hop_ms + stage_ms("renormalise", lambda: renormalised(soft))


def whole_ms(
    models: Mapping[str, tuple[Design, Network]], graph: Timed, check: Callable[[], None]
) -> dict[str, float]:
    runs = {}
    for name, (design, network) in models.items():
        architecture = design.architecture
        _prepare(graph, (architecture.pre_aggregator, architecture.pre_steps))
        _prepare(graph, (architecture.post_aggregator, architecture.post_steps))
        runs[name] = partial(predict, design, network, graph.features, graph.operator)
    timings: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_TIMING_ROUNDS):
        for name, run in runs.items():
            check()
            if sum(timings[name]) * graph.scale < _LONG_RUN_MS:
                timings[name].append(fastest_ms(run, graph.device, budget_ms=8, most_runs=3)[1])
    return {name: min(milliseconds) * graph.scale for name, milliseconds in timings.items()}


def staged_ms(design: Design, network: Network, graph: Workspace) -> float:
    """On a large graph, the models of a front share the timings of the stages that they share."""
    architecture, settings = design.architecture, design.settings
    forward = architecture.model_copy(update={"post_steps": 0, "post_aggregator": "aug_na"})
    if (
        key := (forward, settings.hidden_size, settings.feature_scaling)
    ) not in graph.stage_timings:
        graph.stage_timings[key] = timed_forward(design, network, graph)[1]
    like = torch.empty(0, device=graph.device)
    soft = empty_rows(graph.footprint.nodes, graph.classes, like).fill_(1 / graph.classes)
    post = (architecture.post_aggregator, architecture.post_steps)
    return graph.stage_timings[key] + post_processing_ms(post, soft, graph, alone=True)


def _prepare(graph: Timed, hops: Post) -> None:
    """Build the operator and load the kernel, which are no part of inference."""
    if hops[1]:
        graph.operator(HOPS[hops[0]].operator)
    nothing = SparseMatrix.from_scipy(sp.csr_array((1, 1)), graph.device)
    nothing.times(torch.zeros(1, 1, device=graph.device))
