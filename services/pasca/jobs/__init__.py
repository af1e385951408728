"""Job types, and the kinds of task that they hand to workers. Both are imported late."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pasca.errors import InputError
from pasca.jobs.context import TaskContext
from pasca.jobs.fastrp.spec import FastRPSpec
from pasca.jobs.nbfnet.spec import EvaluateSpec, LinkSearchSpec, LinkTrainSpec, PredictSpec
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.spec import JobSpec
from pasca.jobs.train.spec import TrainSpec

if TYPE_CHECKING:
    from pasca.jobs.datasets import Datasets
    from pasca.jobs.runner import Runner

# From a task's spec to its result.
TaskHandler = Callable[[Mapping[str, Any], TaskContext], Mapping[str, Any]]

JOB_TYPES: dict[str, type[JobSpec]] = {
    "search": SearchSpec,
    "train": TrainSpec,
    "fastrp": FastRPSpec,
    "nbfnet_train": LinkTrainSpec,
    "nbfnet_evaluate": EvaluateSpec,
    "nbfnet_predict": PredictSpec,
    "nbfnet_search": LinkSearchSpec,
}

_TASK_KINDS = {
    "measure": "pasca.jobs.training.trial:measure",
    "propagate": "pasca.jobs.training.trial:propagate",
    "train": "pasca.jobs.training.trial:train",
    "time": "pasca.jobs.training.trial:time_alone",
    "compare": "pasca.jobs.training.blending:compare",
    "blend": "pasca.jobs.training.blending:blend",
    "fastrp": "pasca.jobs.fastrp.tiled:embed_rows",
    "nbfnet_train": "pasca.jobs.nbfnet.work:train",
    "nbfnet_time": "pasca.jobs.nbfnet.work:time_alone",
    "nbfnet_evaluate": "pasca.jobs.nbfnet.work:evaluate",
    "nbfnet_predict": "pasca.jobs.nbfnet.work:predict",
    "nbfnet_answer": "pasca.jobs.nbfnet.work:answer_many",
}


def job_runner(job_type: str) -> "Runner[JobSpec]":
    runner: Runner[JobSpec] = import_module(JOB_TYPES[job_type].runner).RUNNER
    return runner


def check_job(job_type: str, spec: JobSpec, dataset: str, datasets: "Datasets") -> None:
    """Raise InputError unless the job can run on its data sets."""
    for field, (named, kind) in ({"dataset": (dataset, spec.reads)} | spec.other_datasets).items():
        if (found := datasets.kind(named)) != kind:
            raise InputError(f"`{field}` should be of kind {kind}, not {found}.")
    job_runner(job_type).check(spec, dataset, datasets)


def task_handler(kind: str) -> TaskHandler:
    handler: TaskHandler = resolve_name(_TASK_KINDS[kind])
    return handler
