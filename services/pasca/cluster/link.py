"""The workers' end of proto/pasca/rpc/worker.proto."""

from typing import Any

import grpc
import numpy as np

from pasca.rpc import CHUNK_BYTES, authorization
from pasca.rpc import worker_pb2 as pb
from pasca.rpc.worker_pb2_grpc import WorkStub


class ServerLink:
    def __init__(self, address: str, token: str) -> None:
        # A proxy named in the environment is for the outside world.
        channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
        self._stub = WorkStub(channel)
        self._call: dict[str, Any] = {"metadata": [authorization(token)]}

    def lease(self, worker: str, device: str) -> pb.Task | None:
        reply = self._stub.Lease(pb.LeaseRequest(worker=worker, device=device), **self._call)
        return reply.task if reply.HasField("task") else None

    def heartbeat(self, fence: pb.Fence) -> bool:
        return bool(self._stub.Heartbeat(fence, **self._call).held)

    def upload(self, fence: pb.Fence, artefact: bytes) -> bool:
        chunks = (
            pb.UploadChunk(fence=fence, data=artefact[start : start + CHUNK_BYTES])
            for start in range(0, max(len(artefact), 1), CHUNK_BYTES)
        )
        return bool(self._stub.Upload(chunks, **self._call).held)

    def report(self, fence: pb.Fence, **outcome: str) -> bool:
        return bool(self._stub.Report(pb.ReportRequest(fence=fence, **outcome), **self._call).held)

    def bury(self, worker: str) -> bool:
        return bool(self._stub.Bury(pb.BuryRequest(worker=worker), **self._call).had_task)

    def read_array(self, dataset: str, name: str) -> np.ndarray:
        data = bytearray()
        for chunk in self._stub.ReadArray(
            pb.ArrayRequest(dataset=dataset, name=name), **self._call
        ):
            data += chunk.data
        return np.frombuffer(data, chunk.dtype).reshape(tuple(chunk.shape))
