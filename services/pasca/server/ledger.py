"""Every job and task, in SQLite. What is committed here survives a kill."""

import sqlite3
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from pydantic import BaseModel

from pasca.errors import InputError, JobFailedError
from pasca.jobs.context import State, Task
from pasca.server.schema import jobs, tasks

Row = sa.Row[Any]


class Job(BaseModel):
    """The job document. Its spec names the data set too."""

    id: str
    type: str
    state: State
    error: str | None
    spec: dict[str, Any]
    result: dict[str, Any] | None


def job_number(job_id: str) -> int:
    return int(job_id.removeprefix("j"))


class Ledger:
    def __init__(self, path: Path) -> None:
        self.engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)))
        sa.event.listen(self.engine, "connect", _configure)
        # Python's driver would otherwise leave schema changes outside the transaction.
        sa.event.listen(
            self.engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN")
        )
        try:
            self._migrate(path)
        except sa.exc.DatabaseError as error:
            raise InputError(f"The ledger {path} cannot be read: {error.orig}.") from None

    def close(self) -> None:
        self.engine.dispose()

    def rows(self, statement: sa.Executable) -> list[Row]:
        """Run one statement in a transaction of its own."""
        try:
            with self.engine.begin() as connection:
                result = connection.execute(statement)
                return list(result) if result.returns_rows else []
        except sa.exc.OperationalError as error:  # Such as a full disk.
            path = self.engine.url.database
            raise JobFailedError(f"The ledger {path} cannot be used: {error.orig}.") from error

    def add_job(self, job_type: str, dataset: str, spec: BaseModel) -> str:
        insert = jobs.insert().values(
            type=job_type,
            dataset=dataset,
            spec=spec.model_dump(mode="json"),
            state="queued",
            created_at=time.time(),
            seconds_run=0,
        )
        return f"j{self.rows(insert.returning(jobs.c.number))[0].number}"

    def update_job(self, job_id: str, **values: Any) -> None:
        self.rows(jobs.update().where(jobs.c.number == job_number(job_id)).values(values))

    def job_row(self, job_id: str) -> Row:
        return self.rows(jobs.select().where(jobs.c.number == job_number(job_id)))[0]

    def job(self, job_id: str) -> Job:
        row = self.job_row(job_id)
        spec = {"dataset": row.dataset, **row.spec}
        return Job(
            id=job_id, type=row.type, state=row.state, error=row.error, spec=spec, result=row.result
        )

    def job_ids(self) -> list[str]:
        """Oldest first."""
        return [f"j{row.number}" for row in self.rows(sa.select(jobs.c.number).order_by("number"))]

    def tasks(self, job_id: str, ended_among: Collection[str] | None = None) -> list[Task]:
        """All of a job's tasks in the order submitted, or those of some keys that have ended."""
        query = tasks.select().where(tasks.c.job == job_number(job_id)).order_by(tasks.c.number)
        if ended_among is not None:
            query = query.where(tasks.c.key.in_(ended_among), tasks.c.ended_at.is_not(None))
        return [
            Task(row.key, row.kind, row.spec, row.state, row.result, row.error)
            for row in self.rows(query)
        ]

    def forget_tasks(self, job_id: str, keys: Collection[str]) -> None:
        self.rows(tasks.delete().where(tasks.c.job == job_number(job_id), tasks.c.key.in_(keys)))

    def _migrate(self, path: Path) -> None:
        config = Config()
        config.set_main_option("script_location", "pasca.server:migrations")
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.engine.begin() as connection:
            version = MigrationContext.configure(connection).get_current_revision()
            if version == known[0]:
                return
            if version is not None:
                if version not in known:
                    raise InputError(
                        f"The ledger {path} has version {version}, newer than this release's "
                        f"{known[0]}: upgrade pasca."
                    )
                _back_up(path, path.with_suffix(f".{version}.backup"))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _back_up(path: Path, backup: Path) -> None:
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(backup)) as target:
        source.backup(target)
