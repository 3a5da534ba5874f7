"""Release lines: what the names of branches, trackers and milestones say.

A line is a product and a series, such as `cli` and 2.3 for `release/cli/2.3`. Most repositories
have one product, whose name is empty.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import inf

from packaging.version import Version

from bot.spelling import nearest

Series = tuple[int, ...]

# One separator throughout, so that `1.0-2` is a second try at 1.0.
_IN_NAME = re.compile(
    r"(?<![0-9])(?<![0-9]\.)[0-9]{1,9}(?:([._-])[0-9]{1,9}(?:\1[0-9]{1,9}){0,6})?(?!\.?[0-9])"
)
_GLUED_TO_A_WORD = re.compile(r"(?:[a-uw-z]|[a-z]v)$", re.I)
_LEADS_A_VERSION = re.compile(r"(?:(?<![a-z])v)?[._-]?$", re.I)
_WILDCARD = re.compile(r"(?:[._-]x)+(?![a-z0-9])", re.I)

_NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,3}"
# In order of trust: `[v1.0.0]`, `v1.0.0` or `v.1.0.0`, a bare `1.0.0`.
_IN_TITLE = [
    re.compile(rf"\[\s*(?:v\.?\s*)?({_NUMBERS})(?:\.x)?\s*\]", re.I),
    re.compile(rf"\bv\.?\s?({_NUMBERS})(?![0-9])", re.I),
    re.compile(rf"(?<![\w.])(?=[0-9]+\.[0-9])({_NUMBERS})(?![0-9])"),
]

# Words that name no product.
TAG_WORDS = {"v", "r", "rel", "release", "releases", "ver", "version"}
_BRANCH_WORDS = TAG_WORDS | {
    *("branch", "stable", "maint", "maintenance", "support", "lts", "series"),
    *("hotfix", "patch", "prod", "production"),
}
_TITLE_WORDS = _BRANCH_WORDS | {"x", "tracker", "tracking", "schedule", "and", "for"}


@dataclass(frozen=True)
class VersionedName:
    """A branch or tag, split around its version: `rel_`, (2, 0, 3) joined by `_`, and `_rc1`."""

    head: str
    numbers: Series = ()
    separator: str = ""
    tail: str = ""


def split_name(name: str) -> VersionedName:
    def doubt(found: re.Match[str]) -> tuple[bool, bool]:
        """Names hold other numbers too: `py3`, `rc1`, an issue's."""
        before = name[max(found.start() - 2, 0) : found.start()]
        return "." not in found[0], bool(_GLUED_TO_A_WORD.search(before))

    found = min(_IN_NAME.finditer(name), key=doubt, default=None)
    if found is None:
        return VersionedName(name)
    numbers = tuple(map(int, re.split(r"[._-]", found[0])))
    return VersionedName(name[: found.start()], numbers, found[1] or "", name[found.end() :])


def words_of(text: str, without: Collection[str] = ()) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", text.casefold()) if word not in without]


def version_of(numbers: Iterable[int], suffix: str = "") -> Version:
    return Version(".".join(map(str, numbers)) + suffix)


# Branches


def branch_series(branch: str) -> Series:
    """(1, 0) for `release/1.0`, `release/1.0.x`, `release-1.0` and `1-0-stable`; else ()."""
    return split_name(branch).numbers


def branch_product(branch: str) -> str:
    """`cli` for `release/cli/2.3` and `cli-2.3.x`. Empty for `release/2.3`."""
    name = split_name(branch)
    return "-".join(words_of(name.head, _BRANCH_WORDS)) if name.numbers else ""


def branch_stem(branch: str) -> str:
    """What the names of its neighbours start with: `release` for `release/v1.0`."""
    return _LEADS_A_VERSION.sub("", split_name(branch).head, count=1).rstrip("/._-")


def belongs(version: Version, series: Series) -> bool:
    """Whether a branch of this series makes this version."""
    padded = version.release + (0,) * len(series)
    return bool(series) and padded[: len(series)] == series


def names_series(text: str, branch: str) -> bool:
    series = re.escape(".".join(map(str, branch_series(branch))))
    return bool(series and re.search(rf"(?<![\d.]){series}(?!\d)", text))


def _age(branch: str) -> tuple[float, ...]:
    """`1.x` goes on after `1.4` is cut from it, so it is the newer."""
    name = split_name(branch)
    return (*name.numbers, inf) if _WILDCARD.match(name.tail) else name.numbers


def _family(branch: str) -> tuple[str, bool, str]:
    """All but the version. It sets apart `release/1.1-test`, `orig/release/1.0` and `1234`."""
    name = split_name(branch)
    tail = re.sub("[0-9]+", "0", _WILDCARD.sub("", name.tail))
    return branch_stem(branch), branch.isdigit(), tail


