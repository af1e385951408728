"""What a job may ask of the server, and what a task may ask of its worker."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from pasca.errors import PascaError
from pasca.parallel.team import Shared as Shared
from pasca.parallel.team import Team as Team
from pasca.validation import Seconds

if TYPE_CHECKING:
    import numpy as np

    from pasca.jobs.datasets import Datasets
    from pasca.store import MessageStore

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
DatasetKind = Literal["graph", "triples", "checkpoint"]

MAX_WORKERS = 256


class JobSpec(BaseModel):
    """What a job is: values and ids, never paths."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The module with `check(spec, dataset, datasets)` and `run(spec, job)`, imported late.
    runner: ClassVar[str]
    reads: ClassVar[DatasetKind] = "graph"
    # The files of the job's folder that a local run copies to the top of the run.
    results: ClassVar[tuple[str, ...]] = ()
    # If not, a local run starts Ray only once the job waits for a task.
    always_needs_workers: ClassVar[bool] = True

    seed: int = Field(0, ge=0, lt=2**63, description="The seed of every random choice.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where models run.")
    workers_per_trial: int = Field(
        1, ge=1, le=MAX_WORKERS, description="Workers that share one training."
    )
    trial_timeout: Seconds | None = Field(
        None, gt=0, description="Fail a training that runs for longer than, say, 30m."
    )

    @property
    def most_tasks(self) -> int:
        """How many tasks the job could run at once."""
        return 1

    @property
    def other_datasets(self) -> dict[str, tuple[str, DatasetKind]]:
        """By field, the id and the kind of each further data set that the job reads."""
        return {}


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


@dataclass(frozen=True)
class JobRecord:
    """A job that has stopped. Its runner may have a `write_results(record)`, to fill `folder`."""

    id: str
    state: State
    spec: Mapping[str, Any]
    result: Mapping[str, Any] | None
    tasks: Sequence[Task]
    dataset: str
    datasets: "Datasets"
    folder: Path
    # Holds a file for each task whose artefact is kept, named by the task's key.
    artefacts: Path


class StoppedError(PascaError):
    """Raised inside a job or a task that is no longer wanted."""


class TeamBrokenError(PascaError):
    """A process that a task's workers share was lost. The task restarts from its checkpoint."""


class JobContext(Protocol):
    """A job is plain code that runs from its start again after a restart.

    It finds its earlier tasks under their keys, so nothing that ended is done twice.
    """

    id: str
    dataset: str
    datasets: "Datasets"
    # The files directly in it are the job's results, which users can download.
    folder: Path

    @property
    def workers(self) -> int:
        """How many trials can run at once, as of now."""

    @property
    def worker_memory(self) -> int:
        """The least memory budget of a worker, in bytes. On a cluster, this waits for one."""

    @property
    def known_worker_memory(self) -> int | None:
        """The same, or None in place of waiting."""

    @property
    def tasks(self) -> Mapping[str, Task]:
        """The job's tasks as of the last `wait`, in the order submitted."""

    def submit(
        self, key: str, kind: str, spec: BaseModel, *, alone: bool = False, is_trial: bool = False
    ) -> None:
        """Queue a task, unless its key exists.

        One that is `alone` has its machine to itself. A trial runs on a team of the spec's
        `workers_per_trial`, and within its `trial_timeout`.
        """

    def wait(self, seconds: float) -> None:
        """Refresh `tasks`, waiting at most this long for one to end."""

    def withdraw(self, keys: Iterable[str]) -> None:
        """Forget these tasks if they have not ended, and stop them if they run."""

    def elapsed(self) -> float:
        """Seconds that the job has run, over all restarts."""

    def publish(self, progress: Progress) -> None:
        """Like `wait`, this raises StoppedError once the job is cancelled."""

    def artefacts(self) -> set[str]:
        """The keys of the tasks whose artefacts are kept."""

    def artefact(self, key: str) -> Path: ...

    def discard_artefacts(self, keys: Iterable[str]) -> None: ...


class TaskContext(Protocol):
    device: str
    # Bytes that a task may hold, beyond what the idle worker does.
    memory: int
    # The part of its GPU that is this worker's, or 0 if it has none.
    gpu_share: float
    # For what a worker keeps between tasks.
    memo: dict[str, Any]

    @property
    def store(self) -> "MessageStore": ...

    @property
    def team(self) -> Team: ...

    def read_array(self, dataset: str, name: str, rows: slice | None = None) -> "np.ndarray": ...

    def upload(self, artefact: bytes) -> None: ...

    def download(self, key: str) -> bytes:
        """The artefact of another task of the job."""

    def check(self) -> None:
        """Raise StoppedError if the lease has ended. A task that then goes on is killed."""

    def publish(self, progress: Progress) -> None:
        """Shown as the job's progress while this is its only running task."""

    def offer_checkpoint(self, state: Callable[[], bytes]) -> None:
        """Rank 0 calls this wherever the task could resume. It is cheap unless one is due.

        If the worker is wanted elsewhere, this saves the state and raises StoppedError.
        """

    def last_checkpoint(self) -> bytes | None:
        """What an earlier lease of this task saved."""
