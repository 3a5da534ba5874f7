"""What GitHub's refusals mean."""

import time
from collections.abc import Mapping

import msgspec

from bot.jobs.model import Permanent, RetryAfter, Transient

# https://docs.github.com/rest/using-the-rest-api/troubleshooting-the-rest-api#rate-limit-errors
SECONDARY_LIMIT_WAIT = 60


class Unreachable(Transient):
    """No usable reply came. A write may have taken effect all the same, or may yet."""


class Unauthorized(Transient):
    """GitHub did not accept the credentials. It says so of a new token for a few seconds."""


class RateLimited(RetryAfter):
    """GitHub's limit, or our own budget beneath it. Nothing was written."""


class Refused(Permanent):
    """A 4xx that says no for good."""

    def __init__(self, status: int, message: str, needs: str = "") -> None:
        remedy = f" The App needs this permission, which an owner can grant: {needs}"
        super().__init__(f"GitHub answered {status}: {message}." + (remedy if needs else ""))
        self.status = status
        self.message = message

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Body(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] | str = []


def error_for(status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    message = _message(body)
    if status in (403, 429) and (wait := _limit_wait(status, headers, message)) is not None:
        return RateLimited(max(wait, 1), "GitHub's rate limit is reached")
    if status == 401:
        return Unauthorized(f"GitHub answered 401: {message}")
    if status >= 500 or status == 408:
        return Unreachable(f"GitHub answered {status}")
    needs_permission = status == 403 and "not accessible" in message
    needs = headers.get("x-accepted-github-permissions", "") if needs_permission else ""
    return Refused(status, message.rstrip("."), needs)


def _limit_wait(status: int, headers: Mapping[str, str], message: str) -> float | None:
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return seconds_to_reset(headers)
    return SECONDARY_LIMIT_WAIT if status == 429 or "rate limit" in message.lower() else None


def seconds_to_reset(headers: Mapping[str, str]) -> float:
    reset = headers.get("x-ratelimit-reset", "")
    return int(reset) - time.time() + 1 if reset.isdigit() else SECONDARY_LIMIT_WAIT


def _message(body: bytes) -> str:
    try:
        parsed = msgspec.json.decode(body, type=_Body)
    except msgspec.DecodeError:
        return "no reason given"
    errors = [parsed.errors] if isinstance(parsed.errors, str) else parsed.errors
    details = [
        error if isinstance(error, str) else error.message or f"{error.field} {error.code}"
        for error in errors
    ]
    return ": ".join([parsed.message, *details])
