"""The title and body of a pick PR."""

import re
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from bot.core.context import Context
from bot.core.markdown import one_line
from bot.core.pick_pulls import marker_line
from bot.git import Commit, ConflictPath
from bot.store.picks import Pick

MOST_TITLE_CHARACTERS = 256
MOST_CO_AUTHORS = 100

_CO_AUTHOR = re.compile(r"^co-authored-by:[ \t]*([^<\n]*)<([^>\n]*)>", re.IGNORECASE | re.MULTILINE)
_EMAIL = re.compile(r"[\w.+'-]{0,100}(?:\w|\[bot\])@[\w.-]{1,100}")


def title(target: str, source_title: str, source_base: str) -> str:
    whole = f"[{target}] {one_line(source_title).removeprefix(f'[{source_base}] ').strip()}"
    fits = len(whole) <= MOST_TITLE_CHARACTERS
    return whole if fits else whole[: MOST_TITLE_CHARACTERS - 1] + "…"


def body(
    ctx: Context, pick: Pick, commits: Sequence[Commit], conflicts: Sequence[ConflictPath]
) -> str:
    """A squash merge takes this as its message, so it has all that the commits' own would lose."""
    text = ctx.render(
        "picks/description:body", pick=pick, conflicts=conflicts, credits=co_author_lines(commits)
    )
    return f"{marker_line(pick)}\n{text}"


def co_author_lines(commits: Iterable[Commit]) -> list[Markup]:
    """Git must parse these, so names are cleaned rather than escaped."""
    people: dict[str, Markup] = {}
    for commit in commits:
        author = commit.author
        for name, email in [(author.name, author.email), *_CO_AUTHOR.findall(commit.message)]:
            if _EMAIL.fullmatch(email):
                plain = re.sub(r"[@`<>&*\\#]|(?<=\])[(\[]|://", "", one_line(name)).strip()[:100]
                line = Markup(f"Co-authored-by: {plain or email.partition('@')[0]} <{email}>")
                people.setdefault(email.lower(), line)
    return list(people.values())[:MOST_CO_AUTHORS]
