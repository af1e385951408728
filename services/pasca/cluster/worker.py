"""A worker: it leases a task, runs it while sending heartbeats, and reports."""

import json
import logging
import os
import threading
from typing import Any

import grpc
import numpy as np

from pasca.cluster.link import ServerLink
from pasca.cluster.plan import PoolPlan
from pasca.errors import PascaError, StoreUnavailableError
from pasca.jobs import task_handler
from pasca.jobs.context import StoppedError
from pasca.rpc import worker_pb2 as pb
from pasca.store import open_store

logger = logging.getLogger(__name__)

# Workers give way to the server, so that suggestions are ready when they finish.
_NICENESS = 5


class Worker:
    """Also the `TaskContext` of the task that it runs."""

    def __init__(self, name: str, plan: PoolPlan) -> None:
        self.device: str = plan.device
        self.store = open_store(plan.store, plan.cache_limit)
        self.memo: dict[str, Any] = {}
        self._name, self._threads = name, plan.threads
        self._link = ServerLink(plan.server, plan.token)
        self._fence = pb.Fence()
        self._lost = threading.Event()

    def serve(self) -> None:
        """Work until the process is ended."""
        import torch

        os.nice(_NICENESS)
        torch.set_num_threads(self._threads)
        torch.set_flush_denormal(True)  # Weight decay breeds them, and they are very slow.
        while True:
            if task := self._link.lease(self._name, self.device):
                self.run(task)

    def run(self, task: pb.Task) -> None:
        self._fence, self._lost = task.fence, threading.Event()
        beating = threading.Thread(target=self._beat, args=(task, self._lost), daemon=True)
        beating.start()
        try:
            result = task_handler(task.kind)(json.loads(task.spec_json), self)
            outcome = {"result_json": json.dumps(result, allow_nan=False)}
        except StoppedError:
            return
        except grpc.RpcError:
            raise  # No fault of the task's, and no way to report it.
        except StoreUnavailableError as error:
            outcome = {"outage": str(error)}
        except PascaError as error:
            outcome = {"error": str(error)}
        except Exception as error:
            logger.exception("Task %d failed", task.fence.task)
            outcome = {"error": f"{type(error).__name__}: {error}"}
        finally:
            self._lost.set()
        self._link.report(task.fence, **outcome)

    def read_array(self, dataset: str, name: str) -> np.ndarray:
        return self._link.read_array(dataset, name)

    def upload(self, artefact: bytes) -> None:
        if not self._link.upload(self._fence, artefact):
            raise StoppedError

    def check(self) -> None:
        if self._lost.is_set():
            raise StoppedError

    def _beat(self, task: pb.Task, lost: threading.Event) -> None:
        try:
            while not lost.wait(task.heartbeat_seconds) and self._link.heartbeat(task.fence):
                pass
        finally:
            lost.set()
