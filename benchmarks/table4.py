"""The paper's Table 4: each preset tuned and then trained ten times, beside DGL's models."""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from benchmarks import dgl_models
from benchmarks.measure import DATA, PAPER_GRAPHS
from tests.system.serving import Server

SEEDS = 10
TUNING_TRIALS = 16
WORKERS = 2
# The deepest first, so that the others find their hops in the store.
PRESETS = ("s2gc", "pasca-v3", "pasca-v2", "gbp", "pasca-v1", "sign", "sgc")


def show(graph: str, model: str, validation: float, test: float, deviation: float) -> None:
    scores = f"validation {100 * validation:.1f}, test {100 * test:.1f} ± {100 * deviation:.1f}"
    print(f"{graph}, {model}: {scores}", flush=True)


def presets(graphs: list[str]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), "--workers", WORKERS) as server,
    ):
        client = server.client
        for graph in graphs:
            dataset = client.upload(DATA / graph)["id"]
            options = {"metric": "accuracy", "tune": TUNING_TRIALS, "seeds": SEEDS}
            jobs = {name: client.submit("train", dataset, arch=name, **options) for name in PRESETS}
            for name, job in jobs.items():
                result = client.wait(job["id"])["result"]
                show(graph, name, result["val_score"], result["test_score"], result["test_std"])


def baseline(graph: str, kind: dgl_models.Kind) -> None:
    settings = dgl_models.tuned(graph, kind, TUNING_TRIALS)
    runs = [dgl_models.train(graph, kind, settings, TUNING_TRIALS + seed) for seed in range(SEEDS)]
    tests = [run.test for run in runs]
    validation = statistics.fmean(run.validation for run in runs)
    show(graph, kind, validation, statistics.fmean(tests), statistics.stdev(tests))


def baselines(graphs: list[str]) -> None:
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        runs = [pool.submit(baseline, *pair) for pair in product(graphs, ("gcn", "appnp"))]
        for run in runs:
            run.result()


def main() -> None:
    parts = {"presets": presets, "baselines": baselines}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(PAPER_GRAPHS))
    parser.add_argument("--only", choices=list(parts))
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.graphs)


if __name__ == "__main__":
    main()
