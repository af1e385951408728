"""Test scores on linked tables: real ones, the payments example, and a large generated graph."""

import argparse
import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

import pasca
from benchmarks.measure import DATA, search
from benchmarks.scale import measured
from pasca.graph.graph import TEST, TRAIN, VAL
from pasca.sgap.records import ModelRecord

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
DEFAULT_SEARCHES = {
    "dblp": ("dblp",),
    "did_not_finish": ("f1", "--metric", "roc_auc"),
    "position": ("f1", "--labels", DATA / "f1" / "position.parquet", "--metric", "mae"),
}
RATINGS = ("--labels", DATA / "bitcoin_otc" / "labels.csv", "--metric", "roc_auc")
# The options of both sides, and those of the side with direction.
COMPARISONS = {
    "bitcoin_otc": (RATINGS, ("--directed", "--edge-columns", "rating", "--edge-time", "time")),
    "chameleon_directed": (("--ignore", "split"), ("--directed",)),
}
SPLITS, SHORT_SEARCH = 5, ("--trials", 10, "--finalists", 0)
USERS, VIDEOS, VIEWS, FEATURES, CLASSES = 600_000, 400_000, 1_400_000, 64, 253


def default_search(name: str, graph: Path, run: Path, *options: object) -> None:
    result = search(graph, run, *options)
    best, seeds = result["best"], result["best"]["retrained"]
    means = [
        f"{k} {each['retrained']['test_score']:.3f}" for k, each in result["baselines"].items()
    ]
    print(
        f"{name}: test {best['test_score']:.4f}, with fresh seeds {seeds['test_score']:.4f} "
        f"± {seeds['test_std']:.4f}; {', '.join(means)}; {ModelRecord(**best).description}; "
        f"{result['failed_trials']} failed",
        flush=True,
    )


def compare(name: str, folder: Path) -> None:
    both, directed = COMPARISONS[name]
    for side, options in {"merged": both, "directed": both + directed}.items():
        results = (
            search(DATA / name, folder / f"{side}{seed}", *options, *SHORT_SEARCH, "--seed", seed)
            for seed in range(SPLITS)
        )
        scores = [result["best"]["test_score"] for result in results]
        mean, deviation = statistics.fmean(scores), statistics.stdev(scores)
        print(f"{name}, {side}: {mean:.3f} ± {deviation:.3f}", flush=True)


def hand_made(payments: pd.DataFrame, time: pd.Timestamp) -> pd.DataFrame:
    """Counts and sums each way, and the most accounts on one of its devices: lately, and ever."""
    columns = {}
    for days in (30, 1000):
        seen = payments[payments["paid_at"].between(time - pd.Timedelta(days=days), time)]
        for end in ("payer", "payee"):
            amounts = seen.groupby(end)["amount"]
            columns |= {f"{end}_count_{days}": amounts.size(), f"{end}_sum_{days}": amounts.sum()}
        sharing = seen.groupby("device_id")["payer"].transform("nunique")
        columns[f"sharing_{days}"] = sharing.groupby(seen["payer"]).max()
    return pd.DataFrame(columns).rename_axis("id").reset_index().assign(time=time)


def payments(folder: Path) -> None:
    import lightgbm

    for script in ("make_payments.py", "label_payments.py"):
        runpy.run_path(str(EXAMPLES / script))["main"](str(folder))
    (folder / "graph.yaml").write_text((EXAMPLES / "payments.yaml").read_text())
    graph, rows = pasca.load_graph(folder), pd.read_csv(folder / "payments.csv", parse_dates=[1])
    assert graph.moments is not None
    times = pd.to_datetime(graph.moments.times, unit="s")
    asked = pd.DataFrame({"id": graph.ids.cast(pa.int64()), "time": times})
    counts = pd.concat(hand_made(rows, time) for time in times.unique())
    x = asked.merge(counts, how="left").drop(columns=["id", "time"]).fillna(0)
    x, y = np.hstack([x, graph.features]), graph.labels == graph.classes.index("True")
    train, val, test = (graph.rows(part) for part in (TRAIN, VAL, TEST))
    options = {"objective": "binary", "metric": "average_precision", "verbose": -1}
    booster = lightgbm.train(
        options | {"learning_rate": 0.03, "early_stopping_round": 100, "num_threads": 1},
        lightgbm.Dataset(x[train], y[train]),
        1000,
        [lightgbm.Dataset(x[val], y[val])],
    )
    score = average_precision_score(y[test], booster.predict(x[test]))
    print(f"payments, LightGBM on hand-made columns: test {score:.4f}", flush=True)
    default_search("payments", folder, folder / "run")


def write_videos(folder: Path) -> None:
    """Users watch mostly videos of their own class, and videos are split as in the paper."""
    random = np.random.default_rng(0)
    centres = 0.2 * random.standard_normal((CLASSES, FEATURES), np.float32)
    for name, count in (("users", USERS), ("videos", VIDEOS)):
        classes = np.arange(count) % CLASSES
        values = centres[classes] + random.standard_normal((count, FEATURES), np.float32)
        features = pa.FixedSizeListArray.from_arrays(values.ravel(), FEATURES)
        columns = {"id": np.arange(count), "features": features}
        if name == "videos":
            parts = np.repeat(["train", "val", "test", ""], [5000, 10_000, 30_000, count - 45_000])
            columns |= {"label": pa.array(classes, mask=parts == ""), "split": parts}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    video, user = random.integers(VIDEOS, size=VIEWS), random.integers(USERS - CLASSES, size=VIEWS)
    user = np.where(random.random(VIEWS) < 0.8, user - user % CLASSES + video % CLASSES, user)
    pq.write_table(pa.table({"user": user, "video": video}), folder / "views.parquet")
    (folder / "graph.yaml").write_text(
        "tables:\n  users: {id: id}\n  videos: {id: id}\n"
        "  views: {links: {user: users, video: videos}}\n"
        "target: {table: videos, label: label}\n"
    )


def videos(folder: Path) -> None:
    write_videos(folder)
    options = ("--trials", 10, "--task", "classification")
    seconds, own, largest = measured(default_search, "videos", folder, folder / "run", *options)
    print(f"{seconds:.0f} s, {own / 1e9:.2f} GB in all, {largest / 1e9:.2f} GB in one process")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*DEFAULT_SEARCHES, *COMPARISONS, "payments"])
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            if name in DEFAULT_SEARCHES:
                graph, *options = DEFAULT_SEARCHES[name]
                default_search(name, DATA / graph, Path(folder) / "run", *options)
            elif name in COMPARISONS:
                compare(name, Path(folder))
            else:
                {"payments": payments, "videos": videos}[name](Path(folder))


if __name__ == "__main__":
    main()
