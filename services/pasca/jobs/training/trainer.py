"""A job's side of training: handing out trainings, and reading models from their results."""

import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np

from pasca.errors import JobFailedError
from pasca.extras.codes import many_valued
from pasca.graph.blocks import Extra
from pasca.graph.graph import VAL
from pasca.jobs.context import JobContext, Progress, Task
from pasca.jobs.graph_arrays import as_read, extras_view, paths_view, structure_view
from pasca.jobs.training.goal import Goal
from pasca.jobs.training.paths import paths_of
from pasca.jobs.training.spec import TrainingSpec
from pasca.jobs.training.tasks import (
    GraphTask,
    MeasureResult,
    MeasureTask,
    PropagateTask,
    Tiling,
    TimeTask,
    TrainResult,
    TrainTask,
)
from pasca.jobs.trials.models import run_timing
from pasca.jobs.waiting import gather_all
from pasca.model_id import ModelId
from pasca.sgap.architecture import Architecture, Design, GraphAggregator, Post
from pasca.sgap.footprint import Footprint
from pasca.sgap.records import ModelRecord, Traffic
from pasca.sgap.shape import Shape
from pasca.sgap.space import largest_of_trees
from pasca.targets.metrics import higher_is_better

_NEEDED_LATER = "pasca_kernels.threads", "pasca.deliver.judging.finishing", "scipy.optimize"


def models_of(job_id: str, task: Task) -> list[ModelRecord]:
    """One model for each post-processing."""
    if task.result is None:
        return []
    spec, result = TrainTask.model_validate(task.spec), TrainResult.model_validate(task.result)
    trained = dict(spec.design.architecture)
    settings = spec.design.settings.model_copy(update=result.settled)
    return [
        ModelRecord(
            id=str(ModelId(job_id, task.key, number)),
            architecture=Architecture(**trained | {"post_aggregator": name, "post_steps": steps}),
            settings=settings,
            parameters=result.parameters,
            train_time=result.train_time,
            staleness=result.staleness,
            higher_is_better=higher_is_better(spec.metric),
            **dict(score),
        )
        for number, ((name, steps), score) in enumerate(zip(spec.posts, result.scores, strict=True))
    ]


