"""How soon a search starts and passes the LightGBM script. It writes `sooner.png`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from benchmarks.measure import DATA, checkout_of, median_seconds, search, timed_script
from pasca.jobs.training.trainer import models_of
from pasca.jobs.trial_view import trial_number
from pasca.jobs.trials.selection import ranked
from pasca.server.home import Home
from pasca.server.schema import tasks
from pasca.sgap.records import ModelRecord
from pasca.targets.metrics import TITLES, Metric

RACES: dict[str, Metric] = {"tolokers": "roc_auc", "county": "r2"}
SEARCHES = 3


def one_trial(against: Path | None) -> None:
    def run(checkout: Path | None) -> None:
        with tempfile.TemporaryDirectory() as folder, checkout_of(checkout):
            search(DATA / "cora", Path(folder), "--trials", 1, "--finalists", 0)

    rivals = {
        "import torch": lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        "one trial": lambda: run(None),
        **({f"one trial of {against}": lambda: run(against)} if against else {}),
    }
    seconds = median_seconds(rivals, 3)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.1f} s, {taken / seconds['import torch']:.1f} units", flush=True)


def progress_of(name: str, seed: int) -> list[tuple[float, float]]:
    """Seconds since the command's start, with the test score of what then validates best."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        result = search(DATA / name, Path(folder), "--metric", RACES[name], "--seed", seed)
        end = time.time() - started, result["best"]["test_score"]
        means = {key: x["retrained"]["test_score"] for key, x in result["baselines"].items()}
        print(f"{name}, seed {seed}: {result['best']['id']}, beside {means}", flush=True)
        with Home(Path(folder), own=False) as home:
            ended = {row.key: row.ended_at - started for row in home.ledger.rows(tasks.select())}
            trials = [task for task in home.ledger.tasks("j1") if trial_number(task)]
    best: list[ModelRecord] = []
    points = []
    for task in sorted(trials, key=lambda task: ended[task.key]):
        best = ranked(best + models_of("j1", task))[:1]
        points += [(ended[task.key], model.test_score or 0.0) for model in best]
    return [*points, end]


def race(name: str, panel: Axes) -> None:
    score, seconds = timed_script(DATA / name, RACES[name])
    searches = [progress_of(name, seed) for seed in range(SEARCHES)]
    passed = [next((at for at, own in each if own > score), float("inf")) for each in searches]
    ends = [each[-1] for each in searches]
    print(
        f"{name}: the script has {score:.4f} after {seconds:.1f} s, and is passed after "
        f"{', '.join(f'{at:.1f}' for at in passed)} s; searches end with "
        f"{', '.join(f'{own:.4f} after {at:.0f} s' for at, own in ends)}; "
        f"mean {statistics.fmean(own for _, own in ends):.4f}",
        flush=True,
    )
    for number, points in enumerate(searches):
        label = None if number else "pasca, three searches"
        panel.step(*zip(*points, strict=True), where="post", color="C0", alpha=0.7, label=label)
        panel.plot(*points[-1], "o", color="C0")
    last, top = max(at for at, _ in ends), max(own for each in searches for _, own in each)
    panel.plot([seconds, last], [score] * 2, "--o", markevery=[0], color="C1", label="The script")
    panel.set(title=name.title(), xlabel="Seconds since the command's start", xlim=0)
    panel.set(ylabel=f"Test {TITLES[RACES[name]]}", ylim=(2 * score - top, top + (top - score) / 5))
    panel.legend(loc="lower right", frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="Another checkout, to time one trial beside.")
    parser.add_argument("--to", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    one_trial(options.against)
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 120})
    figure, panels = plt.subplots(ncols=2, figsize=(9.5, 3.4), layout="constrained")
    for name, panel in zip(RACES, panels, strict=True):
        race(name, panel)
    figure.savefig(options.to / "sooner.png")


if __name__ == "__main__":
    main()
