"""Whether more search gives a worse model where validation is small: 20 trials, and then 160."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import DATA, run_pasca, search

GRAPHS = {"chameleon": (), "cora_text": ("--column", "abstract=text"), "amazon_computers": ()}


def measure(name: str, seeds: int) -> None:
    pairs = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as run:
            short = search(DATA / name, Path(run), *GRAPHS[name], "--trials", 20, "--seed", seed)
            long = run_pasca("resume", run, "--trials", 160)["result"]
        pairs.append([result["best"]["test_score"] for result in (short, long)])
    each = "; ".join(f"{short:.4f} to {long:.4f}" for short, long in pairs)
    short_mean, long_mean = map(statistics.fmean, zip(*pairs, strict=True))
    print(f"{name}: {short_mean:.4f} after 20, {long_mean:.4f} after 160 ({each})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.graphs:
        measure(name, arguments.seeds)


if __name__ == "__main__":
    main()
