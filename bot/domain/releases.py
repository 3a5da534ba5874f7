"""Release lines: what the names of branches, tags, trackers and milestones say.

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
_TAG_WORDS = {"v", "r", "rel", "release", "releases", "ver", "version"}
_BRANCH_WORDS = _TAG_WORDS | {
    *("branch", "stable", "maint", "maintenance", "support", "lts", "series"),
    *("hotfix", "patch", "prod", "production"),
}
_TITLE_WORDS = _BRANCH_WORDS | {"x", "tracker", "tracking", "schedule", "and", "for"}

# What follows a tag's numbers, once its build metadata is taken off.
_FINAL = re.compile(r"(?:[._-]?(?:release|final|ga|stable|lts))?", re.I)
_SERVICE_RELEASE = re.compile(r"(?:-|[._-]?(?:post|sp|sr|p|r)[._-]?)([0-9]{1,9})", re.I)
_PRE_RELEASES = {
    "a": "a|alpha|m|milestone",
    "b": "b|beta",
    "rc": "c|rc|cr|pre|preview",
    "dev": "dev|snapshot|build-snapshot|nightly|canary|next|ea|init",
}
_PRE_RELEASE = re.compile(
    "[._-]?(?:{})(?:[._-]?(?P<count>[0-9]{{1,9}}))?(?![a-z0-9])".format(
        "|".join(f"(?P<{stage}>{words})" for stage, words in _PRE_RELEASES.items())
    ),
    re.I,
)


@dataclass(frozen=True)
class _Name:
    """A branch or tag, split around its version: `rel_`, (2, 0, 3) joined by `_`, and `_rc1`."""

    head: str
    numbers: Series = ()
    separator: str = ""
    tail: str = ""


def _split(name: str) -> _Name:
    def doubt(found: re.Match[str]) -> tuple[bool, bool]:
        """Names hold other numbers too: `py3`, `rc1`, an issue's."""
        before = name[max(found.start() - 2, 0) : found.start()]
        return "." not in found[0], bool(_GLUED_TO_A_WORD.search(before))

    found = min(_IN_NAME.finditer(name), key=doubt, default=None)
    if found is None:
        return _Name(name)
    numbers = tuple(map(int, re.split(r"[._-]", found[0])))
    return _Name(name[: found.start()], numbers, found[1] or "", name[found.end() :])


def _words(text: str, without: Collection[str] = ()) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", text.casefold()) if word not in without]


def _version(numbers: Iterable[int], suffix: str = "") -> Version:
    return Version(".".join(map(str, numbers)) + suffix)


# Branches


def branch_series(branch: str) -> Series:
    """(1, 0) for `release/1.0`, `release/1.0.x`, `release-1.0` and `1-0-stable`; else ()."""
    return _split(branch).numbers


def branch_product(branch: str) -> str:
    """`cli` for `release/cli/2.3` and `cli-2.3.x`. Empty for `release/2.3`."""
    name = _split(branch)
    return "-".join(_words(name.head, _BRANCH_WORDS)) if name.numbers else ""


def branch_stem(branch: str) -> str:
    """What the names of its neighbours start with: `release` for `release/v1.0`."""
    return _LEADS_A_VERSION.sub("", _split(branch).head, count=1).rstrip("/._-")


def belongs(version: Version, series: Series) -> bool:
    """Whether a branch of this series makes this version."""
    padded = version.release + (0,) * len(series)
    return bool(series) and padded[: len(series)] == series


def _age(branch: str) -> tuple[float, ...]:
    """`1.x` goes on after `1.4` is cut from it, so it is the newer."""
    name = _split(branch)
    return (*name.numbers, inf) if _WILDCARD.match(name.tail) else name.numbers


def _family(branch: str) -> tuple[str, bool, str]:
    """All but the version. It sets apart `release/1.1-test`, `orig/release/1.0` and `1234`."""
    name = _split(branch)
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
    making = branches_making(_version(numbers), names) if numbers else []
    near = nearest(typed, same, cutoff=0) or making or nearest(typed, names)
    return next(iter(near or newest_first(names)), "")


