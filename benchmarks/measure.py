"""What the benchmarks share: timing rivals in turn, running a search, and the real graphs."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PAPER_GRAPHS = ("cora", "citeseer", "amazon_computers", "coauthor_cs", "coauthor_physics")


def median_seconds(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Time the rivals in turn, after a warm-up, so that a slow spell hits all of them."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def search_command(graph: Path, run: Path, *options: object) -> list[str]:
    return [*map(str, (sys.executable, "-m", "pasca", "search", graph, "--out", run, *options))]


def run_pasca(*arguments: object) -> dict[str, Any]:
    """The document that a command prints, run as a user would."""
    command = [*map(str, (sys.executable, "-m", "pasca", *arguments, "--json"))]
    return dict(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def search(graph: Path, run: Path, *options: object) -> dict[str, Any]:
    return dict(run_pasca("search", graph, "--out", run, *options)["result"])


def checkout_of(folder: Path | None) -> AbstractContextManager[object]:
    """Inside, commands run that checkout's source in place of this one's."""
    sources = [str(folder.resolve() / part) for part in ("services", "kernels")] if folder else []
    return patch.dict(os.environ, {"PYTHONPATH": os.pathsep.join(sources)} if sources else {})


def timed_script(graph: Path, metric: str) -> tuple[float, float]:
    """The test score of `benchmarks.script`, and the seconds of its whole process."""
    command, started = [sys.executable, "-m", "benchmarks.script", str(graph), metric], time.time()
    score = float(subprocess.run(command, check=True, capture_output=True).stdout)
    return score, time.time() - started
