"""What GitHub is asked to register.

https://docs.github.com/apps/sharing-github-apps/registering-a-github-app-from-a-manifest
"""

import ipaddress
import re
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.admin.needs import EVENTS, LEVELS
from bot.settings import PUBLIC_API, parse_api_url, web_address, web_root

_MOST_NAME_CHARACTERS = 34


class SetupError(Exception):
    """What went wrong, and what to do about it."""


@dataclass(frozen=True)
class Plan:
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
            "name": f"pickwick-{self.org or secrets.token_hex(3)}"[:_MOST_NAME_CHARACTERS],
            "description": "Release-notes labels, cherry-picks and a tracker for release branches.",
            "url": f"{hook.scheme}://{hook.netloc}",
            "hook_attributes": {"url": self.webhook_url, "active": True},
            "redirect_url": redirect_url,
            # Anyone could install a public App, and so use the server.
            "public": False,
            "default_permissions": LEVELS,
            "default_events": EVENTS,
        }


def make_plan(github: str, server: str, org: str) -> Plan:
    try:
        api_url = parse_api_url(github.strip())
    except ValueError as error:
        raise SetupError(f"--github {error}") from None
    org = org.strip().removeprefix(web_root(api_url)).strip("@/")
    if not re.fullmatch(r"([A-Za-z0-9][\w-]*)?", org, re.ASCII):
        raise SetupError("--org must be an organisation's login, such as pytorch")
    return Plan(api_url, _webhook_url(server.strip(), api_url), org)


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
