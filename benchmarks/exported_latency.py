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
    calls = {}
    for record in result.front:
        model = pasca.load_model(result.export(folder / "model", model=record.id))
        calls[record.id] = partial(model.probabilities, graph)
    # The models take turns, since a machine's slow spells outlast many calls of a small model.
    times: dict[str, list[float]] = {model_id: [] for model_id in calls}
    for _ in range(20):
        for model_id, call in calls.items():
            times[model_id] += timeit.repeat(call, number=1, repeat=5)
    print(f"{name}, {len(calls)} models")
    for kind, summary in (("fastest", min), ("median", statistics.median)):
        ratios = [1e3 * summary(times[record.id]) / record.latency_ms for record in result.front]
        print(f"  {kind} call: {min(ratios):.2f} to {max(ratios):.2f}")


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("cora", "amazon_computers"):
            compare(name, Path(folder))


if __name__ == "__main__":
    main()
