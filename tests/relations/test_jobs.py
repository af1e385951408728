"""Models that read paths, from a search to a prediction."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pasca
from pasca.deliver.bundle import read_bundle
from pasca.deliver.model import Model
from pasca.graph.arrays import Visibility
from pasca.graph.graph import VAL
from pasca.graph.storage import open_graph
from pasca.jobs.training.in_memory import MemoryWorkspace
from pasca.jobs.training.in_tiles import TileWorkspace
from pasca.jobs.training.tasks import Tiling
from pasca.jobs.training.trainer import models_of
from pasca.local.training import Training
from pasca.relations import ranking
from pasca.relations.fitting import PathFitter
from pasca.server.home import Home
from pasca.sgap.architecture import Design
from pasca.store import open_store
from pasca.tiles.source import GraphArrays
from pasca_kernels.threads import one_thread
from tests.in_process import ONLY_NETWORKS, Run, drive, in_process_service, repeatable, without
from tests.relations.shop import CAUSE, shop_graph, shop_tables
from tests.relations.support import random_schema
from tests.rest.support import API, client_of, finished
from tests.targets.support import exported
from tests.tiles.support import BY_COLUMNS, BY_ROWS, assert_close

pytestmark = pytest.mark.slow

SHORT = {"epochs": 25, "hidden_size": 16, "learning_rate": 0.03, "batch_size": 256}
SPACE = ONLY_NETWORKS | SHORT | {"transform_steps": [1, 2], "dropout": 0, "input_dropout": 0}
SEARCH = {"trials": 4, "strategy": "random", "space": SPACE, "metric": "roc_auc", "max_paths": 4}
TRAIN = {"arch": "sgc", "settings": SHORT, "metric": "roc_auc", "max_paths": 3}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def searched(graph, tmp_path_factory):
    # As in the tests that repeat it. On more threads, trees break ties in another order.
    with one_thread():
        return Run(
            tmp_path_factory.mktemp("search"), graph, **SEARCH | {"finalists": 1, "seeds": 1}
        )


def test_the_path_of_the_cause_comes_first_and_the_report_says_so(searched):
    outcome = searched.outcome
    assert (outcome.paths[0].name, len(outcome.paths)) == (CAUSE, 4)
    assert outcome.paths[0].alone > 0.3 > outcome.paths[1].added
    assert outcome.best.test_score > 0.9
    assert outcome.baselines["mlp"].test_score < 0.6 < 0.9 < outcome.baselines["trees"].test_score
    assert CAUSE in next(searched.job_folder.rglob("report.html")).read_text()


def test_the_exported_model_repeats_the_searchs_score(searched, graph):
    model, rows = exported(searched), graph.rows(VAL)
    found = roc_auc_score(graph.labels[rows], model.outputs(graph)[rows, 1])
    assert found == pytest.approx(searched.outcome.best.val_score, abs=1e-4)
    manifest = read_bundle(searched.folder / "model")[0]
    assert manifest.format_version == 5
    assert len(manifest.paths) == searched.outcome.best.architecture.paths


def test_a_prediction_at_a_labels_time_is_the_one_that_was_scored(searched, graph):
    model, at = exported(searched), graph.moments.times.max()
    nodes = np.flatnonzero(graph.moments.times == at)
    table = model.predict(graph, at=pd.Timestamp(at, unit="s")).set_index("id")
    found = table.loc[graph.ids.take(nodes).to_pylist(), f"probability_{graph.classes[1]}"]
    np.testing.assert_allclose(found, model.outputs(graph)[nodes, 1], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_later_rows_change_no_prediction(searched, tmp_path, seed):
    model, tables, random = exported(searched), shop_tables(), np.random.default_rng(seed)
    payments = tables["payments"]
    at = payments["paid_at"].quantile(random.uniform(0.3, 0.9)).floor("s")
    before = model.predict(shop_graph(tmp_path / "before"), at=at)
    is_later = payments["paid_at"] > at
    for column in ("amount", "payer", "payee", "device"):
        payments.loc[is_later, column] = random.permutation(payments.loc[is_later, column])
    tables["payments"] = payments[~is_later | (random.random(len(payments)) < 0.5)]
    other = shop_graph(tmp_path / "after", tables)
    pd.testing.assert_frame_equal(model.predict(other, at=at), before, check_exact=True)
    assert not model.predict(other).equals(before)


def test_cost_and_latency_count_only_the_paths_that_a_model_reads(graph, tmp_path):
    space = SPACE | {"transform_steps": 1, "paths": [1, 12], "epochs": 1}
    space |= {"weight_decay": 0, "feature_scaling": "none", "class_weights": "none"}
    run = Run(tmp_path, graph, trials=2, strategy="random", space=space)
    models = (models_of("j1", task)[0] for task in run.tasks if task.kind == "train")
    few, many = sorted(models, key=lambda model: model.architecture.paths)
    columns = np.cumsum([path.columns for path in run.outcome.paths]) + graph.features.shape[1] + 1
    assert (few.parameters, many.parameters) == (2 * columns[0], 2 * columns[11])
    assert many.cost > 5 * few.cost
    assert many.latency_ms > few.latency_ms


def test_test_labels_steer_nothing(searched, graph, tmp_path):
    tables = shop_tables()
    labels = tables["labels"]
    labels["label"] ^= labels["time"] == labels["time"].max()
    other = shop_graph(tmp_path / "shop", tables)
    again = Run(tmp_path / "run", other, **SEARCH | {"finalists": 1, "seeds": 1})
    first, second = (without(repeatable(r.job.result), "test_score") for r in (searched, again))
    assert first == second
    assert again.outcome.best.test_score < 0.1


def test_a_resumed_search_keeps_the_order_of_its_paths(searched, graph, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.stage == "Trials" and progress.done >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Run(tmp_path, graph, pool={"on_progress": interrupt}, **SEARCH, finalists=1, seeds=1)
    monkeypatch.setattr(ranking, "_AS_GOOD", 0)  # It would now put the narrowest first.
    with Home(tmp_path, own=True) as home:
        assert repeatable(drive(home, "j1").result) == repeatable(searched.job.result)


def test_a_refit_reads_the_models_own_paths(searched, graph, tmp_path):
    names = [path.name for path in exported(searched).manifest.paths]
    spec = Training.given({}, searched.folder / "model").spec
    refit = Run(tmp_path, graph, "train", **spec.model_dump(exclude={"device"})).outcome
    assert [path.name for path in refit.paths] == names
    assert refit.best.architecture == searched.outcome.best.architecture


def test_tiles_and_teams_learn_what_one_worker_does(graph, tmp_path):
    whole = Run(tmp_path / "whole", graph, "train", **TRAIN)
    pool = {"workers": 2, "memory": BY_ROWS * len(graph.ids)}
    tiled = Run(tmp_path / "tiled", graph, "train", pool, **TRAIN).outcome
    team = Run(tmp_path / "team", graph, "train", {"workers": 2}, workers_per_trial=2, **TRAIN)
    assert tiled.traffic.tiles > 0
    assert tiled.val_score == pytest.approx(whole.outcome.val_score, abs=0.005)
    assert team.outcome.best.staleness is not None
    assert team.outcome.val_score > 0.88
    outputs = exported(whole).outputs(graph)
    within = pasca.load_model(whole.folder / "model", memory=pool["memory"]).outputs(graph)
    assert isinstance(within.base.base, np.memmap)
    np.testing.assert_allclose(within, outputs, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_tiles_hold_the_columns_that_memory_does(tmp_path, seed):
    is_timed, budget = bool(seed % 2), (BY_ROWS, BY_COLUMNS)[seed // 2]
    graph = random_schema(seed, is_timed).graph()
    fitter = PathFitter(graph)
    paths = fitter.paths(list(fitter.routes)[-3:])
    arrays = GraphArrays(graph, paths=paths)
    context = SimpleNamespace(
        device="cpu",
        memory=10**9,
        memo={},
        check=lambda: None,
        store=open_store(str(tmp_path), 10**9),
        read_array=lambda _, name, rows=None: arrays.read(name, rows).copy(),
    )
    design, training = Design.from_point({"paths": len(paths)}), Visibility(held_out=is_timed)
    space = TileWorkspace("graph", Tiling(memory=300 * budget, workers=1), context)
    with space.tiles:
        tiled = space.examples(design, training, 0)
    whole = MemoryWorkspace("graph", context).examples(design, training, 0)
    assert whole[0].inputs.shape[1] == 1 + sum(path.width for path in paths)
    for actual, expected in zip(tiled, whole, strict=True):
        assert_close(actual.inputs, expected.inputs)


@pytest.mark.parametrize("memory", [None, BY_ROWS * 1500])
def test_rows_with_no_columns_of_their_own_are_learned_from_their_links(tmp_path, memory):
    tables = shop_tables()
    tables["accounts"] = tables["accounts"][["id"]]
    graph = shop_graph(tmp_path / "shop", tables)
    run = Run(tmp_path / "run", graph, "train", {"memory": memory}, **TRAIN)
    assert (run.outcome.structure, run.outcome.traffic is None) == (None, memory is None)
    assert run.outcome.test_score > 0.9
    options = TRAIN | {"arch": {"head": "trees", "transform_steps": 2}, "max_paths": 1}
    trees = Run(tmp_path / "trees", graph, "train", {"memory": memory}, **options)
    assert trees.outcome.test_score > 0.9
    assert len(exported(run).predict(graph)) == len(tables["accounts"])


def test_direction_tells_apart_what_merged_edges_cannot(tmp_path):
    """A node's class is whether its sources' `x` is above its targets' on average."""
    random = np.random.default_rng(0)
    x, ends = random.normal(size=600), random.integers(600, size=(2, 6000))
    sources, targets = (np.bincount(a, x[b]) / np.bincount(a) for a, b in (ends[::-1], ends))
    nodes = pd.DataFrame({"id": range(600), "x": x, "label": sources > targets})
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    graph = pasca.Graph.from_frames(nodes, edges, directed=True)
    both = Run(tmp_path / "both", graph, "train", **TRAIN | {"max_paths": 2}).outcome
    merged = Run(tmp_path / "merged", graph, "train", **TRAIN | {"max_paths": 0}).outcome
    assert {path.name for path in both.paths} == {
        "incoming edges > nodes",
        "outgoing edges > nodes",
    }
    assert both.test_score > 0.95 > 0.65 > merged.test_score