class Trainer:
    def __init__(
        self,
        job: JobContext,
        spec: TrainingSpec,
        depth: int,
        components: int = 0,
        is_dense: bool = False,
        extras: Collection[Extra] = (),
    ) -> None:
        """`components`: the most that a training propagates, or 0 if some take whole features."""
        self.components = components
        self.job, self.spec, self._depth = job, spec, depth
        self.extras = tuple(extras)
        self._graph = as_read(job.datasets.graph(job.dataset), extras)
        goal = Goal.of(spec, self._graph)
        self.goal = replace(goal, many_tokens=False) if is_dense else goal
        self.dataset = extras_view(job.dataset, extras)
        self._paths, routes = paths_of(job, spec, self._graph)
        self.goal = replace(self.goal, paths=range(self.goal.paths.start, len(routes) + 1))
        if not self.goal.paths:
            raise JobFailedError(
                "The rows to predict have no columns, and what they are linked to is the same for "
                "all: there is nothing to learn from."
            )
        if routes:
            self.dataset = paths_view(self.dataset, self.goal.structure, routes)
        elif self.goal.structure:
            job.publish(Progress(stage="Structural features", total=1))
            self.dataset = structure_view(self.dataset, self.goal.structure)
        self._view = job.datasets.views.open(self.dataset)  # A view lasts as long as it is held.

    @cached_property
    def tiling(self) -> Tiling | None:
        """A job keeps its first choice when it is resumed, so that all its timings compare."""
        for task in self.job.tasks.values():
            if task.kind in ("measure", "train"):
                return GraphTask.model_validate(task.spec).sharding
        memory, footprint = self.job.worker_memory, Footprint(self._view.outline)
        gpu_memory, largest = self.job.gpu_memory, (self._depth, self.components)
        fits_gpu = gpu_memory is None or footprint.usual_on_gpu(*largest) <= gpu_memory
        if fits_gpu and footprint.usual_trial(*largest) <= memory:
            return None
        return Tiling(memory=memory, workers=max(1, self.job.workers) * self.spec.workers_per_trial)

    @property
    def train_rows(self) -> int:
        return self._view.outline.train_rows

    @property
    def validation_rows(self) -> int:
        return len(self._graph.rows(VAL))

    @property
    def is_narrowed(self) -> bool:
        """Whether the rarer values of codes have no features, and show only in `codes`."""
        return any(each.is_cut for each in many_valued(self._graph))

    @property
    def trains_whole(self) -> bool:
        """Whether a training has one worker, which holds the whole graph."""
        return self.tiling is None and self.spec.workers_per_trial == 1

    @cached_property
    def tries_trees(self) -> bool:
        """Whether trees suit the graph and fit in a worker. A resumed job keeps its choice."""
        if not (self.goal.tabular and self.trains_whole):
            return False
        if measured := self.job.tasks.get("shape"):
            return "neighbours" in MeasureTask.model_validate(measured.spec).aggregators
        largest = largest_of_trees(len(self._paths))
        needed = Footprint(self._view.outline).trial(largest, self._depth)
        return needed <= self.job.worker_memory

    def with_paths(self, architecture: Architecture, count: int) -> Architecture:
        """Reading as near to this many paths as there are, and with no hops where none can be."""
        fields, possible = dict(architecture), self.goal.paths
        if not self.goal.has_hops:
            fields |= {"pre_steps": 0, "post_steps": 0, "statistics": "none"}
        elif architecture.message_aggregator == "adaptive":  # Its gate reads hops alone.
            return architecture
        return Architecture(**fields | {"paths": sorted([possible[0], count, possible[-1]])[1]})

    def submit(
        self,
        key: str,
        design: Design,
        posts: Sequence[Post],
        seed: Sequence[int],
        keep: bool,
        rival_score: float | None = None,
    ) -> None:
        if design.settings.consistency and not self.trains_whole:
            raise JobFailedError(
                "Training with consistency needs one worker that holds the whole graph: set "
                "consistency to 0, or use `workers_per_trial=1` and enough `worker_memory`."
            )
        task = TrainTask(
            dataset=self.dataset,
            sharding=self.tiling,
            design=design,
            posts=list(posts),
            seed=int(np.random.SeedSequence([self.spec.seed, *seed]).generate_state(1)[0]),
            metric=self.goal.metric,
            positive=self.goal.positive,
            inductive=self.spec.inductive,
            depth=self._depth,
            keep_weights=keep,
            may_centre=design.settings.feature_scaling == "none",
            keeps_sparse=self.goal.many_tokens,
            rival_score=rival_score,
        )
        self.job.submit(key, "train", task, is_trial=True)

    def submit_seeds(
        self, designs: Mapping[str, Design], seeds: int, keep: Container[str]
    ) -> list[str]:
        """Every design gets the same seeds, none of them a trial's. The keys are NAME-sN.

        The designs that `keep` names leave their weights.
        """
        keys = []
        # Seed by seed, so that a time limit leaves every design with about as many.
        for seed in range(1, seeds + 1):
            for name, design in designs.items():
                keys.append(f"{name}-s{seed}")
                self.submit(keys[-1], design, [design.architecture.post], (1, seed), name in keep)
        if self.tiling:
            self._submit_help(designs, (self.job.workers - len(keys)) * self.spec.workers_per_trial)
        return keys

    def shape(self, aggregators: Iterable[GraphAggregator]) -> Shape:
        task = MeasureTask(
            dataset=self.dataset, sharding=self.tiling, aggregators=sorted(set(aggregators))
        )
        self.job.submit("shape", "measure", task)
        for module in _NEEDED_LATER:  # The job has nothing else to do until a worker is up.
            import_module(module)
        result = gather_all(self.job, ["shape"], "Starting workers")[0].result
        return Shape.of(self._view.outline, MeasureResult.model_validate(result).entries)

    def time_alone(self, models: Sequence[ModelRecord], deadline: float = math.inf) -> bool:
        """Time whole inferences with no other task running. False if that came to nothing."""
        task = TimeTask(
            dataset=self.dataset,
            sharding=self.tiling,
            designs={model.id: model.design for model in models if not model.members},
            blends={model.id: model.designs for model in models if model.members},
        )
        return run_timing(self.job, "time", task, [*task.designs, *task.blends], deadline)

    def outcome_fields(self) -> dict[str, Any]:
        positive = self.goal.positive
        return {
            "task": self._graph.target.task,
            "metric": self.goal.metric,
            "higher_is_better": higher_is_better(self.goal.metric),
            "positive": None if positive is None else self._graph.classes[positive],
            "inductive": self.spec.inductive,
            "device": self.spec.device,
            "structure": self.goal.structure,
            "paths": self._paths,
            "extras": self.extras,
            "traffic": self._traffic() if self.tiling else None,
        }

    def _submit_help(self, designs: Mapping[str, Design], idle_workers: int) -> None:
        deep = [design for design in designs.values() if design.architecture.pre_steps]
        for number, design in zip(range(idle_workers), cycle(deep)):
            task = PropagateTask(
                dataset=self.dataset,
                sharding=self.tiling,
                design=design,
                inductive=self.spec.inductive,
            )
            self.job.submit(f"help{number + 1}", "propagate", task)

    def _traffic(self) -> Traffic:
        results = (task.result or {} for task in self.job.tasks.values())
        return sum((Traffic(**result.get("traffic") or {}) for result in results), Traffic())
