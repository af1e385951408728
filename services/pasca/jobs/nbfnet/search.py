"""Searching designs and sizes of sample for the front of MRR against query time."""

import csv
from collections.abc import Mapping, Sequence
from itertools import product

from pasca.jobs.context import JobContext, JobRecord, Task
from pasca.jobs.datasets import Datasets
from pasca.jobs.nbfnet.results import BEST_CHECKPOINT, LinkModel, LinkSearchOutcome
from pasca.jobs.nbfnet.scoring import Scoring
from pasca.jobs.nbfnet.spec import LinkSearchSpec
from pasca.jobs.nbfnet.tasks import LinkTimeTask, LinkTrainTask
from pasca.jobs.nbfnet.trials import (
    SEARCHED,
    deliver_checkpoint,
    measures_of,
    model_of,
    require_trainable,
    trial_of,
    vocabulary_of,
)
from pasca.jobs.runner import Runner
from pasca.jobs.trial_view import trial_number
from pasca.jobs.trials.choice import choose
from pasca.jobs.trials.family import Family
from pasca.jobs.trials.loop import Trials
from pasca.jobs.trials.models import run_timing, task_key, timings_of, with_timings
from pasca.linkpred.design import LinkDesign, sample_size
from pasca.suggest.space import Categorical, Field, Ordinal, Point, Space
from pasca.validation import checked

_SAMPLE = "sample_entities"
_COLUMNS = (
    *("id", *SEARCHED, "val_score", "val_standard_error", "test_score"),
    *("latency_ms", "parameters", "train_time", "checkpoint", _SAMPLE),
)


def check(spec: LinkSearchSpec, dataset: str, datasets: Datasets) -> Scoring:
    graph = datasets.open(dataset)
    require_trainable(graph, spec.settings)
    for width, message in product(spec.width, spec.message):
        _design(spec, _cheapest(spec) | {"width": width, "message": message})
    return Scoring(spec, dataset, datasets, vocabulary_of(spec.model, graph))


def run(spec: LinkSearchSpec, job: JobContext) -> LinkSearchOutcome:
    scoring = check(spec, job.dataset, job.datasets)
    if spec.device == "cpu" and scoring.is_other_graph:  # Before the trials, and not after.
        for design in _largest(spec):
            sample = max(spec.sample_entities) if all(spec.sample_entities) else None
            scoring.require_memory(design, sample, job.worker_memory)
    trials = Trials(job, _LinkModels(spec, job), spec, objectives=["error", "latency"])
    stopped_by = trials.run()
    chosen = choose(trials)
    models = [*chosen.front, *chosen.finalists]
    keys = list(dict.fromkeys(task_key(model.id) for model in models))

    for stale in job.folder.glob("t*.safetensors"):  # The front before the search was extended.
        stale.unlink()
    deliver_checkpoint(job, task_key(chosen.best.id), BEST_CHECKPOINT)
    files = {key: deliver_checkpoint(job, key, f"{key}.safetensors") for key in keys}
    samples = {task_key(model.id): model.sample_entities for model in models}
    scores, baselines = scoring.of_trainings(job, samples) if scoring.is_test else ({}, {})
    test_scores = {key: score.mrr for key, score in scores.items()}
    for model in models:
        key = task_key(model.id)
        model.checkpoint, model.test_score = files[key], test_scores.get(key)
    device = (job.tasks[keys[0]].result or {})["device"]
    return LinkSearchOutcome(
        **vars(chosen), stopped_by=stopped_by, device=device, baseline_metrics=baselines
    )


