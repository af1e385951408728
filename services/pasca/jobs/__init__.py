"""Job types, and the kinds of task that they hand to workers. Both are imported late."""

from importlib import import_module
from typing import Any

from pasca.jobs.context import JobSpec
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.train.spec import TrainSpec

# Each type is a folder, whose run.py has `check(spec, graph)` and `run(spec, job)`.
JOB_TYPES: dict[str, type[JobSpec]] = {"search": SearchSpec, "train": TrainSpec}

_TASK_KINDS = {
    "measure": "pasca.jobs.training.trial:measure",
    "train": "pasca.jobs.training.trial:train",
    "time": "pasca.jobs.training.trial:time_alone",
}


def job_runner(job_type: str) -> Any:
    return import_module(f"pasca.jobs.{job_type}.run")


def task_handler(kind: str) -> Any:
    """A function from a task's spec and a `TaskContext` to its result."""
    module, _, name = _TASK_KINDS[kind].partition(":")
    return getattr(import_module(module), name)
