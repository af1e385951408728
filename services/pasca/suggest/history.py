"""Completed trials as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pasca.suggest.outcomes import Goals, Outcome
from pasca.suggest.pareto import Floats, pareto_mask
from pasca.suggest.sampling import Key
from pasca.suggest.space import Point
from pasca.suggest.trials import CompletedTrial

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Record:
    """A completed trial, digested once."""

    trial: CompletedTrial
    point: Point  # canonical
    key: Key
    outcome: Outcome | None


class History:
    def __init__(self, records: Sequence[Record], goals: Goals) -> None:
        """records: in the order of their numbers."""
        self.records = records
        self._goals = goals
        self.failed = [record for record in records if record.outcome is None]
        self.succeeded = [record for record in records if record.outcome is not None]
        self._outcomes = [record.outcome for record in records if record.outcome is not None]

    @cached_property
    def levels(self) -> Floats:
        """[succeeded, levels, objectives]"""
        return np.array([outcome.levels for outcome in self._outcomes])

    @cached_property
    def _front_and_owners(self) -> tuple[Floats, np.ndarray]:
        fronts = [outcome.front for outcome in self._outcomes]
        values = np.concatenate(fronts)
        owners = np.repeat(np.arange(len(fronts)), [len(front) for front in fronts])
        on_front = pareto_mask(values)
        return values[on_front], owners[on_front]

    @property
    def front(self) -> Floats:
        """[rows, optimised objectives]"""
        return self._front_and_owners[0]

    @cached_property
    def reference(self) -> Floats:
        return self._goals.reference(self.levels, self.front)

    @cached_property
    def ranking(self) -> np.ndarray:
        """Indices into `succeeded`: those on the front, then the rest, each by quality."""
        behind = np.ones(len(self.succeeded), dtype=np.bool_)
        behind[self._front_and_owners[1]] = False
        excess = (self.levels - self._goals.limits).clip(min=0).sum(axis=-1).min(axis=-1)
        return np.lexsort((self.levels[:, -1, self._goals.lead], excess, behind))

    def select(self, most: int) -> np.ndarray:
        """At most `most` indices into `succeeded`: half the best, and half from all over."""
        best, rest = self.ranking[: most // 2], self.ranking[most // 2 :]
        scattered = rest[np.argsort(rest * _GOLDEN_RATIO % 1)]
        return np.sort(np.concatenate([best, scattered[: most - len(best)]]))
