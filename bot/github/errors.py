"""What GitHub's refusals mean."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import TypeVar

import msgspec
from yarl import URL

from bot.jobs.model import Permanent, RetryAfter, Transient

T = TypeVar("T")

# https://docs.github.com/rest/using-the-rest-api/troubleshooting-the-rest-api#rate-limit-errors
SECONDARY_LIMIT_WAIT = 60
# The id is a team's, in its new form or its old one.
HIDDEN_TEAM = re.compile(r"Could not resolve to a node with the global id of '(T_|MDQ6VGVhb)")
# No event comes during a suspension, so only the few jobs that it has caught ask this often.
SUSPENSION_WAIT = 30


class Unreachable(Transient):
    """No usable reply came. A write may have taken effect all the same, or may yet."""


class Unauthorized(Transient):
    """GitHub did not accept the credentials."""

    def __init__(self, message: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"GitHub answered 401: {message}")
        self.headers = headers


class RateLimited(RetryAfter):
    """GitHub's limit, our own budget beneath it, or a suspension. Nothing was written."""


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


class Elsewhere(Refused):
    """A redirect out of the API, where the token must not go."""

    def __init__(self, url: URL) -> None:
        super().__init__(400, f"it pointed to {url.host}, which is not GH_API_URL")
        self.url = url


class TooCostly(Refused):
    """A GraphQL query asks for too much at once."""


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Body(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] | str = []


class _GraphQLError(msgspec.Struct):
    message: str = ""
    type: str = ""
    path: list[str | int] | None = None


class _GraphQLErrors(msgspec.Struct):
    errors: list[_GraphQLError] = []


def graphql_error(body: bytes, *, is_mutation: bool) -> Exception | None:
    """GraphQL answers 200 to nearly everything. Its errors get the status that REST would give."""
    for error in decode(body, _GraphQLErrors).errors:
        message = error.message.rstrip(".")
        if error.type in ("RATE_LIMITED", "RATE_LIMIT"):
            return RateLimited(SECONDARY_LIMIT_WAIT, "GitHub's GraphQL rate limit is reached")
        if (
            error.type.endswith(("LIMITS_EXCEEDED", "LIMIT_EXCEEDED"))
            or "Resource limits" in message
        ):
            return TooCostly(422, message)
        if "went wrong" in message or message.startswith("Timeout"):
            return Unreachable(message)
        if error.type == "FORBIDDEN":
            return Refused(403, message)
        if error.type != "NOT_FOUND" or is_mutation:
            return Refused(422, message)
        # Deeper in a query, what is not found is null, and the rest is still an answer.
        if len(error.path or []) < 2:
            return Refused(404, message)
    return None


def decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        raise Unreachable("GitHub's reply was cut short or is not JSON") from None


def error_for(status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    message = _message(body)
    if status in (403, 429) and (wait := _limit_wait(status, headers, message)) is not None:
        return RateLimited(max(wait, 1), "GitHub's rate limit is reached")
    if status == 403 and "installation has been suspended" in message:
        return RateLimited(SUSPENSION_WAIT, "the App is suspended")
    if status == 401:
        return Unauthorized(message, headers)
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
    return int(reset) - github_time(headers) + 1 if reset.isdigit() else SECONDARY_LIMIT_WAIT


def github_time(headers: Mapping[str, str]) -> float:
    """When GitHub answered, by its own clock."""
    return parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()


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
