"""What the engine is told: the objectives, and the trials so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from pasca.suggest.space import Point


@dataclass(frozen=True)
class Objective:
    """A measured quantity. Lower is better.

    With `log` it is modelled, and hypervolume is taken, on log10. An observation is feasible when
    its value is at most `limit`. A quantity that is not `optimised` only constrains.
    """

    name: str
    log: bool = False
    limit: float | None = None
    optimised: bool = True


@dataclass(frozen=True)
class Observation:
    """One variant's raw values, in the order of the objectives."""

    variant: Point
    values: tuple[float, ...]


@dataclass(frozen=True)
class CompletedTrial:
    """A trial that has ended. With no finite observation, it failed."""

    number: int
    point: Point
    observations: Sequence[Observation]


@dataclass(frozen=True)
class ActiveTrial:
    """A trial that was suggested and has not ended."""

    number: int
    point: Point
