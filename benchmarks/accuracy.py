"""The test score of the model that a default search chooses, beside the LightGBM script's."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import DATA, search, timed_script

# The graph, its metric, and further options.
CASES = {
    "tolokers": ("tolokers", "roc_auc"),
    "chameleon": ("chameleon", "accuracy"),
    "sichuan": ("sichuan", "roc_auc"),
    "county": ("county", "r2"),
    "county_labels": ("county", "r2", "--neighbour-labels"),
    "pcg": ("pcg", "average_precision"),
    "cora": ("cora", "accuracy"),
    "citeseer": ("citeseer", "accuracy"),
    "physics": ("coauthor_physics", "accuracy"),
    "amazon_splits": ("amazon_computers", "accuracy"),
    "cs_drawn": ("coauthor_cs", "accuracy", "--ignore", "split"),
    "without_text": ("cora_text", "accuracy"),
    "with_text": ("cora_text", "accuracy", "--column", "abstract=text"),
}
# The script takes no options, and no sets of labels.
WITHOUT_SCRIPT = ("pcg", "cs_drawn", "without_text", "with_text")
SEARCHES, SPLITS = 3, 5
TRAIN_EACH, VAL_EACH = 20, 30


def drawn_splits(graph: Path, folder: Path) -> Iterator[Path]:
    """Copies of a graph, each with other nodes of every class to train and to validate."""
    nodes = pd.read_parquet(graph / "nodes.parquet")
    for seed in range(SPLITS):
        turn = nodes.sample(frac=1, random_state=seed).groupby("label").cumcount().sort_index()
        limits = [turn < TRAIN_EACH, turn < TRAIN_EACH + VAL_EACH]
        (copy := folder / f"split{seed}").mkdir()
        split = np.select(limits, ["train", "val"], "test")
        nodes.assign(split=split).to_parquet(copy / "nodes.parquet")
        (copy / "edges.parquet").symlink_to(graph / "edges.parquet")
        yield copy


def measure(case: str, folder: Path) -> None:
    name, metric, *options = CASES[case]
    graphs = [DATA / name] * SEARCHES
    if case.endswith("_splits"):
        graphs = list(drawn_splits(DATA / name, folder))
    scores: dict[str, list[float]] = defaultdict(list)
    for seed, graph in enumerate(graphs):
        started = time.perf_counter()
        result = search(graph, folder / f"run{seed}", "--metric", metric, "--seed", seed, *options)
        scores["seconds"].append(time.perf_counter() - started)
        scores["best"].append(result["best"]["test_score"])
        scores["blends"].append("members" in result["best"])
        for key, baseline in result["baselines"].items():
            scores[key].append(baseline["retrained"]["test_score"])
    if case not in WITHOUT_SCRIPT:
        scores["script"] = [timed_script(graph, metric)[0] for graph in set(graphs)]
    means = ", ".join(f"{key} {statistics.fmean(each):.4f}" for key, each in scores.items())
    print(f"{case}: {min(scores['best']):.4f} to {max(scores['best']):.4f}; {means}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    for case in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            measure(case, Path(folder))


if __name__ == "__main__":
    main()
