"""Starting and resuming a job, with a server and workers that last as long as it does."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pasca.cluster.local_pool import LocalPool
from pasca.cluster.plan import PoolPlan
from pasca.errors import InputError
from pasca.graph.graph import Graph
from pasca.jobs import JOB_TYPES, job_runner
from pasca.jobs.context import JobSpec, Progress
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training.trainer import trial_number
from pasca.local.machine import default_workers, usable_cores, usable_gpus
from pasca.local.placement import Placement
from pasca.local.results import write_results
from pasca.server.driver import Driver
from pasca.server.home import Home
from pasca.server.ledger import Job
from pasca.server.scheduler import Scheduler
from pasca.server.work_service import serve_work
from pasca.store import open_store
from pasca.validation import checked


@dataclass(frozen=True)
class Watcher:
    """Told where the run is once it can be resumed, and then how it goes."""

    on_start: Callable[[Path], None] = lambda run: None
    on_progress: Callable[[Progress], None] = lambda progress: None


def start_job(
    job_type: str, spec: JobSpec, graph: Graph, placement: Placement, watcher: Watcher
) -> tuple[Job, Path]:
    """Bad input is refused before anything is written or started."""
    job_runner(job_type).check(spec, graph)
    _check_store(placement)
    spec = spec.model_copy(update={"device": "cuda" if usable_gpus(spec.device) else "cpu"})
    with Home(placement.out or _new_folder(job_type), own=True, create=True) as home:
        job_id = home.ledger.add_job(job_type, home.add_graph(graph), spec)
        return _run(home, job_id, placement, watcher), home.path


def resume_job(
    run: Path, trials: int | None, placement: Placement, watcher: Watcher
) -> tuple[Job, Path]:
    """Go on with the run's latest job. `trials` is a new total, and lifts any time limit."""
    _check_store(placement)
    with Home(run, own=True) as home:
        job = home.latest_job()
        if job.state == "failed":
            _forget_failures(home, job)
        if trials is not None:
            _extend(home, job, trials)
        elif job.state == "succeeded":
            write_results(home, job)
            return job, home.path
        return _run(home, job.id, placement, watcher), home.path


def _forget_failures(home: Home, job: Job) -> None:
    """What failed the job gets another try. A search's failed trials count, if others worked."""
    tasks = home.ledger.tasks(job.id)
    trials_count = any(trial_number(task) and task.state == "succeeded" for task in tasks)
    failed = [task for task in tasks if task.state == "failed"]
    home.ledger.forget_tasks(
        job.id, [task.key for task in failed if not (trials_count and trial_number(task))]
    )


def _extend(home: Home, job: Job, trials: int) -> None:
    if job.type != "search":
        raise InputError(f"--trials extends a search, and this run's latest job is {job.type}.")
    spec = checked(
        SearchSpec, home.ledger.job_row(job.id).spec | {"trials": trials, "time_limit": None}
    )
    done = sum(task.ended for task in home.ledger.tasks(job.id) if trial_number(task))
    if trials < done:
        raise InputError(f"--trials is the new total, and this search has finished {done} already.")
    home.ledger.update_job(job.id, spec=spec.model_dump(mode="json"), state="queued")


def _run(home: Home, job_id: str, placement: Placement, watcher: Watcher) -> Job:
    row = home.ledger.job_row(job_id)
    spec = JOB_TYPES[row.type].model_validate(row.spec)
    gpus = usable_gpus(spec.device)
    workers = placement.workers or default_workers(home.graph(row.dataset), spec.most_tasks)
    watcher.on_start(home.path)
    scheduler, token = Scheduler(home.ledger), secrets.token_hex(32)
    with serve_work(home, scheduler, token) as address:
        plan = PoolPlan(
            server=address,
            token=token,
            store=_store_location(placement) or str(home.cache),
            cache_limit=placement.cache_limit,
            workers=workers,
            cores=usable_cores(),
            gpus=gpus,
        )
        with LocalPool(plan, home.path / "workers.log") as pool:
            Driver(home, scheduler, job_id, workers, watcher.on_progress, pool.check).run()
    job = home.ledger.job(job_id)
    if job.state == "succeeded":
        home.clear_cache()
    write_results(home, job)
    return job


def _store_location(placement: Placement) -> str | None:
    """Workers have another home and working folder, so a folder is named in full."""
    location = placement.store
    return (
        location
        if not location or "://" in location
        else str(Path(location).expanduser().absolute())
    )


def _check_store(placement: Placement) -> None:
    if placement.store is not None:
        open_store(placement.store, placement.cache_limit).close()


def _new_folder(job_type: str) -> Path:
    return Path("runs") / f"{job_type}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
