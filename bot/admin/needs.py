"""What the App asks of GitHub. The manifest, `doctor` and docs/security.md all follow this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bot.server.features import EVERYTHING


class Permission(NamedTuple):
    level: str
    reason: str


PERMISSIONS = {
    "actions": Permission(
        "read", "Name the workflows in the CI summary, and see those that await approval"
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