def write_results(record: JobRecord) -> None:
    models = [model_of(record.id, t) for t in record.tasks if trial_number(t) and t.result]
    tables = {
        "trials.csv": with_timings(models, timings_of(record.tasks)),
        "front.csv": LinkSearchOutcome.model_validate(record.result).front if record.result else [],
    }
    for name, models in tables.items():
        with (record.folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(dict(model) | dict(model.architecture) for model in models)


class _LinkModels(Family[LinkModel]):
    """A trial takes far longer than a suggestion, so none is queued ahead of the workers."""

    def __init__(self, spec: LinkSearchSpec, job: JobContext) -> None:
        self._spec, self._job = spec, job
        fields: dict[str, Field] = {
            "layers": Ordinal(spec.layers),
            "width": Ordinal(spec.width, log=True),
            "message": Categorical(spec.message),
            "aggregation": Categorical(spec.aggregation),
        }
        papers = LinkDesign(model=spec.model or "nbfnet").model_dump(include=set(SEARCHED))
        is_offered = all(value in getattr(spec, name) for name, value in papers.items())
        initial = [_cheapest(spec), *[papers] * is_offered]
        # To the optimiser, an exact query is one whose sample holds every entity.
        self._entities: int = job.datasets.open(job.dataset).report.entities
        self._sizes = sorted({self._size(asked) for asked in spec.sample_entities})
        if len(self._sizes) > 1:
            fields[_SAMPLE] = Ordinal(tuple(self._sizes), log=True)
            ends = (self._sizes[0], self._sizes[-1])
            initial = [point | {_SAMPLE: end} for point, end in zip(initial, ends, strict=False)]
        self.space, self.initial = Space(fields), initial

    def submit(self, key: str, point: Point, number: int, seen: Sequence[Task]) -> None:
        # With one seed, every trial meets the same batches, and differs only by its design.
        design = _design(self._spec, {name: point[name] for name in SEARCHED})
        size = int(point.get(_SAMPLE, self._sizes[0]))
        self._train(key, design, sample_size(size, self._entities), self._spec.seed)

    def point_of(self, task: Task) -> Point:
        return dict(task.spec["design"]) | {_SAMPLE: self._size(task.spec["settings"].get(_SAMPLE))}

    def models_of(self, task: Task) -> list[LinkModel]:
        return [model_of(self._job.id, task)] if task.result else []

    def retrain(self, finalists: Mapping[str, LinkModel], seeds: int) -> list[str]:
        return [
            self._train(
                f"{name}-s{seed}", model.architecture, model.sample_entities, self._spec.seed + seed
            )
            for seed in range(1, seeds + 1)
            for name, model in finalists.items()
        ]

    def time_alone(self, models: Sequence[LinkModel], deadline: float) -> bool:
        designs = {model.id: model.architecture for model in models}
        samples = {model.id: model.sample_entities for model in models}
        task = LinkTimeTask(dataset=self._job.dataset, designs=designs, sample_entities=samples)
        return run_timing(self._job, "nbfnet_time", task, designs, deadline)

    def _size(self, asked: int | None) -> int:
        return sample_size(asked, self._entities) or self._entities

    def _train(self, key: str, design: LinkDesign, sample: int | None, seed: int) -> str:
        job, settings = self._job, self._spec.settings.model_copy(update={_SAMPLE: sample})
        task = LinkTrainTask(dataset=job.dataset, design=design, settings=settings, seed=seed)
        job.submit(key, "nbfnet_train", task, is_trial=True)
        return key


def _cheapest(spec: LinkSearchSpec) -> Point:
    usual: Point = {"layers": 1, "width": 2, "message": "distmult", "aggregation": "sum"}
    offered = {name: getattr(spec, name) for name in SEARCHED}
    return {name: usual[name] if usual[name] in at else at[0] for name, at in offered.items()}


def _largest(spec: LinkSearchSpec) -> list[LinkDesign]:
    """One for each width, since a narrower layer that is not one kernel can hold more."""
    deepest = _cheapest(spec) | {"layers": max(spec.layers)}
    if "pna" in spec.aggregation:
        deepest["aggregation"] = "pna"
    return [_design(spec, deepest | {"width": width}) for width in spec.width]


def _design(spec: LinkSearchSpec, point: Point) -> LinkDesign:
    return checked(LinkDesign, spec.choices | point)


RUNNER = Runner(check, run, write_results, measures_of, trial_of)
