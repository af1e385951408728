import subprocess
import sys
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest

from pasca.cluster import worker as worker_module
from pasca.cluster.link import ServerLink
from pasca.jobs.datasets import graph_arrays
from pasca.rpc import worker_pb2 as pb
from pasca.server import work_service
from tests.in_process import TOKEN, serving
from tests.redis_server import wait_until

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def served(home):
    with serving(home, workers=0) as (scheduler, address):
        home.ledger.update_job("j1", state="running")
        scheduler.add("j1", "t1", "train", {"answer": 42}, "cpu", alone=False)
        yield address


def test_a_task_goes_out_and_its_artefact_and_result_come_back(home, served):
    link = ServerLink(served, TOKEN)
    task = link.lease("w", "cpu")
    assert (task.kind, task.spec_json) == ("train", '{"answer": 42}')
    beyond_one_message = np.random.default_rng(0).bytes(5 * 2**20 + 1)
    assert link.heartbeat(task.fence)
    assert link.upload(task.fence, beyond_one_message)
    assert link.report(task.fence, result_json='{"score": 1}')
    assert (home.artefacts("j1") / "t1").read_bytes() == beyond_one_message
    assert home.ledger.tasks("j1")[0].result == {"score": 1}


def test_a_lost_lease_uploads_nothing(home, served):
    link = ServerLink(served, TOKEN)
    task = link.lease("w", "cpu")
    link.bury("w")
    assert not link.upload(task.fence, b"stale")
    assert not list(home.artefacts("j1").glob("*")) + list(home.path.glob(".upload-*"))


def test_arrays_arrive_whole_in_chunks(home, served, monkeypatch):
    monkeypatch.setattr(work_service, "CHUNK_BYTES", 1001)
    dataset = home.ledger.job_row("j1").dataset
    for name, array in graph_arrays(home.graph(dataset)).items():
        received = ServerLink(served, TOKEN).read_array(dataset, name)
        np.testing.assert_array_equal(received, array, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda link: link.lease("w", "cpu"),
        lambda link: link.heartbeat(pb.Fence()),
        lambda link: link.upload(pb.Fence(), b""),
        lambda link: link.report(pb.Fence(), error=""),
        lambda link: link.bury("w"),
        lambda link: link.read_array("a", "labels"),
    ],
)
def test_every_call_needs_the_token(served, call):
    with pytest.raises(grpc.RpcError) as refusal:
        call(ServerLink(served, "another token"))
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_worker_drops_a_task_that_was_withdrawn(home, monkeypatch):
    began, dropped = threading.Event(), threading.Event()

    def endless(spec, context):
        began.set()
        try:
            wait_until(context.check, "the heartbeat is refused")
        finally:
            dropped.set()

    monkeypatch.setattr(worker_module, "task_handler", lambda kind: endless)
    with serving(home, lease_seconds=1) as (scheduler, _):
        home.ledger.update_job("j1", state="running")
        scheduler.add("j1", "t1", "train", {}, "cpu", alone=False)
        assert began.wait(60)
        scheduler.withdraw("j1", ["t1"])
        assert dropped.wait(30)
    assert home.ledger.tasks("j1") == []


def test_the_committed_stubs_match_the_contract(tmp_path):
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I", "proto", *outputs]
    subprocess.run([*protoc, "proto/pasca/rpc/worker.proto"], cwd=ROOT, check=True)
    generated = sorted(tmp_path.rglob("worker_*"))
    assert len(generated) == 3
    for stub in generated:
        committed = ROOT / "services" / stub.relative_to(tmp_path)
        assert stub.read_text() == committed.read_text(), "run make proto"
