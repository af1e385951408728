"""The paper's Figures 6 and 8, on Cora. It writes `front.png` and `depth.png`."""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import scipy.sparse as sp
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from scipy.special import expit
from sklearn.preprocessing import normalize

import pasca
from benchmarks import dgl_models
from benchmarks.measure import DATA
from pasca.deliver.bundle import read_bundle
from pasca.sgap.architecture import PRESETS
from pasca.sgap.operators import build_operator
from tests.system.serving import Server

Document = dict[str, Any]

GRAPH = "cora"
TRIALS = 200
SEEDS = 10
DEPTHS = (1, 2, 4, 6, 8, 10)
DEPTH_SEEDS = 5
DEGREES = ((1, 4), (5, 8), (9, 12))
# The plain MLP is off the scale.
MARKED = [name for name in PRESETS if name != "mlp"]


class Jobs:
    def __init__(self, client: pasca.Client) -> None:
        self.client, self._dataset = client, client.upload(DATA / GRAPH)["id"]

    def results(self, job_type: str, specs: Sequence[Document]) -> list[Document]:
        jobs = [self.client.submit(job_type, self._dataset, **spec) for spec in specs]
        return [self.client.wait(job["id"])["result"] for job in jobs]


def draw_front(jobs: Jobs, panels: Sequence[Axes]) -> None:
    (search,) = jobs.results("search", [{"space": "paper", "trials": TRIALS, "finalists": 0}])
    presets = jobs.results("train", [{"arch": name, "seeds": SEEDS} for name in MARKED])
    front = search["front"]
    for panel, score, nodes in zip(
        panels, ("val_score", "test_score"), ("Validation", "Test"), strict=True
    ):
        points = sorted((model["latency_ms"], 100 * (1 - model[score])) for model in front)
        panel.plot(*zip(*points, strict=True), "o-", drawstyle="steps-post", c="black", ms=4)
        for name, preset, marker in zip(MARKED, presets, "s^vDP*Xh", strict=True):
            error = 100 * (1 - preset[score])
            panel.plot(preset["best"]["latency_ms"], error, marker, label=name, ms=8)
        panel.set(xscale="log", xlabel="Latency (ms)", ylabel=f"{nodes} error (%)", ylim=(15, 26))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    panels[0].lines[0].set_label("The front")
    entries = panels[0].get_legend_handles_labels()
    panels[0].figure.legend(*entries, loc="outside right center", frameon=False)
    for name, preset in zip(MARKED, presets, strict=True):
        latency = preset["best"]["latency_ms"]
        rival = next((model for model in front if model["latency_ms"] <= latency), front[-1])
        scores = [each[name] for name in ("val_score", "test_score") for each in (preset, rival)]
        print(f"{name}, {latency:.2f} ms, beside the front: {np.round(scores, 3)}")


def draw_depth(jobs: Jobs, panel: Axes) -> None:
    curves = {}
    for name in ("pasca-v2", "sgc"):
        archs = [dict(PRESETS[name]) | {"pre_steps": depth} for depth in DEPTHS]
        results = jobs.results("train", [{"arch": arch, "seeds": DEPTH_SEEDS} for arch in archs])
        curves[name] = [result["test_score"] for result in results]
    settings = dgl_models.usual(GRAPH)
    for name, kind in (("GCN", "gcn"), ("Residual GCN", "resgcn")):
        curves[name] = [
            statistics.fmean(
                dgl_models.train(GRAPH, kind, settings, seed, depth).test
                for seed in range(DEPTH_SEEDS)
            )
            for depth in DEPTHS
        ]
    for name, scores in curves.items():
        panel.plot(DEPTHS, 100 * np.array(scores), "o-", label=name, ms=4)
        print(name, np.round(scores, 3))
    panel.set(xlabel="Aggregation steps", ylabel="Test accuracy (%)")
    panel.legend(frameon=False)


def draw_gates(jobs: Jobs, panel: Axes, folder: Path) -> None:
    """PaSca Eq. 10, as a mean over every node of each range of degrees."""
    (result,) = jobs.results("train", [{"arch": "pasca-v2"}])
    jobs.client.export(result["best"]["id"], folder)
    gate = safetensors.torch.load(read_bundle(folder)[1])["gate"].numpy()
    graph = pasca.load_graph(DATA / GRAPH)
    operator = build_operator("aug_na", graph.adjacency)
    scores = [normalize(sp.csr_array(graph.features)) @ gate]
    for _ in range(PRESETS["pasca-v2"].pre_steps):
        scores.append(operator @ scores[-1])
    degrees, weights = np.diff(graph.adjacency.indptr), expit(np.stack(scores, axis=1))
    means = np.stack([weights[(lo <= degrees) & (degrees <= hi)].mean(0) for lo, hi in DEGREES])
    print("gates", means.round(3), sep="\n")
    image = panel.imshow(means, cmap="Blues", aspect="auto")
    panel.set(xlabel="Hop", ylabel="Degree")
    panel.set_yticks(range(len(DEGREES)), [f"{low} to {high}" for low, high in DEGREES])
    panel.figure.colorbar(image, label="Mean weight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--to", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--only", choices=["front", "depth"])
    options = parser.parse_args()
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 120})
    layout = {"ncols": 2, "figsize": (9.5, 3.4), "layout": "constrained"}
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), "--workers", 2) as server:
        jobs = Jobs(server.client)
        if options.only != "depth":
            figure, panels = plt.subplots(**layout)
            draw_front(jobs, panels)
            figure.savefig(options.to / "front.png")
        if options.only != "front":
            figure, (left, right) = plt.subplots(**layout)
            draw_depth(jobs, left)
            draw_gates(jobs, right, Path(folder) / "model")
            figure.savefig(options.to / "depth.png")


if __name__ == "__main__":
    main()
