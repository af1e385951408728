"""Boosted trees and the statistics of neighbours, from a training to an exported model."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import pasca
from pasca.deliver.bundle import read_bundle
from pasca.deliver.model import Model
from pasca.jobs.datasets import UnsavedDatasets
from pasca.jobs.search.run import check
from pasca.jobs.search.spec import SearchSpec
from pasca.parallel.checkpoint import pack, unpack
from pasca.sgap.architecture import PRESETS, Architecture, Settings
from pasca.sgap.heads.base import Examples, Lesson
from pasca.sgap.heads.boosting import fit_forest
from pasca.sgap.heads.forest import Forest
from pasca.targets.classification import Classification
from pasca.targets.target import Scorer
from tests.in_process import Run
from tests.targets.support import exported, graph_of


def planted(nodes=800, width=2):
    """A node is `risky` if it has under five neighbours, or one with a large `x0`."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(nodes, width))).add_prefix("x")
    ends = np.unique(np.sort(random.integers(nodes, size=(4 * nodes, 2))), axis=0)
    ends = ends[ends[:, 0] != ends[:, 1]]
    by_node = table["x0"].to_numpy()[ends[:, ::-1].ravel()]
    found = pd.Series(by_node).groupby(ends.ravel()).agg(["max", "size"]).reindex(range(nodes))
    is_safe = (found["max"] < 1.7) & (found["size"] >= 5)
    table = table.assign(id=range(nodes), label=np.where(is_safe, "safe", "risky"))
    return table, pd.DataFrame(ends, columns=["source", "target"])


@pytest.fixture(scope="module")
def graph():
    return pasca.Graph.from_frames(*planted())


@pytest.fixture(scope="module")
def trained(graph, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("trees"), graph, "train", arch="trees")


def test_trees_find_a_cause_that_means_blur(trained, graph, tmp_path):
    blind = dict(PRESETS["trees"]) | {"statistics": "none"}
    assert trained.outcome.test_score > 0.95
    assert Run(tmp_path, graph, "train", arch=blind).outcome.test_score < 0.85


def test_the_exported_model_has_the_trees_that_validated_best(trained, graph):
    model, best, nodes = exported(trained), trained.outcome.best, planted()[0]
    (curve,) = (task.result["curve"] for task in trained.tasks if task.kind == "train")
    is_right = (model.predict(graph)["prediction"] == nodes["label"]).to_numpy()
    rows = graph.split[graph.file_order] == 2
    assert is_right[rows].mean() == best.val_score == max(point["val_score"] for point in curve)
    leaves = safetensors.torch.load(*trained.weights.values())["leaves"]
    assert leaves.shape == (best.settings.epochs, 64, 2)
    assert best.parameters == best.settings.epochs * (63 + 128)
    assert model.manifest.format_version == 5


@pytest.mark.parametrize(
    "damage",
    [
        {"columns": lambda array: array + 9},
        {"columns": lambda array: array - 9},
        {"columns": lambda array: array.float()},
        {"leaves": lambda array: array[1:]},
        {"thresholds": lambda array: array[:, 1:].contiguous()},
    ],
)
def test_trees_that_would_read_out_of_bounds_are_refused(trained, damage):
    exported(trained)
    manifest, weights = read_bundle(trained.folder / "model")
    arrays = safetensors.torch.load(weights)
    arrays |= {name: change(arrays[name]) for name, change in damage.items()}
    with pytest.raises(pasca.InputError, match="damaged"):
        Model(manifest, safetensors.torch.save(arrays))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "metric", "is_good"),
    [
        ("regression", "r2", lambda score: score > 0.8),
        ("regression", "mae", lambda score: score < 0.35),
        ("multilabel", "micro_f1", lambda score: score > 0.85),
    ],
)
def test_trees_learn_every_task(tmp_path, task, metric, is_good):
    run = Run(tmp_path, graph_of(task), "train", arch="trees", metric=metric)
    assert is_good(run.outcome.test_score)
    trees = len(safetensors.torch.load(*run.weights.values())["leaves"])
    assert run.outcome.best.settings.epochs == trees < 200


