"""The settings, git, the data folder and the database."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bot.admin.report import Report
from bot.git.process import UnfitGit, usable_version
from bot.jobs import ledger
from bot.settings import SettingsError, Storage, load_settings, load_storage
from bot.store import migrations


async def check_machine(report: Report, environ: Mapping[str, str]) -> None:
    try:
        load_settings(environ)
        report.ok("settings", "Every variable is well formed.")
    except SettingsError as error:
        remedy = (
            "Set it, or use --env-file with the file from `setup`. See docs/operators/deploy.md."
        )
        for line in str(error).splitlines():
            report.fail("settings", line, remedy)
    try:
        report.ok("git", await usable_version())
    except UnfitGit as error:
        report.fail("git", error.cause, error.remedy)
    try:
        storage = load_storage(environ)
    except SettingsError:
        return report.skip("database", "It needs the settings above.")
    _check_data_folder(report, storage)
    await asyncio.to_thread(_check_database, report, storage)


def _check_data_folder(report: Report, storage: Storage) -> None:
    folder = storage.data_dir
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        remedy = "Set DATA_DIR to a folder that the server's user can write."
        return report.fail("data folder", f"{folder} cannot be written.", remedy)
    return report.ok("data folder", str(folder))


def _check_database(report: Report, storage: Storage) -> None:
    """Only reads: opening it as the server does would migrate it."""
    url = sa.make_url(storage.database_url)
    name = f"PostgreSQL at {url.host}" if storage.on_postgres else f"SQLite at {url.database}"
    if storage.sqlite_file and not os.path.lexists(storage.sqlite_file):
        folder = storage.sqlite_file.parent
        if folder == storage.data_dir or os.access(folder, os.W_OK):
            return report.ok("database", f"{name} will be made at the first start.")
        return report.fail(
            "database", f"{folder} cannot be written.", "Create it, or unset DATABASE_URL."
        )
    options = {"connect_timeout": 5} if storage.on_postgres else {}
    try:
        with sa.create_engine(url, poolclass=sa.NullPool, connect_args=options).connect() as link:
            return _check_contents(report, name, link)
    except sa.exc.DBAPIError as error:
        remedy = (
            "Check DATABASE_URL, and that PostgreSQL is running."
            if storage.on_postgres
            else "Let the server's user read the file. If it is damaged, move it away and restart."
        )
        return report.fail("database", f"{name} cannot be read: {error.orig}", remedy)


def _check_contents(report: Report, name: str, connection: sa.Connection) -> None:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        return report.ok("database", f"{name} will get its tables at the first start.")
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    if revision not in {script.revision for script in scripts.walk_revisions()}:
        return report.fail("database", f"A newer Pickwick wrote {name}.", "Upgrade Pickwick.")
    if failed := ledger.count(connection)[ledger.FAILED][0]:
        remedy = "See why with `pickwick jobs list`, then retry them."
        return report.warn("database", f"{name} holds failed jobs: {failed}.", remedy)
    return report.ok("database", name)
