"""The tables and the report that a search leaves."""

from collections.abc import Container, Sequence
from typing import Any

import pyarrow as pa

from pasca.deliver.tables import write_table
from pasca.jobs.context import JobRecord, Task
from pasca.jobs.training.export import bundle_of, scoring_memory
from pasca.jobs.training.tasks import GraphTask
from pasca.jobs.training.trainer import models_of
from pasca.jobs.trial_view import trial_number
from pasca.jobs.trials.models import timings_of, with_timings
from pasca.jobs.trials.selection import ranked
from pasca.sgap.architecture import Design
from pasca.sgap.records import ModelRecord, SearchOutcome

_NUMBERS = ("val_score", "test_score", "latency_ms", "cost", "parameters", "train_time")


def write_results(job: JobRecord) -> None:
    """A search that failed has trials.csv alone."""
    trials = {number: task for task in job.tasks if (number := trial_number(task)) and task.ended}
    if not trials:
        return
    timings = timings_of(job.tasks)
    scored = {n: with_timings(models_of(job.id, task), timings) for n, task in trials.items()}
    outcome = SearchOutcome.model_validate(job.result) if job.state == "succeeded" else None
    front = {model.id: model for model in outcome.front} if outcome else {}
    rows = [_trial_row(number, trials[number], scored[number], front) for number in sorted(trials)]
    write_table(pa.Table.from_pylist(rows), job.folder / "trials.csv")
    if outcome:
        from pasca.deliver.model import Model
        from pasca.deliver.report import write_report

        write_table(pa.Table.from_pylist(list(map(_row, front.values()))), job.folder / "front.csv")
        models = [model for models in scored.values() for model in models]
        graph = job.datasets.graph(job.dataset)
        memory = scoring_memory(graph, GraphTask.model_validate(trials[min(trials)].spec).sharding)
        best = Model(*bundle_of(job, outcome, outcome.best), memory=memory)
        write_report(job.folder / "report.html", outcome, models, graph, best)


def _row(model: ModelRecord) -> dict[str, Any]:
    numbers = {name: getattr(model, name) for name in _NUMBERS}
    return {
        "id": model.id,
        "val_error": float(f"{model.objective('error'):.12g}"),
        **numbers,
        **model.design.point(),
        "members": " ".join(str(member.id) for member in model.members) or None,
    }


def _trial_row(
    number: int, task: Task, models: Sequence[ModelRecord], front: Container[str]
) -> dict[str, Any]:
    unscored = dict.fromkeys(("id", "val_error", *_NUMBERS)) | Design(**task.spec["design"]).point()
    best = _row(ranked(models)[0]) if models else unscored
    return {
        "trial": number,
        "state": task.state,
        **{name: best[name] for name in unscored},
        "models": len(models),
        "on_front": sum(model.id in front for model in models),
        "error": task.error,
    }
