"""What a search may choose from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pasca.errors import InputError

Value = str | int | float | bool
Point = dict[str, Value]


@dataclass(frozen=True)
class Categorical:
    """Choices in no order."""

    values: tuple[Value, ...]

    def __post_init__(self) -> None:
        if not self.values:
            raise InputError("A field needs at least one value.")


@dataclass(frozen=True)
class Ordinal:
    """Numbers to choose from. With `log`, their ratios matter, and 0 lies below the others."""

    values: tuple[float, ...]
    log: bool = False

    def __post_init__(self) -> None:
        if not self.values:
            raise InputError("A field needs at least one value.")
        if self.log and min(self.values) < 0:
            raise InputError(f"A log scale cannot hold {min(self.values)}.")


@dataclass(frozen=True)
class Interval:
    """Every number from `low` to `high`."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError(f"Expected finite bounds in order, got {self.low} and {self.high}.")
        if self.log and self.low <= 0:
            raise InputError(f"An interval on a log scale must start above 0, not at {self.low}.")


Field = Categorical | Ordinal | Interval


def identity(point: Point) -> Point:
    return point


@dataclass(frozen=True)
class Space:
    """A trial is one point over `fields`, and scores each of `variants` at no extra expense.

    `canonical` maps equivalent points to one form. It is idempotent, and may give a field that
    has no effect a value from outside that field's own list.
    """

    fields: Mapping[str, Field]
    canonical: Callable[[Point], Point] = identity
    variants: Sequence[Point] = ({},)

    def key(self, point: Point) -> tuple[Value, ...]:
        """A canonical point's identity."""
        return tuple([point[name] for name in self.fields])