def test_each_type_of_edge_is_a_relation_that_a_later_graph_may_lack(tmp_path):
    random = np.random.default_rng(0)
    edges = pd.DataFrame(random.integers(400, size=(3000, 2)), columns=["source", "target"])
    edges = edges.assign(
        kind=random.choice(["calls", "texts"], 3000), cost=random.normal(size=3000)
    )
    both = pd.concat([edges, edges.assign(source=edges["target"])]).query("kind == 'calls'")
    spent = both.groupby("source")["cost"].sum().reindex(range(400), fill_value=0)
    nodes = pd.DataFrame({"id": range(400), "x": random.normal(size=400), "label": spent > 0})
    options = {"edge_type": "kind", "edge_columns": "cost"}
    graph = pasca.Graph.from_frames(nodes, edges, **options)
    run = Run(tmp_path, graph, "train", **TRAIN | {"max_paths": 1})
    assert [path.name for path in run.outcome.paths] == ["calls"]
    assert run.outcome.test_score > 0.95
    later = pasca.Graph.from_frames(nodes, edges.query("kind == 'texts'"), **options)
    with pytest.warns(UserWarning, match="No edge has the type 'calls'"):
        assert exported(run).predict(later)["probability_true"].between(0.2, 0.8).all()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"path": "payments by payeee"}, "no `path` 'payments by payeee': try 'payments by payee'"),
        ({"path": [CAUSE, CAUSE]}, "names one path twice"),
        ({"structural_features": 8}, "made from edges between the rows that are predicted"),
        ({"inductive": True}, "does not suit labels with times"),
        ({"max_paths": 0, "space": {"paths": 2}}, "no paths to read"),
    ],
)
def test_a_job_that_cannot_be_done_says_why(graph, tmp_path, options, complaint):
    assert complaint in Run(tmp_path, graph, **options).job.error


