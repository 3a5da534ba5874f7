"""Checks that need no GitHub: git, the data folder and the database."""

import os
import re
import shutil
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bot.admin.doctor.findings import Finding, fail, ok, warn
from bot.git.errors import GitError
from bot.git.process import Git, sealed_environment
from bot.jobs.ledger import FAILED
from bot.settings import Storage
from bot.store import migrations
from bot.store.tables import jobs

_OLDEST_GIT = (2, 39)
_INSTALL_GIT = (
    "Install git 2.39 or newer. "
    "On Heroku: heroku buildpacks:add --index 1 heroku-community/apt, and deploy again."
)


async def check_git() -> Finding:
    git = Git(Path("/"), sealed_environment())
    try:
        version = os.fsdecode(await git.run("version")).strip()
        helpers = os.fsdecode(await git.run("--exec-path")).strip()
    except GitError as error:
        return fail("git", str(error), _INSTALL_GIT)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        return fail("git", f"{version} is too old to pick without a checkout.", _INSTALL_GIT)
    if not shutil.which("git-remote-https", path=helpers):
        remedy = "Set GIT_EXEC_PATH to the folder that holds it, or install git again."
        return fail("git", f"git-remote-https is not in {helpers}.", remedy)
    return ok("git", version)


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
