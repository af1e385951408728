"""A search of ten trials on a graph of ogbn-products' size, and on a tenth of it."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

import pasca
from benchmarks.products import add_flags, products_like


def search(flags: argparse.Namespace, size: float) -> None:
    graph = products_like(flags.folder, size)
    with tempfile.TemporaryDirectory(dir=flags.folder) as run:
        options = {"space": {"epochs": flags.epochs}, "finalists": flags.finalists}
        result = pasca.search(graph, trials=flags.trials, workers=2, out=run, **options)
    best = result.best
    print(f"{graph}: the best is {best.architecture}, which tests at {best.test_score:.3f}")


def measured(work: Callable[..., object], *arguments: object) -> tuple[float, int, int]:
    """Seconds, and the peaks of all processes' own memory and of one's, with its mapped files."""
    child = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    started, own, largest = time.perf_counter(), 0, 0
    child.start()
    while child.is_alive():
        usages = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                usages.append(process.memory_info())
        own = max(own, sum(usage.rss - usage.shared for usage in usages))
        largest = max([largest, *(usage.rss for usage in usages)])
        child.join(0.25)
    if child.exitcode:
        raise SystemExit(child.exitcode)
    return time.perf_counter() - started, own, largest


def generate(flags: argparse.Namespace, size: float) -> None:
    products_like(flags.folder, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_flags(parser)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--finalists", type=int, default=0)
    flags = parser.parse_args()
    figures = []
    for size in (flags.size / 10, flags.size):
        measured(generate, flags, size)
        seconds, own, largest = measured(search, flags, size)
        print(f"{seconds:.0f} s, {own / 1e9:.2f} GB in all, {largest / 1e9:.2f} GB in one process")
        figures.append((seconds, own))
    times, memory = (large / small for small, large in zip(*figures, strict=True))
    print(f"Time grows {times:.1f}x and memory {memory:.1f}x (target: at most 12x)")


if __name__ == "__main__":
    main()
