"""The ledger's tables. A change here needs a migration in migrations/versions."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("type", Text, nullable=False),
    Column("dataset", Text, nullable=False),
    Column("spec", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("result", JSON),
    Column("error", Text),
    Column("created_at", Float, nullable=False),
    Column("seconds_run", Float, nullable=False),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    Index("jobs_by_idempotency_key", "idempotency_key", unique=True),
    # The number of a deleted job is never given to another.
    sqlite_autoincrement=True,
)

tasks = Table(
    "tasks",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("job", Integer, ForeignKey("jobs.number", ondelete="CASCADE"), nullable=False),
    Column("key", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("alone", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("token", Integer, nullable=False),
    Column("lost_workers", Integer, nullable=False),
    Column("worker", Text),
    Column("created_at", Float, nullable=False),
    Column("leased_at", Float),
    Column("ended_at", Float),
    Column("error", Text),
    Column("spec", JSON, nullable=False),
    Column("result", JSON),
    Column("workers", Integer, nullable=False, server_default="1"),
    Column("timeout", Float),
    UniqueConstraint("job", "key", name="tasks_by_key"),
    Index("tasks_by_state", "state"),
    sqlite_autoincrement=True,
)

datasets = Table(
    "datasets",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("created_at", Float, nullable=False),
    sqlite_autoincrement=True,
)
