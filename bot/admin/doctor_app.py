"""`doctor`'s checks of the App: its permissions, its installations and its webhook."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from bot.admin.findings import Finding, Findings, fail, ok, warn
from bot.admin.manifest import EVENTS, LEVELS, PERMISSIONS, beyond, is_local, unheard
from bot.github.app import App, Identity
from bot.runtime.wiring import EVERYTHING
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


class _Hook(Struct, frozen=True):
    url: str = ""
    secret: str = ""
    insecure_ssl: str | float = "0"


class _Attempt(Struct, frozen=True):
    guid: str
    delivered_at: str
    status: str
    status_code: int
    event: str
    action: str | None = None


async def check_webhook(app: App, settings_url: str) -> Findings:
    hook = await app.api.find("/app/hook/config", _Hook) or _Hook()
    if not hook.url:
        remedy = f"Make the webhook active, with the URL https://HOST/webhook, at {settings_url}"
        yield fail("webhook", "The App has no webhook URL.", remedy)
        return
    yield _check_hook(hook, settings_url)
    recent = await app.api.get("/app/hook/deliveries?per_page=100", list[_Attempt])
    yield _check_deliveries(recent, settings_url)


def _check_hook(hook: _Hook, settings_url: str) -> Finding:
    url = urlsplit(hook.url)
    # A proxy's token may be in the query.
    shown = url._replace(query="").geturl()
    if not hook.secret:
        text = f"{shown} has no secret, and the server refuses unsigned events."
        return fail("webhook", text, f"Set the secret to GH_SECRET at {settings_url}")
    if float(hook.insecure_ssl) or (url.scheme != "https" and not is_local(url.hostname or "")):
        remedy = f"Use https, with SSL verification on, at {settings_url}"
        return warn("webhook", f"Events to {shown} can be read on the way.", remedy)
    if not url.path.endswith("/webhook"):
        remedy = f"Unless a proxy changes the path, correct it at {settings_url}"
        return warn("webhook", f"{shown} does not end in /webhook.", remedy)
    return ok("webhook", shown)


def _check_deliveries(recent: list[_Attempt], settings_url: str) -> Finding:
    """`recent` has the newest first."""
    if not recent:
        remedy = f"Comment on a PR, and run this again. The webhook must be active: {settings_url}"
        return warn("deliveries", "GitHub has sent nothing in the last days.", remedy)
    last = recent[0]
    if last.status != "OK":
        text = f"The last one ({last.event}, {last.delivered_at}) failed: {last.status}."
        remedy = f"{_remedy(last.status_code)} Then redeliver it at {settings_url}/advanced"
        return fail("deliveries", text, remedy)
    arrived = {attempt.guid for attempt in recent if attempt.status == "OK"}
    missed = {
        attempt.guid: attempt
        for attempt in recent
        if attempt.guid not in arrived
        and (attempt.event, attempt.action or "") in EVERYTHING.routes
    }
    if missed:
        newest = next(iter(missed.values()))
        text = f"The last one arrived, but {len(missed)} before it did not: {newest.status}."
        remedy = _remedy(newest.status_code)
        return warn("deliveries", text, f"The server asks for them again. If this stays: {remedy}")
    return ok("deliveries", f"The last one arrived at {last.delivered_at}.")


def _remedy(status: int) -> str:
    if status == 401:
        return "Give the server's GH_SECRET and the App's webhook secret the same value."
    if status in (404, 405) or 300 <= status < 400:
        return "Set the App's webhook URL to the server's own address, ending in /webhook."
    if 400 <= status < 500:
        return "Let a proxy in front of the server pass bodies of 25 MB, unchanged."
    return "Start the server, see that its /healthz answers from outside, and read its log."
