"""Text with `{fields}`: checking it, filling it in, and reading the fields back from a name."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Meta

FIELD = re.compile(r"\{(\w+)\}")


def with_fields(*known: str, once: Sequence[str] = ()) -> Meta:
    """A misspelt field is an error, and so is a missing one of those that must be there `once`."""

    def check(template: str) -> None:
        found = FIELD.findall(template)
        if unknown := [name for name in found if name not in known]:
            choices = ", ".join(f"{{{name}}}" for name in known)
            raise ValueError(f"unknown field {{{unknown[0]}}}. The choices are {choices}")
        if re.search(r"\{\{\s*\w|\$\{\w|\{\s+\w+\s*\}", template):
            raise ValueError(f"write a field in single braces, as in {{{known[0]}}}")
        if wrong := [name for name in once if found.count(name) != 1]:
            raise ValueError(f"it must have {{{wrong[0]}}} in it, once")

    return Meta(extra={"check": check})


def fill(template: str, values: Mapping[str, object]) -> str:
    """In one pass, so that braces in a value stay text."""
    return FIELD.sub(lambda found: str(values.get(found[1], found[0])), template)


def read(template: str, text: str, patterns: Mapping[str, str]) -> dict[str, str] | None:
    """The fields' values, in any letter case. A field without a pattern starts with a digit."""
    parts = FIELD.split(template)
    names = parts[1::2]
    fields = [patterns.get(name, r"[0-9]\S*?") for name in names]
    words = parts[::2]
    pattern = re.escape(words[0].strip()) + "".join(
        f"{_gap(before[::-1])}({field}){_gap(after)}{re.escape(after.strip())}"
        for field, before, after in zip(fields, words[:-1], words[1:], strict=True)
    )
    found = re.fullmatch(pattern, text, re.IGNORECASE)
    return found and dict(zip(names, found.groups(), strict=True))


def _gap(beside: str) -> str:
    """Only a space that ends a word must be there: `backported` is not `backport {branch}`."""
    return r"\s++" if re.match(r"\s+\w", beside) else r"\s*+"
