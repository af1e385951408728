"""What a job may ask of the server, and what a task may ask of its worker."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from pasca.errors import PascaError

if TYPE_CHECKING:
    import numpy as np

    from pasca.graph.graph import Graph
    from pasca.store import MessageStore

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobSpec(BaseModel):
    """What a job is: values and ids, never paths."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**63, description="The seed of every random choice.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where models run.")

    @property
    def most_tasks(self) -> int:
        """How many workers the job could keep busy."""
        return 1


class Progress(BaseModel):
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    best_score: float | None = None
    seconds_left: float | None = None


@dataclass(frozen=True)
class Task:
    """A unit of work. Its key is unique within its job."""

    key: str
    kind: str
    spec: Mapping[str, Any]
    state: State
    result: Mapping[str, Any] | None = None
    error: str | None = None

    @property
    def ended(self) -> bool:
        return self.state in ("succeeded", "failed")


class StoppedError(PascaError):
    """Raised inside a job or a task that is no longer wanted."""


class JobContext(Protocol):
    """A job is plain code that runs from its start again after a restart.

    It finds its earlier tasks under their keys, so nothing that ended is done twice.
    """

    id: str
    dataset: str
    graph: "Graph"
    workers: int

    @property
    def tasks(self) -> Mapping[str, Task]:
        """The job's tasks as of the last `wait`, in the order submitted."""

    def submit(self, key: str, kind: str, spec: BaseModel, *, alone: bool = False) -> None:
        """Queue a task, unless its key exists. No other task runs beside one that is `alone`."""

    def wait(self, seconds: float) -> None:
        """Refresh `tasks`, waiting at most this long for one to end."""

    def withdraw(self, keys: Iterable[str]) -> None:
        """Forget these tasks if they have not ended, and stop them if they run."""

    def elapsed(self) -> float:
        """Seconds that the job has run, over all restarts."""

    def publish(self, progress: Progress) -> None: ...

    def artefacts(self) -> set[str]:
        """The keys of the tasks whose artefacts are kept."""

    def discard_artefacts(self, keys: Iterable[str]) -> None: ...


class TaskContext(Protocol):
    device: str
    store: "MessageStore"
    # For what a worker keeps between tasks.
    memo: dict[str, Any]

    def read_array(self, dataset: str, name: str) -> "np.ndarray": ...

    def upload(self, artefact: bytes) -> None: ...

    def check(self) -> None:
        """Raise StoppedError if the lease has ended."""
