"""Each exported model's measured latency, over the figure that the front gave for it."""

import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import torch

import pasca
from benchmarks.measure import DATA


def compare(name: str, folder: Path) -> None:
    graph = pasca.load_graph(DATA / name)
    result = pasca.search(graph, trials=20, finalists=0, out=folder / name)
    least, usual, tables = [], [], []
    for record in result.front:
        model = pasca.load_model(result.export(folder / "model", model=record.id))
        times = timeit.repeat(partial(model.probabilities, graph), number=1, repeat=30)
        least.append(1e3 * min(times) / record.latency_ms)
        usual.append(1e3 * statistics.median(times) / record.latency_ms)
        table = min(timeit.repeat(partial(model.predict, graph), number=1, repeat=30))
        tables.append(1e3 * (table - min(times)))
    print(f"{name}, {len(least)} models, whose table adds {statistics.median(tables):.1f} ms")
    for kind, ratios in (("fastest", least), ("median", usual)):
        print(
            f"  {kind} call: {min(ratios):.2f} to {max(ratios):.2f}, "
            f"median {statistics.median(ratios):.2f}"
        )


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("cora", "amazon_computers"):
            compare(name, Path(folder))


if __name__ == "__main__":
    main()
