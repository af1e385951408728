"""The loop of a search: suggest, train, observe."""

import math
import statistics
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Generic, Literal

from pasca.errors import JobFailedError
from pasca.jobs.context import JobContext, Progress, Task
from pasca.jobs.trial_view import trial_number
from pasca.jobs.trials.family import Family
from pasca.jobs.trials.models import Model
from pasca.jobs.trials.selection import contenders, leaders, within
from pasca.jobs.trials.spec import MOST_CLOSE, SearchOptions
from pasca.jobs.waiting import seconds_left
from pasca.sgap.records import ObjectiveName
from pasca.suggest.engine import Engine
from pasca.suggest.space import Point
from pasca.suggest.trials import ActiveTrial, CompletedTrial, Objective, Observation

StopReason = Literal["trials", "time_limit", "space"]

_TRIALS_BETWEEN_PRUNINGS = 25
# The most of a time limit that is set aside for what follows the trials.
_MOST_RESERVED = 0.4
_TIMING_SECONDS = 3
_TIMED_RUNS = 20
# For each finalist: inferences to compare it with others, to blend it, and to time the blend.
_COMPARED_RUNS = 10
# A task takes longer than its training and inference, and another seed may stop later.
_SLACK = 1.5
_HOPELESS = 6


class Trials(Generic[Model]):
    """A job's trials, which are its tasks t1, t2 and so on."""

    def __init__(
        self,
        job: JobContext,
        family: Family[Model],
        spec: SearchOptions,
        objectives: Sequence[ObjectiveName],
        max_latency_ms: float | None = None,
    ) -> None:
        self.job, self.family, self.spec = job, family, spec
        self.objectives, self.max_latency_ms = objectives, max_latency_ms
        limited: list[ObjectiveName] = ["latency"] if max_latency_ms else []
        self._measured = list(dict.fromkeys([*objectives, *limited]))
        self.engine = Engine(
            family.space,
            [self._objective(name) for name in self._measured],
            seed=spec.seed,
            strategy=spec.strategy,
            initial=family.initial,
            known=family.known,
            hints=family.hints,
            effort=family.effort,
        )
        self.models: dict[str, list[Model]] = {}  # By task key; none for a failed trial.
        self._completed: dict[int, CompletedTrial] = {}
        self._active: dict[int, ActiveTrial] = {}
        self._best: list[Model] = []  # The finalists so far, or else the best model.
        # An earlier result needs its weights until this one replaces it.
        self._inherited = self.job.artefacts()

    def run(self) -> StopReason:
        job, most = self.job, self.spec.most_trials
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
            if (
                has_points
                and done + in_flight < most
                and in_flight < job.workers + self.family.ahead
            ):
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

    @property
    def best_score(self) -> float | None:
        return self._best[0].val_score if self._best else None

    def scored(self) -> list[Model]:
        return [model for models in self.models.values() for model in models]

    def kept_models(self) -> list[Model]:
        """The models whose weights are at hand."""
        kept = self.job.artefacts()
        return [model for key, models in self.models.items() if key in kept for model in models]

    def _submit_next(self) -> bool:
        from pasca_kernels.threads import one_thread  # This imports torch.

        taken = self._completed.keys() | self._active.keys()
        number = next(number for number in count() if number not in taken)
        completed, active = list(self._completed.values()), list(self._active.values())
        if self.job.workers == 1:
            # Hiding the latest results makes a suggestion the same however fast they came.
            hidden = range(number - self.family.ahead, number)
            recent = [trial for trial in completed if trial.number in hidden]
            completed = [trial for trial in completed if trial.number not in hidden]
            active += [ActiveTrial(trial.number, trial.point) for trial in recent]
        with one_thread():  # The other cores are the workers'.
            self.engine.update(completed, active)
            point = self.engine.suggest()
        if point is None:
            return False
        seen = [self.job.tasks[f"t{trial.number + 1}"] for trial in completed]
        self.family.submit(f"t{number + 1}", point, number, seen)
        return True

    def _withdraw(self, numbers: Iterable[int]) -> None:
        self.job.withdraw(f"t{number + 1}" for number in numbers)
        self._observe()

    def _observe(self) -> None:
        self._active = {}
        for task in self.job.tasks.values():
            if task.key in self.models or (number := trial_number(task)) is None:
                continue
            fields = self.family.point_of(task)
            point = {name: fields[name] for name in self.family.space.fields}
            if task.ended:
                self._complete(number - 1, point, task)
            else:
                self._active[number - 1] = ActiveTrial(number - 1, point)

    def _complete(self, number: int, point: Point, task: Task) -> None:
        limit = self.max_latency_ms
        models = self.models[task.key] = self.family.models_of(task)
        observations = [
            Observation(variant, tuple(model.objective(name) for name in self._measured))
            for variant, model in zip(self.family.space.variants, models, strict=False)
        ]
        self._completed[number] = CompletedTrial(number, point, observations)
        self._best = leaders(self._best + within(models, limit), max(1, self.spec.finalists))
        if len(self._completed) % _TRIALS_BETWEEN_PRUNINGS == 0:
            kept = contenders(self.kept_models(), self.objectives, limit, self.spec.finalists)
            self.job.discard_artefacts(self.models.keys() - kept - self._inherited)

    def _time_left(self) -> float:
        """Seconds left for trials. The limit waits for a first model, unless many have failed."""
        limit = self.spec.time_limit
        if limit is None:
            return math.inf
        if not any(self.models.values()):
            return limit - self.job.elapsed() if len(self.models) >= _HOPELESS else math.inf
        return limit - min(self._seconds_to_follow(), _MOST_RESERVED * limit) - self.job.elapsed()

    def _seconds_to_follow(self) -> float:
        """What timing the front, and today's finalists and the baselines, would take."""

        def seconds(model: Model) -> float:
            return model.train_time + model.latency_ms / 1e3

        trials, spec = [models[0] for models in self.models.values() if models], self.spec
        timing = (
            _TIMING_SECONDS + _TIMED_RUNS * statistics.fmean(t.latency_ms for t in trials) / 1e3
        )
        if not spec.finalists:
            return timing
        baselines = len(self.family.baselines) * statistics.median(map(seconds, trials))
        once = [*map(seconds, self._best)]
        again = once if spec.retrain == "all" else once[:MOST_CLOSE]
        trainings = sum(once) + (spec.seeds - 1) * sum(again) + spec.seeds * baselines
        comparing = _COMPARED_RUNS * sum(model.latency_ms for model in self._best) / 1e3
        return timing + comparing + _SLACK * trainings / self.job.workers

    def _publish(self, by_pace: float | None, by_limit: float) -> None:
        spec, left = self.spec, min(math.inf if by_pace is None else by_pace, by_limit)
        self.job.publish(
            Progress(
                stage="Trials",
                done=len(self._completed),
                total=spec.trials if spec.time_limit else spec.most_trials,
                best_score=self.best_score,
                seconds_left=max(left, 0) if math.isfinite(left) else None,
            )
        )

    def _objective(self, name: ObjectiveName) -> Objective:
        limit = self.max_latency_ms if name == "latency" else None
        return Objective(name, log=name != "error", limit=limit, optimised=name in self.objectives)
