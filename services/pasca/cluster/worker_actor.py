"""The Ray actor of a worker. Its process imports this module first, so it stays light."""

import os
import threading

from pasca.garbage import collect_seldom

# How Ray names a worker's process.
WORKER_TITLE = "ray::WorkerActor"
_REPLY_SECONDS = 1


class WorkerActor:
    def __init__(self, threads: int, slot: str, plan: str) -> None:
        """`slot` and `plan` are JSON, which any version of pasca can read."""
        collect_seldom()
        # Libraries read these as they load. A Ray runtime environment would start more slowly.
        for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
            os.environ[f"{library}_NUM_THREADS"] = str(threads)
        # OpenMP's idle threads spin for milliseconds, which starves the others on a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        import ray
        from threadpoolctl import threadpool_limits

        from pasca.cluster.plan import PoolPlan, Slot
        from pasca.cluster.sharing import RaySharing
        from pasca.cluster.worker import Worker

        threadpool_limits(threads)  # Ray has loaded NumPy already.
        own = Slot.model_validate_json(slot)
        if gpus := ray.get_gpu_ids():
            # A node that restarts has a new id, and so its GPUs get another chance.
            own.gpu = f"{ray.get_runtime_context().get_node_id()}/{gpus[0]}"
        self._worker = Worker(own, PoolPlan.model_validate_json(plan), RaySharing())

    def serve(self) -> None:
        self._worker.serve()
        # A node that is stopping waits for this process, which would outlive the call.
        threading.Timer(_REPLY_SECONDS, os._exit, [0]).start()
