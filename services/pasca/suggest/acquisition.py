"""How much a trial at each candidate point is expected to add."""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pasca.suggest.features import Features
from pasca.suggest.history import History, Record
from pasca.suggest.improvement import Improvement
from pasca.suggest.outcomes import Goals, Known
from pasca.suggest.pareto import Floats
from pasca.suggest.space import Point
from pasca.suggest.surrogate import Posterior, Surrogate

logger = logging.getLogger(__name__)

_HELD_TRIALS = 128
_HELD_FAILURES = 48
_FITTED_TRIALS = 96
_EXACT = 1e-9  # The deviation of a known objective.


class Models:
    """What outlasts one suggestion: the surrogates' hyperparameters, and each trial's features."""

    def __init__(self, goals: Goals, features: Features, known: Mapping[int, Known]) -> None:
        self.goals, self.features, self.known = goals, features, known
        self.surrogates: dict[int, Surrogate] = {}
        self._fitted_on: Sequence[Record] | None = None
        self._rows: dict[Record, Floats] = {}

    def rows(self, records: Sequence[Record]) -> Floats:
        """[records, columns]"""
        if new := [record for record in records if record not in self._rows]:
            self._rows.update(zip(new, self.features([r.point for r in new]), strict=True))
        return np.array([self._rows[record] for record in records])

    def unfitted(self) -> Surrogate:
        return Surrogate(self.features.groups, self.features.fields)

    def fit(self, records: Sequence[Record]) -> None:
        """Start from the priors every time, so that the result depends on `records` alone."""
        if records == self._fitted_on:
            return
        history = History(records, self.goals)
        for objective in range(len(self.goals.limits)):
            if objective not in self.known:
                self.surrogates[objective] = self._fitted(objective, history)
        self._fitted_on = records

    def _fitted(self, objective: int, history: History) -> Surrogate:
        surrogate = self.unfitted()
        if len(history.succeeded) < 2:
            return surrogate
        held = history.select(_FITTED_TRIALS)
        features = self.rows([history.succeeded[index] for index in held])
        targets = history.levels[held, -1, objective]
        if objective == self.goals.lead:
            targets = _compressor(targets)(targets)
        try:
            surrogate.fit(features, targets)
        except (RuntimeError, ValueError, ArithmeticError) as error:
            logger.info("A surrogate would not fit, and keeps its priors: %s", error)
            return self.unfitted()
        return surrogate


class Acquisition:
    """Scores candidates, given the completed trials and the points of the running ones.

    With `lead_alone` only a gain in the lead objective counts, and the others only have limits.
    """

    def __init__(
        self, models: Models, history: History, running: Sequence[Point], lead_alone: bool = False
    ) -> None:
        self._models = models
        goals = self._goals = models.goals
        held = history.select(_HELD_TRIALS)
        failed = history.failed[-_HELD_FAILURES:]
        ended = models.rows([*(history.succeeded[index] for index in held), *failed])
        features = np.vstack([ended, models.features(running)]) if running else ended

        self._compress = _compressor(history.levels[held, -1, goals.lead])
        targets = self._compressed(history.levels[held], goals.lead)
        self._limits = self._compressed(goals.limits, goals.lead)
        self._posteriors = {
            column: Posterior(surrogate, features, targets[..., column])
            for column, surrogate in models.surrogates.items()
        }
        self._failure = None
        if failed:
            has_failed = np.repeat([0.0, 1.0], [len(held), len(failed)])[:, None]
            self._failure = Posterior(models.unfitted(), ended, has_failed)

        self._improvement = None
        if len(history.front):
            lead = goals.optimised.index(goals.lead)
            front = self._compressed(history.front, lead)
            if running:
                believed = self._predict(running, features[len(ended) :])[0].flatten(0, 1).numpy()
                believed = believed[(believed <= self._limits).all(axis=1)]
                front = np.vstack([front, believed[:, goals.optimised]])
            # With the lead objective last, each box spans one range of expense.
            order = np.argsort(np.array(goals.optimised) == goals.lead, kind="stable")
            order = order[-1:] if lead_alone else order
            self._axes = [goals.optimised[index] for index in order]
            reference = self._compressed(history.reference, lead)
            self._improvement = Improvement(front[:, order], reference[order])

    def __call__(self, points: Sequence[Point]) -> Floats:
        """The logarithm of each point's worth. Until a trial is feasible, that is its chance."""
        features = self._models.features(points)
        mean, deviation = self._predict(points, features)
        # A known value that equals its limit is within it.
        slack = torch.from_numpy(self._limits) + 5 * _EXACT - mean
        within = torch.special.log_ndtr(slack / deviation)  # [points, levels, objectives]
        if self._improvement is None:
            score = within.sum(dim=-1).amax(dim=-1)
        else:
            within[..., self._axes] = 0  # The reference point already stops at these limits.
            chance = within.sum(dim=-1).exp()
            gain = self._improvement(mean[..., self._axes], deviation[..., self._axes], chance)
            score = gain.clamp_min(1e-300).log()
        if self._failure is not None:
            failure, doubt = self._failure.predict(features)
            score = score + torch.special.log_ndtr((0.5 - failure) / doubt)[:, 0]
        return np.asarray(score.nan_to_num(nan=-np.inf).numpy())

    def _predict(self, points: Sequence[Point], features: Floats) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation, each [points, levels, objectives]."""
        means, deviations = [], []
        for column in range(len(self._limits)):
            if known := self._models.known.get(column):
                exact = self._goals.known_levels([known(point) for point in points], column)
                mean = torch.from_numpy(
                    self._compress(exact) if column == self._goals.lead else exact
                )
                deviation = torch.full_like(mean, _EXACT)
            else:
                mean, deviation = self._posteriors[column].predict(features)
            means.append(mean)
            deviations.append(deviation)
        return torch.stack(means, dim=-1), torch.stack(deviations, dim=-1)

    def _compressed(self, values: Floats, lead: int) -> Floats:
        values = values.copy()
        values[..., lead] = self._compress(values[..., lead])
        return values


def _compressor(typical: Floats) -> Callable[[Floats], Floats]:
    """Leave values below the median alone, and draw those above it in logarithmically.

    A few ruined trainings would otherwise set the scale, and hide the differences among good ones.
    """
    knee = float(np.median(typical))
    width = (knee - typical.min()) or np.ptp(typical) or 1.0
    return lambda y: np.minimum(y, knee) + width * np.log1p(np.maximum(y - knee, 0) / width)
