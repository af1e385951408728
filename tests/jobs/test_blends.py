"""A search's blend, from its choice to every use of a model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pasca
import pasca_runtime
from pasca.graph.graph import TEST
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.trials.models import task_key, timings_of
from pasca.local.results import export_model
from pasca.local.training import Training
from pasca.server.home import Home
from tests.in_process import ONLY_NETWORKS, Run, drive, repeatable, without
from tests.runtime.support import numbers
from tests.targets.support import exported, in_tiles

STORED = Path(__file__).parent / "blend_version_6"
# A linear model reads a node's own column or a hop of it, and the label depends on both.
SPACE = ONLY_NETWORKS | {"transform_steps": 1, "pre_steps": [0, 1], "post_steps": 0}
SPACE |= {"pre_aggregator": "neighbours", "message_aggregator": "none", "learning_rate": 0.1}
SPACE |= {"input_dropout": 0, "weight_decay": 0, "feature_scaling": ["none", "standard"]}
SPACE |= {"epochs": 30}
OPTIONS = {"space": SPACE, "trials": 4, "finalists": 3, "seeds": 2}


def two_causes(nodes=1000):
    random = np.random.default_rng(0)
    own, far = random.normal(size=(2, nodes))
    table = pd.DataFrame({"id": range(nodes), "own": own.round(3), "far": far.round(3)})
    table["label"] = np.where(own + far[np.arange(nodes) ^ 1] > 0, "up", "down")
    table["split"] = np.resize(["train", "val", "test"], nodes)
    return table, pd.DataFrame({"source": range(0, nodes, 2), "target": range(1, nodes, 2)})


@pytest.fixture(scope="module")
def graph():
    return pasca.Graph.from_frames(*two_causes())


@pytest.fixture(scope="module")
def run(graph, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("blend"), graph, **OPTIONS)


def test_a_blend_that_clearly_wins_is_the_best_finalist(run):
    best, *others = run.outcome.finalists
    assert (best, best.retrained.seeds, len(others)) == (run.outcome.best, 2, 2)
    assert best.test_score > 0.9 > 0.8 > max(model.test_score for model in others)
    assert {member.architecture.pre_steps for member in best.members} == {0, 1}
    assert best in run.outcome.front
    assert best.latency_ms == timings_of(run.tasks)[best.id]
    assert best.cost > max(model.cost for model in others)
    front = pd.read_csv(run.job_folder / "front.csv").set_index("id")
    assert front["members"][best.id].split() == [member.id for member in best.members]
    assert best.description in (run.job_folder / "report.html").read_text()
    kept = [*run.outcome.finalists, *run.outcome.front, *run.outcome.baselines.values()]
    assert run.weights.keys() == {task_key(model.id) for model in kept}


def test_running_it_again_as_a_repair_does_changes_nothing(run, tmp_path):
    with Home(shutil.copytree(run.folder, tmp_path / "run"), own=True) as home:
        assert repeatable(drive(home, "j1").result) == repeatable(run.job.result)
        assert len(home.ledger.tasks("j1")) == len(run.tasks)


def test_it_is_exported_explained_and_served_like_any_model(run, graph, tmp_path):
    assert export_model(run.folder, tmp_path / "model", "blend").id == run.outcome.best.id
    model, rows = pasca.load_model(tmp_path / "model"), graph.rows(TEST)
    is_right = model.outputs(graph).argmax(axis=1) == graph.labels
    assert is_right[rows].mean() == pytest.approx(run.outcome.best.test_score, abs=0.01)
    np.testing.assert_allclose(in_tiles(tmp_path / "model", graph), model.outputs(graph), atol=1e-4)
    why = pasca.explain(model, graph, node="7")
    assert (why.columns[0].name, why.neighbour_columns[0].name) == ("own", "far")
    assert {"own", "far, 1 hop away"} < set(pasca.features(model, graph).columns)
    assert pasca.snapshot(model, graph, to=tmp_path / "snapshot").agreement.same == 1


@pytest.mark.slow
@pytest.mark.parametrize("how", ["bundle", "record"])
def test_it_is_trained_again_with_its_shares(run, graph, tmp_path, how):
    best, bundle = run.outcome.best, exported(run) and run.folder / "model"
    given = Training.given({}, bundle) if how == "bundle" else Training.given({"arch": best}, None)
    refit = Run(tmp_path, graph, "train", **dict(given.spec) | {"seeds": 2, "device": "cpu"})
    assert refit.outcome.test_score == pytest.approx(best.test_score, abs=0.05)
    assert [each.share for each in refit.outcome.best.members] == [x.share for x in best.members]
    assert list(refit.weights) == [task_key(refit.outcome.best.id)]
    assert exported(refit).manifest.record.designs == best.designs


@pytest.mark.slow
def test_test_labels_have_no_say_in_it(run, tmp_path):
    nodes, edges = two_causes()
    nodes.loc[nodes["split"] == "test", "label"] = "up"
    other = Run(tmp_path, pasca.Graph.from_frames(nodes, edges), **OPTIONS)
    first, second = (
        without(repeatable(x.job.result), "test_score", "test_std") for x in (run, other)
    )
    assert first == second


@pytest.mark.slow
def test_tiles_choose_the_same_blend(tmp_path):
    graph = pasca.Graph.from_frames(*two_causes(8000))
    options = OPTIONS | {"space": SPACE | {"batch_size": 512, "epochs": 5}, "seeds": 1}
    whole = Run(tmp_path / "whole", graph, **options).outcome
    tiled = Run(tmp_path / "tiled", graph, pool={"memory": 1_300_000}, **options).outcome
    assert tiled.traffic.tiles > 0
    assert len(tiled.best.members) == len(whole.best.members) > 1
    assert tiled.best.test_score == pytest.approx(whole.best.test_score, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"blend": 0}, {"finalists": 1}, {"space": SPACE | {"base": "paper"}}]
)
def test_it_can_be_turned_off(graph, tmp_path, options):
    outcome = Run(tmp_path, graph, **OPTIONS | options).outcome
    assert not any(model.members for model in outcome.front + outcome.finalists)


@pytest.mark.slow
def test_one_that_exceeds_the_latency_limit_is_left_out(graph, tmp_path, monkeypatch):
    def a_millisecond_a_member(run, *_, **__):
        return run(), float(len(run.func.__self__.members))

    monkeypatch.setattr("pasca.jobs.training.timing.fastest_ms", a_millisecond_a_member)
    run = Run(tmp_path, graph, max_latency_ms=1.5, **OPTIONS)
    assert any(task.kind == "blend" for task in run.tasks)
    assert not any(model.members for model in run.outcome.front + run.outcome.finalists)


@pytest.mark.slow
def test_only_close_finalists_get_further_seeds_unless_numbers_were_given(graph, tmp_path):
    assert [SearchSpec(**given).retrain for given in ({}, {"seeds": 3})] == ["close", "all"]
    options = OPTIONS | {"finalists": 4, "seeds": 3, "retrain": "close", "blend": 0}
    outcome = Run(tmp_path, graph, **options).outcome
    assert [model.retrained.seeds for model in outcome.finalists] in ([3, 3, 1, 1], [3, 1, 1, 1])
    assert {model.retrained.seeds for model in outcome.baselines.values()} == {3}


@pytest.mark.slow
def test_with_few_labels_the_comparison_names_the_close_finalists(tmp_path):
    graph = pasca.Graph.from_frames(*two_causes(300))
    options = OPTIONS | {"finalists": 4, "retrain": "close", "blend": 0}
    run = Run(tmp_path, graph, **options)
    (order,) = (task.result["order"] for task in run.tasks if task.kind == "compare")
    close = [model.id for model in run.outcome.finalists if model.retrained.seeds == 2]
    assert set(close) == set(order[:2])
    assert run.outcome.best.id in close


@pytest.mark.filterwarnings("ignore::pasca.InputWarning")
def test_version_6_and_its_snapshot_predict_as_they_did(tmp_path):
    model = pasca.load_model(shutil.copytree(STORED / "model", tmp_path / "model"))
    wanted = pd.read_csv(STORED / "predictions.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(
        model.predict(STORED / "graph"), wanted, check_dtype=False, atol=1e-5
    )
    stored = json.loads((STORED / "answers.json").read_text())
    found = pasca_runtime.load(STORED / "snapshot_version_2").score(**stored["question"])
    np.testing.assert_allclose(numbers(found), numbers(stored["items"]), atol=1e-5)
