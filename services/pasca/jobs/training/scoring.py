"""Scoring a trained network under each post-processing, on the whole graph or on tiles."""

import hashlib
from collections.abc import Iterator
from functools import partial

import torch

from pasca.jobs.context import TaskContext
from pasca.jobs.training.sharded import ShardedSpace
from pasca.jobs.training.tasks import PostScore, TrainTask
from pasca.jobs.training.timing import post_processing_ms, timed_forward
from pasca.jobs.training.workspace import Workspace
from pasca.sgap.architecture import Post
from pasca.sgap.cost import Shape, forward_cost, post_cost
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Network
from pasca.sgap.sweep import Blocks, Judge, sweep_post_processing
from pasca.sgap.training import DivergedError
from pasca.shards.prediction import Prediction

# Each choice with its scored rows and its milliseconds.
Swept = Iterator[tuple[Post, Blocks, float]]

_BLOCK_ROWS = 65_536
_RANKED_BYTES = 2**28


def score(
    task: TrainTask, network: Network, space: Workspace | ShardedSpace, context: TaskContext
) -> list[PostScore]:
    architecture, labelled = task.design.architecture, space.labelled
    hops = [(architecture.pre_aggregator, architecture.pre_steps), *task.posts]
    shape = space.shape(name for name, steps in hops if steps)
    if isinstance(space, Workspace):
        swept, room = _whole(task, network, space), min(_RANKED_BYTES, context.memory // 16)
    else:
        swept, room = _in_tiles(task, network, space, shape, context), space.layout.batch_bytes // 2
    scorer, labels = Scorer(task.metric, task.positive), labelled.labels[labelled.scored]
    judge = Judge(scorer, labels, labelled.scored_is_val, space.classes, room)
    cost, scores = forward_cost(task.design, shape), {}
    for post, blocks, latency_ms in swept:
        context.check()
        val, test, threshold = judge(blocks)
        scores[post] = PostScore(
            val_score=val or 0.0,
            test_score=test,
            latency_ms=latency_ms,
            cost=cost + post_cost(*post, shape),
            threshold=threshold,
        )
    return [scores[post] for post in task.posts]


def _whole(task: TrainTask, network: Network, space: Workspace) -> Swept:
    soft, forward_ms = timed_forward(task.design, network, space)
    if not soft.sum().isfinite():
        raise DivergedError("Some predictions are not finite numbers.")
    rows = torch.from_numpy(space.labelled.scored).to(space.device)
    for post, hop in sweep_post_processing(soft, task.posts, space.operator, rows):
        blocks = partial(iter, hop.split(_BLOCK_ROWS))
        yield post, blocks, forward_ms + post_processing_ms(post, soft, space)


def _in_tiles(
    task: TrainTask, network: Network, space: ShardedSpace, shape: Shape, context: TaskContext
) -> Swept:
    sample = space.sample()
    soft, forward_ms = timed_forward(task.design, network, sample)
    latencies = {post: forward_ms + post_processing_ms(post, soft, sample) for post in task.posts}
    del sample, soft

    content = hashlib.sha256(task.model_dump_json().encode())
    for tensor in network.cpu().state_dict().values():
        content.update(tensor.numpy().tobytes())
    key = f"trial.{content.hexdigest()[:16]}"
    prediction = Prediction(space.inputs, key, task.design, network, task.inductive)
    for post, blocks in prediction.sweep(shape, task.posts, space.labelled.scored):
        yield post, blocks, latencies[post]
    if not context.team.rank:  # Its result is the one that counts.
        space.shards.discard(key)
