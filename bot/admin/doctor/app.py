"""The App's key, what it is granted, and where it is installed."""

from collections.abc import Mapping

from bot.admin.manifest import EVENTS, LEVELS, PERMISSIONS, beyond, unheard
from bot.admin.report import Report
from bot.github.credentials import App, Identity
from bot.github.errors import Refused, Unauthorized
from bot.github.models import Installation, Owner
from bot.github.reviewers import TEAMS_NEED
from bot.settings import web_root


class Profile(Identity, frozen=True):
    owner: Owner | None = None

    def settings_url(self, api_url: str) -> str:
        owner = self.owner or Owner()
        scope = f"/organizations/{owner.login}" if owner.type == "Organization" else ""
        return f"{web_root(api_url)}{scope}/settings/apps/{self.slug}"

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


async def check_key(report: Report, app: App) -> Profile | None:
    api_url = app.connection.api_url
    try:
        profile = await app.api.get("/app", Profile)
    except (Unauthorized, Refused) as error:
        remedy = (
            "Copy GH_APP_ID from the App's settings, and generate a new GH_PRIVATE_KEY there. "
            "On Enterprise Server, GH_API_URL is https://HOST/api/v3."
        )
        report.fail("key", f"{api_url} knows no App with this id and key. {error}", remedy)
        return None
    report.ok("key", f"It is the key of {profile.slug} (App ID {profile.id}) at {api_url}.")
    return profile


def check_grants(report: Report, profile: Profile, settings_url: str) -> None:
    page = f"{settings_url}/permissions"
    missing = beyond(LEVELS, profile.permissions)
    for name, level in missing.items():
        text = f"The App is missing {name}: {level}. Used to: {PERMISSIONS[name].reason}."
        report.fail("permissions", text, f"Grant it at {page}")
    if spare := beyond(profile.permissions, LEVELS | TEAMS_NEED):
        text = f"The App has more than it uses: {_listed(spare)}."
        report.warn("permissions", text, f"Take that away at {page}")
    if not missing and not spare:
        report.ok("permissions", _listed(LEVELS))
    if events := unheard(profile.events):
        report.fail(
            "events", f"The App is not subscribed to {', '.join(events)}.", f"Select them at {page}"
        )
    else:
        report.ok("events", ", ".join(EVENTS))


async def check_installations(report: Report, app: App, profile: Profile) -> None:
    installations = await app.api.all("/app/installations", Installation)
    if not installations:
        text = "The App is installed nowhere."
        report.fail("installation", text, f"Install it at {profile.install_url}")
    for installation in installations:
        check_installation(report, installation, profile)


def check_installation(report: Report, installation: Installation, profile: Profile) -> None:
    owner, page = (installation.account or Owner()).login, installation.html_url
    if installation.suspended_at:
        return report.fail(
            "installation", f"It is suspended on {owner}.", f"Unsuspend it at {page}"
        )
    # What the App itself lacks has been reported, and cannot be approved.
    asked = {name: LEVELS[name] for name in LEVELS.keys() - beyond(LEVELS, profile.permissions)}
    pending = [
        f"{event} events" for event in unheard(installation.events) if event in profile.events
    ]
    if permissions := beyond(asked, installation.permissions):
        pending.insert(0, _listed(permissions))
    if pending:
        text = f"{owner} has not approved {', '.join(pending)}."
        return report.fail("installation", text, f"An owner must review the request at {page}")
    return report.ok("installation", f"Installed on {owner}.")


def _listed(permissions: Mapping[str, str]) -> str:
    return ", ".join(f"{name}: {level}" for name, level in sorted(permissions.items()))
