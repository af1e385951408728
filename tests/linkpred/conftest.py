from pathlib import Path

import pytest

from pasca.cli.entry import run
from pasca.linkpred.checkpoint import Checkpoint, read_checkpoint
from pasca.linkpred.design import LinkDesign, LinkSettings
from pasca.linkpred.evaluation import evaluate
from pasca.linkpred.metrics import metrics_of
from pasca.linkpred.models import new_model
from pasca.linkpred.scorers import ModelScorer
from pasca.linkpred.training import Training
from pasca_kernels.threads import one_thread
from tests.linkpred.support import dataset_of, load, write_world


@pytest.fixture(scope="session")
def world_folder(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def world(world_folder):
    return load(world_folder)


@pytest.fixture(scope="session")
def trained(world):
    """An NBFNet that has learnt where people live."""
    design = LinkDesign(layers=2, width=16, aggregation="sum")
    model = new_model(design, len(world.relations), seed=0)
    facts, validation, true = dataset_of(world).for_training

    def validate():
        return metrics_of([evaluate(ModelScorer(model, facts, 32), validation, true)])

    with one_thread():
        Training(
            model, [facts], LinkSettings(epochs=1, batches_per_epoch=80), 0, 32, validate
        ).train_alone()
    return Checkpoint(design, world.relations, model.weights())


@pytest.fixture(scope="session")
def ultra(shared_data):
    return read_checkpoint(shared_data / "ultra" / "ultra_3g.pth")


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, trained):
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes(trained.to_bytes())

    def call(*arguments, status=0):
        assert run(["nbfnet", *map(str, arguments)]) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call
