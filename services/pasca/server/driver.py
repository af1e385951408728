"""Running a job's code against the ledger."""

import time
from collections.abc import Callable, Iterable

from pydantic import BaseModel

from pasca.errors import JobFailedError, PascaError
from pasca.jobs import JOB_TYPES, job_runner
from pasca.jobs.context import Progress, Task
from pasca.server.home import Home
from pasca.server.scheduler import Scheduler

# How often a waiting job wakes to expire leases and to check on its workers.
_TICK_SECONDS = 1.0


class Driver:
    """The `JobContext` of one job. `check_workers` raises if no worker can ever come."""

    def __init__(
        self,
        home: Home,
        scheduler: Scheduler,
        job_id: str,
        workers: int,
        on_progress: Callable[[Progress], None],
        check_workers: Callable[[], None],
    ) -> None:
        row = home.ledger.job_row(job_id)
        self.id, self.dataset, self.workers = job_id, row.dataset, workers
        self.graph = home.graph(row.dataset)
        self.tasks = {task.key: task for task in home.ledger.tasks(job_id)}
        self._type, self._spec = row.type, JOB_TYPES[row.type].model_validate(row.spec)
        self._ledger, self._scheduler = home.ledger, scheduler
        self._artefacts = home.artefacts(job_id)
        self._on_progress, self._check_workers = on_progress, check_workers
        self._started: float = time.monotonic() - row.seconds_run

    def run(self) -> None:
        """Run the job to its end, and record how it ended. Ctrl-C leaves it cancelled.

        A job that is being extended keeps its earlier result until it has a new one.
        """
        self._record(state="running", error=None)
        try:
            outcome = job_runner(self._type).run(self._spec, self)
        except KeyboardInterrupt:
            self._record(state="cancelled")
            raise
        except PascaError as error:
            self._record(state="failed", error=str(error))
        except Exception as error:
            self._record(state="failed", error=f"{type(error).__name__}: {error}")
            raise
        else:
            self._record(state="succeeded", result=outcome.model_dump(mode="json"))

    def submit(self, key: str, kind: str, spec: BaseModel, *, alone: bool = False) -> None:
        if key not in self.tasks:
            document = spec.model_dump(mode="json")
            self._scheduler.add(self.id, key, kind, document, self._spec.device, alone)
            self.tasks[key] = Task(key, kind, document, "queued")

    def wait(self, seconds: float) -> None:
        self._check_workers()
        self._scheduler.expire_leases()
        with self._scheduler.changed:
            if not self._refresh() and seconds > 0:
                self._scheduler.changed.wait(min(seconds, _TICK_SECONDS))
                self._refresh()
            job = self._ledger.job_row(self.id)
            if job.state == "failed":
                raise JobFailedError(job.error)
            if self.elapsed() - job.seconds_run > _TICK_SECONDS:
                self._ledger.update_job(self.id, seconds_run=self.elapsed())

    def withdraw(self, keys: Iterable[str]) -> None:
        for key in self._scheduler.withdraw(self.id, list(keys)):
            del self.tasks[key]
        self._refresh()

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def publish(self, progress: Progress) -> None:
        self._on_progress(progress)

    def artefacts(self) -> set[str]:
        return {path.name for path in self._artefacts.glob("*")}

    def discard_artefacts(self, keys: Iterable[str]) -> None:
        for key in self.artefacts().intersection(keys):
            (self._artefacts / key).unlink()

    def _refresh(self) -> bool:
        unended = [key for key, task in self.tasks.items() if not task.ended]
        ended = self._ledger.tasks(self.id, ended_among=unended)
        self.tasks.update((task.key, task) for task in ended)
        return bool(ended)

    def _record(self, **values: object) -> None:
        with self._scheduler.changed:
            self._ledger.update_job(self.id, seconds_run=self.elapsed(), **values)
            self._scheduler.changed.notify_all()
