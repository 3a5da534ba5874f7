"""Whether events arrive, by GitHub's own record. Nothing is sent to the webhook's URL."""

from urllib.parse import urlsplit

from msgspec import Struct

from bot.admin.doctor.findings import Finding, Findings, fail, ok, warn
from bot.admin.manifest import is_local
from bot.github.app import App
from bot.server.features import EVERYTHING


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
