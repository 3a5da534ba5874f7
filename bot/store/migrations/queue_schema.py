"""Procrastinate's tables, kept at the version of Procrastinate that is installed.

It ships a whole schema and the steps between versions, but does not record which were applied.
"""

from pathlib import Path

import sqlalchemy as sa
from procrastinate.schema import SchemaManager

APPLIED = sa.Table(
    "procrastinate_migrations", sa.MetaData(), sa.Column("name", sa.Text, primary_key=True)
)
# Without it, each fetch compares every waiting job with every other.
_LOCK_INDEX = "CREATE INDEX pickwick_tickets_by_lock ON procrastinate_jobs (lock, id)"


def upgrade(connection: sa.Connection) -> None:
    APPLIED.create(connection, checkfirst=True)
    applied = set(connection.scalars(sa.select(APPLIED.c.name)))
    shipped = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    steps = [step for step in shipped if step.name not in applied]
    if not steps:
        return
    fresh = [SchemaManager.get_schema(), _LOCK_INDEX]
    for script in [step.read_text("utf-8") for step in steps] if applied else fresh:
        connection.exec_driver_sql(script, execution_options={"no_parameters": True})
    connection.execute(APPLIED.insert(), [{"name": step.name} for step in steps])
