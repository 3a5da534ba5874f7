"""The `candidates` section: which of the trunk's changes count as bug fixes."""

import re
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from bot.config.globs import matches, title_fits
from bot.config.section import Globs, Name, Section


class Candidates(Section, frozen=True):
    labels: Annotated[
        Globs,
        Meta(
            description="A PR with one of these labels is a bug fix. Letter case does not matter."
        ),
    ] = ("**/?(*[-: ])bug", "**/*bug?([- ])fix*", "**/*regression*", "**/*security*")
    titles: Annotated[
        tuple[Name, ...],
        Meta(
            description="A change with one of these words in its title is a bug fix. An entry"
            " with `*` (any text) must match the whole title."
        ),
    ] = (
        *("fix", "fixes", "fixed", "fixing", "bugfix", "hotfix", "bug", "regression"),
        *("crash", "leak", "overflow", "deadlock"),
    )

    def label_among(self, labels: Iterable[str]) -> str:
        return next((name for name in labels if matches(name, self.labels, ignore_case=True)), "")

    def entry_for(self, title: str) -> str:
        """The entry of `titles` that makes it a bug fix, if any."""
        return next((entry for entry in self.titles if _fits(entry, title)), "")


def _fits(entry: str, title: str) -> bool:
    if "*" in entry:
        return title_fits(title, entry)
    before, after = (r"\b" if re.match(r"\w", end) else "" for end in (entry[0], entry[-1]))
    return bool(re.search(before + re.escape(entry) + after, title, re.IGNORECASE))
