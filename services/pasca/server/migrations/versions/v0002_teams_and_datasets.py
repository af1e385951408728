"""Tasks with teams and timeouts, idempotency keys, and the names of data sets."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("workers", sa.Integer, nullable=False, server_default="1"))
    op.add_column("tasks", sa.Column("timeout", sa.Float))
    op.add_column("jobs", sa.Column("idempotency_key", sa.Text))
    op.add_column("jobs", sa.Column("request_digest", sa.Text))
    op.create_index("jobs_by_idempotency_key", "jobs", ["idempotency_key"], unique=True)
    op.create_table(
        "datasets",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text),
        sa.Column("created_at", sa.Float, nullable=False),
        sqlite_autoincrement=True,
    )
    op.execute(
        "INSERT INTO datasets (id, created_at) "
        "SELECT dataset, MIN(created_at) FROM jobs GROUP BY dataset ORDER BY 2"
    )
