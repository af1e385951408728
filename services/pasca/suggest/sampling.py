"""Drawing canonical points from a space: at random, near given points, or one after another."""

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence

import numpy as np

from pasca.suggest.pareto import Floats
from pasca.suggest.space import Categorical, Field, Interval, Ordinal, Point, Space, Value

Key = tuple[Value, ...]

_STEP = 0.2  # A small move, as a share of an ordered field's range.
_INTERVAL_GRID = np.linspace(0, 1, 5)


class _Axis:
    """A field laid out on [0, 1], so that a uniform draw there is a fair draw of the field."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self.ordered = not isinstance(field, Categorical)
        self.choices: Sequence[Value]
        if isinstance(field, Interval):
            self._ends = np.log([field.low, field.high]) if field.log else [field.low, field.high]
            self.choices = list(dict.fromkeys(self.values(_INTERVAL_GRID)))
        elif isinstance(field, Ordinal):
            self.choices = sorted(set(field.values))
        else:
            self.choices = list(dict.fromkeys(field.values))
        self._index = {value: index for index, value in enumerate(self.choices)}

    def values(self, units: Floats) -> list[Value]:
        if isinstance(self._field, Interval):
            values = np.interp(units, (0, 1), self._ends)
            values = np.exp(values) if self._field.log else values
            return list(values.clip(self._field.low, self._field.high).tolist())
        count = len(self.choices)
        return [self.choices[i] for i in np.minimum(units * count, count - 1).astype(int).tolist()]

    def unit(self, value: Value) -> float:
        """NaN for a value that the field does not offer."""
        if not isinstance(self._field, Interval):
            return (self._index.get(value, np.nan) + 0.5) / len(self.choices)
        if isinstance(value, str) or not self._field.low <= value <= self._field.high:
            return np.nan
        return float(np.interp(np.log(value) if self._field.log else value, self._ends, (0, 1)))


class Sampler:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._axes = {name: _Axis(field) for name, field in space.fields.items()}
        self._free = np.flatnonzero([len(axis.choices) > 1 for axis in self._axes.values()])
        self._ordered = np.array([axis.ordered for axis in self._axes.values()], dtype=np.bool_)

    def random(self, count: int, rng: np.random.Generator) -> Iterator[Point]:
        return self._points(rng.random((count, len(self._axes))))

    def near(
        self, parents: Sequence[Point], count: int, rng: np.random.Generator
    ) -> Iterator[Point]:
        """Copies of the parents with one field changed, and now and then a few more."""
        if not parents or not len(self._free):
            return iter(())
        units = np.array(
            [[axis.unit(parent[name]) for name, axis in self._axes.items()] for parent in parents]
        )[np.arange(count) % len(parents)]  # [count, fields]
        changed = rng.random(units.shape) < 0.7 / len(self._free)
        changed[np.arange(count), rng.choice(self._free, count)] = True
        anywhere = rng.random(units.shape)
        sizes = _STEP * rng.choice([1, 1, 0.25], units.shape)
        stepped = (units + sizes * rng.standard_normal(units.shape)).clip(0, 1)
        moved = np.where(self._ordered & (rng.random(units.shape) < 0.6), stepped, anywhere)
        # A field that had no effect on the parent may have one now, and needs a real value.
        return self._points(np.where(np.isnan(units), anywhere, np.where(changed, moved, units)))

    def every(self) -> Iterator[Point]:
        """The whole space, with a few values standing for each interval."""
        return self._canonical(itertools.product(*(axis.choices for axis in self._axes.values())))

    def fresh(self, points: Iterable[Point], taken: Container[Key], most: int) -> dict[Key, Point]:
        """The first `most` distinct points that are not taken."""
        found: dict[Key, Point] = {}
        for point in points:
            if (key := self._space.key(point)) not in taken:
                found[key] = point
                if len(found) == most:
                    break
        return found

    def _points(self, units: Floats) -> Iterator[Point]:
        columns = [axis.values(units[:, i]) for i, axis in enumerate(self._axes.values())]
        return self._canonical(zip(*columns, strict=True))

    def _canonical(self, rows: Iterable[Key]) -> Iterator[Point]:
        return (self._space.canonical(dict(zip(self._axes, row, strict=True))) for row in rows)
