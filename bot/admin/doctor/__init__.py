"""`pickwick doctor`: check a deployment, from its settings to a repository. It only reads."""

from collections.abc import Mapping

from bot.admin.doctor.app import check_grants, check_installations, check_key
from bot.admin.doctor.machine import check_machine
from bot.admin.doctor.repository import check_repository
from bot.admin.doctor.webhook import check_webhook
from bot.admin.report import Report
from bot.github.credentials import App, connect
from bot.settings import SettingsError, load_access


async def examine(report: Report, environ: Mapping[str, str], repository: str | None) -> None:
    await check_machine(report, environ)
    try:
        access = load_access(environ, as_app=True)
    except SettingsError:
        return report.skip("key", "This and all else on GitHub need the settings above.")
    async with connect(access) as app:
        assert isinstance(app, App)
        with report.checking("key"):
            await _check_app(report, app, repository)


async def _check_app(report: Report, app: App, repository: str | None) -> None:
    if (profile := await check_key(report, app)) is None:
        return
    settings_url = profile.settings_url(app.connection.api_url)
    check_grants(report, profile, settings_url)
    with report.checking("webhook"):
        await check_webhook(report, app, settings_url)
    with report.checking("installation"):
        if repository:
            await check_repository(report, app, profile, repository)
        else:
            await check_installations(report, app, profile)
    if not repository:
        report.skip("config", "For fetch, config, labels and tracker: pickwick doctor OWNER/REPO")
