"""FastRP: F1 on BlogCatalog, speed beside PyPI's `fastrp`, peak memory, and growth with edges.

The rival is not a dependency: `pip install fastrp` first. Without it, pasca is timed alone.
"""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

import pasca
from benchmarks.measure import DATA, median_seconds

BLOGCATALOG = {
    "dimension": 512,
    "iteration_weights": (0, 0, 1, 6.67),
    "normalization_strength": -0.64,
}
LARGE = {"dimension": 128, "iteration_weights": (0, 1, 1)}
EDGES_A_NODE = 10


def group_scores(folder: Path) -> np.ndarray:
    """Macro and micro F1: trained on 10% of the nodes, given each node's number of groups."""
    embeddings = pasca.fastrp(folder, **BLOGCATALOG, standardize=True)
    groups = pd.read_csv(folder / "groups.csv", dtype=str)
    truth = pd.crosstab(groups.iloc[:, 0], groups.iloc[:, 1]).loc[embeddings.ids].to_numpy() > 0
    scores = []
    for split in range(3):
        train, test = np.split(
            np.random.default_rng(split).permutation(len(truth)), [len(truth) // 10]
        )
        model = OneVsRestClassifier(LogisticRegression(solver="liblinear", C=0.1))
        model.fit(embeddings.vectors[train], truth[train])
        ranks = (-model.predict_proba(embeddings.vectors[test])).argsort(axis=1).argsort(axis=1)
        chosen = ranks < truth[test].sum(axis=1, keepdims=True)
        scores.append([f1_score(truth[test], chosen, average=mean) for mean in ("macro", "micro")])
    return np.mean(scores, axis=0)


def skewed_graph(nodes: int, edges: int) -> pasca.Graph:
    """A Chung-Lu graph with power-law degrees, its hubs scattered among the rows."""
    random = np.random.default_rng(0)
    popularity = random.permutation(np.arange(1, nodes + 1) ** -0.6)
    ends = np.repeat(np.arange(nodes), random.multinomial(2 * edges, popularity / popularity.sum()))
    pairs = pd.DataFrame(random.permutation(ends).reshape(-1, 2), columns=["source", "target"])
    return pasca.Graph.from_frames(pd.DataFrame({"id": np.arange(nodes)}), pairs)


def compare(name: str, graph: pasca.Graph, options: dict, rounds: int) -> None:
    """The rival's random entries are a third non-zero, so pasca is also timed at that sparsity."""
    rivals = {
        "pasca": partial(pasca.fastrp, graph, **options),
        "pasca at sparsity 3": partial(pasca.fastrp, graph, **options, sparsity=3),
    }
    if importlib.util.find_spec("fastrp"):
        import fastrp

        # In the types that it reads without copying, and already symmetric.
        csr = graph.adjacency
        parts = csr.indptr.astype(np.int64), csr.indices.astype(np.int64), csr.data.astype(float)
        shape = csr.shape[0], options["dimension"], list(map(float, options["iteration_weights"]))
        rivals["fastrp"] = partial(fastrp.fit_csr, *parts, *shape, seed=0, undirected=False)
    seconds = median_seconds(rivals, rounds)
    theirs = seconds.pop("fastrp", np.nan)
    ours = (f"{who} {time:.3f} s ({theirs / time:.2f}x)" for who, time in seconds.items())
    print(f"{name}, threads {torch.get_num_threads()}: fastrp {theirs:.3f} s,", ", ".join(ours))


def peak_matrices(graph: pasca.Graph, **options: object) -> float:
    """The rise of the resident set's peak over the loaded graph, in embedding matrices."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    size = pasca.fastrp(graph, **options).vectors.nbytes
    return 1024 * (kilobytes("VmHWM") - before) / size


def on_threads(threads: int, nodes: int, is_last: bool) -> None:
    torch.set_num_threads(threads)
    compare("BlogCatalog", pasca.load_graph(DATA / "blogcatalog"), BLOGCATALOG, rounds=7)
    graph = skewed_graph(nodes, EDGES_A_NODE * nodes)
    compare(f"{nodes:,} nodes, {graph.report.edges:,} edges", graph, LARGE, rounds=2)
    if not is_last:
        return
    peak = max(peak_matrices(graph, **LARGE, sparsity=s, standardize=True) for s in (None, 3))
    print(f"Peak memory: the graph and {peak:.2f} embedding matrices (target: 4)")
    graphs = [skewed_graph(nodes, int(share * EDGES_A_NODE * nodes)) for share in (0.5, 2)]
    runs = {each.report.edges: partial(pasca.fastrp, each, **LARGE) for each in (*graphs, graph)}
    for edges, seconds in sorted(median_seconds(runs, rounds=2).items()):
        print(f"{edges:,} edges: {seconds:.2f} s, {1e9 * seconds / edges:.0f} ns an edge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, help="Time on this many; set RAYON_NUM_THREADS too.")
    arguments = parser.parse_args()
    if arguments.threads:
        on_threads(arguments.threads, arguments.nodes, is_last=arguments.threads == 2)
        return
    macro, micro = group_scores(DATA / "blogcatalog")
    print(f"BlogCatalog: macro-F1 {macro:.3f} (target: 0.22), micro-F1 {micro:.3f} (0.365)")
    print("Speed target: 2x", flush=True)
    # The rival fixes its number of threads when it is first called.
    for threads in ("1", "2"):
        command = [sys.executable, "-m", "benchmarks.fastrp", *sys.argv[1:], "--threads", threads]
        subprocess.run(command, env=os.environ | {"RAYON_NUM_THREADS": threads}, check=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* came out as zeros")
    main()
