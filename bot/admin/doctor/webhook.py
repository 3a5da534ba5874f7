"""The webhook, from GitHub's record of it and of its deliveries."""

from urllib.parse import urlsplit

from msgspec import Struct

from bot.admin.manifest import is_local
from bot.admin.report import Report
from bot.github.credentials import App
from bot.runtime.redelivery import Delivery
from bot.runtime.wiring import EVERYTHING


class _Hook(Struct, frozen=True):
    url: str = ""
    secret: str = ""
    insecure_ssl: str | float = "0"


async def check_webhook(report: Report, app: App, settings_url: str) -> None:
    hook = await app.api.find("/app/hook/config", _Hook) or _Hook()
    if not hook.url:
        remedy = f"Make the webhook active, with the URL https://HOST/webhook, at {settings_url}"
        return report.fail("webhook", "The App has no webhook URL.", remedy)
    _check_hook(report, hook, settings_url)
    recent = await app.api.get("/app/hook/deliveries?per_page=100", list[Delivery])
    _check_deliveries(report, recent, settings_url)


def _check_hook(report: Report, hook: _Hook, settings_url: str) -> None:
    url = urlsplit(hook.url)
    # A proxy's token may be in the query.
    shown = url._replace(query="").geturl()
    if not hook.secret:
        text = f"{shown} has no secret, and the server refuses unsigned events."
        return report.fail("webhook", text, f"Set the secret to GH_SECRET at {settings_url}")
    if float(hook.insecure_ssl) or (url.scheme != "https" and not is_local(url.hostname or "")):
        remedy = f"Use https, with SSL verification on, at {settings_url}"
        return report.warn("webhook", f"Events to {shown} can be read on the way.", remedy)
    if not url.path.endswith("/webhook"):
        remedy = f"Unless a proxy changes the path, correct it at {settings_url}"
        return report.warn("webhook", f"{shown} does not end in /webhook.", remedy)
    return report.ok("webhook", shown)


def _check_deliveries(report: Report, recent: list[Delivery], settings_url: str) -> None:
    """`recent` has the newest first."""
    if not recent:
        remedy = f"Comment on a PR, and run this again. The webhook must be active: {settings_url}"
        return report.warn("deliveries", "GitHub has sent nothing in the last days.", remedy)
    last = recent[0]
    if last.status != "OK":
        text = f"The last one ({last.event}, {last.delivered_at:%F %T} UTC) failed: {last.status}."
        remedy = f"{_remedy(last.status_code)} Then redeliver it at {settings_url}/advanced"
        return report.fail("deliveries", text, remedy)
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
        return report.warn(
            "deliveries", text, f"The server asks for them again. If this stays: {remedy}"
        )
    return report.ok("deliveries", f"The last one arrived at {last.delivered_at:%F %T} UTC.")


def _remedy(status: int) -> str:
    if status == 401:
        return "Give the server's GH_SECRET and the App's webhook secret the same value."
    if status in (404, 405) or 300 <= status < 400:
        return "Set the App's webhook URL to the server's own address, ending in /webhook."
    if 400 <= status < 500:
        return "Let a proxy in front of the server pass bodies of 25 MB, unchanged."
    return "Start the server, see that its /healthz answers from outside, and read its log."
