"""What the sections of the config file share."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bot.config import globs

Role = Literal["read", "triage", "write", "maintain", "admin"]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
LabelName = Annotated[str, Meta(min_length=1, max_length=50)]
Globs = Annotated[tuple[Name, ...], Meta(extra={"check": globs.check})]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error: ignoring it could leave permissions wider than was meant."""


def shaped(pattern: str, expected: str) -> Meta:
    """Text of one form, with the words for that form that an error shows."""
    return Meta(pattern=pattern, extra={"expected": expected})


NO_COMMA = shaped(r"^[^,]*$", "a label with no comma, since GitHub cannot search for such a one")
