"""A snapshot's speed and agreement, and calibration, for the best models of default searches."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

import pasca
import pasca_runtime
from benchmarks.measure import DATA, run_pasca, search
from pasca.columns.encoding import take_cells
from pasca.deliver.snapshot.making import make_snapshot
from pasca.deliver.snapshot.requests import Requests
from pasca.graph.graph import Graph
from pasca.scratch import scratch_folder
from pasca_runtime.scorer import Scorer

SEARCHES = {
    "cora": (),
    "tolokers": ("--metric", "roc_auc"),
    "sichuan": ("--metric", "roc_auc"),
    "dblp": (),
}
EDGES, QUESTIONS = 10, 2000


def best_model(name: str, folder: Path) -> Path:
    """A search that is in `folder` already is used again."""
    if not (model := folder / name / "model").exists():
        result = search(DATA / name, folder / name, *SEARCHES[name])
        print(f"{name}: searched, test {result['best']['test_score']:.4f}", flush=True)
        run_pasca("export", folder / name, "--to", model)
    return model


def questions(model: Any, graph: Graph, scorer: Scorer) -> list[dict[str, Any]]:
    """Stored rows under new ids. In a plain graph each has ten edges, to random nodes."""
    random = np.random.default_rng(0)
    nodes = random.choice(len(graph.ids), QUESTIONS, replace=False)
    if graph.linked:
        requests = Requests(model.manifest, graph, scorer.snapshot.plan, nodes)
        return [requests.alone(place, EDGES) for place in range(QUESTIONS)]
    bare = replace(graph, adjacency=sp.csr_array(graph.adjacency.shape))
    asked = []
    for row in Requests(model.manifest, bare, scorer.snapshot.plan, nodes).nodes:
        far = graph.ids.take(random.integers(len(graph.ids), size=EDGES)).to_pylist()
        edges = [{"source": "new", "target": each, "weight": 1} for each in far]
        asked.append({"nodes": [row | {graph.options.id: "new"}], "edges": edges})
    return asked


def milliseconds(scorer: Scorer, asked: list[dict[str, Any]]) -> str:
    taken = []
    for question in asked:
        started = time.perf_counter()
        scorer.score(**question)
        taken.append(1e3 * (time.perf_counter() - started))
    return "median {:.2f} ms, 99th percentile {:.2f} ms".format(*np.quantile(taken, [0.5, 0.99]))


def one_graph(name: str, folder: Path) -> None:
    model = pasca.load_model(best_model(name, folder))
    graph, to = model.graph_of(DATA / name, {}), folder / name / "snapshot"
    started, facts = time.perf_counter(), pasca.snapshot(model, graph, to=to)
    seconds, size = time.perf_counter() - started, sum(p.stat().st_size for p in to.glob("*/*"))
    scorer, found = pasca_runtime.load(to), pasca.evaluate(model, graph)
    assert found.calibration is not None
    timed = milliseconds(scorer, questions(model, graph, scorer))
    designs = "; ".join(str(each.architecture) for each in model.manifest.record.designs)
    print(
        f"{name} ({designs}): snapshot of {size / 1e6:.0f} MB in "
        f"{seconds:.0f} s; {facts.agreement}; {timed}; calibration {found.calibration.error:.3f}",
        flush=True,
    )


def grown(graph: Graph, count: int) -> Graph:
    """So many nodes with the graph's rows, and ten random neighbours each on average."""
    random = np.random.default_rng(0)
    rows, ends = (
        random.integers(len(graph.ids), size=count),
        random.integers(count, size=(2, 5 * count)),
    )
    ends = ends[:, ends[0] != ends[1]].astype(np.int32)
    upper = sp.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (count, count))
    return replace(
        graph,
        ids=pa.array(np.arange(count)).cast(graph.ids.type),
        file_order=np.arange(count, dtype=np.int32),
        adjacency=(upper + upper.T).sign(),
        features=graph.features[rows],
        labels=graph.labels[rows],
        split=graph.split[rows],
        columns={name: take_cells(cells, rows) for name, cells in graph.columns.items()},
    )


def sizes(folder: Path) -> None:
    model = pasca.load_model(best_model("tolokers", folder), memory="64GB")
    for count in (24_000, 2_400_000):
        graph = grown(model.graph_of(DATA / "tolokers", {}), count)
        with scratch_folder(folder) as arrays:
            scorer = Scorer(make_snapshot(model, graph, arrays))
            timed = milliseconds(scorer, questions(model, graph, scorer))
        print(f"{count:,} nodes: {timed}", flush=True)


@contextmanager
def connected(*command: object) -> Iterator[http.client.HTTPConnection]:
    words = [sys.executable, "-m", *map(str, command), "--port", "0"]
    log = Path(os.environ.get("TMPDIR", "/tmp")) / f"pasca-serving-{os.getpid()}.log"
    with log.open("w") as file, subprocess.Popen(words, stdout=file, stderr=file) as server:
        try:
            while not (port := re.search(r"http://127.0.0.1:(\d+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.005)
            yield http.client.HTTPConnection("127.0.0.1", int(port[1]))
        finally:
            server.terminate()
            log.unlink()


def ask(connection: http.client.HTTPConnection, route: str, question: dict[str, Any]) -> None:
    connection.request("POST", route, json.dumps(question), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    assert (answer.status, b'"items"' in answer.read()) == (200, True)


def rate(connection: http.client.HTTPConnection, route: str, asked: list[Any]) -> float:
    """Requests a second, one after another, after a first that may load things."""
    ask(connection, route, asked[0])
    started = time.perf_counter()
    for question in asked:
        ask(connection, route, question)
    return len(asked) / (time.perf_counter() - started)


def over_http(folder: Path) -> None:
    model, run = pasca.load_model(best_model("tolokers", folder)), folder / "tolokers"
    graph = model.graph_of(DATA / "tolokers", {})
    pasca.snapshot(model, graph, to=run / "snapshot")
    asked = questions(model, graph, pasca_runtime.load(run / "snapshot"))
    route, starts = f"/api/v1/models/{model.manifest.record.id}/predict", []
    for _ in range(5):
        started = time.perf_counter()
        with connected("pasca_runtime", "serve", run / "snapshot") as connection:
            ask(connection, route, asked[0])
            starts.append(time.perf_counter() - started)
    with connected("pasca_runtime", "serve", run / "snapshot") as connection:
        quick = rate(connection, route, asked)
    with connected("pasca", "serve", "--home", run) as connection:
        exact = rate(connection, route, asked[:40])
        between = rate(connection, route, [each | {"snapshot": True} for each in asked[:200]])
    print(
        f"First answer after {statistics.median(starts):.2f} s. Requests a second: runtime "
        f"{quick:.0f}, exact route {exact:.1f} ({quick / exact:.0f} times), "
        f"pasca's server with a snapshot {between:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SEARCHES, "sizes", "http"])
    parser.add_argument("--folder", type=Path, default=Path("runs/serving"), help="For searches.")
    flags = parser.parse_args()
    for name in flags.parts:
        if name in SEARCHES:
            one_graph(name, flags.folder)
        else:
            {"sizes": sizes, "http": over_http}[name](flags.folder)


if __name__ == "__main__":
    main()
