"""What the App may do and hears of, and what each installation has approved."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from bot.admin.doctor.findings import Finding, Findings, fail, ok, warn
from bot.admin.needs import EVENTS, LEVELS, PERMISSIONS, beyond, unheard
from bot.github.app import App, Identity
from bot.settings import web_root


class _Account(Struct, frozen=True):
    # An enterprise has neither.
    login: str = "an enterprise"
    type: str = ""


class Profile(Identity, frozen=True):
    owner: _Account | None = None

    def settings_url(self, api_url: str) -> str:
        owner = self.owner or _Account()
        scope = f"/organizations/{owner.login}" if owner.type == "Organization" else ""
        return f"{web_root(api_url)}{scope}/settings/apps/{self.slug}"

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


class Installation(Struct, frozen=True):
    id: int
    html_url: str
    permissions: dict[str, str]
    events: tuple[str, ...]
    account: _Account | None = None
    suspended_at: str | None = None


def check_grants(profile: Profile, settings_url: str) -> Iterator[Finding]:
    page = f"{settings_url}/permissions"
    missing = beyond(LEVELS, profile.permissions)
    for name, level in missing.items():
        text = f"The App lacks {name}: {level}. Used to: {PERMISSIONS[name].reason}."
        yield fail("permissions", text, f"Grant it at {page}")
    if spare := beyond(profile.permissions, LEVELS):
        text = f"The App has more than it uses: {_listed(spare)}."
        yield warn("permissions", text, f"Take that away at {page}")
    if not missing and not spare:
        yield ok("permissions", _listed(LEVELS))
    if events := unheard(profile.events):
        yield fail("events", f"The App does not hear of {', '.join(events)}.", f"Tick at {page}")
    else:
        yield ok("events", ", ".join(EVENTS))


async def check_installations(app: App, profile: Profile) -> Findings:
    installations = await app.api.all("/app/installations", Installation)
    if not installations:
        text = "The App is installed nowhere."
        yield fail("installation", text, f"Install it at {profile.install_url}")
    for installation in installations:
        yield check_installation(installation, profile)


def check_installation(installation: Installation, profile: Profile) -> Finding:
    owner, page = (installation.account or _Account()).login, installation.html_url
    if installation.suspended_at:
        return fail("installation", f"It is suspended on {owner}.", f"Unsuspend it at {page}")
    # What the App itself lacks has been reported, and cannot be approved.
    asked = {name: LEVELS[name] for name in LEVELS.keys() - beyond(LEVELS, profile.permissions)}
    pending = [
        f"{event} events" for event in unheard(installation.events) if event in profile.events
    ]
    if permissions := beyond(asked, installation.permissions):
        pending.insert(0, _listed(permissions))
    if pending:
        text = f"{owner} has not approved {', '.join(pending)}."
        return fail("installation", text, f"An owner must review the request at {page}")
    return ok("installation", f"Installed on {owner}.")


def _listed(permissions: Mapping[str, str]) -> str:
    return ", ".join(f"{name}: {level}" for name, level in sorted(permissions.items()))
