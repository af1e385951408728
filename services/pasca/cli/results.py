"""The results of searches, trainings and embeddings in the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.table import Column, Table

from pasca.cli import display
from pasca.cli.display import argument, say
from pasca.jobs.fastrp.spec import EMBEDDINGS_FILE, FastRPResult
from pasca.phrases import counted, score_text
from pasca.server.documents import Job
from pasca.sgap.records import ModelRecord, ObjectiveName, Outcome, SearchOutcome, TrainOutcome
from pasca.targets.metrics import TITLES

_HEADINGS: dict[ObjectiveName, str] = {
    "latency": "All nodes\n(ms)",
    "cost": "Mult-adds\n(millions)",
    "parameters": "Weights",
    "train_time": "Training\n(s)",
}
_EARLY_ENDS = {"time_limit": " The time limit ended it.", "space": " That is the whole space."}


def print_job(job: Job, run: Path | None) -> None:
    """Print a job that has succeeded, in a run or on a server."""
    if job.type == "fastrp":
        _print_embedding(job, run)
    elif job.type in ("search", "train"):
        _print_models(job, run)
    else:
        display.print_json(job.result)


def print_export(record: ModelRecord, destination: Path, as_json: bool) -> None:
    if as_json:
        display.print_json(record)
    else:
        say(f"Wrote {_described(record)} to {argument(destination)}", *_remarks(record))
        if record.threshold is not None:
            say(f"It predicts the positive class from a probability of {record.threshold:.3g} up.")
        elif each := record.thresholds:
            say(f"Its classes' thresholds lie from {min(each):.3g} to {max(each):.3g}.")


def _print_embedding(job: Job, run: Path | None) -> None:
    result = FastRPResult.model_validate(job.result)
    display.print_warnings(result.warnings)
    say(
        f"Embedded {counted(result.nodes, 'node')} in {counted(result.dimension, 'dimension')}"
        f"{' on workers' * result.tiled}, in {result.seconds:.2f} s."
    )
    if run:
        say(f"Embeddings: {argument(run / EMBEDDINGS_FILE)}")
        say(f"Neighbours: pasca similar {argument(run)} ID")
    else:
        say(f"The server has them as the artifact {EMBEDDINGS_FILE} of job {job.id}.")


def _print_models(job: Job, run: Path | None) -> None:
    outcome = (SearchOutcome if job.type == "search" else TrainOutcome).model_validate(job.result)
    metric = TITLES[outcome.metric]
    metric += f" of class {outcome.positive}" * (outcome.best.threshold is not None)
    metric += " (lower is better)" * (not outcome.higher_is_better)
    if outcome.paths:
        _print_paths(outcome)
    if isinstance(outcome, TrainOutcome):
        seeds = "One seed" if outcome.seeds == 1 else f"The mean of {outcome.seeds} seeds"
        _print_means(f"{seeds}: {metric}", {"": outcome.best})
    else:
        failed = f" ({outcome.failed_trials} failed)" * bool(outcome.failed_trials)
        say(
            "",
            f"{counted(outcome.trials, 'trial')}{failed} scored "
            f"{counted(outcome.architectures, 'architecture')}."
            + _EARLY_ENDS.get(outcome.stopped_by, ""),
        )
        _print_front(outcome, metric)
        retrained = {model.id: model for model in outcome.finalists} | outcome.baselines
        if retrained:
            _print_means(f"Finalists and baselines, with fresh seeds: {metric}", retrained)
            say(*_finalist_notes(job, outcome))
        elif outcome.stopped_by == "time_limit":
            say("", "No model was retrained, or compared with the baselines.")
        say("", *[f"Report: {argument(run / 'report.html')}"] if run and not job.warning else ())
    if stale := outcome.best.staleness:
        say(f"Staleness: mean {stale.mean:.2f}, most {stale.most}, bound {stale.bound}")
    if moved := outcome.traffic:
        say(f"Tiles:  {moved.pulled / 1e6:,.0f} MB pulled, {moved.pushed / 1e6:,.0f} MB pushed")
    if not outcome.timed_alone:
        display.print_warnings(["Some latencies are estimates: timing them alone did not finish."])
    display.print_warnings(outcome.assessment.warnings if outcome.assessment else ())
    say(f"Best:   {_described(outcome.best)}")
    say(*(f"        {line}" for line in (*_remarks(outcome.best), *_assessment(outcome))))
    if run:
        say(f"Export: pasca export {argument(run)} --to {argument(run / 'model')}")
    else:
        say(f"Export: pasca jobs export {job.id} --to model")


def _finalist_notes(job: Job, outcome: SearchOutcome) -> Iterator[str]:
    yield "These are retrainings. An exported model has the weights and scores of its own trial."
    seeds = {model.retrained.seeds for model in outcome.finalists if model.retrained}
    if job.spec.get("retrain") == "close" and 1 in seeds and job.spec["seeds"] > 1:
        yield "A score without ± is of one seed: --retrain all gives every finalist the rest."
    for name, model in outcome.baselines.items():
        if model.mean_error < outcome.best.mean_error:
            yield f"The baseline {name} validates better than the best model that was found."


def _remarks(model: ModelRecord) -> Iterator[str]:
    """A blend's members, and what a model needs beyond its columns."""
    for member in model.members:
        yield f"{member.share:.0%} of it is {member.architecture}"
    if model.reads_labels:
        yield "It reads known labels, so a graph that it scores must have some too."


