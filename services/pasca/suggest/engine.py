"""Which point to try next: a pure function of the space, the seed and the trials so far."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

import numpy as np

from pasca.errors import InputError
from pasca.suggest.features import Features
from pasca.suggest.history import History, Record
from pasca.suggest.outcomes import Goals, Known
from pasca.suggest.sampling import Key, Sampler
from pasca.suggest.space import Point, Space
from pasca.suggest.trials import ActiveTrial, CompletedTrial, Objective

if TYPE_CHECKING:
    from pasca.suggest.acquisition import Models

logger = logging.getLogger(__name__)

_STARTING_TRIALS = 6
_FIRST_FIT = 10
_FIT_GROWTH = 1.5
_RANDOM_CANDIDATES = 96
_NEARBY_CANDIDATES = 96
_PARENTS = 8
_CLIMBS = 2
_CLIMBERS = 4
_CLIMB_CANDIDATES = 64
# The power of its effort that a point's worth is divided by. It falls to 0 by this many trials, so
# that a long search gets to the slow points too (cost cooling, Lee et al., 2020).
_THRIFT, _THRIFTY_TRIALS = 1.5, 240
# Quick trials mostly fill the cheap end of the front, so one in this many seeks quality alone.
_LEAD_EVERY = 3


class Engine:
    """Suggests canonical points, and never the same one twice.

    `initial` points are tried first, unless the strategy is random. `known[name](point)` gives an
    objective's exact value for each variant, without a trial. `hints(point)` gives a few numbers
    that help to predict the objectives, such as the logarithm of what the point costs.
    `effort(point)` is how long its trial would take, in any unit: quick trials are then preferred.
    """

    def __init__(
        self,
        space: Space,
        objectives: Sequence[Objective],
        *,
        seed: int,
        strategy: Literal["ehvi", "random"] = "ehvi",
        initial: Sequence[Point] = (),
        known: Mapping[str, Known] = MappingProxyType({}),
        hints: Callable[[Point], Sequence[float]] | None = None,
        effort: Callable[[Point], float] | None = None,
    ) -> None:
        if strategy not in ("ehvi", "random"):
            raise InputError(f"Expected the strategy ehvi or random, got {strategy!r}.")
        self._space, self._strategy, self._hints = space, strategy, hints
        self._seed, self._effort = seed % 2**64, effort
        self._goals = Goals(objectives, len(space.variants))
        self._sampler = Sampler(space)
        self._initial = [space.canonical(dict(point)) for point in initial]
        self._known = {i: known[o.name] for i, o in enumerate(objectives) if o.name in known}
        self._records: dict[int, Record] = {}
        self.update((), ())

    def update(self, completed: Sequence[CompletedTrial], active: Sequence[ActiveTrial]) -> None:
        """Replace the history. The order within each sequence does not matter."""
        self._records = {trial.number: self._record(trial) for trial in completed}
        self._history = History([self._records[n] for n in sorted(self._records)], self._goals)
        self._active = sorted(active, key=lambda trial: trial.number)

    def suggest(self) -> Point | None:
        """The point for the next trial, or None when every point has been tried."""
        number = len(self._records) + len(self._active)
        rng = np.random.default_rng([self._seed, number])
        running = [self._space.canonical(dict(trial.point)) for trial in self._active]
        taken = {record.key for record in self._history.records}
        taken.update(map(self._space.key, running))
        guided = self._strategy == "ehvi"
        if guided and (initial := self._sampler.fresh(self._initial, taken, 1)):
            return dict(*initial.values())

        sampler = self._sampler
        candidates = sampler.fresh(
            sampler.random(_RANDOM_CANDIDATES, rng), taken, _RANDOM_CANDIDATES
        ) or sampler.fresh(sampler.every(), taken, _RANDOM_CANDIDATES)
        if not candidates:
            return None
        if guided and number >= _STARTING_TRIALS and len(self._history.succeeded) >= 2:
            try:
                return self._most_promising(candidates, taken, running, rng)
            except (RuntimeError, ArithmeticError, np.linalg.LinAlgError) as error:
                logger.info("Trial %d is drawn at random: the surrogates failed: %s", number, error)
        return list(candidates.values())[rng.integers(len(candidates))]

    def reference_point(self) -> tuple[float, ...] | None:
        """Where hypervolume is measured from, in raw units. None until a trial has succeeded."""
        return self._goals.unscale(self._history.reference) if self._history.succeeded else None

    def _most_promising(
        self,
        candidates: dict[Key, Point],
        taken: set[Key],
        running: Sequence[Point],
        rng: np.random.Generator,
    ) -> Point:
        """Score random points and the best trials' neighbours, then climb from the best of them."""
        from pasca.suggest.acquisition import Acquisition

        def worth(points: Sequence[Point]) -> np.ndarray:
            if self._effort is None:
                return acquisition(points)
            power = _THRIFT * max(0, 1 - number / _THRIFTY_TRIALS)
            return np.asarray(acquisition(points) - power * np.log([*map(self._effort, points)]))

        history, sampler, number = self._history, self._sampler, len(self._records) + len(running)
        self._models.fit(self._records_to_fit())
        lead_alone = self._effort is not None and number % _LEAD_EVERY == 0
        acquisition = Acquisition(self._models, history, running, lead_alone)
        parents = [history.succeeded[index].point for index in history.ranking[:_PARENTS]]
        nearby = sampler.near(parents, _NEARBY_CANDIDATES, rng)
        candidates = candidates | sampler.fresh(nearby, taken, _NEARBY_CANDIDATES)
        points = list(candidates.values())
        scores = worth(points)
        for _ in range(_CLIMBS):
            taken = taken | candidates.keys()
            best = [points[index] for index in np.argsort(-scores, kind="stable")[:_CLIMBERS]]
            nearby = sampler.near(best, _CLIMB_CANDIDATES, rng)
            if candidates := sampler.fresh(nearby, taken, _CLIMB_CANDIDATES):
                points += candidates.values()
                scores = np.append(scores, worth(points[len(scores) :]))
        return points[scores.argmax()]

    def _records_to_fit(self) -> list[Record]:
        """The trials before the latest milestone that every running trial is past.

        That set stays the same until the next milestone, and so does the fit. One slow trial holds
        it back only until the history has doubled.
        """
        settled = len(self._records)
        if self._active:
            settled = max(min(self._active[0].number, settled), settled // 2)
        milestones = (round(_FIRST_FIT * _FIT_GROWTH**step) for step in itertools.count())
        milestone = max(itertools.takewhile(lambda count: count <= settled, milestones), default=0)
        return list(self._history.records[:milestone])

    @cached_property
    def _models(self) -> "Models":
        # BoTorch takes seconds to import, in which the initial points can already run.
        from pasca.suggest.acquisition import Models

        sample = list(self._sampler.random(64, np.random.default_rng(0)))
        return Models(self._goals, Features(self._space, self._hints, sample), self._known)

    def _record(self, trial: CompletedTrial) -> Record:
        record = self._records.get(trial.number)
        if record is not None and (record.trial is trial or record.trial == trial):
            return record
        point = self._space.canonical(dict(trial.point))
        return Record(trial, point, self._space.key(point), self._goals.outcome(trial.observations))
