"""RUN, the folder that holds a server's ledger, data sets and artefacts."""

import shutil
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from pasca.errors import InputError
from pasca.graph.graph import Graph
from pasca.graph.storage import open_graph, save_graph
from pasca.server.ledger import Job, Ledger

LEDGER = "ledger.sqlite"
RESULTS = ("front.csv", "trials.csv", "report.html")
_WRITTEN = (*RESULTS, "workers.log", "datasets", "jobs", "hop-cache")


class Home:
    """One process owns a home at a time. Others may read it."""

    def __init__(self, path: Path, *, own: bool, create: bool = False) -> None:
        self.path = path.expanduser().absolute()
        if not (self.path / LEDGER).is_file():
            if not create:
                raise InputError(f"{path} is not a run: it has no {LEDGER}.")
            if taken := [name for name in _WRITTEN if (self.path / name).exists()]:
                raise InputError(
                    f"{path} has a {taken[0]} that a run would write over: choose another folder."
                )
        self._lock = FileLock(self.path / "owner.lock")
        if own:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                self._lock.acquire(blocking=False)
            except Timeout:
                raise InputError(f"{path} is in use by another pasca process.") from None
            except OSError as error:
                raise InputError(f"{path} cannot hold a run: {error.strerror}.") from None
        try:
            self.ledger = Ledger(self.path / LEDGER)
        except InputError:
            self._lock.release()
            raise
        self._graphs: dict[str, Graph] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.ledger.close()
        self._lock.release()

    @property
    def cache(self) -> Path:
        """The default message store."""
        return self.path / "hop-cache"

    def clear_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)

    def add_graph(self, graph: Graph) -> str:
        dataset = save_graph(graph, self.path / "datasets")
        self._graphs[dataset] = graph
        return dataset

    def graph(self, dataset: str) -> Graph:
        if dataset not in self._graphs:
            self._graphs[dataset] = open_graph(self.path / "datasets" / dataset)
        return self._graphs[dataset]

    def latest_job(self) -> Job:
        if not (job_ids := self.ledger.job_ids()):
            raise InputError(f"{self.path} holds no job.")
        return self.ledger.job(job_ids[-1])

    def job_folder(self, job_id: str) -> Path:
        return self.path / "jobs" / job_id

    def artefacts(self, job_id: str) -> Path:
        """The folder with a file for each task whose artefact is kept, named by the task's key."""
        return self.job_folder(job_id) / "artefacts"
