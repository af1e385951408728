"""A real server and real workers over real gRPC, in one process and without Ray."""

import threading
from contextlib import ExitStack, contextmanager, suppress

import grpc

from pasca.cluster.link import ServerLink
from pasca.cluster.plan import PoolPlan
from pasca.cluster.worker import Worker
from pasca.jobs import JOB_TYPES
from pasca.local.results import outcome_of
from pasca.server.driver import Driver
from pasca.server.home import Home
from pasca.server.scheduler import Scheduler
from pasca.server.work_service import serve_work

TOKEN = "a token"
# Keeps trainings to a few hundredths of a second.
QUICK = {"epochs": 15, "transform_steps": [1, 2, 3], "hidden_size": [8, 16]}


def _work(name, plan):
    worker, link = Worker(name, plan), ServerLink(plan.server, plan.token)
    with worker.store, suppress(grpc.RpcError):
        while True:
            if task := link.lease(name, "cpu"):
                worker.run(task)


@contextmanager
def serving(home, workers=1, store=None, cache_limit=10**9, lease_seconds=30):
    """Yields the scheduler and the server's address."""
    scheduler = Scheduler(home.ledger, lease_seconds)
    with ExitStack() as threads, serve_work(home, scheduler, TOKEN) as address:
        plan = PoolPlan(
            server=address,
            token=TOKEN,
            store=store or str(home.cache),
            cache_limit=cache_limit,
            workers=max(workers, 1),
            cores=1,
            gpus=0,
        )
        for number in range(workers):
            thread = threading.Thread(target=_work, args=(f"worker-{number}", plan))
            thread.start()
            threads.callback(thread.join)
        yield scheduler, address


def drive(home, job_id, on_progress=lambda progress: None, **pool):
    with serving(home, **pool) as (scheduler, _):
        Driver(home, scheduler, job_id, pool.get("workers", 1), on_progress, lambda: None).run()
    return home.ledger.job(job_id)


class Run:
    """A job that was run to its end in a new home."""

    def __init__(self, folder, graph, job_type="search", pool=None, **options):
        if job_type == "search":
            options = {"space": QUICK, "finalists": 0, "objectives": "error,cost"} | options
        self.folder = folder
        with Home(folder, own=True, create=True) as home:
            spec = JOB_TYPES[job_type](device="cpu", **options)
            job_id = home.ledger.add_job(job_type, home.add_graph(graph), spec)
            self.job = drive(home, job_id, **(pool or {}))
            self.tasks = home.ledger.tasks(job_id)
            self.weights = {
                path.name: path.read_bytes() for path in home.artefacts(job_id).glob("*")
            }

    @property
    def outcome(self):
        assert self.job.state == "succeeded", self.job.error
        return outcome_of(self.job)


def without(document, *names):
    """A JSON document without these keys, at any depth."""
    if isinstance(document, dict):
        return {key: without(value, *names) for key, value in document.items() if key not in names}
    return [without(item, *names) for item in document] if isinstance(document, list) else document


def repeatable(document):
    return without(document, "latency_ms", "train_time")