def test_a_model_names_what_later_tables_lack(searched, graph, tmp_path):
    model, tables = exported(searched), shop_tables()
    tables["payments"] = tables["payments"].drop(columns="amount")
    with pytest.raises(pasca.InputError, match="needs 'amount' in table 'payments'"):
        model.predict(shop_graph(tmp_path / "bare", tables))
    edges = pd.DataFrame({"source": [0], "target": [1]})
    with pytest.raises(pasca.InputError, match="reads linked tables"):
        model.predict(pasca.Graph.from_frames(tables["accounts"], edges))


def test_rest_predicts_as_the_bundle_does_and_says_what_it_cannot(graph, tmp_path):
    tables = shop_tables()
    tables["payments"] = tables["payments"].astype({"amount": str})
    tables["payments"].loc[:2, "amount"] = "unknown"
    with in_process_service(tmp_path / "home") as service, client_of(service) as client:
        later = service.home.add_dataset(shop_graph(tmp_path / "later", tables))
        job = finished(client, type="train", dataset=service.home.add_dataset(graph), **TRAIN)
        best = job["result"]["best"]["id"]
        route, model = f"{API}/models/{best}/predict", Model(*service.bundle(best))
        answer = client.post(route, json={"at": "2025-05-01", "ids": ["7"]}).json()
        doubts = client.post(route, json={"dataset": later}).json()["warnings"]
        refusal = client.post(route, json={"nodes": [{"id": "new", "age": 30}]})
    expected = model.predict(graph, at="2025-05-01")["probability_True"][7]
    assert answer["items"][0]["probabilities"]["True"] == pytest.approx(expected, abs=1e-5)
    assert answer["warnings"] == []
    assert "3 cells like 'unknown' counted as blank" in doubts[0]
    assert (refusal.status_code, "reads paths" in refusal.text) == (422, True)


def test_version_4_of_a_bundle_predicts_the_same():
    """The folder must never be regenerated."""
    folder = Path(__file__).parent / "bundle_version_4"
    model = pasca.load_model(folder / "model")
    found = model.predict(open_graph(folder.parents[1] / "graph/stored_version_3"))
    expected = pd.DataFrame(**json.loads((folder / "expected.json").read_text()))
    assert (model.manifest.format_version, len(model.manifest.paths)) == (4, 6)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
