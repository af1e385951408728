"""A search with default options, and then the model that it chose trained with ten new seeds."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measure import DATA, PAPER_GRAPHS, checkout_of, run_pasca, search, timed_script
from pasca.sgap.records import ModelRecord

SEEDS = 10
METRICS = dict.fromkeys(PAPER_GRAPHS, "accuracy") | {"tolokers": "roc_auc"}


def searched(name: str, run: Path, seed: int) -> tuple[ModelRecord, float]:
    started = time.perf_counter()
    result = search(DATA / name, run, "--seed", seed, "--metric", METRICS[name])
    return ModelRecord(**result["best"]), time.perf_counter() - started


def measure(name: str, folder: Path, seed: int) -> float:
    best, seconds = searched(name, folder / "search", seed)
    run_pasca("export", folder / "search", "--to", folder / "model")
    options = ("--from", folder / "model", "--seeds", SEEDS, "--seed", seed + 1)
    result = run_pasca("train", DATA / name, *options, "--out", folder / "train")["result"]
    script, _ = timed_script(DATA / name, METRICS[name])
    print(
        f"{name}: searched in {seconds:.0f} s, test {best.test_score:.4f}, {best.latency_ms:.3g} ms"
        f"\n  with new seeds: validation {result['val_score']:.4f}, test {result['test_score']:.4f}"
        f" ± {result['test_std']:.4f}; the script {script:.4f}",
        *(f"  {design.architecture}: {design.settings}" for design in best.designs),
        sep="\n",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(METRICS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--against", type=Path, help="Another checkout, whose searches take turns.")
    arguments, ratios = parser.parse_args(), []
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(name, Path(folder), arguments.seed)
            if arguments.against:
                with checkout_of(arguments.against):
                    other, taken = searched(name, Path(folder) / "other", arguments.seed)
                ratios.append(taken / seconds)
                print(
                    f"  the other checkout: {taken:.0f} s, test {other.test_score:.4f}", flush=True
                )
    if ratios:
        print(f"{statistics.geometric_mean(ratios):.2f} times as fast, as a geometric mean")


if __name__ == "__main__":
    main()
