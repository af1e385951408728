import threading

import numpy as np
import pandas as pd
import pytest

import pasca
from pasca.jobs.datasets import UnsavedDatasets
from pasca.jobs.search.run import check
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training import trial
from pasca.jobs.training.goal import Goal
from pasca.jobs.trial_view import trial_number
from pasca.local import run as local_run
from pasca.local.placement import Placement
from pasca.sgap.architecture import PRESETS, Settings
from pasca.sgap.inputs.hops import PooledHops
from pasca.sgap.space import TUNED_SETTINGS
from tests.in_process import QUICK, Run, drive

SHORT = {"epochs": 30, "hidden_size": 16}


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_learns(tmp_path, graph, preset):
    outcome = Run(tmp_path, graph, "train", arch=preset, settings=SHORT).outcome
    assert outcome.best.architecture == PRESETS[preset]
    assert outcome.val_score > 0.35  # Chance is a quarter.


@pytest.mark.slow
@pytest.mark.parametrize("consistency", [0, 0.3])
def test_a_deep_preset_learns_from_long_documents(tmp_path, consistency):
    random, labels = np.random.default_rng(0), np.arange(200) % 4
    words = random.random((200, 400)) < 0.5 + 0.3 * (np.arange(400) % 4 == labels[:, None])
    nodes = pd.DataFrame({"id": range(200), "label": labels, "words": list(words.astype(float))})
    edges = pd.DataFrame({"source": range(196), "target": range(4, 200)})
    graph, settings = pasca.Graph.from_frames(nodes, edges), SHORT | {"consistency": consistency}
    run = Run(tmp_path, graph, "train", arch="pasca-v3", seeds=2, settings=settings)
    assert run.outcome.val_score > 0.9


def test_scores_are_means_over_seeds(tmp_path, graph):
    run = Run(tmp_path, graph, "train", arch="sgc", seeds=3, settings=SHORT)
    scores = [task.result["scores"][0] for task in run.tasks if task.kind == "train"]
    tests = [score["test_score"] for score in scores]
    assert len(set(tests)) > 1
    assert run.outcome.test_score == pytest.approx(np.mean(tests))
    assert run.outcome.test_std == pytest.approx(np.std(tests, ddof=1))
    assert run.outcome.best.val_score == max(score["val_score"] for score in scores)
    assert len(run.weights) == 1


@pytest.mark.slow
def test_tuning_searches_the_settings_alone(tmp_path, graph):
    run = Run(tmp_path, graph, "train", arch="pasca-v3", tune=8, settings={"epochs": 10})
    trials = [task for task in run.tasks if trial_number(task)]
    best = max(task.result["scores"][0]["val_score"] for task in trials)
    winners = [
        t.spec["design"]["settings"] for t in trials if t.result["scores"][0]["val_score"] == best
    ]
    assert len(trials) == 8
    assert run.outcome.best.architecture == PRESETS["pasca-v3"]
    assert run.outcome.best.settings.model_dump() in winners
    assert run.outcome.best.settings.learning_rate in TUNED_SETTINGS["learning_rate"]


@pytest.mark.slow
@pytest.mark.parametrize("inductive", [True, False])
def test_inductive_training_sees_no_edge_of_a_held_out_node(tmp_path, tables, inductive):
    nodes, edges = tables
    held_out = nodes["id"][nodes["split"] != "train"]
    fewer_edges = edges[~(edges["source"].isin(held_out) | edges["target"].isin(held_out))]
    # With one check of validation, early stopping has nothing to choose.
    options = {"arch": "pasca-v2", "inductive": inductive, "settings": {"epochs": 5}}
    whole, cut = (
        Run(tmp_path / str(len(kept)), pasca.Graph.from_frames(nodes, kept), "train", **options)
        for kept in (edges, fewer_edges)
    )
    assert (whole.weights == cut.weights) == inductive
    assert whole.outcome.best.cost > cut.outcome.best.cost


@pytest.mark.slow
def test_hops_are_computed_once_for_all_trials_and_workers(tmp_path, graph, monkeypatch):
    depths, sources = [], PooledHops.sources

    def counted(input, engine):
        if threading.current_thread() is not threading.main_thread():  # That times a new node.
            depths.append(input.steps)
        return sources(input, engine)

    monkeypatch.setattr(PooledHops, "sources", counted)
    space = QUICK | {"feature_scaling": "none", "pre_steps": {"min": 1}}
    space |= {"pre_aggregator": ["symmetric", "ppr_0.1", "ppr_0.3"]}
    assert Run(tmp_path, graph, trials=8, space=space, pool={"workers": 2}).outcome.trials == 8
    assert depths == [10]


def test_a_graph_without_test_nodes_has_no_test_score(tmp_path, tables):
    nodes, edges = tables
    graph = pasca.Graph.from_frames(nodes.replace({"split": {"test": ""}}), edges)
    assert Run(tmp_path, graph, "train", arch="sgc", settings=SHORT).outcome.test_score is None


def test_a_rare_class_sets_the_metric_and_adds_class_weights(graph, rare_graph):
    assert Goal.of(SearchSpec(), graph) == Goal(
        "accuracy",
        None,
        False,
        False,
        True,
        Settings(),
        None,
        {},
        range(1),
        True,
        False,
        ("fastrp",),
    )
    assert Goal.of(SearchSpec(), rare_graph).metric == "average_precision"
    assert Goal.of(SearchSpec(positive="fine"), rare_graph).metric == "accuracy"
    datasets = UnsavedDatasets({"rare": rare_graph, "even": graph})
    assert check(SearchSpec(), "rare", datasets)["class_weights"] == ("none", "balanced")
    assert check(SearchSpec(), "even", datasets)["class_weights"] == ("none",)
    with pytest.raises(pasca.InputError, match="'Fraud!'` is not a class"):
        Goal.of(SearchSpec(positive="Fraud!"), rare_graph)
    with pytest.raises(pasca.InputError, match="needs two classes"):
        Goal.of(SearchSpec(positive="basic"), graph)


def test_resuming_a_failed_job_tries_again_what_failed_it(tmp_path, graph, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(trial, "train", out_of_memory)
        job = Run(tmp_path, graph, "train", arch="sgc", settings=SHORT).job
    assert (job.state, job.error) == ("failed", "It ran out of memory.")
    monkeypatch.setattr(local_run, "_run", lambda home, job_id, *_: drive(home, job_id))
    resumed, _ = local_run.resume_job(tmp_path, None, Placement(), local_run.Watcher())
    assert resumed.state == "succeeded"
