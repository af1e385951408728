"""The loop of a search: suggest, train, observe."""

import math
import statistics
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from typing import Literal

from pasca.errors import JobFailedError
from pasca.jobs.context import Progress, Task
from pasca.jobs.search.selection import contenders, within
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training.trainer import Trainer, models_of
from pasca.jobs.trial_view import trial_number
from pasca.jobs.waiting import seconds_left
from pasca.sgap.architecture import Design, Post
from pasca.sgap.cost import Shape, forward_cost, parameter_count, post_cost
from pasca.sgap.latency import one_thread
from pasca.sgap.records import ModelRecord, ObjectiveName
from pasca.sgap.space import Choices, training_space
from pasca.suggest.engine import ActiveTrial, CompletedTrial, Engine, Objective, Observation
from pasca.suggest.space import Point

StopReason = Literal["trials", "time_limit", "space"]

# Suggestions that wait in the queue, so that a worker which finishes need not wait for one.
_AHEAD = 2
_TRIALS_BETWEEN_PRUNINGS = 25
# The most of a time limit that is set aside for what follows the trials.
_MOST_RESERVED = 0.4
_TIMING_SECONDS = 3
_HOPELESS = 6


class Trials:
    """A job's trials, which are its tasks t1, t2 and so on."""

    def __init__(
        self, trainer: Trainer, spec: SearchSpec, choices: Choices, initial: Sequence[Point]
    ) -> None:
        self._trainer, self._job, self._spec = trainer, trainer.job, spec
        shape = trainer.shape(choices["pre_aggregator"] + choices["post_aggregator"])
        self._space = training_space(choices, shape if trainer.trains_whole else None)
        self._posts: list[Post] = [
            (post.post_aggregator, post.post_steps)
            for post in (
                Design.from_point(variant).architecture for variant in self._space.variants
            )
        ]
        limited: list[ObjectiveName] = ["latency"] if spec.max_latency_ms else []
        self._measured = list(dict.fromkeys([*spec.objectives, *limited]))
        self.engine = self._make_engine(shape, initial)
        self.models: dict[str, list[ModelRecord]] = {}  # By task key; none for a failed trial.
        self._completed: dict[int, CompletedTrial] = {}
        self._active: dict[int, ActiveTrial] = {}
        self._best_score: float | None = None
        # An earlier result needs its weights until this one replaces it.
        self._inherited = self._job.artefacts()
        self._trainings_to_follow = spec.seeds * (spec.finalists and spec.finalists + 2)

    def run(self) -> StopReason:
        job, most = self._job, self._spec.most_trials
        self._observe()
        # A search may be resumed with a total that is below what it had queued.
        self._withdraw(sorted(self._active)[most - len(self._completed) :])
        started, done_before, has_points = job.elapsed(), len(self._completed), True
        while True:
            done = len(self._completed)
            pace = (job.elapsed() - started, done - done_before)
            time_left = self._time_left()
            self._publish(seconds_left(*pace, most - done), time_left)
            if done >= most or not (has_points or self._active):
                break
            if time_left <= 0:
                self._withdraw(self._active)
                break
            in_flight = len(self._active)
            if has_points and done + in_flight < most and in_flight < job.workers + _AHEAD:
                has_points = self._submit_next()
                job.wait(0)
            else:
                job.wait(time_left)
            self._observe()

        self.engine.update(list(self._completed.values()), [])
        if not any(self.models.values()):
            first = job.tasks[next(iter(self.models))]
            raise JobFailedError(f"Every trial failed. The first said: {first.error}")
        return "trials" if done >= most else "time_limit" if time_left <= 0 else "space"

    def kept_models(self) -> list[ModelRecord]:
        """The models whose weights are at hand."""
        kept = self._job.artefacts()
        return [model for key, models in self.models.items() if key in kept for model in models]

    def _submit_next(self) -> bool:
        taken = self._completed.keys() | self._active.keys()
        number = next(number for number in count() if number not in taken)
        completed, active = list(self._completed.values()), list(self._active.values())
        if self._job.workers == 1:
            # Hiding the latest results makes a suggestion the same however fast they came.
            recent = [trial for trial in completed if number - _AHEAD <= trial.number < number]
            completed = [
                trial for trial in completed if not number - _AHEAD <= trial.number < number
            ]
            active += [ActiveTrial(trial.number, trial.point) for trial in recent]
        with one_thread():  # The other cores are the workers'.
            self.engine.update(completed, active)
            point = self.engine.suggest()
        if point is None:
            return False
        design = Design.from_point(point)
        self._trainer.submit(f"t{number + 1}", design, self._posts, (0, number), keep=True)
        return True

    def _withdraw(self, numbers: Iterable[int]) -> None:
        self._job.withdraw(f"t{number + 1}" for number in numbers)
        self._observe()

    def _observe(self) -> None:
        self._active = {}
        for task in self._job.tasks.values():
            if task.key in self.models or (number := trial_number(task)) is None:
                continue
            fields = Design.model_validate(task.spec["design"]).point()
            point = {name: fields[name] for name in self._space.fields}
            if task.ended:
                self._complete(number - 1, point, task)
            else:
                self._active[number - 1] = ActiveTrial(number - 1, point)

    def _complete(self, number: int, point: Point, task: Task) -> None:
        spec = self._spec
        models = self.models[task.key] = models_of(self._job.id, task)
        observations = [
            Observation(variant, tuple(model.objective(name) for name in self._measured))
            for variant, model in zip(self._space.variants, models, strict=False)
        ]
        self._completed[number] = CompletedTrial(number, point, observations)
        for model in within(models, spec.max_latency_ms):
            self._best_score = max(self._best_score or 0.0, model.val_score)
        if len(self._completed) % _TRIALS_BETWEEN_PRUNINGS == 0:
            kept = contenders(
                self.kept_models(), spec.objectives, spec.max_latency_ms, spec.finalists
            )
            self._job.discard_artefacts(self.models.keys() - kept - self._inherited)

    def _time_left(self) -> float:
        """Seconds left for trials. The limit waits for a first model, unless many have failed."""
        limit = self._spec.time_limit
        if limit is None:
            return math.inf
        if not any(self.models.values()):
            return limit - self._job.elapsed() if len(self.models) >= _HOPELESS else math.inf
        trials = [models[0] for models in self.models.values() if models]
        each = statistics.fmean(trial.train_time + trial.latency_ms / 1e3 for trial in trials)
        # Twice the mean, since the best models tend to be the ones that train for longer.
        needed = 2 * each * (self._trainings_to_follow / self._job.workers + 1)
        return limit - min(needed + _TIMING_SECONDS, _MOST_RESERVED * limit) - self._job.elapsed()

    def _publish(self, by_pace: float | None, by_limit: float) -> None:
        spec, left = self._spec, min(math.inf if by_pace is None else by_pace, by_limit)
        self._job.publish(
            Progress(
                stage="Trials",
                done=len(self._completed),
                total=spec.trials if spec.time_limit else spec.most_trials,
                best_score=self._best_score,
                seconds_left=max(left, 0) if math.isfinite(left) else None,
            )
        )

    def _make_engine(self, shape: Shape, initial: Sequence[Point]) -> Engine:
        spec = self._spec
        objectives = [
            Objective(
                name,
                log=name != "error",
                limit=spec.max_latency_ms if name == "latency" else None,
                optimised=name in spec.objectives,
            )
            for name in self._measured
        ]
        post_costs = [post_cost(*post, shape) for post in self._posts]
        return Engine(
            self._space,
            objectives,
            seed=spec.seed,
            strategy=spec.strategy,
            initial=initial,
            known={
                "cost": partial(_costs, shape, post_costs),
                "parameters": partial(_parameters, shape, len(post_costs)),
            },
            hints=lambda point: [math.log10(1 + _costs(shape, [0], point)[0])],
        )


def _costs(shape: Shape, post_costs: Sequence[int], point: Point) -> list[float]:
    forward = forward_cost(Design.from_point(point), shape)
    return [forward + post for post in post_costs]


def _parameters(shape: Shape, variants: int, point: Point) -> list[float]:
    return [parameter_count(Design.from_point(point), shape.features, shape.classes)] * variants
