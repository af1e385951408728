"""Keeping a worker actor in each of a pool's Ray slots."""

import itertools
import threading
import time
from typing import Any

from pasca.cluster.link import ServerLink
from pasca.cluster.plan import PoolPlan
from pasca.cluster.worker import Worker
from pasca.errors import JobFailedError

_POLL_SECONDS = 0.05


def keep_workers(plan: PoolPlan, stop: threading.Event) -> None:
    """Replace every worker that dies, until `stop`. Ray must be connected."""
    import ray

    actor_class: Any = ray.remote(num_cpus=plan.threads, num_gpus=plan.gpu_share)(Worker)
    link = ServerLink(plan.server, plan.token)
    names = (f"worker-{number}" for number in itertools.count(1))
    # An actor lives as long as its handle is held.
    serving: dict[Any, tuple[str, Any]] = {}
    while not stop.is_set():
        while len(serving) < plan.workers:
            actor = actor_class.remote(name := next(names), plan)
            serving[actor.serve.remote()] = (name, actor)
        for ended in ray.wait(list(serving), timeout=_POLL_SECONDS)[0]:
            link.bury(serving.pop(ended)[0])
            try:
                ray.get(ended)
            except (ray.exceptions.RayTaskError, ray.exceptions.ActorDiedError) as error:
                if isinstance(error, ray.exceptions.RayTaskError) or error.actor_init_failed:
                    raise JobFailedError(str(error).strip().splitlines()[-1]) from error
            except ray.exceptions.RayError:
                time.sleep(1)  # Such as Ray's own guard against running out of memory.
