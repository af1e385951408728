import numpy as np
import pytest

from pasca.sgap.choosing import Jury
from pasca_runtime.blending import concluded

METRICS = {"classification": "accuracy", "multilabel": "roc_auc", "regression": "r2"}
tasks = pytest.mark.parametrize("task", METRICS)


def problem(task, seed=0, rows=600):
    """A jury, and a function from a model's error and timidity to its outputs."""
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(rows, 1 if task == "regression" else 3))
    truth = {
        "classification": np.eye(3)[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)],
        "multilabel": logits + random.logistic(size=logits.shape) > 0,
        "regression": logits,
    }[task].astype(np.float32)

    def model(error, timidity=1):
        noisy = logits + error * random.normal(size=logits.shape)
        return concluded(task, noisy / timidity).astype(np.float32)

    return Jury(task, METRICS[task], truth), model


@tasks
def test_models_that_err_apart_are_blended_and_beaten(task):
    jury, model = problem(task)
    found = jury.compare({"bad": model(9), "a": model(1.5), "b": model(1.5), "c": model(1.5)}, 3)
    assert set(found.members) == {"a", "b", "c"}
    assert sum(found.members.values()) == pytest.approx(1)
    assert found.order[-1] == "bad"
    assert set(found.beats) == {"bad", "a", "b", "c"}


@tasks
@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_cannot_be_bettered_is_not_beaten(task, seed):
    jury, model = problem(task, seed)
    found = jury.compare({"perfect": model(0)} | {str(n): model(2) for n in range(8)}, 4)
    assert found.order[0] == next(iter(found.members)) == "perfect"
    assert "perfect" not in found.beats


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_a_timid_model_is_sharpened_and_not_passed_over(task):
    jury, model = problem(task)
    outputs = {"bold": model(1.5), "timid": model(0, timidity=8)}
    assert list(jury.compare(outputs, 1).members) == ["timid"]
    assert 6 < jury.sharpness(outputs["timid"]) < 11


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_the_consensus_finds_the_best_model_more_often_than_a_few_labels_do(task, monkeypatch):
    def successes():
        problems = (problem(task, seed, rows=40) for seed in range(20))
        found = (
            jury.compare({"best": model(0.3)} | {str(n): model(0.6) for n in range(7)}, 1)
            for jury, model in problems
        )
        return sum(each.order[0] == "best" for each in found)

    with_consensus = successes()
    monkeypatch.setattr("pasca.sgap.choosing.CONSENSUS_ROWS", 0)
    assert with_consensus >= successes() + 5


@tasks
def test_models_that_err_alike_cannot_outvote_a_clearly_better_one(task):
    jury, model = problem(task, rows=100)
    outputs = dict.fromkeys("abcdefg", model(3)) | {"alone": model(0)}
    assert jury.compare(outputs, 1).order[0] == "alone"


@tasks
def test_a_single_row_gives_an_answer(task):
    jury, model = problem(task, rows=1)
    assert len(jury.compare({"a": model(1), "b": model(1)}, 4).order) == 2
