"""A snapshot's folder, and the server that answers from it."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import pasca
import pasca_runtime
from pasca.embedding.recipe import Recipe
from pasca_runtime import InputError
from tests.rest.support import faulty_fields, refusal, until
from tests.runtime.support import (
    QUESTION,
    RUNTIME,
    graph_of,
    numbers,
    random_model,
    serving,
    snapshot_at,
    tables,
)

STORED = Path(__file__).parent / "snapshot_version_1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    snapshot_at(folder := tmp_path_factory.mktemp("original") / "snapshot")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "snapshot"))


@pytest.mark.parametrize("name", ["plain", "linked"])
@pytest.mark.filterwarnings("ignore::pasca.InputWarning")
def test_version_1_gives_the_answers_that_it_gave(name):
    stored = json.loads((STORED / f"{name}.json").read_text())
    found = pasca_runtime.load(STORED / name).score(**stored["question"])
    assert [item["id"] for item in found] == [item["id"] for item in stored["items"]]
    np.testing.assert_allclose(numbers(found), numbers(stored["items"]), atol=1e-5)


def test_scoring_imports_nothing_heavy(original):
    script = f"import pasca_runtime as r, sys; r.load(sys.argv[1]).score(**{QUESTION})"
    command = [sys.executable, "-c", f"{script}; print(*sys.modules)", original]
    imported = set(subprocess.check_output(command, text=True).split())
    assert "numpy" in imported
    assert not imported & {"pasca", "torch", "ray", "numba", "pyarrow", "scipy", "starlette"}


@pytest.mark.slow
def test_agreement_is_measured_and_a_low_one_is_warned_of(original, tmp_path):
    facts = pasca_runtime.load(original).facts
    assert (facts.agreement.same, facts.agreement.nodes, facts.warnings) == (1, 25, ())
    assert facts.agreement.mean_difference < 1e-6
    assert facts.new_node_ms > 0
    # A new node's embedding is only guessed, and random weights make the most of that.
    nodes, edges = tables(0)
    graph = graph_of(nodes[["id"]].assign(label=np.arange(60) / 7), edges, "regression")
    model = random_model(graph, structure=Recipe.structural(16), transform_steps=1)
    with pytest.warns(pasca.InputWarning, match="got their whole-graph answer"):
        assert pasca.snapshot(model, graph, to=tmp_path / "low").agreement.same < 0.95
    with pytest.warns(pasca.InputWarning, match="got their whole-graph answer"):
        pasca_runtime.load(tmp_path / "low").score(**QUESTION)


def test_any_damaged_file_is_refused(folder):
    for path in sorted(folder.glob("*/*")):
        content = path.read_bytes()
        for damaged in (content[:-1], content[:-1] + bytes([content[-1] ^ 1])):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=f"damaged .*{path.name}"):
                pasca_runtime.load(folder)
        path.unlink()
        with pytest.raises(InputError, match="damaged"):
            pasca_runtime.load(folder, verify=False)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format_version": 3}, "newer format version 3"),
        ({"format": "other"}, "does not describe"),
        ({"content": "../elsewhere"}, "bad field"),
        ({"sha256": {}}, "lost or changed a checksum"),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, complaint):
    path = folder / "snapshot.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=complaint):
        pasca_runtime.load(folder)


def test_only_a_snapshot_is_replaced(folder, tmp_path):
    old = pasca_runtime.load(folder)
    before = old.score(**QUESTION)
    assert snapshot_at(folder, seed=1).score(**QUESTION) != before == old.score(**QUESTION)
    assert len(list(folder.iterdir())) == 2
    with pytest.raises(InputError, match="already exists and is not a snapshot"):
        snapshot_at(tmp_path)
    with pytest.raises(InputError, match="not a snapshot"):
        pasca_runtime.load(tmp_path)


def test_the_server_answers_and_refuses_as_pascas_does(original):
    scorer = pasca_runtime.load(original)
    with serving(original, options=["--max-body", "100kB"]) as client:
        wanted = {"items": scorer.score(**QUESTION), "next": None, "warnings": []}
        assert client.post("/predict", json=QUESTION).json() == wanted
        with pasca.Client(str(client.base_url)) as own:
            assert own.predict("any", **QUESTION) == wanted["items"]
        first = client.post("/predict?limit=50").json()
        rest = client.post("/predict", params={"cursor": first["next"]}).json()
        assert (first["items"] + rest["items"], rest["next"]) == (scorer.score(), None)

        as_json = {"Content-Type": "application/json"}
        assert faulty_fields(client.post("/predict", json={"ids": ["x"]})) == ["ids"]
        assert faulty_fields(client.post("/predict", json={"node": []})) == ["node"]
        assert faulty_fields(client.post("/predict?limit=0")) == ["limit"]
        assert faulty_fields(client.post("/predict", json=[])) == ["body"]
        assert "not valid JSON" in refusal(
            client.post("/predict", content="{", headers=as_json), 400
        )
        assert "100.0 kB" in refusal(client.post("/predict", json=["x" * 10**5]), 413)
        refusal(client.post("/predict", content="{}"), 415)
        refusal(client.get("/predict"), 405)
        refusal(client.get("/elsewhere"), 404)
        refusal(client.post("/predict", headers={"Host": "rebound.example"}), 403)
        refusal(client.post("/predict", headers={"Origin": "http://other.example"}), 403)
        assert 'pasca_runtime_predictions_total{status="200"} 4.0' in client.get("/metrics").text
        assert client.get("/snapshot").json()["nodes"] == 60


def test_a_token_guards_all_but_health(original):
    with serving(original, environment=os.environ | {"PASCA_TOKEN": "secret"}) as client:
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        refusal(client.get("/metrics"), 401)
        for token, status in (("wrong", 401), ("secret", 200)):
            headers = {"Authorization": f"Bearer {token}"}
            assert client.post("/predict", json=QUESTION, headers=headers).status_code == status
    command = [*RUNTIME, "serve", original, "--host", "0.0.0.0"]
    refused = subprocess.run(command, capture_output=True, env=os.environ | {"PASCA_TOKEN": ""})
    assert (refused.returncode, b"set PASCA_TOKEN" in refused.stderr) == (2, True)


@pytest.mark.slow
def test_a_new_snapshot_is_taken_up_with_no_failed_request(folder):
    answers, done = [], threading.Event()
    with serving(folder) as client:

        def ask():
            while not done.is_set():
                answers.append(client.post("/predict", json=QUESTION))

        (asking := threading.Thread(target=ask)).start()
        try:
            wanted = [pasca_runtime.load(folder).score(**QUESTION)]
            until(lambda: answers)
            (folder / "snapshot.json").write_text("{")
            until(lambda: "failed_reloads 0.0" not in client.get("/metrics").text)
            wanted.append(snapshot_at(folder, seed=1).score(**QUESTION))
            until(lambda: answers[-1].json()["items"] == wanted[1])
        finally:
            done.set()
            asking.join()
    assert {answer.status_code for answer in answers} == {200}
    turns = [wanted.index(answer.json()["items"]) for answer in answers]
    assert (turns, turns[0]) == (sorted(turns), 0)
