"""Checks that need no GitHub: git, the data folder and the database."""

import os
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bot.admin.doctor.findings import Finding, fail, ok, warn
from bot.git.installed import UnfitGit, usable_version
from bot.jobs.ledger import FAILED
from bot.settings import Storage
from bot.store import migrations
from bot.store.tables import jobs


async def check_git() -> Finding:
    try:
        return ok("git", await usable_version())
    except UnfitGit as error:
        return fail("git", error.cause, error.remedy)


def check_data_folder(storage: Storage) -> Finding:
    folder = storage.data_dir
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        remedy = "Set DATA_DIR to a folder that the server's user can write."
        return fail("data folder", f"{folder} cannot be written.", remedy)
    return ok("data folder", str(folder))


def check_database(storage: Storage) -> Finding:
    """Only reads: opening it as the server does would migrate it."""
    url = sa.make_url(storage.database_url)
    name = f"PostgreSQL at {url.host}" if storage.on_postgres else f"SQLite at {url.database}"
    if not storage.on_postgres and not os.path.lexists(url.database or ""):
        folder = Path(url.database or "").parent
        if folder == storage.data_dir or os.access(folder, os.W_OK):
            return ok("database", f"{name} will be made at the first start.")
        return fail("database", f"{folder} cannot be written.", "Create it, or unset DATABASE_URL.")
    options = {"connect_timeout": 5} if storage.on_postgres else {}
    try:
        with sa.create_engine(url, poolclass=sa.NullPool, connect_args=options).connect() as link:
            return _check_contents(name, link)
    except sa.exc.DBAPIError as error:
        remedy = (
            "Check DATABASE_URL, and that PostgreSQL is running."
            if storage.on_postgres
            else "Let the server's user read the file. If it is damaged, move it away and restart."
        )
        return fail("database", f"{name} cannot be read: {error.orig}", remedy)


def _check_contents(name: str, connection: sa.Connection) -> Finding:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        return ok("database", f"{name} will get its tables at the first start.")
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    if revision not in {script.revision for script in scripts.walk_revisions()}:
        return fail("database", f"A newer Pickwick wrote {name}.", "Upgrade Pickwick.")
    if failed := connection.scalar(sa.select(sa.func.count()).where(jobs.c.state == FAILED)):
        remedy = "See why with `pickwick jobs list`, then retry them."
        return warn("database", f"{name} holds failed jobs: {failed}.", remedy)
    return ok("database", name)
