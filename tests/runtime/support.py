"""Models with random weights, and graphs that a request completes."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd
import torch

import pasca
import pasca_runtime
from pasca.deliver.bundle import make_manifest
from pasca.deliver.judging.finishing import Finishing
from pasca.deliver.model import Model
from pasca.deliver.snapshot.making import make_snapshot
from pasca.relations.use import PathUse
from pasca.sgap.architecture import Design, Settings
from pasca.sgap.blend import Blend
from pasca.sgap.features import column_statistics
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.records import Member, ModelRecord, Outcome
from pasca_runtime.scorer import Scorer

TASKS = ("classification", "regression", "multilabel")
QUESTION = {
    "nodes": [{"id": "new", "age": 41, "plan": "gold"}],
    "edges": [{"source": "new", "target": "n1"}],
}
RUNTIME = [sys.executable, "-m", "pasca_runtime"]


def tables(seed, task="classification", count=60, is_sparse=False, with_codes=False):
    random = np.random.default_rng(seed)
    labels = {
        "classification": random.choice(["a", "b", "c"], count),
        "regression": np.exp(2 * random.normal(size=count)),
        "multilabel": ["|".join(random.choice(["a", "b", "c"], 2)) for _ in range(count)],
    }
    nodes = pd.DataFrame({"id": [f"n{n}" for n in range(count)], "label": labels[task]})
    nodes["split"] = np.resize(["train", "val", "train", "test"], count)
    nodes["age"] = np.where(
        random.random(count) < 0.1, np.nan, random.normal(40, 9, count).round(1)
    )
    nodes["plan"] = random.choice(["basic", "gold", "free"], count)
    if with_codes:
        nodes["postcode"] = [f"Z{n // 2 % 40}" for n in range(count)]
    if is_sparse:
        nodes["tags"] = [[f"w{n}" for n in random.integers(70, size=2)] for _ in range(count)]
    pairs = np.unique(np.sort(random.integers(count, size=(3 * count, 2))), axis=0)
    ends = nodes["id"].to_numpy()[pairs[pairs[:, 0] != pairs[:, 1]]]
    return nodes, pd.DataFrame(ends, columns=["source", "target"])


def graph_of(nodes, edges, task=None, **options):
    types = {"tags": "tokens"} if "tags" in nodes else {}
    return pasca.Graph.from_frames(nodes, edges, task=task, column=types, **options)


def random_model(
    graph, seed=0, paths=(), settings=(), structure=None, finished=False, others=(), **chosen
):
    """Its weights are random, and large enough for every input to show. `others` make a blend."""

    def design_of(settings=(), **chosen):
        usual = {"hidden_size": 3, "epochs": 6, "feature_scaling": "standard"}
        return Design(architecture=chosen, settings=Settings(**usual | dict(settings)))

    designs = [design_of(settings, paths=len(paths), **chosen), *(design_of(**x) for x in others)]
    members = [Member(share=0.5, sharpness=0.5 + n / 2, **dict(x)) for n, x in enumerate(designs)]
    record = ModelRecord(
        id="j1-t1-m0",
        val_score=0.5,
        test_score=None,
        latency_ms=1,
        cost=1,
        members=members if others else (),
        **{"parameters": 1, "train_time": 1, **dict(designs[0])},
    )
    outcome = Outcome(
        metric=graph.target.metrics[0],
        positive=None,
        inductive=False,
        device="cpu",
        structure=structure,
        paths=[PathUse(name=name, columns=0, alone=0, added=0) for name in paths],
        best=record,
    )
    blank = make_manifest(record, outcome, graph, b"")
    statistics = np.tile([[0], [1]], blank.width).astype(np.float32)
    own = graph.features.shape[1]
    statistics[:, :own] = column_statistics([graph.features], own)
    pipelines = [
        Pipeline.untrained(each, blank.predicts, torch.from_numpy(statistics), seed, blank.blocks)
        for each in designs
    ]
    generator = torch.Generator().manual_seed(seed)
    for name, array in (x for each in pipelines for x in each.predictor.arrays().items()):
        if array.is_floating_point():
            array.normal_(std=0.4, generator=generator)
        if name == "knots":
            array.copy_(array.sort(dim=0).values)
    pipeline = Blend.of(pipelines, [each.factor for each in members]) if others else pipelines[0]
    stored = make_manifest(record, outcome, graph, pipeline.weights()), pipeline.weights()
    if finished:
        finishing = Finishing(*stored, graph, 10**9)
        stored = finishing.bundle(finishing.calibration())
    model = Model(*stored)
    model.stored = stored
    return model


def scorer_of(model, graph, folder, hidden=None):
    (folder := folder / f"arrays{len(list(folder.iterdir()))}").mkdir()
    return Scorer(make_snapshot(model, graph, folder, hidden))


def rows_of(frame):
    return frame.drop(columns=["label", "split"], errors="ignore").to_dict("records")


def numbers(items):
    return np.array(
        [[*each.get("probabilities", {0: each["prediction"]}).values()] for each in items]
    )


def whole_graph(model, graph, ids):
    table = model.predict(graph).set_index("id").loc[list(ids)]
    return (table.filter(like="probability_") if model.classes else table).to_numpy()


def snapshot_at(folder, seed=0):
    """A small snapshot on the disk, with its scorer."""
    graph = graph_of(*tables(0))
    pasca.snapshot(random_model(graph, seed, pre_steps=1, finished=True), graph, to=folder)
    return pasca_runtime.load(folder)


@contextmanager
def serving(folder, command=RUNTIME, environment=None, options=()):
    """Yields a client of a real `pasca-runtime serve`."""
    command = [*command, "serve", folder, "--port", "0", *options]
    environment = environment or {k: v for k, v in os.environ.items() if k != "PASCA_TOKEN"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            line = server.stderr.readline()
            url = re.search(r"http://\S+", line)
            assert url, line + server.stderr.read()
            with httpx.Client(base_url=url[0], trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.terminate()
