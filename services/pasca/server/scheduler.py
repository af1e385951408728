"""Leasing the ledger's tasks to workers."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sqlalchemy as sa

from pasca.server.ledger import Ledger, Row, job_number
from pasca.server.schema import jobs, tasks

# A task whose worker dies this often is taken to be the cause.
MOST_LOST_WORKERS = 3

_IS_RUNNING = tasks.c.state == "running"


class Scheduler:
    """A lease is a task's number and a fencing token, which rises each time that it is leased."""

    def __init__(self, ledger: Ledger, lease_seconds: float = 30) -> None:
        self.lease_seconds = lease_seconds
        # Held for every change of a task's state, and notified after it.
        self.changed = threading.Condition()
        self._ledger = ledger
        # A lease does not outlive its server, so deadlines need not be stored.
        self._deadlines: dict[int, float] = {}
        self._is_closed = False
        ledger.rows(tasks.update().where(_IS_RUNNING).values(state="queued"))
        ledger.rows(jobs.update().where(jobs.c.state == "running").values(state="queued"))

    def close(self) -> None:
        """Hand out nothing more, and take back every lease at no cost to its task."""
        with self.changed:
            self._is_closed = True
            self._change(tasks.update().where(_IS_RUNNING).values(state="queued"))

    def add(
        self, job_id: str, key: str, kind: str, spec: Mapping[str, Any], device: str, alone: bool
    ) -> None:
        self._change(
            tasks.insert().values(
                job=job_number(job_id),
                key=key,
                kind=kind,
                spec=spec,
                device=device,
                alone=alone,
                state="queued",
                token=0,
                lost_workers=0,
                created_at=time.time(),
            )
        )

    def withdraw(self, job_id: str, keys: Collection[str]) -> list[str]:
        """Delete those of the tasks that have not ended, and return their keys."""
        unended = tasks.delete().where(
            tasks.c.job == job_number(job_id), tasks.c.key.in_(keys), tasks.c.ended_at.is_(None)
        )
        return [row.key for row in self._change(unended.returning(tasks.c.key))]

    def lease(
        self,
        worker: str,
        device: str,
        wait_seconds: float,
        is_alive: Callable[[], bool] = lambda: True,
    ) -> Row | None:
        """`is_alive` is asked after the wait, since a worker may have died during it."""
        with self.changed:
            self.changed.wait_for(lambda: self._is_closed or self._next(device), wait_seconds)
            if self._is_closed or not is_alive() or not (number := self._next(device)):
                return None
            self._deadlines[number] = time.monotonic() + self.lease_seconds
            take = tasks.update().where(tasks.c.number == number)
            take = take.values(
                state="running", token=tasks.c.token + 1, worker=worker, leased_at=time.time()
            )
            return self._ledger.rows(take.returning(tasks))[0]

    def renew(self, number: int, token: int) -> Row | None:
        """Extend a lease that still holds, and return its task's job and key."""
        with self.changed:
            held = self._ledger.rows(
                sa.select(tasks.c.job, tasks.c.key).where(_held(number, token))
            )
            if not held:
                return None
            self._deadlines[number] = time.monotonic() + self.lease_seconds
            return held[0]

    def finish(
        self, number: int, token: int, result: Mapping[str, Any] | None, error: str | None = None
    ) -> bool:
        state = "succeeded" if error is None else "failed"
        end = tasks.update().where(_held(number, token))
        end = end.values(state=state, result=result, error=error, ended_at=time.time())
        return bool(self._change(end.returning(tasks.c.number)))

    def halt(self, number: int, token: int, reason: str) -> bool:
        """Fail the task's job, and keep the task for when the job is resumed."""
        with self.changed:
            requeue = tasks.update().where(_held(number, token)).values(state="queued")
            held = self._ledger.rows(requeue.returning(tasks.c.job))
            for task in held:
                fail = jobs.update().where(jobs.c.number == task.job)
                self._change(fail.values(state="failed", error=reason))
            return bool(held)

    def bury(self, worker: str) -> bool:
        """Take back a dead worker's task. False if it had none."""
        return self._reclaim(tasks.c.worker == worker)

    def expire_leases(self) -> None:
        with self.changed:
            now = time.monotonic()
            overdue = [number for number, deadline in self._deadlines.items() if deadline < now]
            for number in overdue:
                del self._deadlines[number]
            if overdue:
                self._reclaim(tasks.c.number.in_(overdue))

    def _reclaim(self, which: sa.ColumnElement[bool]) -> bool:
        lost = (
            tasks.update().where(_IS_RUNNING, which).values(lost_workers=tasks.c.lost_workers + 1)
        )
        error = (
            f"Its worker died or fell silent {MOST_LOST_WORKERS} times, perhaps for lack of memory."
        )
        with self.changed:
            hopeless = lost.where(tasks.c.lost_workers + 1 >= MOST_LOST_WORKERS)
            fail = hopeless.values(state="failed", error=error, ended_at=time.time())
            failed = self._change(fail.returning(tasks.c.number))
            requeued = self._change(lost.values(state="queued").returning(tasks.c.number))
            return bool(failed or requeued)

    def _next(self, device: str) -> int | None:
        """The oldest queued task, if it may start now. One that runs alone holds back the rest."""
        running = self._ledger.rows(sa.select(tasks.c.alone).where(_IS_RUNNING))
        oldest = self._ledger.rows(
            sa.select(tasks.c.number, tasks.c.alone)
            .join(jobs)
            .where(tasks.c.state == "queued", tasks.c.device == device, jobs.c.state == "running")
            .order_by(tasks.c.number)
            .limit(1)
        )
        if not oldest or (running and any(task.alone for task in running + oldest)):
            return None
        return int(oldest[0].number)

    def _change(self, statement: sa.Executable) -> list[Row]:
        with self.changed:
            rows = self._ledger.rows(statement)
            self.changed.notify_all()
            return rows


def _held(number: int, token: int) -> sa.ColumnElement[bool]:
    return sa.and_(tasks.c.number == number, tasks.c.token == token, _IS_RUNNING)
