"""Names for two new release branches that fit a repository's own patterns."""

import random
import re
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

from bot.config.picks import Picks
from bot.domain.releases import Series, branch_series

# `@(a|b)` and `+(a|b)` need one of their parts. `?(a)` and `*(a)` need none.
_NEEDED_GROUP = re.compile(r"[@+]\(([^|()]*)[^()]*\)")
_OPTIONAL_GROUP = re.compile(r"[?*]\([^()]*\)")
_WILD = re.compile(r"(?:[*?]|\[[^]]*\]).*(?:[*?]|\[[^]]*\])|[*?]|\[[^]]*\]")
_NUMBERS = re.compile(r"[0-9]+(?:[._-][0-9]+)*")


class Branches(NamedTuple):
    # Where the fixes land, so that the trunk stays as it is.
    source: str
    target: str


def new_branches(
    rules: Picks, existing: Collection[str], in_use: Collection[Series]
) -> Branches | None:
    """Their versions are far from real ones, and no branch or tracker that is `in_use` has them."""
    forms = list(dict.fromkeys(_forms(rules, existing)))
    for pair, (before, after), separator in product(_series(), forms, "._-"):
        names = [f"{before}{separator.join(map(str, series))}{after}" for series in pair]
        if all(
            rules.is_release_branch(name)
            and branch_series(name) == series
            and not any(all(map(int.__eq__, series, other)) for other in in_use if other)
            for name, series in zip(names, pair, strict=True)
        ):
            return Branches(*names)
    return None


def _forms(rules: Picks, existing: Collection[str]) -> Iterator[tuple[str, str]]:
    """Guesses at the text before and after a branch's version."""
    for pattern in rules.branches:
        plain = _NEEDED_GROUP.sub(r"\1", _OPTIONAL_GROUP.sub("", pattern))
        if not pattern.startswith("!") and (found := _WILD.search(plain)):
            yield plain[: found.start()], plain[found.end() :]
    for name in filter(rules.is_release_branch, existing):
        for found in _NUMBERS.finditer(name):
            yield name[: found.start()], name[found.end() :]


def _series() -> Iterator[tuple[Series, Series]]:
    """Long numbers first. Some patterns take only one digit, or one number, or three."""
    for digits in (4, 2, 1):
        most = 10**digits - 1
        # Several, as a pattern may leave some out. With one digit, these are all of them.
        for last in random.sample(range(most - most // 2, most + 1), 5):
            yield (most, last - 1), (most, last)
            yield (most, last - 1, 0), (most, last, 0)
            yield (last - 1,), (last,)
