"""A search with default options, and then the model that it chose trained with ten new seeds."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.measure import DATA, PAPER_GRAPHS, run_pasca, search
from pasca.sgap.records import ModelRecord

SEEDS = 10


def measure(name: str, folder: Path, seed: int) -> None:
    started = time.perf_counter()
    best = ModelRecord(**search(DATA / name, folder / "search", "--seed", seed)["best"])
    seconds = time.perf_counter() - started
    run_pasca("export", folder / "search", "--to", folder / "model")
    options = ("--from", folder / "model", "--seeds", SEEDS, "--seed", seed + 1)
    result = run_pasca("train", DATA / name, *options, "--out", folder / "train")["result"]
    print(
        f"{name}: validation {100 * result['val_score']:.1f}, test {100 * result['test_score']:.1f}"
        f" ± {100 * result['test_std']:.1f}, {best.latency_ms:.3g} ms, searched in {seconds:.0f} s"
        f"\n  {best.architecture}: {best.settings}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(PAPER_GRAPHS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder), arguments.seed)


if __name__ == "__main__":
    main()
