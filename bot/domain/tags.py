"""Which tags are releases, of which product, and how the next one is spelt."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import median_high

from packaging.version import Version

from bot.domain.releases import (
    TAG_WORDS,
    Series,
    VersionedName,
    belongs,
    branch_product,
    branch_series,
    last_release,
    names_product,
    previous_release,
    split_name,
    title_version,
    version_of,
    words_of,
)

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
class _Tag:
    name: str
    parts: VersionedName
    product: str
    # None where it has a version's numbers, and then something unknown.
    version: Version | None

    @property
    def numbers(self) -> Version:
        return version_of(self.parts.numbers)


def _read_tag(tag: str) -> _Tag | None:
    name = split_name(tag)
    product = "-".join(words_of(name.head, TAG_WORDS))
    suffix = _suffix(name.tail.partition("+")[0])
    # Such as `ci/1574`, `1a2b3c` and `stable-2023-08-01`.
    is_count = len(name.numbers) == 1 and (bool(product) or (suffix is None and not name.head))
    if not name.numbers or is_count:
        return None
    is_date = name.separator == "-" and name.numbers[0] >= 1000
    version = None if suffix is None or is_date else version_of(name.numbers, suffix)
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


def may_be_release(tag: str) -> bool:
    """It has a version's numbers, whatever its product or its ending."""
    return _read_tag(tag) is not None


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
    return not read.product or names_product(title, read.product)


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
    own = _by_version(branch, tags)
    return {version: name for version, name in own.items() if not version.is_prerelease}


def is_final(tag: str) -> bool:
    return (version := tag_version(tag)) is not None and not version.is_prerelease


def series_tags(branch: str, tags: Iterable[str]) -> dict[Version, str]:
    """The branch's releases and their candidates, oldest first. A nightly build is neither."""
    series, own = branch_series(branch), sorted(_by_version(branch, tags).items())
    return {each: name for each, name in own if belongs(each, series) and not each.is_devrelease}


def _by_version(branch: str, tags: Iterable[str]) -> dict[Version, str]:
    own, _ = _read_tags(branch, tags)
    # `v1.0.0` must win over `v1`, which is often moved to each new release.
    own.sort(key=lambda tag: (len(tag.parts.numbers), tag.name), reverse=True)
    names: dict[Version, str] = {}
    for tag in own:
        if tag.version:
            names.setdefault(tag.version, tag.name)
    return names


def without_branch(branches: Iterable[str], tags: Collection[str]) -> dict[str, str]:
    """The last tag of each series that has no branch, under a name such as `cli/1.2.x`."""
    products = {tag.product for tag in filter(None, map(_read_tag, tags)) if tag.version}
    series: dict[str, list[Series]] = defaultdict(list)
    for name in filter(branch_series, branches):
        product = _tag_product(branch_product(name), products)
        # No tag has the word in `release/prepare-1.1` or `release/fix-123`: they may be no release.
        is_sure = bool(product) or not branch_product(name)
        series[product] += [branch_series(name)] if is_sure else []
    # Beside plain tags, those with a name that no branch has are most likely not releases.
    wanted = series.keys() | {""} if "" in products else series.keys() & products or products
    found: dict[str, str] = {}
    for product in sorted(wanted):
        start, own = f"{product}/" if product else "", series[product]
        length = median_high(map(len, own)) if own else 2
        for version, tag in sorted(_by_version(f"{start}0.x", tags).items()):
            # `v1` is often moved to each new release.
            is_whole = len(version.release) >= min(length, 2) and not version.is_devrelease
            if is_whole and not any(belongs(version, each) for each in own):
                found[start + ".".join(map(str, version.release[:length])) + ".x"] = tag
    return found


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


def last_release_tags(branch: str, tags: Iterable[str], before: Version | None = None) -> list[str]:
    """The tags that hold what has shipped: the newest of an older series, then the branch's."""
    series, released = branch_series(branch), release_tags(branch, tags)
    earlier = [version for version in released if before is None or version < before]
    older = max((each for each in earlier if each.release[: len(series)] < series), default=None)
    return [released[version] for version in (older, last_release(series, earlier)) if version]


def ending_tag(branch: str, version: Version, tags: Iterable[str]) -> str:
    """The release's final tag or, if the branch skipped it, the next. Empty while it is to come."""
    series, released = branch_series(branch), release_tags(branch, tags)
    later = [each for each in released if each >= version and belongs(each, series)]
    return released[min(later)] if later else ""


def tags_toward(branch: str, version: Version, tags: Iterable[str]) -> list[str]:
    """A release's candidates, oldest first, and then its `ending_tag` if it has one."""
    found: list[str] = []
    for each, name in series_tags(branch, tags).items():
        if each.is_prerelease:
            found.append(name)
        elif each < version:
            found = []
        else:
            return [*found, name]
    return found


def is_tag_of(branch: str, tag: str) -> bool:
    version = tag_version(tag)
    return version is not None and belongs(version, branch_series(branch))
