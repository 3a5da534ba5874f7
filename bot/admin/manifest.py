"""What the App asks of GitHub. `setup`, `doctor` and docs/operators/security.md all follow this.

https://docs.github.com/apps/sharing-github-apps/registering-a-github-app-from-a-manifest
"""

import ipaddress
import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from bot.runtime.wiring import EVERYTHING
from bot.settings import PUBLIC_API, parse_api_url, web_address, web_root

_MAX_NAME_CHARACTERS = 34


class Permission(NamedTuple):
    level: str
    reason: str


PERMISSIONS = {
    "actions": Permission(
        "read", "Name the workflows in the CI summary, and read the logs of failed jobs"
    ),
    "checks": Permission(
        "write", "Report the label, fidelity and config checks, and read other checks' results"
    ),
    "contents": Permission(
        "write", "Read the config, fetch commits, push pick branches, and draft releases"
    ),
    "issues": Permission("write", "Hear of commands in comments, and keep the release tracker"),
    "merge_queues": Permission(
        "read", "Hear of merge groups, which would otherwise wait for ever on a required check"
    ),
    "metadata": Permission("read", "Look up the role of the person who gave a command"),
    "pull_requests": Permission("write", "Open pick PRs, set labels, react and reply"),
    "statuses": Permission("read", "Include commit statuses in the CI summary"),
    "workflows": Permission(
        "write", "Push a pick branch whose `.github/workflows` differs from the default branch's"
    ),
}
LEVELS = {name: permission.level for name, permission in PERMISSIONS.items()}

# Every App gets the `installation` events, and a manifest may not name them.
EVENTS = sorted({event for event, _ in EVERYTHING.routes if not event.startswith("installation")})
_SENT_WITH_CHECKS_WRITE = ("check_run", "check_suite")

_RANKS = {"read": 1, "write": 2, "admin": 3}


def beyond(wanted: Mapping[str, str], held: Mapping[str, str]) -> dict[str, str]:
    """The permissions in `wanted` that `held` does not cover."""
    return {
        name: level
        for name, level in wanted.items()
        if _RANKS.get(level, 0) > _RANKS.get(held.get(name, ""), 0)
    }


def unheard(subscribed: Collection[str]) -> list[str]:
    return [event for event in EVENTS if event not in (*subscribed, *_SENT_WITH_CHECKS_WRITE)]


class SetupError(Exception):
    """What went wrong, and what to do about it."""


@dataclass(frozen=True)
class AppPlan:
    api_url: str
    webhook_url: str
    org: str

    @property
    def form_url(self) -> str:
        owner = f"/organizations/{self.org}" if self.org else ""
        return f"{web_root(self.api_url)}{owner}/settings/apps/new"

    def manifest(self, redirect_url: str) -> dict[str, object]:
        hook = urlsplit(self.webhook_url)
        return {
            # A name must be the only one on GitHub, whose form lets people change it.
            "name": f"pickwick-{self.org or secrets.token_hex(3)}"[:_MAX_NAME_CHARACTERS],
            "description": "Release-notes labels, cherry-picks and a tracker for release branches.",
            "url": f"{hook.scheme}://{hook.netloc}",
            "hook_attributes": {"url": self.webhook_url, "active": True},
            "redirect_url": redirect_url,
            # Anyone could install a public App, and so use the server.
            "public": False,
            "default_permissions": LEVELS,
            "default_events": EVENTS,
        }


def make_plan(github: str, server: str, org: str) -> AppPlan:
    try:
        api_url = parse_api_url(github.strip())
    except ValueError as error:
        raise SetupError(f"--github {error}") from None
    org = org.strip().removeprefix(web_root(api_url)).strip("@/")
    if not re.fullmatch(r"([A-Za-z0-9][\w-]*)?", org, re.ASCII):
        raise SetupError("--org must be an organisation's login, such as pytorch")
    return AppPlan(api_url, _webhook_url(server.strip(), api_url), org)


def is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"


def _webhook_url(text: str, api_url: str) -> str:
    url = web_address(text)
    if url is None:
        raise SetupError("--webhook-url must be the server's address, such as https://HOST/webhook")
    if api_url == PUBLIC_API and is_local(url.hostname or ""):
        raise SetupError(
            f"--webhook-url must be public: GitHub cannot reach {url.hostname}. "
            "Give the address of a proxy or a tunnel in front of the server"
        )
    # Any other path is a proxy's or a relay's, which knows where to send it.
    return url._replace(path=url.path.rstrip("/") or "/webhook", fragment="").geturl()