@pytest.mark.slow
@pytest.mark.parametrize("head", ["trees", "mlp"])
@pytest.mark.parametrize("inductive", [False, True])
def test_tiles_give_what_the_whole_graph_does(tmp_path, head, inductive):
    graph = pasca.Graph.from_frames(*planted(3000))
    arch = dict(PRESETS["trees"]) | {"head": head, "statistics": "moments", "transform_steps": 2}
    options = {
        "arch": arch,
        "inductive": inductive,
    }
    options["settings"] = {"batch_size": 64, "hidden_size": 8, "epochs": 5, "learning_rate": 0.03}
    whole = Run(tmp_path / "whole", graph, "train", **options).outcome
    pool = {"workers": 2, "memory": 1_300_000}
    tiled = Run(tmp_path / "tiled", graph, "train", pool, **options).outcome
    assert tiled.traffic.tiles > 0
    assert tiled.test_score == pytest.approx(whole.test_score, abs=0.01)


@pytest.mark.slow
def test_a_team_leaves_the_trees_to_its_first_worker(trained, graph, tmp_path):
    run = Run(tmp_path, graph, "train", {"workers": 2}, arch="trees", workers_per_trial=2)
    assert list(run.weights.values()) == list(trained.weights.values())


def test_boosting_goes_on_from_a_checkpoint_to_the_same_trees():
    inputs = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    examples = Examples(inputs, inputs[:, :3].argmax(dim=1))
    scorer = Scorer(Classification(classes=("a", "b", "c")), "accuracy")
    settings, checkpoints = Settings(epochs=15, input_dropout=0.5, learning_rate=0.1), []

    def fitted(checkpoint=None):
        def drive(training):
            if checkpoint:
                training.restore(*unpack(checkpoint))
            training.train_alone(lambda: checkpoints.append(pack(*training.state())))
            return 0.0, None

        forest = Forest.blank(15, 3, 4, 3, "cpu")
        curve = fit_forest(forest, settings, Lesson(examples, examples, scorer, 1), drive).curve
        return curve, safetensors.torch.save(forest.arrays())

    assert fitted() == fitted(checkpoints[7]) == fitted(checkpoints[0])


def test_a_default_search_tries_trees_early_and_has_them_as_a_baseline(graph, tmp_path):
    outcome = Run(tmp_path, graph, trials=3, space={"epochs": 20}, finalists=1, seeds=1).outcome
    assert outcome.best.architecture.head == "trees"
    assert outcome.baselines["trees"].architecture == PRESETS["trees"]
    assert outcome.baselines["trees"].val_score > outcome.baselines["sgc"].val_score + 0.2


@pytest.mark.parametrize(
    ("width", "space", "heads"),
    [
        (2, "default", ("mlp", "residual", "trees")),
        (2, "paper", ("mlp",)),
        (2, {"message_aggregator": "adaptive"}, ("mlp",)),
        (300, "default", ("mlp",)),
        (300, {"head": "trees"}, ("trees",)),
    ],
)
def test_only_graphs_of_few_columns_get_trees_unasked(width, space, heads):
    graph = pasca.Graph.from_frames(*planted(60, width))
    assert check(SearchSpec(space=space), "", UnsavedDatasets({"": graph}))["head"] == heads


def test_the_papers_models_are_written_as_they_were():
    assert {"head", "statistics"}.isdisjoint(PRESETS["sgc"].model_dump())
    with pytest.raises(ValueError, match="adaptive"):
        Architecture(pre_steps=1, message_aggregator="adaptive", head="trees")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_gpu_predicts_what_the_cpu_does(trained, graph):
    on_cpu, on_gpu = exported(trained), pasca.load_model(trained.folder / "model", "cuda")
    np.testing.assert_allclose(on_gpu.outputs(graph), on_cpu.outputs(graph), atol=1e-4)
