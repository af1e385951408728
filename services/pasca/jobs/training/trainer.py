"""A job's side of training: handing out trainings, and reading models from their results."""

import hashlib
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pasca.jobs.context import JobContext, Task
from pasca.jobs.training.goal import Goal
from pasca.jobs.training.spec import TrainingSpec
from pasca.jobs.training.tasks import MeasureTask, TimeTask, TrainResult, TrainTask
from pasca.jobs.waiting import gather, gather_all
from pasca.sgap.architecture import Architecture, Design, GraphAggregator, Post
from pasca.sgap.cost import Shape
from pasca.sgap.records import ModelRecord, SeedSummary


def models_of(job_id: str, task: Task) -> list[ModelRecord]:
    """One model for each post-processing. Its id is JOB-TASK-mN."""
    if task.result is None:
        return []
    spec, result = TrainTask.model_validate(task.spec), TrainResult.model_validate(task.result)
    trained = dict(spec.design.architecture)
    return [
        ModelRecord(
            id=f"{job_id}-{task.key}-m{number}",
            architecture=Architecture(**trained | {"post_aggregator": name, "post_steps": steps}),
            settings=spec.design.settings,
            parameters=result.parameters,
            train_time=result.train_time,
            **dict(score),
        )
        for number, ((name, steps), score) in enumerate(zip(spec.posts, result.scores, strict=True))
    ]


def trial_number(task: Task) -> int | None:
    return int(task.key[1:]) if task.key[0] == "t" and task.key[1:].isdigit() else None


def task_key(model_id: str) -> str:
    """The key of the task that trained a model, under which its weights are kept."""
    return model_id.split("-", 1)[1].rsplit("-", 1)[0]


def timings_of(tasks: Iterable[Task]) -> dict[str, float]:
    """The least milliseconds by model id, for the models that have been timed alone."""
    timings: dict[str, float] = {}
    for task in tasks:
        if task.kind == "time" and task.result:
            timings |= {name: min(ms, timings.get(name, ms)) for name, ms in task.result.items()}
    return timings


def with_timings(models: Iterable[ModelRecord], timings: Mapping[str, float]) -> list[ModelRecord]:
    return [
        model.model_copy(update={"latency_ms": timings[model.id]}) if model.id in timings else model
        for model in models
    ]


def summarise(models: Sequence[ModelRecord]) -> SeedSummary:
    def deviation(scores: list[float]) -> float:
        return statistics.stdev(scores) if len(scores) > 1 else 0.0

    val = [model.val_score for model in models]
    test = [model.test_score for model in models if model.test_score is not None]
    return SeedSummary(
        seeds=len(models),
        val_score=statistics.fmean(val),
        val_std=deviation(val),
        test_score=statistics.fmean(test) if test else None,
        test_std=deviation(test) if test else None,
    )


class Trainer:
    def __init__(self, job: JobContext, spec: TrainingSpec, depth: int) -> None:
        self.job, self.spec, self._depth = job, spec, depth
        self._graph = job.datasets.graph(job.dataset)
        self.goal = Goal.of(spec, self._graph)

    def submit(
        self, key: str, design: Design, posts: Sequence[Post], seed: Sequence[int], keep: bool
    ) -> None:
        task = TrainTask(
            dataset=self.job.dataset,
            design=design,
            posts=list(posts),
            seed=int(np.random.SeedSequence([self.spec.seed, *seed]).generate_state(1)[0]),
            metric=self.goal.metric,
            positive=self.goal.positive,
            inductive=self.spec.inductive,
            depth=self._depth,
            keep_weights=keep,
        )
        self.job.submit(key, "train", task, is_trial=True)

    def submit_seeds(self, designs: Mapping[str, Design], seeds: int, keep: bool) -> list[str]:
        """Every design gets the same seeds, none of them a trial's. The keys are NAME-sN."""
        keys = []
        # Seed by seed, so that a time limit leaves every design with about as many.
        for seed in range(1, seeds + 1):
            for name, design in designs.items():
                post = (design.architecture.post_aggregator, design.architecture.post_steps)
                keys.append(f"{name}-s{seed}")
                self.submit(keys[-1], design, [post], (1, seed), keep)
        return keys

    def shape(self, aggregators: Iterable[GraphAggregator]) -> Shape:
        task = MeasureTask(dataset=self.job.dataset, aggregators=sorted(set(aggregators)))
        self.job.submit("shape", "measure", task)
        return Shape(**gather_all(self.job, ["shape"], "Starting workers")[0].result or {})

    def time_alone(self, models: Sequence[ModelRecord], deadline: float = math.inf) -> bool:
        """Time whole inferences with no other task running. False if that came to nothing."""
        designs = {model.id: model.design for model in models}
        key = "time-" + hashlib.sha256(" ".join(designs).encode()).hexdigest()[:12]
        self.job.submit(
            key, "time", TimeTask(dataset=self.job.dataset, designs=designs), alone=True
        )
        return bool(gather(self.job, [key], "Timing", deadline))

    def outcome_fields(self) -> dict[str, Any]:
        positive = self.goal.positive
        return {
            "metric": self.goal.metric,
            "positive": None if positive is None else self._graph.classes[positive],
            "inductive": self.spec.inductive,
            "device": self.spec.device,
        }
