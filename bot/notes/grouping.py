"""Under which heading a pull request goes: by its label, or by `.github/release.yml`.

https://docs.github.com/repositories/releasing-projects-on-github/automatically-generated-release-notes
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from msgspec import Struct

from bot.config.labels import Labels
from bot.config.parse import ConfigError, parse_yaml
from bot.github.client import GitHub
from bot.jobs.model import Permanent
from bot.runtime.configs import read_file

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
    # The one heading, where labels are not known.
    only: str = ""

    def place(self, labels: list[str], author: str) -> str | Aside:
        topics = sorted(map(self.rules.topic, self.rules.topics(labels)), key=str.casefold)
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


ONE_LIST = Grouping(Labels(), Changelog(), only="Changes")


async def load_grouping(github: GitHub, repository: str, rules: Labels) -> Grouping:
    for path in (".github/release.yml", ".github/release.yaml"):
        if (content := await read_file(github, repository, path)) is not None:
            try:
                return Grouping(rules, parse_yaml(content, _ReleaseFile).changelog)
            except ConfigError as error:
                raise Permanent(f"{path} in {repository} is invalid: {error}") from None
    return Grouping(rules, Changelog())


def _share(some: Iterable[str], others: Iterable[str]) -> bool:
    return not set(map(str.casefold, some)).isdisjoint(map(str.casefold, others))
