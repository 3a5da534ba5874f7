"""Check a deployment from its settings to its repositories. Every check only reads."""

import asyncio
from collections.abc import Mapping

from bot.admin.doctor import access, machine
from bot.admin.doctor.findings import Findings, fail, guarded, ok, skip
from bot.admin.doctor.repository import check_repository
from bot.admin.doctor.webhook import check_webhook
from bot.github.app import App
from bot.github.client import Connection
from bot.github.errors import Refused, Unauthorized
from bot.settings import SettingsError, load_credentials, load_settings, load_storage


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
    yield await machine.check_git()
    try:
        storage = load_storage(environ)
    except SettingsError:
        yield skip("database", "It needs the settings above.")
        return
    yield machine.check_data_folder(storage)
    yield await asyncio.to_thread(machine.check_database, storage)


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
        profile = await app.api.get("/app", access.Profile)
    except (Unauthorized, Refused) as error:
        remedy = (
            "Copy GH_APP_ID from the App's settings, and generate a new GH_PRIVATE_KEY there. "
            "On Enterprise Server, GH_API_URL is https://HOST/api/v3."
        )
        yield fail("key", f"{api_url} knows no App with this id and key. {error}", remedy)
        return
    yield ok("key", f"It is the key of {profile.slug} (App ID {profile.id}) at {api_url}.")
    settings_url = profile.settings_url(api_url)
    for finding in access.check_grants(profile, settings_url):
        yield finding
    installed = (
        check_repository(app, profile, repository)
        if repository
        else access.check_installations(app, profile)
    )
    for check in (
        guarded("webhook", check_webhook(app, settings_url)),
        guarded("installation", installed),
    ):
        async for finding in check:
            yield finding
    if not repository:
        yield skip("config", "For the config, labels and tracker: pickwick doctor OWNER/REPO")
