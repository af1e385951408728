"""What a search needs to know of the models that it chooses among."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple

from pasca.jobs.context import Task
from pasca.jobs.trials.models import Model
from pasca.suggest.space import Point, Space


class Blended(NamedTuple, Generic[Model]):
    model: Model
    members: Container[str]
    # Whether it beats the best finalist by more than noise.
    wins: bool


class Family(ABC, Generic[Model]):
    """A space of designs, with the tasks that train and time them for one job."""

    # Suggestions that wait in the queue, so that a worker which finishes need not wait for one.
    ahead: ClassVar[int] = 0
    # The names of the plain designs that `retrain` trains beside the finalists.
    baselines: tuple[str, ...] = ()

    space: Space
    # These four are the `Engine`'s arguments.
    initial: Sequence[Point]
    known: Mapping[str, Callable[[Point], Sequence[float]]] = {}
    hints: Callable[[Point], Sequence[float]] | None = None
    effort: Callable[[Point], float] | None = None

    @abstractmethod
    def submit(self, key: str, point: Point, number: int, seen: Sequence[Task]) -> None:
        """Queue a trial, whose artefact is its weights. Trials are numbered from 0.

        `seen` are the ended ones that its suggestion knew of.
        """

    @abstractmethod
    def point_of(self, task: Task) -> Point:
        """It may have more fields than the space."""

    @abstractmethod
    def models_of(self, task: Task) -> list[Model]:
        """One for each of the space's variants, or none if the training failed."""

    @abstractmethod
    def retrain(self, finalists: Mapping[str, Model], seeds: int) -> list[str]:
        """Queue them and the baselines with fresh seeds, and return the keys, which are NAME-sN."""

    @abstractmethod
    def time_alone(self, models: Sequence[Model], deadline: float) -> bool:
        """See `run_timing`."""

    def shortlist(self, leading: Sequence[Model], count: int, deadline: float) -> list[Model]:
        """This many finalists, from the best models of the best trials, which come in order."""
        return list(leading[:count])

    def favourites(self) -> Container[str]:
        """The ids of the closest finalists, where validation's own scores are too noisy to say."""
        return ()

    def blend(self, finalists: Sequence[Model], deadline: float) -> Blended[Model] | None:
        """A blend of the retrained finalists, the best of which comes first."""
        return None