# The titles of trackers, milestones and releases


def title_version(title: str) -> Version | None:
    found = next(filter(None, (pattern.search(title) for pattern in _IN_TITLE)), None)
    return Version(found[1]) if found else None


def may_name_a_product(title: str) -> bool:
    """If not, `branches_making` keeps a branch without a product whatever other branches exist."""
    return any(not re.fullmatch("v?[0-9]+", word) for word in _words(title, _TITLE_WORDS))


def _names_product(text: str, product: str) -> bool:
    return f"-{product}-" in f"-{'-'.join(_words(text, _BRANCH_WORDS))}-"


def _products_named(text: str, branches: Iterable[str]) -> set[str]:
    """`cli-tools` does not name `cli` too."""
    named = {each for each in map(branch_product, branches) if each and _names_product(text, each)}
    return {a for a in named if not any(a != b and _names_product(b, a) for b in named)}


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


# Tags


@dataclass(frozen=True)
class _Tag:
    name: str
    parts: _Name
    product: str
    # None where it has a version's numbers, and then something unknown.
    version: Version | None

    @property
    def numbers(self) -> Version:
        return _version(self.parts.numbers)


def _read_tag(tag: str) -> _Tag | None:
    name = _split(tag)
    product = "-".join(_words(name.head, _TAG_WORDS))
    suffix = _suffix(name.tail.partition("+")[0])
    # Such as `ci/1574`, `1a2b3c` and `stable-2023-08-01`.
    is_count = len(name.numbers) == 1 and (bool(product) or (suffix is None and not name.head))
    if not name.numbers or is_count:
        return None
    is_date = name.separator == "-" and name.numbers[0] >= 1000
    version = None if suffix is None or is_date else _version(name.numbers, suffix)
    return _Tag(tag, name, product, version)


def _suffix(tail: str) -> str | None:
    """As PEP 440 spells it."""
    if _FINAL.fullmatch(tail):
        return ""
    if found := _SERVICE_RELEASE.fullmatch(tail):
        return f".post{found[1]}"
    if found := _PRE_RELEASE.match(tail):
        return next(stage for stage in _PRE_RELEASES if found[stage]) + (found["count"] or "")
    return None


def tag_version(tag: str) -> Version | None:
    """Of any product, and of a pre-release too."""
    read = _read_tag(tag)
    return read.version if read else None


def is_same_release(tag: str, other: str) -> bool:
    a, b = _read_tag(tag), _read_tag(other)
    if a and b and a.version:
        return (a.product, a.version) == (b.product, b.version)
    return tag == other


def is_title_of_tag(title: str, tag: str) -> bool:
    """Whether a release with this title, and no tag yet, is meant to get this one."""
    read = _read_tag(tag)
    if read is None or read.version is None or title_version(title) != read.version:
        return False
    return not read.product or _names_product(title, read.product)


def _read_tags(branch: str, tags: Iterable[str]) -> tuple[list[_Tag], list[_Tag]]:
    """Those of the branch's product, and the others."""
    read = list(filter(None, map(_read_tag, tags)))
    product = _tag_product(branch_product(branch), {tag.product for tag in read if tag.version})
    own = [tag for tag in read if tag.product == product]
    return own, [tag for tag in read if tag.product != product]


def _tag_product(product: str, in_tags: set[str]) -> str:
    """What the tags call a branch's product."""
    if product in in_tags:
        return product
    # `@acme/cli@2.3.0` for `release/cli/2.3`; `widgets-1.2.0` for `release/1.2`.
    longer = [name for name in in_tags if not product or name.endswith(f"-{product}")]
    if len(longer) == 1:
        return longer[0]
    return "" if "" in in_tags else product


def release_tags(branch: str, tags: Iterable[str]) -> dict[Version, str]:
    """The final releases of that branch's product, of every series."""
    own, _ = _read_tags(branch, tags)
    # `v1.0.0` must win over `v1`, which is often moved to each new release.
    own.sort(key=lambda tag: (len(tag.parts.numbers), tag.name), reverse=True)
    releases: dict[Version, str] = {}
    for tag in own:
        if tag.version and not tag.version.is_prerelease:
            releases.setdefault(tag.version, tag.name)
    return releases


