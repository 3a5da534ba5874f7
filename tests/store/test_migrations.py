import shutil

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from procrastinate.schema import SchemaManager

from bot.clock import Clock
from bot.store.database import FORMAT, Database, DatabaseUnavailable, upgrade
from bot.store.tables import metadata


async def test_the_migrations_make_exactly_the_tables_that_the_code_declares(database):
    def differences(connection):
        # A new database is made from the code's tables, so start again by the migrations.
        metadata.drop_all(connection)
        connection.execute(sa.text("DROP TABLE alembic_version"))
        upgrade(connection)
        assert MigrationContext.configure(connection).get_current_revision() == FORMAT
        options = {
            "include_name": lambda name, *_: not (name or "").startswith("procrastinate"),
            "compare_server_default": True,
        }
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    assert await database.run(differences) == []


async def test_a_database_of_a_newer_release_is_refused(database, database_url):
    await database.execute(sa.text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(DatabaseUnavailable, match="a newer Pickwick wrote this database"):
        await Database.open(database_url, Clock())


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_newer_procrastinate_gets_its_steps_applied_once(
    database, database_url, tmp_path, monkeypatch
):
    steps = shutil.copytree(SchemaManager.get_migrations_path(), tmp_path / "steps")
    (steps / "99.00.00_01_pre_next.sql").write_text(
        "ALTER TABLE procrastinate_jobs ADD share text DEFAULT '100%';"
    )
    monkeypatch.setattr(SchemaManager, "get_migrations_path", lambda: str(steps))
    for _ in range(2):
        await (await Database.open(database_url, Clock())).close()
    assert await database.fetch(sa.text("SELECT share FROM procrastinate_jobs")) == []
