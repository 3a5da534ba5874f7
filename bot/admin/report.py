"""The lines that `doctor` and `selftest` print: a grade, a subject, and what was found."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import ValidationError

from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.logs import redact
from bot.markdown import one_line


@dataclass
class Report:
    show: Callable[[str], None]
    grades: Counter[str] = field(default_factory=Counter)

    def _add(self, grade: str, subject: str, text: str, remedy: str = "") -> None:
        self.grades[grade] += 1
        self.show(f"{grade:<5} {subject:<13} {one_line(' '.join(redact(text).split()))}")
        if remedy:
            self.show(f"{'':<19} Fix: {one_line(redact(remedy))}")

    def ok(self, subject: str, text: str) -> None:
        self._add("ok", subject, text)

    def passed(self, subject: str, text: str) -> None:
        self._add("pass", subject, text)

    def note(self, subject: str, text: str) -> None:
        self._add("note", subject, text)

    def warn(self, subject: str, text: str, remedy: str) -> None:
        self._add("warn", subject, text, remedy)

    def fail(self, subject: str, text: str, remedy: str) -> None:
        self._add("FAIL", subject, text, remedy)

    def skip(self, subject: str, text: str) -> None:
        self._add("skip", subject, text)

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """An error from GitHub ends this check alone."""
        try:
            yield
        except (Refused, Unauthorized) as error:
            self.fail(subject, str(error), "Grant the App's permissions, and run this again.")
        except RateLimited as error:
            self.fail(subject, str(error), f"Run this again in {error.seconds:.0f} seconds.")
        except (Unreachable, ValidationError) as error:
            self.fail(subject, str(error), "Check GH_API_URL, the network and GitHub's status.")
