"""From raw observations to what is modelled: scales, levels, the front and the reference point.

A trial scores many variants, but only those on its own front can add hypervolume. So it is
summarised at a few *levels*: with its variants sorted from cheap to dear, a level is the best
value of the lead objective among the first k, paired with the worst of their other values.
The surrogates then hold one row a trial, however many variants there are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pasca.errors import InputError
from pasca.suggest.pareto import Floats, pareto_mask
from pasca.suggest.space import Point
from pasca.suggest.trials import Objective, Observation

# An objective's exact value for each variant of a point.
Known = Callable[[Point], Sequence[float]]

_LEVEL_SHARES = np.array([0.0, 0.1, 0.25, 0.5, 1.0])
_LEAD_REFERENCE_QUANTILE = 0.75
_REFERENCE_MARGIN = 0.1
_SMALLEST_LOGGED = 1e-12


@dataclass(frozen=True)
class Outcome:
    """What a trial that did not fail has measured, on the modelled scales."""

    levels: Floats  # [levels, objectives]
    front: Floats  # [rows, optimised objectives]: its own feasible front


class Goals:
    """The objectives as columns.

    The *lead* objective measures quality, and the others what it costs: it is the first optimised
    one that is not on a log scale, or else the first optimised one.
    """

    def __init__(self, objectives: Sequence[Objective], variants: int) -> None:
        self.optimised = [column for column, goal in enumerate(objectives) if goal.optimised]
        if not 1 <= len(self.optimised) <= 3:
            raise InputError(f"Expected one to three objectives, got {len(self.optimised)}.")
        self.lead = min(self.optimised, key=lambda column: objectives[column].log)
        self._log = np.array([goal.log for goal in objectives])
        self.limits = self.scale(
            [np.inf if goal.limit is None else goal.limit for goal in objectives]
        )
        has_trade_off = variants > 1 and len(objectives) > 1
        self._shares = _LEVEL_SHARES if has_trade_off else _LEVEL_SHARES[-1:]

    def scale(self, raw: ArrayLike, column: int | slice = slice(None)) -> Floats:
        """raw: [..., objectives], or any shape for one column."""
        values = np.asarray(raw, dtype=np.float64)
        logged = np.log10(np.maximum(values, _SMALLEST_LOGGED))
        return np.where(self._log[column], logged, values)

    def unscale(self, optimised: Floats) -> tuple[float, ...]:
        return tuple(
            float(10**value if log else value)
            for value, log in zip(optimised, self._log[self.optimised], strict=True)
        )

    def outcome(self, observations: Sequence[Observation]) -> Outcome | None:
        """None if nothing finite was observed."""
        raw = np.array([observation.values for observation in observations], dtype=np.float64)
        raw = raw.reshape(len(observations), len(self.limits))
        values = self.scale(raw[np.isfinite(raw).all(axis=1)])  # [variants, objectives]
        if len(values) == 0:
            return None
        expenses = np.delete(values, self.lead, axis=1)
        spread = np.ptp(expenses, axis=0)
        values = values[np.argsort(expenses @ (1 / np.where(spread, spread, 1)), kind="stable")]
        running = np.maximum.accumulate(values)
        running[:, self.lead] = np.minimum.accumulate(values[:, self.lead])
        return Outcome(running[self._level_rows(len(values))], self.front(values))

    def known_levels(self, raw: ArrayLike, column: int) -> Floats:
        """Levels of an objective that needs no trial. raw: [points, variants]."""
        values = np.sort(np.asarray(raw, dtype=np.float64), axis=1)
        rows = self._level_rows(values.shape[1])
        return self.scale(values[:, np.zeros_like(rows) if column == self.lead else rows], column)

    def front(self, values: Floats) -> Floats:
        """The feasible front. [rows, objectives] -> [fewer rows, optimised objectives]."""
        feasible = values[(values <= self.limits).all(axis=1)][:, self.optimised]
        return feasible[pareto_mask(feasible)]

    def reference(self, levels: Floats, front: Floats) -> Floats:
        """The corner that hypervolume is measured from. levels: [trials, levels, objectives].

        It lies beyond the dearest thing seen, so that a gain in quality counts at any price. In the
        lead objective it stops short of the worst results: speeding those up is no gain.
        """
        values = levels.reshape(-1, levels.shape[-1])
        corner = values.max(axis=0)
        feasible = values[(values <= self.limits).all(axis=1)]
        leads = (feasible if len(feasible) else values)[:, self.lead]
        corner[self.lead] = np.quantile(leads, _LEAD_REFERENCE_QUANTILE)
        best = front.min(axis=0) if len(front) else values[:, self.optimised].min(axis=0)
        corner = np.maximum(corner[self.optimised], best)
        spread = np.where(corner > best, corner - best, np.where(best, np.abs(best), 1))
        corner += _REFERENCE_MARGIN * spread
        return np.asarray(np.minimum(corner, self.limits[self.optimised]))

    def _level_rows(self, variants: int) -> np.ndarray:
        return np.array(np.rint(self._shares * (variants - 1)), dtype=np.intp)