def _assessment(outcome: Outcome) -> Iterator[str]:
    if not (found := outcome.assessment):
        return
    if found.intervals.test_score:
        low, high = map(score_text, found.intervals.test_score)
        test = _score(outcome.best.test_score)
        yield f"Test {test}, or {low} to {high} by the split's luck"
    if found.new_node:
        yield f"{found.new_node.latency_ms:.2g} ms for one new node, from a snapshot"


def _print_paths(outcome: Outcome) -> None:
    title = "Paths: the share of the labels' variance that a linear model explains"
    table = display.table(*display.numbers("No.", "Alone", "Adds"), "Path", title=title)
    for number, path in enumerate(outcome.paths, 1):
        table.add_row(
            str(number), f"{path.alone:.1%}", f"{path.added:.1%}", display.plain(path.name)
        )
    display.out.print(table)


def _print_front(outcome: SearchOutcome, metric: str) -> None:
    shown = [name for name in _HEADINGS if name in outcome.objectives]
    table = _table(f"The front: {metric}", ["Val", "Test", *map(_HEADINGS.__getitem__, shown)])
    for model in outcome.front:
        table.add_row(
            model.id,
            *map(_score, (model.val_score, model.test_score)),
            *(_quantity(model, name) for name in shown),
            model.description,
            style="bold" if model.id == outcome.best.id else None,
        )
    display.out.print(table)


def _print_means(title: str, models: dict[str, ModelRecord]) -> None:
    table = _table(title, ["Val", "Test", _HEADINGS["latency"]])
    for name, model in models.items():
        if means := model.retrained:
            deviations = (means.val_std, means.test_std) if means.seeds > 1 else (None, None)
            table.add_row(
                name or model.id,
                *map(_score, (means.val_score, means.test_score), deviations),
                _quantity(model, "latency"),
                model.description,
            )
    display.out.print(table)


def _table(title: str, numbers: list[str]) -> Table:
    model = Column("Model", no_wrap=True)
    return display.table(model, *display.numbers(*numbers), "Architecture", title=title)


def _described(model: ModelRecord) -> str:
    return f"{model.id} ({model.description}; {_quantity(model, 'latency')} ms for all nodes)"


def _score(score: float | None, deviation: float | None = None) -> str:
    return "-" if score is None else score_text(score, deviation)


def _quantity(model: ModelRecord, name: ObjectiveName) -> str:
    value = model.objective(name) / (1e6 if name == "cost" else 1)
    return f"{value:,.0f}" if value >= 100 or name == "parameters" else f"{value:.2f}"