def unread_tags(
    branch: str, version: Version, tags: Collection[str], branches: Iterable[str]
) -> dict[str, Version]:
    """Tags that may be the release before `version` or one of its series, and were not counted.

    Each has an unknown ending, or a name that no branch has. The newest comes first.
    """
    own, others = _read_tags(branch, tags)
    series, releases = branch_series(branch), release_tags(branch, tags)
    products = set(map(branch_product, branches)) - {branch_product(branch)}
    taken = {_tag_product(each, {tag.product for tag in others}) for each in products}
    doubtful = [tag for tag in own if tag.version is None] + [
        tag
        for tag in others
        if tag.product not in taken
        and not (tag.version and tag.version.is_prerelease)
        and tag.numbers not in releases
        and (not releases or belongs(tag.numbers, series))
    ]
    previous = previous_release(version, releases) or Version("0")
    return {
        tag.name: tag.numbers
        for tag in sorted(doubtful, key=lambda tag: (tag.numbers, tag.name), reverse=True)
        if previous <= tag.numbers and (tag.numbers < version or belongs(tag.numbers, series))
    }


def tag_named(typed: str, branch: str, tags: Collection[str]) -> list[str]:
    """The tag of that name, or else the product's other spellings of that version."""
    if typed in tags:
        return [typed]
    own, _ = _read_tags(branch, tags)
    read = _read_tag(typed)
    if read is None or read.version is None:
        return []
    return [t.name for t in own if t.version == read.version and read.product in ("", t.product)]


def new_tag(branch: str, version: Version, tags: Iterable[str]) -> str:
    """Spelt as the product's last release is: `rel_2_1_0` after `rel_2_0_3`."""
    own, others = _read_tags(branch, tags)
    finals = [tag for tag in own if tag.version == tag.numbers]
    earlier = [tag for tag in finals if tag.numbers < version]
    models = earlier or finals or [tag for tag in own if tag.version]
    if not models:
        product = branch_product(branch)
        # The first release of a product follows the other products' way: `@`, `/v` or `-v`.
        joints = [re.search(r"[\W_]v?$", tag.parts.head) for tag in others if tag.version]
        joint = next((found[0] for found in joints if found), "-v")
        return f"{product}{joint}{version}" if product else f"v{version}"
    model = max(models, key=lambda tag: (tag.numbers, len(tag.parts.numbers))).parts
    numbers = [*version.release, *[0] * len(model.numbers)]
    while len(numbers) > max(2, len(model.numbers)) and not numbers[-1]:
        numbers.pop()
    tail = model.tail if _FINAL.fullmatch(model.tail) else ""
    return model.head + (model.separator or ".").join(map(str, numbers)) + tail


# Versions


def previous_release(version: Version, versions: Iterable[Version]) -> Version | None:
    """Of any series."""
    return max((other for other in versions if other < version), default=None)


def last_release(series: Series, versions: Iterable[Version]) -> Version | None:
    return max((version for version in versions if belongs(version, series)), default=None)


def last_release_tags(branch: str, tags: Iterable[str], before: Version | None = None) -> list[str]:
    """The tags that hold what has shipped: the newest of an older series, then the branch's."""
    series, released = branch_series(branch), release_tags(branch, tags)
    earlier = [version for version in released if before is None or version < before]
    older = max((each for each in earlier if each.release[: len(series)] < series), default=None)
    return [released[version] for version in (older, last_release(series, earlier)) if version]


def is_tag_of(branch: str, tag: str) -> bool:
    version = tag_version(tag)
    return version is not None and belongs(version, branch_series(branch))


def next_release(series: Series, versions: Iterable[Version]) -> Version:
    """The first of the series, or the patch after its last release: 16.2 after 16.1 on `16`."""
    if last := last_release(series, versions):
        width = max(len(last.release), min(len(series) + 1, 3))
        *stem, patch = (*last.release, 0, 0)[:width]
        return _version((*stem, patch + 1))
    return _version((*series, 0, 0)[: max(3, len(series))])
