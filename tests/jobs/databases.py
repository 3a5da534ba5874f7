"""A database of one's own on the PostgreSQL server that TEST_DATABASE_URL names."""

import os
from contextlib import contextmanager
from uuid import uuid4

import psycopg
import sqlalchemy as sa

SERVER = os.environ.get("TEST_DATABASE_URL", "")
NO_SERVER = "PostgreSQL: TEST_DATABASE_URL is not set (run it under .ci/postgres)"


@contextmanager
def postgres_url():
    """A schema is far quicker to make than a database. Its name also marks its connections."""
    name = f"pickwick_{uuid4().hex}"
    own = {"options": f"-csearch_path={name}", "application_name": name}
    url = sa.make_url(SERVER).set(drivername="postgresql+psycopg").update_query_dict(own)
    administer(f"CREATE SCHEMA {name}")
    try:
        yield url.render_as_string(hide_password=False)
    finally:
        administer(f"DROP SCHEMA {name} CASCADE")


def administer(statement, *values):
    with psycopg.connect(SERVER, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None


def count_connections(url):
    query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
    return administer(query, sa.make_url(url).query["application_name"])[0][0]
