"""Training a network inside a task: alone or in a team, with checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from pasca.jobs.context import TaskContext
from pasca.parallel.checkpoint import Groups, pack, unpack
from pasca.parallel.staleness import Staleness
from pasca.parallel.training import TeamTraining
from pasca.sgap.architecture import Design
from pasca.sgap.consistency import ConsistentLearner, VisibleGraph
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Network
from pasca.sgap.team_training import plan_of, train_in_team
from pasca.sgap.training import Check, Examples, Learner, SoloTraining


@dataclass(frozen=True)
class Fitted:
    curve: list[Check]
    train_time: float
    staleness: Staleness | None = None


def fit_network(
    network: Network,
    train: Examples,
    validation: Examples,
    design: Design,
    scorer: Scorer,
    seed: int,
    context: TaskContext,
    graph: VisibleGraph | None = None,
) -> Fitted:
    """Every rank calls this. Only rank 0 is left with the best weights, and gets a curve.

    With `graph`, the network also learns from its nodes that have no label.
    """
    team, settings = context.team, design.settings
    checkpoint = None if team.rank else context.last_checkpoint()
    saved, facts = unpack(checkpoint) if checkpoint else ({}, {})
    started = time.perf_counter() - facts.get("train_time", 0.0)
    if graph is None:
        # Each rank has dropout masks of its own.
        learner = Learner(network, train, validation, settings, scorer, seed + team.rank, team.size)
    else:
        learner = ConsistentLearner(network, train, validation, design, scorer, seed, graph)
    if saved:
        learner.restore(saved, facts)

    def offering(state: Callable[[], Groups]) -> Callable[[], None]:
        def packed() -> bytes:
            groups, facts = learner.state()
            return pack(groups | state(), facts | {"train_time": time.perf_counter() - started})

        def offer() -> None:
            context.offer_checkpoint(packed)
            context.check()

        return offer

    staleness = None
    if team.size == 1:
        solo = SoloTraining(learner)
        if saved:
            solo.restore(saved)
        solo.train(offering(solo.state))
    else:
        # `train_time` can be an objective, and the servers' start says nothing of a design.
        before = time.perf_counter()
        shared = TeamTraining(
            team, learner.parameters, plan_of(learner), context.check, saved.get("servers")
        )
        started += time.perf_counter() - before
        offer = offering(lambda: {"servers": shared.state()})
        train_in_team(learner, shared, team.size, seed, offer)
        if team.rank:
            return Fitted([], 0.0)
        staleness = shared.staleness()
    learner.keep_best()
    return Fitted(learner.curve, time.perf_counter() - started, staleness)
