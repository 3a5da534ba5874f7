"""Under which heading a pull request goes: by its label, or by `.github/release.yml`.

https://docs.github.com/repositories/releasing-projects-on-github/automatically-generated-release-notes
"""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

from msgspec import Struct

from bot.config.labels import Labels
from bot.config.parse import MAX_BYTES, ConfigError, parse_yaml
from bot.github.client import GitHub
from bot.jobs.model import Permanent

T = TypeVar("T")

OTHER = "Other changes"


class Exclude(Struct, frozen=True):
    labels: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()

    def covers(self, labels: list[str], author: str) -> bool:
        # People write `dependabot` and `dependabot[bot]` alike.
        author, *authors = (a.casefold().removesuffix("[bot]") for a in (author, *self.authors))
        return _share(self.labels, labels) or author in authors


class Category(Struct, frozen=True):
    title: str
    labels: tuple[str, ...] = ()
    exclude: Exclude = Exclude()

    def takes(self, labels: list[str], author: str) -> bool:
        return _share(self.labels, [*labels, "*"]) and not self.exclude.covers(labels, author)


class Changelog(Struct, frozen=True):
    exclude: Exclude = Exclude()
    categories: tuple[Category, ...] = ()


class _ReleaseFile(Struct):
    changelog: Changelog = Changelog()


class Aside(Enum):
    NONE = "none"
    EXCLUDED = "excluded"
    UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Grouping:
    rules: Labels
    changelog: Changelog

    def place(self, labels: list[str], author: str) -> str | Aside:
        topics = sorted(
            (topic for label in labels if (topic := self.rules.topic(label))), key=str.casefold
        )
        # A note that is lost does more harm than one too many, so a topic outweighs `none`.
        topics = [topic for topic in topics if topic.casefold() != "none"]
        if not topics and self.rules.passing(labels):
            return Aside.NONE
        if self.changelog.exclude.covers(labels, author):
            return Aside.EXCLUDED
        for category in self.changelog.categories:
            if category.takes(labels, author):
                return category.title
        if not topics:
            return Aside.UNLABELLED
        return OTHER if self.changelog.categories else topics[0]

    def in_order(self, headings: Iterable[str]) -> list[str]:
        given = [category.title for category in self.changelog.categories]
        return sorted(
            headings, key=lambda h: (given.index(h) if h in given else len(given), h.casefold())
        )


class _Contents(Struct):
    size: int = 0
    content: str = ""


async def read_yaml(github: GitHub, repository: str, path: str, shape: type[T]) -> T | None:
    """A file of the default branch, if it is there."""
    reply: Any = _Contents | list[Any]
    found = await github.find(f"/repos/{repository}/contents/{path}", reply)
    if not isinstance(found, _Contents):
        return None
    try:
        # GitHub sends no content past 1 MB, which must not pass for an empty file.
        content = base64.b64decode(found.content).ljust(min(found.size, MAX_BYTES + 1))
        return parse_yaml(content, shape)
    except ConfigError as error:
        raise Permanent(f"{path} in {repository} is invalid: {error}") from None


async def load_grouping(github: GitHub, repository: str, rules: Labels) -> Grouping:
    for path in (".github/release.yml", ".github/release.yaml"):
        if found := await read_yaml(github, repository, path, _ReleaseFile):
            return Grouping(rules, found.changelog)
    return Grouping(rules, Changelog())


def _share(some: Iterable[str], others: Iterable[str]) -> bool:
    return not set(map(str.casefold, some)).isdisjoint(map(str.casefold, others))
