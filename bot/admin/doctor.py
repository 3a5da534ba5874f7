"""Check a deployment from its settings to its repositories. Every check only reads."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bot.admin.doctor_app import Profile, check_grants, check_installations, check_webhook
from bot.admin.doctor_repository import check_repository
from bot.admin.findings import Finding, Findings, fail, guarded, ok, skip, warn
from bot.git.process import UnfitGit, usable_version
from bot.github.app import App
from bot.github.client import Connection
from bot.github.errors import Refused, Unauthorized
from bot.jobs.ledger import FAILED
from bot.settings import SettingsError, Storage, load_credentials, load_settings, load_storage
from bot.store import migrations
from bot.store.tables import jobs


async def examine(environ: Mapping[str, str], repository: str | None) -> Findings:
    for check in (_check_machine(environ), guarded("key", _check_github(environ, repository))):
        async for finding in check:
            yield finding


async def _check_machine(environ: Mapping[str, str]) -> Findings:
    try:
        load_settings(environ)
        yield ok("settings", "Every variable is well formed.")
    except SettingsError as error:
        remedy = "Set it as docs/deploy.md says, or give the file from `setup` with --env-file."
        for line in str(error).splitlines():
            yield fail("settings", line, remedy)
    yield await check_git()
    try:
        storage = load_storage(environ)
    except SettingsError:
        yield skip("database", "It needs the settings above.")
        return
    yield check_data_folder(storage)
    yield await asyncio.to_thread(check_database, storage)


async def _check_github(environ: Mapping[str, str], repository: str | None) -> Findings:
    try:
        credentials = load_credentials(environ)
    except SettingsError:
        yield skip("key", "This and all else on GitHub need the settings above.")
        return
    connection = Connection(credentials.api_url)
    try:
        app = App(connection, credentials.app_id, credentials.private_key)
        async for finding in _check_app(app, repository):
            yield finding
    finally:
        await connection.close()


async def _check_app(app: App, repository: str | None) -> Findings:
    api_url = app.connection.api_url
    try:
        profile = await app.api.get("/app", Profile)
    except (Unauthorized, Refused) as error:
        remedy = (
            "Copy GH_APP_ID from the App's settings, and generate a new GH_PRIVATE_KEY there. "
            "On Enterprise Server, GH_API_URL is https://HOST/api/v3."
        )
        yield fail("key", f"{api_url} knows no App with this id and key. {error}", remedy)
        return
    yield ok("key", f"It is the key of {profile.slug} (App ID {profile.id}) at {api_url}.")
    settings_url = profile.settings_url(api_url)
    for finding in check_grants(profile, settings_url):
        yield finding
    installed = (
        check_repository(app, profile, repository)
        if repository
        else check_installations(app, profile)
    )
    for check in (
        guarded("webhook", check_webhook(app, settings_url)),
        guarded("installation", installed),
    ):
        async for finding in check:
            yield finding
    if not repository:
        yield skip("config", "For the config, labels and tracker: pickwick doctor OWNER/REPO")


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
