"""What a finished job leaves in its run, and taking a model out of it."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from pasca.deliver.bundle import Manifest, make_manifest, write_bundle
from pasca.deliver.tables import write_table
from pasca.errors import InputError
from pasca.jobs.search.selection import ranked, within
from pasca.jobs.training.trainer import models_of, task_key, timings_of, trial_number, with_timings
from pasca.server.home import Home
from pasca.server.ledger import Job
from pasca.sgap.architecture import Design
from pasca.sgap.records import ModelRecord, Outcome, SearchOutcome, TrainOutcome

_NUMBERS = ("val_score", "test_score", "latency_ms", "cost", "parameters", "train_time")


def outcome_of(job: Job) -> SearchOutcome | TrainOutcome:
    return (SearchOutcome if job.type == "search" else TrainOutcome).model_validate(job.result)


def write_results(home: Home, job: Job) -> None:
    """A search's tables and report: in the job's folder, and for the latest also in the run's."""
    if not isinstance(outcome := outcome_of(job), SearchOutcome):
        return
    from pasca.deliver.model import Model
    from pasca.deliver.report import write_report

    tasks = home.ledger.tasks(job.id)
    timings = timings_of(tasks)
    chosen = {model.id for model in outcome.front}
    scored: list[ModelRecord] = []
    trial_rows = []
    for number, task in sorted(
        (n, task) for task in tasks if (n := trial_number(task)) and task.ended
    ):
        models = with_timings(models_of(job.id, task), timings)
        scored += models
        row = _row(ranked(models)[0]) if models else _failed_row(Design(**task.spec["design"]))
        trial_rows.append(
            {"trial": number, "state": task.state, **row}
            | {"models": len(models), "on_front": sum(model.id in chosen for model in models)}
            | {"error": task.error}
        )
    folder = home.job_folder(job.id)
    write_table(pa.Table.from_pylist(trial_rows), folder / "trials.csv")
    write_table(pa.Table.from_pylist(list(map(_row, outcome.front))), folder / "front.csv")
    best = Model(*_bundle(home, job, outcome, outcome.best))
    write_report(folder / "report.html", outcome, scored, home.graph(job.spec["dataset"]), best)
    for name in ("front.csv", "trials.csv", "report.html"):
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
        job_ids = home.ledger.job_ids()
        named = job_id or (model_id or "").partition("-")[0]
        if (
            not job_ids
            or (job := home.ledger.job(named if named in job_ids else job_ids[-1])).result is None
        ):
            raise InputError(f"The job in {run} has not finished: go on with pasca resume.")
        outcome = outcome_of(job)
        record = _choose(outcome, model_id, max_latency_ms)
        write_bundle(destination, *_bundle(home, job, outcome, record))
    return record


def _choose(outcome: Outcome, model_id: str | None, max_latency_ms: float | None) -> ModelRecord:
    # In order of preference: a mean over seeds is worth more than one score.
    offered: Sequence[ModelRecord] = [outcome.best]
    if isinstance(outcome, SearchOutcome):
        offered = [*outcome.finalists, *outcome.front]
    if model_id is not None:
        if named := [model for model in offered if model.id == model_id]:
            return named[0]
        raise InputError(
            f"{model_id!r} is neither on the front nor a finalist; the best is {outcome.best.id}."
        )
    if max_latency_ms is None:
        return outcome.best
    if max_latency_ms > 0 and (fast_enough := within(offered, max_latency_ms)):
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


def _failed_row(design: Design) -> dict[str, Any]:
    return dict.fromkeys(("id", "val_error", *_NUMBERS)) | design.point()
