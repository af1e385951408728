"""The process that holds a local Ray and its workers: `python -m pasca.cluster.host`.

It reads a `PoolPlan` from its first line of input, and cleans up when its input closes. That
happens however its parent ends, so not even `kill -9` leaves a process behind.
"""

import os
import sys
import threading

from pasca.cluster.local_ray import local_ray
from pasca.cluster.plan import PoolPlan


def main() -> None:
    plan = PoolPlan.model_validate_json(sys.stdin.readline())
    stop = threading.Event()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(plan.threads)
    # OpenMP's idle threads spin for milliseconds, which starves the others on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    with local_ray(cpus=plan.workers * plan.threads, gpus=plan.gpus):
        from pasca.cluster.reconciler import keep_workers

        keep_workers(plan, stop)


if __name__ == "__main__":
    main()
