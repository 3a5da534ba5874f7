"""Format 1: deliveries, jobs, records, spending and departures."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "deliveries",
        sa.Column("guid", sa.Text, primary_key=True),
        sa.Column("received_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "jobs",
        sa.Column("id", serial, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("installation", sa.BigInteger, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("delivery", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("started_at", sa.Double),
        sa.Column("cut_off", sa.Integer, nullable=False, server_default="0"),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("run_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("jobs_by_state", "jobs", ["state", "key"])
    op.create_table(
        "records",
        sa.Column("repo_id", sa.BigInteger, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("installation", sa.BigInteger, nullable=False),
        sa.Column("bucket", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_index("records_by_bucket", "records", ["repo_id", "kind", "bucket"])
    op.create_table(
        "spending",
        sa.Column("id", serial, primary_key=True),
        sa.Column("installation", sa.BigInteger, nullable=False),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_index("spending_by_account", "spending", ["installation", "account", "at"])
    op.create_table(
        "departures",
        sa.Column("id", serial, primary_key=True),
        sa.Column("installation", sa.BigInteger, nullable=False),
        sa.Column("repo_id", sa.BigInteger),
        sa.Column("at", sa.Double, nullable=False),
    )
