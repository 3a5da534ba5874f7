"""The options of `cherry-pick`, and their values as people type them."""

import re
from collections.abc import Sequence

from bot.commands.grammar import Option
from bot.history.references import number_typed

ONTO = Option(
    ("--onto", "--into", "--to"),
    "The release branches. Each gets its own PR. `all` means every branch with an open tracker."
    " The default is the branch of this tracker, or of the only open tracker.",
    "BRANCH",
    "many",
)
CATEGORY = Option(
    ("-c", "--classification", "--category"),
    "Why the release needs the change.",
    "CATEGORY",
    required=lambda config: config.picks.require_category,
    choices=lambda config: config.picks.categories,
)
FIXES = Option(
    ("--fixes",),
    "The issue that the change fixes, or a short description of the problem.",
    "ISSUE",
    "text",
)
WITH = Option(("--with",), "PRs or commits to pick first, in the same PR.", "PR", "many")
COMMIT = Option(("--commit",), "The commit that came from this PR, if the bot cannot tell.", "SHA")
REUSE = Option(
    ("--reuse",),
    "On a conflict, use the pick that someone resolved on this other release branch.",
    "BRANCH",
)
ADAPT = Option(
    ("--adapt",), "On a conflict, apply the changed lines where only the lines around them differ."
)
WITHOUT = Option(("--without",), "Leave out the edits in these files or folders.", "PATH", "paths")
DRAFT = Option(("--draft",), "On a conflict, push the conflict markers to a draft PR.")
DRY_RUN = Option(("--dry-run",), "Only say what would happen. It works before the merge too.")
EXCEPTION = Option(
    ("--exception",), "Pick even if the release's phase refuses it. This needs write access."
)
ALLOW_REVERTED = Option(
    ("--allow-reverted",),
    "Pick even if the trunk has reverted the change. This needs write access.",
)

# An author without the role gets only a plain pick.
BEYOND_PLAIN = (WITH, COMMIT, REUSE, ADAPT, WITHOUT, DRAFT)
OPTIONS = (ONTO, CATEGORY, FIXES, *BEYOND_PLAIN, DRY_RUN, EXCEPTION, ALLOW_REVERTED)

_CATEGORY_SYNONYMS = {
    "doc": "docs",
    "documentation": "docs",
    "example": "examples",
    "test": "testci",
    "tests": "testci",
    "ci": "testci",
}


def category_meant(typed: str, categories: Sequence[str]) -> str | None:
    known = {_letters(name): name for name in categories}
    word = _letters(typed)
    return known.get(word) or known.get(_CATEGORY_SYNONYMS.get(word, ""))


def commit_typed(typed: str) -> str | None:
    found = re.fullmatch(r"(?:https?://\S+/commits?/)?([0-9a-f]{7,40})/?", typed.lower())
    return found[1] if found else None


def prerequisite_typed(typed: str, repository: str) -> str | None:
    """`#12` for a PR of this repository, or a commit id."""
    number = number_typed(typed, repository)
    return commit_typed(typed) or (f"#{number}" if number else None)


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word).casefold()
