"""SGAP models, as a search sees them."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from pasca.jobs.context import Task
from pasca.jobs.training.trainer import Trainer, models_of
from pasca.jobs.trials.family import Family
from pasca.sgap.architecture import MAX_PATHS, PRESETS, Design, settings_for
from pasca.sgap.records import ModelRecord
from pasca.sgap.space import Choices, training_space
from pasca.sgap.stages import forward_cost, parameter_count, post_cost
from pasca.suggest.space import Point, Value


def design_at(point: Point) -> Design:
    return _design(tuple(point.items()))


# A suggestion asks several things of each of a few hundred points.
@lru_cache(512)
def _design(fields: tuple[tuple[str, Value], ...]) -> Design:
    return Design.from_point(dict(fields))


class NodeModels(Family[ModelRecord]):
    """The plain family: every trial trains to its end, and the best trials are the finalists."""

    ahead = 2

    def __init__(self, trainer: Trainer, choices: Choices, initial: Sequence[Point]) -> None:
        self._trainer, self.initial = trainer, initial
        aggregators = choices["pre_aggregator"] + choices["post_aggregator"]
        reads_means = trainer.tries_trees or choices["statistics"] != ("none",)
        reads_means |= trainer.spec.neighbour_labels
        shape = self._shape = trainer.shape(aggregators + ("neighbours",) * reads_means)
        self.space = training_space(choices, shape if trainer.trains_whole else None)
        self.baselines = ("mlp", "sgc", "trees") if trainer.tries_trees else ("mlp", "sgc")
        variants = (Design.from_point(variant).architecture for variant in self.space.variants)
        self._posts = [variant.post for variant in variants]
        post_costs = [post_cost(*post, shape) for post in self._posts]

        def costs(point: Point) -> list[float]:
            forward = forward_cost(design_at(point), shape)
            return [forward + post for post in post_costs]

        def parameters(point: Point) -> list[float]:
            count = parameter_count(design_at(point), shape)
            return [count] * len(post_costs)

        self.known = {"cost": costs, "parameters": parameters}
        self.hints = lambda point: [math.log10(1 + forward_cost(design_at(point), shape))]

    def submit(self, key: str, point: Point, number: int, seen: Sequence[Task]) -> None:
        design = design_at(point)
        rival = self._rival_score(design, seen)
        self._trainer.submit(key, design, self._posts, (0, number), True, rival)

    def point_of(self, task: Task) -> Point:
        return Design.model_validate(task.spec["design"]).point()

    def models_of(self, task: Task) -> list[ModelRecord]:
        return models_of(self._trainer.job.id, task)

    def retrain(self, finalists: Mapping[str, ModelRecord], seeds: int) -> list[str]:
        designs = {name: model.design for name, model in finalists.items()}
        designs |= {name: self._preset(name) for name in self.baselines}
        return self._trainer.submit_seeds(
            designs, seeds, keep={*self.baselines, *self._blended_names()}
        )

    def time_alone(self, models: Sequence[ModelRecord], deadline: float) -> bool:
        return self._trainer.time_alone(models, deadline)

    def _rival_score(self, design: Design, seen: Sequence[Task]) -> float | None:
        return None

    def _blended_names(self) -> list[str]:
        """The finalists whose retrainings must leave their weights."""
        return []

    def _preset(self, name: str) -> Design:
        """`mlp` reads no path, and `sgc` reads them where it has no hops to take."""
        goal = self._trainer.goal
        reads_paths = name == "trees" or (name == "sgc" and not goal.has_hops)
        architecture = self._trainer.with_paths(PRESETS[name], MAX_PATHS * reads_paths)
        # The script's trees would take blanks and categories as they are.
        cells = ("blanks", "codes") if name == "trees" else ("codes",) * self._trainer.is_narrowed
        architecture = architecture.model_copy(
            update={extra: extra in self._trainer.extras for extra in cells}
        )
        design = Design(
            architecture=architecture, settings=settings_for(architecture, goal.settings)
        )
        if self._trainer.components and (architecture.pre_steps or not self._trainer.trains_whole):
            return design.with_settings({"components": self._trainer.components})
        return design