def newest_first(branches: Iterable[str]) -> list[str]:
    """Of two for one series, `release/1.0` comes before `release/1.0-test`."""
    return sorted(sorted(branches, key=lambda name: (len(name), name)), key=_age, reverse=True)


def neighbours(branch: str, branches: Iterable[str]) -> tuple[list[str], list[str]]:
    """The older and the newer release branches of the same product, nearest first."""
    age, stem, family = _age(branch), branch_stem(branch), _family(branch)
    alike = (name for name in branches if age and name.startswith(stem))
    kin = newest_first(name for name in alike if _age(name) and _family(name) == family)
    older = [name for name in kin if _age(name) < age]
    return older, [name for name in reversed(kin) if _age(name) > age]


def newest_lines(branches: Iterable[str], count: int) -> list[str]:
    """The branches of each product's newest series, and those that have no version."""
    lines: dict[str, dict[Series, str]] = defaultdict(dict)
    unversioned = []
    for name in newest_first(branches):
        if series := branch_series(name):
            lines[branch_product(name)].setdefault(series, name)
        else:
            unversioned.append(name)
    return [name for line in lines.values() for name in [*line.values()][:count]] + unversioned


def branch_named(typed: str, branches: Sequence[str]) -> str | None:
    """The branch of that name, whatever the letter case."""
    folded = {name.casefold(): name for name in branches}
    return typed if typed in branches else folded.get(typed.casefold())


def branch_guess(typed: str, branches: Sequence[str]) -> str:
    """The branch that makes the version typed, else one with a like name, else the newest."""
    numbers = branch_series(re.sub(r"\b[OI]\b", lambda c: "01"[c[0] == "I"], typed))
    products = _products_named(typed, branches)
    names = [name for name in branches if not products or branch_product(name) in products]
    same = [name for name in names if numbers and branch_series(name) == numbers]
    making = branches_making(version_of(numbers), names) if numbers else []
    near = nearest(typed, same, cutoff=0) or making or nearest(typed, names)
    return next(iter(near or newest_first(names)), "")


# The titles of trackers, milestones and releases


def title_version(title: str) -> Version | None:
    found = next(filter(None, (pattern.search(title) for pattern in _IN_TITLE)), None)
    return Version(found[1]) if found else None


def may_name_a_product(title: str) -> bool:
    """If not, `branches_making` keeps a branch without a product whatever other branches exist."""
    return any(not re.fullmatch("v?[0-9]+", word) for word in words_of(title, _TITLE_WORDS))


def names_product(text: str, product: str) -> bool:
    return f"-{product}-" in f"-{'-'.join(words_of(text, _BRANCH_WORDS))}-"


def _products_named(text: str, branches: Iterable[str]) -> set[str]:
    """`cli-tools` does not name `cli` too."""
    named = {each for each in map(branch_product, branches) if each and names_product(text, each)}
    return {a for a in named if not any(a != b and names_product(b, a) for b in named)}


def branches_making(
    version: Version, branches: Iterable[str], title: str = "", opened_for: str = ""
) -> list[str]:
    """The branches that a tracker or a milestone is for, the likeliest first.

    Its product is that of the branch that it was `opened_for`, else one that its `title` names,
    else the one without a name. Where there is none of these, all products share it.
    """
    names = list(branches)
    if opened_for:
        wanted = [{branch_product(opened_for)}]
    elif named := _products_named(title, names):
        wanted = [named, {""}]
    else:
        wanted = [{""}, set(map(branch_product, names))]
    making = sorted(
        (name for name in names if belongs(version, branch_series(name))),
        key=lambda name: (name != opened_for, -len(branch_series(name)), len(name), name),
    )
    choices = ([name for name in making if branch_product(name) in each] for each in wanted)
    return next(filter(None, choices), [])


def is_title_of(title: str, version: Version, branch: str, branches: Iterable[str]) -> bool:
    """Whether a milestone with this title is for this release of the branch."""
    return title_version(title) == version and branch in branches_making(version, branches, title)


# Versions


def previous_release(version: Version, versions: Iterable[Version]) -> Version | None:
    """Of any series."""
    return max((other for other in versions if other < version), default=None)


def last_release(series: Series, versions: Iterable[Version]) -> Version | None:
    return max((version for version in versions if belongs(version, series)), default=None)


def next_release(series: Series, versions: Iterable[Version]) -> Version:
    """The first of the series, or the patch after its last release: 16.2 after 16.1 on `16`."""
    if last := last_release(series, versions):
        width = max(len(last.release), min(len(series) + 1, 3))
        *stem, patch = (*last.release, 0, 0)[:width]
        return version_of((*stem, patch + 1))
    return version_of((*series, 0, 0)[: max(3, len(series))])
