"""What a check found, and how it is shown."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.logs import redact

Grade = Literal["ok", "warn", "FAIL", "skip"]


@dataclass(frozen=True)
class Finding:
    grade: Grade
    subject: str
    text: str
    remedy: str = ""

    def __str__(self) -> str:
        rows = [f"{self.grade:<5} {self.subject:<13} {_safe(self.text)}"]
        if self.remedy:
            rows.append(f"{'':<19} Fix: {_safe(self.remedy)}")
        return "\n".join(rows)


Findings = AsyncIterator[Finding]


def ok(subject: str, text: str) -> Finding:
    return Finding("ok", subject, text)


def warn(subject: str, text: str, remedy: str) -> Finding:
    return Finding("warn", subject, text, remedy)


def fail(subject: str, text: str, remedy: str) -> Finding:
    return Finding("FAIL", subject, text, remedy)


def skip(subject: str, text: str) -> Finding:
    return Finding("skip", subject, text)


async def guarded(subject: str, check: Findings) -> Findings:
    """An error from GitHub ends this check alone."""
    try:
        async for finding in check:
            yield finding
    except (Refused, Unauthorized) as error:
        yield fail(subject, str(error), "Grant the App's permissions, and run this again.")
    except RateLimited as error:
        yield fail(subject, str(error), f"Run this again in {error.seconds:.0f} seconds.")
    except (Unreachable, msgspec.ValidationError) as error:
        yield fail(subject, str(error), "Check GH_API_URL, the network and GitHub's status.")


def _safe(text: str) -> str:
    """Titles and labels are other people's text, and could otherwise drive the terminal."""
    return "".join(filter(str.isprintable, " ".join(redact(text).split())))
