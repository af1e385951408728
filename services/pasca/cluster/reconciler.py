"""Keeping a worker actor in each of a pool's Ray slots."""

import itertools
import threading
from typing import Any

from pasca.cluster.link import ServerLink
from pasca.cluster.plan import PoolPlan
from pasca.cluster.worker import Worker
from pasca.errors import JobFailedError

_POLL_SECONDS = 0.05
_MOST_IDLE_DEATHS = 5


def keep_workers(plan: PoolPlan, stop: threading.Event) -> None:
    """Replace every worker that dies, until `stop`. Ray must be connected."""
    import ray

    actor_class: Any = ray.remote(num_cpus=plan.threads, num_gpus=plan.gpu_share)(Worker)
    link = ServerLink(plan.server, plan.token)
    names = (f"worker-{number}" for number in itertools.count(1))
    # An actor lives as long as its handle is held.
    serving: dict[Any, tuple[str, Any]] = {}
    idle_deaths = 0
    while not stop.is_set():
        while len(serving) < plan.workers:
            actor = actor_class.remote(name := next(names), plan)
            serving[actor.serve.remote()] = (name, actor)
        for ended in ray.wait(list(serving), timeout=_POLL_SECONDS)[0]:
            idle_deaths = 0 if link.bury(serving.pop(ended)[0]) else idle_deaths + 1
            try:
                ray.get(ended)
            except ray.exceptions.RayError as error:
                # A new worker would only raise the same exception, or crash in the same way.
                has_raised = isinstance(error, ray.exceptions.RayTaskError) or (
                    isinstance(error, ray.exceptions.RayActorError) and error.actor_init_failed
                )
                if has_raised or idle_deaths > _MOST_IDLE_DEATHS * plan.workers:
                    raise JobFailedError(str(error).strip().splitlines()[-1]) from error
