"""What the sections of the config file share."""

from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct
from wcmatch import glob

Role = Literal["read", "triage", "write", "maintain", "admin"]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
LabelName = Annotated[str, Meta(min_length=1, max_length=50)]
Glob = Annotated[str, Meta(min_length=1, max_length=200)]

_GLOB_FLAGS = glob.GLOBSTAR | glob.EXTGLOB | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error: ignoring it could leave permissions wider than was meant."""


def matches(name: str, patterns: tuple[str, ...], *, ignore_case: bool = False) -> bool:
    """Whether a branch, path or label fits: `*` stops at `/`, `**` does not, `!` excludes."""
    return _compile(patterns, ignore_case).match(name)


@lru_cache(1024)
def _compile(patterns: tuple[str, ...], ignore_case: bool) -> glob.WcMatcher[str]:
    return glob.compile(patterns, flags=_GLOB_FLAGS | (glob.IGNORECASE if ignore_case else 0))
