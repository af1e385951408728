"""Training a network inside a task: alone or in a team, with checkpoints."""

import time
from dataclasses import dataclass

from pasca.jobs.context import TaskContext
from pasca.parallel.staleness import Staleness
from pasca.sgap.architecture import Settings
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Network
from pasca.sgap.training import Check, Examples, fit


@dataclass(frozen=True)
class Fitted:
    curve: list[Check]
    train_time: float
    staleness: Staleness | None = None


def fit_network(
    network: Network,
    train: Examples,
    validation: Examples,
    settings: Settings,
    scorer: Scorer,
    seed: int,
    context: TaskContext,
) -> Fitted:
    """Every rank calls this. Only rank 0 is left with the best weights, and gets a curve."""
    if context.team.rank:
        return Fitted([], 0.0)
    started = time.perf_counter()
    curve = fit(network, train, validation, settings, scorer, seed, context.check)
    return Fitted(curve, time.perf_counter() - started)
