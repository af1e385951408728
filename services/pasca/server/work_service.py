"""The server's end of proto/pasca/rpc/worker.proto."""

import json
import secrets
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import grpc
import numpy as np

from pasca.jobs.datasets import graph_arrays
from pasca.rpc import CHUNK_BYTES, authorization
from pasca.rpc import worker_pb2 as pb
from pasca.rpc.worker_pb2_grpc import WorkServicer, add_WorkServicer_to_server
from pasca.server.home import Home
from pasca.server.scheduler import Scheduler

_LEASE_WAIT_SECONDS = 5
_HEARTBEATS_PER_LEASE = 15
# Each idle worker holds a thread while it waits for a task. Threads start only when needed.
_MOST_THREADS = 1024

Context = grpc.ServicerContext


class WorkService(WorkServicer):
    def __init__(self, home: Home, scheduler: Scheduler, token: str) -> None:
        self._home, self._scheduler, self._token = home, scheduler, token

    def Lease(self, request: pb.LeaseRequest, context: Context) -> pb.LeaseReply:
        self._authenticate(context)
        task = self._scheduler.lease(
            request.worker, request.device, _LEASE_WAIT_SECONDS, context.is_active
        )
        if task is None:
            return pb.LeaseReply()
        return pb.LeaseReply(
            task=pb.Task(
                fence=pb.Fence(task=task.number, token=task.token),
                kind=task.kind,
                spec_json=json.dumps(task.spec),
                heartbeat_seconds=self._scheduler.lease_seconds / _HEARTBEATS_PER_LEASE,
            )
        )

    def Heartbeat(self, fence: pb.Fence, context: Context) -> pb.Standing:
        self._authenticate(context)
        return pb.Standing(held=self._scheduler.renew(fence.task, fence.token) is not None)

    def Upload(self, chunks: Iterator[pb.UploadChunk], context: Context) -> pb.Standing:
        self._authenticate(context)
        first = next(chunks)
        try:
            with tempfile.TemporaryDirectory(prefix=".upload-", dir=self._home.path) as scratch:
                partial = Path(scratch) / "artefact"
                with partial.open("wb") as file:
                    file.writelines(chunk.data for chunk in chain([first], chunks))
                with self._scheduler.changed:
                    if task := self._scheduler.renew(first.fence.task, first.fence.token):
                        folder = self._home.artefacts(f"j{task.job}")
                        folder.mkdir(parents=True, exist_ok=True)
                        partial.replace(folder / task.key)
                    return pb.Standing(held=task is not None)
        except OSError as error:
            reason = f"{self._home.path} cannot be written: {error.strerror}."
            self._scheduler.halt(first.fence.task, first.fence.token, reason)
            return pb.Standing(held=False)

    def Report(self, request: pb.ReportRequest, context: Context) -> pb.Standing:
        self._authenticate(context)
        lease = (request.fence.task, request.fence.token)
        if request.HasField("outage"):
            return pb.Standing(held=self._scheduler.halt(*lease, request.outage))
        if request.HasField("error"):
            return pb.Standing(held=self._scheduler.finish(*lease, None, request.error))
        return pb.Standing(held=self._scheduler.finish(*lease, json.loads(request.result_json)))

    def Bury(self, request: pb.BuryRequest, context: Context) -> pb.BuryReply:
        self._authenticate(context)
        return pb.BuryReply(had_task=self._scheduler.bury(request.worker))

    def ReadArray(self, request: pb.ArrayRequest, context: Context) -> Iterator[pb.ArrayChunk]:
        self._authenticate(context)
        if not request.dataset.isalnum():
            context.abort(grpc.StatusCode.NOT_FOUND, "There is no such data set.")
        array = graph_arrays(self._home.graph(request.dataset))[request.name]
        data = array.reshape(-1).view(np.uint8)
        for start in range(0, max(len(data), 1), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES].tobytes()
            yield pb.ArrayChunk(dtype=array.dtype.str, shape=array.shape, data=chunk)

    def _authenticate(self, context: Context) -> None:
        header, expected = authorization(self._token)
        given = str(dict(context.invocation_metadata()).get(header, ""))
        if not secrets.compare_digest(given.encode(), expected.encode()):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token is missing or wrong.")


@contextmanager
def serve_work(home: Home, scheduler: Scheduler, token: str) -> Iterator[str]:
    """Serve workers on a free loopback port, and yield its address."""
    with ThreadPoolExecutor(_MOST_THREADS, "work") as threads:
        server = grpc.server(threads, options=[("grpc.so_reuseport", 0)])
        add_WorkServicer_to_server(WorkService(home, scheduler, token), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            scheduler.close()
            server.stop(grace=None).wait()
