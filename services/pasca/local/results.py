"""What a finished job leaves in its run, and taking a model out of it."""

import shlex
import shutil
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from pasca.deliver.bundle import Manifest, make_manifest, write_bundle
from pasca.deliver.tables import write_table
from pasca.errors import InputError
from pasca.jobs.context import Task
from pasca.jobs.search.selection import ranked, within
from pasca.jobs.training.trainer import models_of, task_key, timings_of, trial_number, with_timings
from pasca.server.home import RESULTS, Home
from pasca.server.ledger import Job
from pasca.sgap.architecture import Design
from pasca.sgap.records import ModelRecord, Outcome, SearchOutcome, TrainOutcome

_NUMBERS = ("val_score", "test_score", "latency_ms", "cost", "parameters", "train_time")


def outcome_of(job: Job) -> SearchOutcome | TrainOutcome:
    return (SearchOutcome if job.type == "search" else TrainOutcome).model_validate(job.result)


def write_results(home: Home, job: Job) -> None:
    """A search's tables and report, in its folder and in the run's. A failed one has trials.csv."""
    tasks = home.ledger.tasks(job.id)
    trials = {number: task for task in tasks if (number := trial_number(task)) and task.ended}
    if job.type != "search" or not trials:
        return
    timings = timings_of(tasks)
    scored = {n: with_timings(models_of(job.id, task), timings) for n, task in trials.items()}
    outcome = SearchOutcome.model_validate(job.result) if job.state == "succeeded" else None
    front = {model.id: model for model in outcome.front} if outcome else {}
    folder = home.job_folder(job.id)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [_trial_row(number, trials[number], scored[number], front) for number in sorted(trials)]
    write_table(pa.Table.from_pylist(rows), folder / "trials.csv")
    if outcome:
        from pasca.deliver.model import Model
        from pasca.deliver.report import write_report

        write_table(pa.Table.from_pylist(list(map(_row, front.values()))), folder / "front.csv")
        best = Model(*_bundle(home, job, outcome, outcome.best))
        models = [model for models in scored.values() for model in models]
        write_report(folder / "report.html", outcome, models, home.graph(job.spec["dataset"]), best)
    for name in RESULTS:
        if (folder / name).exists():
            shutil.copyfile(folder / name, home.path / name)


def export_model(
    run: Path,
    destination: Path,
    model_id: str | None = None,
    max_latency_ms: float | None = None,
    job_id: str | None = None,
) -> ModelRecord:
    """Write a bundle of a model of the job named, of the model's own job, or of the latest."""
    if model_id is not None and max_latency_ms is not None:
        raise InputError("Give either --model or --max-latency-ms, not both.")
    with Home(run, own=False) as home:
        named = job_id or (model_id or "").partition("-")[0]
        job = home.ledger.job(named) if named in home.ledger.job_ids() else home.latest_job()
        if job.result is None:
            command = shlex.join(["pasca", "resume", str(run)])
            raise InputError(f"The job has not finished: go on with {command}.")
        outcome = outcome_of(job)
        record = _choose(outcome, model_id, max_latency_ms)
        write_bundle(destination, *_bundle(home, job, outcome, record))
    return record


def _choose(outcome: Outcome, model_id: str | None, max_latency_ms: float | None) -> ModelRecord:
    # In order of preference: a mean over seeds is worth more than one score.
    offered: Sequence[ModelRecord] = [outcome.best]
    if isinstance(outcome, SearchOutcome):
        offered = [*outcome.finalists, *outcome.front]
        for name, baseline in outcome.baselines.items():
            if model_id in (name, baseline.id):
                raise InputError(
                    f"A search keeps no weights for its baselines: use pasca train --arch {name}."
                )
    if model_id is not None:
        if named := [model for model in offered if model.id == model_id]:
            return named[0]
        raise InputError(
            f"{model_id!r} is neither on the front nor a finalist; the best is {outcome.best.id}."
        )
    if max_latency_ms is None:
        return outcome.best
    if fast_enough := within(offered, max_latency_ms):
        return fast_enough[0]
    fastest = min(model.latency_ms for model in offered)
    raise InputError(
        f"No model is within {max_latency_ms:g} ms; the fastest takes {fastest:.3g} ms."
    )


def _bundle(home: Home, job: Job, outcome: Outcome, record: ModelRecord) -> tuple[Manifest, bytes]:
    path = home.artefacts(job.id) / task_key(record.id)
    if not path.is_file():
        raise InputError(f"The weights of {record.id} are missing from {path.parent}.")
    weights = path.read_bytes()
    return make_manifest(record, outcome, home.graph(job.spec["dataset"]), weights), weights


def _row(model: ModelRecord) -> dict[str, Any]:
    numbers = {name: getattr(model, name) for name in _NUMBERS}
    return {
        "id": model.id,
        "val_error": round(model.objective("error"), 12),
        **numbers,
        **model.design.point(),
    }


def _trial_row(
    number: int, task: Task, models: Sequence[ModelRecord], front: Container[str]
) -> dict[str, Any]:
    unscored = dict.fromkeys(("id", "val_error", *_NUMBERS)) | Design(**task.spec["design"]).point()
    return {
        "trial": number,
        "state": task.state,
        **(_row(ranked(models)[0]) if models else unscored),
        "models": len(models),
        "on_front": sum(model.id in front for model in models),
        "error": task.error,
    }
