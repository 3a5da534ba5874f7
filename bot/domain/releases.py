"""The versions in the names of branches, tags and trackers."""

import re
from collections.abc import Iterable, Sequence

from packaging.version import Version

from bot.spelling import nearest

_NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,3}"
# One separator throughout, so that `1.0-2` is a second try at 1.0.
_IN_BRANCH = re.compile(
    r"(?<![0-9])(?<![0-9]\.)[0-9]{1,9}(?:([._-])[0-9]{1,9}(?:\1[0-9]{1,9}){0,2})?(?!\.?[0-9])"
)
_GLUED_TO_A_WORD = re.compile(r"(?:[a-uw-z]|[a-z]v)$", re.I)
# In order of trust: `[v1.0.0]`, `v1.0.0` or `v.1.0.0`, a bare `1.0.0`.
_IN_TITLE = [
    re.compile(rf"\[\s*(?:v\.?\s*)?({_NUMBERS})(?:\.x)?\s*\]", re.I),
    re.compile(rf"\bv\.?\s?({_NUMBERS})(?![0-9])", re.I),
    re.compile(rf"(?<![\w.])(?=[0-9]+\.[0-9])({_NUMBERS})(?![0-9])"),
]

_NAMED_TAG = re.compile(r"([a-z][\w-]{0,60}?[-_/@])v?([0-9]+\.[0-9].*)", re.I)

Series = tuple[int, ...]


def branch_series(branch: str) -> Series:
    """(1, 0) for `release/1.0`, `release/1.0.x`, `release-1.0` and `1-0-stable`; else ()."""

    def doubt(found: re.Match[str]) -> tuple[bool, bool]:
        """Names hold other numbers too: `py3`, `rc1`, an issue's."""
        before = branch[max(found.start() - 2, 0) : found.start()]
        return "." not in found[0], bool(_GLUED_TO_A_WORD.search(before))

    found = min(_IN_BRANCH.finditer(branch), key=doubt, default=None)
    return tuple(map(int, re.split(r"[._-]", found[0]))) if found else ()


def newest_first(branches: Iterable[str]) -> list[str]:
    return sorted(branches, key=lambda name: (branch_series(name), name), reverse=True)


def neighbours(branch: str, branches: Iterable[str]) -> tuple[list[str], list[str]]:
    """The older and the newer release branches of the same product, nearest first."""
    series = branch_series(branch)
    kin = newest_first(name for name in branches if series and _form(name) == _form(branch))
    older = [name for name in kin if branch_series(name) < series]
    return older, [name for name in reversed(kin) if branch_series(name) > series]


def _form(branch: str) -> str:
    return re.sub(r"[0-9]+(?:[._-][0-9]+)*(?:\.x)?", "*", branch)


def branch_named(typed: str, branches: Sequence[str]) -> str | None:
    """The branch of that name, whatever the letter case."""
    folded = {name.casefold(): name for name in branches}
    return typed if typed in branches else folded.get(typed.casefold())


def branch_guess(typed: str, branches: Sequence[str]) -> str:
    """The likeliest of some release branches, or else the newest."""
    series = branch_series(typed.translate(str.maketrans("OI", "01"))) or branch_series(typed)
    same_version = [name for name in branches if series and branch_series(name) == series]
    near = nearest(typed, same_version, cutoff=0) or nearest(typed, branches)
    return next(iter(near or newest_first(branches)), "")


def title_version(title: str) -> Version | None:
    found = next(filter(None, (pattern.search(title) for pattern in _IN_TITLE)), None)
    return Version(found[1]) if found else None


def tag_version(tag: str) -> Version | None:
    try:
        return Version(re.sub(r"^(?:rel(?:eases?)?[-/_]?)?(?:v\.?)?", "", tag, flags=re.I))
    except ValueError:
        return None


def released(tags: Iterable[str]) -> dict[Version, str]:
    """The tags of final releases. A release candidate ends nothing."""
    names = list(tags)
    versions = [(version, tag) for tag in names if (version := tag_version(tag))]
    named = [found for tag in names if (found := _NAMED_TAG.fullmatch(tag))]
    # As in `widgets-1.2.0`. Several names, or one beside plain tags, are other packages'.
    if not versions and len({found[1] for found in named}) == 1:
        versions = [(version, found[0]) for found in named if (version := tag_version(found[2]))]
    return {version: tag for version, tag in versions if not version.is_prerelease}


def release_tags(branch: str, tags: Iterable[str]) -> dict[Version, str]:
    """The final releases of that branch's product, of every series."""
    return released(tags)


def belongs(version: Version, series: Series) -> bool:
    """Whether a branch of this series makes this version."""
    padded = version.release + (0,) * len(series)
    return bool(series) and padded[: len(series)] == series


def branches_making(version: Version, branches: Iterable[str]) -> list[str]:
    """The likeliest first: `release/1.0` before `release/1.0-test`, and both before `release/1`."""
    making = [name for name in branches if belongs(version, branch_series(name))]
    return sorted(making, key=lambda name: (-len(branch_series(name)), len(name), name))


def last_release(series: Series, versions: Iterable[Version]) -> Version | None:
    return max((version for version in versions if belongs(version, series)), default=None)


def next_release(series: Series, versions: Iterable[Version]) -> Version:
    """The first of the series, or the patch after its last release."""
    if last := last_release(series, versions):
        *stem, patch = (*last.release, 0, 0)[: max(3, len(last.release))]
        return Version(".".join(map(str, (*stem, patch + 1))))
    return Version(".".join(map(str, (*series, 0, 0)[: max(3, len(series))])))
