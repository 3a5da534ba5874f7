"""The title and body of a pick PR."""

import re
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from bot.domain.picks import Pick, marker_line
from bot.git.commit import Commit, Person
from bot.github.models import User
from bot.history.results import ConflictPath
from bot.markdown import one_line
from bot.picks.planning import git_identity
from bot.runtime.context import Context

MAX_TITLE_CHARACTERS = 256
MAX_CO_AUTHORS = 100

_CO_AUTHOR = re.compile(r"^co-authored-by:[ \t]*([^<\n]*)<([^>\n]*)>", re.IGNORECASE | re.MULTILINE)
_EMAIL = re.compile(r"[\w.+'-]{0,100}(?:\w|\[bot\])@[\w.-]{1,100}")


def title(target: str, source_title: str, source_base: str) -> str:
    whole = f"[{target}] {one_line(source_title).removeprefix(f'[{source_base}] ').strip()}"
    fits = len(whole) <= MAX_TITLE_CHARACTERS
    return whole if fits else whole[: MAX_TITLE_CHARACTERS - 1] + "…"


def body(
    ctx: Context,
    pick: Pick,
    proposer: User,
    commits: Sequence[Commit],
    conflicts: Sequence[ConflictPath],
) -> str:
    """A squash merge takes this as its message, so it has all that the commits' own would lose."""
    text = ctx.render(
        "picks/description:body",
        pick=pick,
        conflicts=conflicts,
        credits=co_author_lines(commits, git_identity(proposer)),
    )
    return f"{marker_line(pick)}\n{text}"


def co_author_lines(commits: Iterable[Commit], proposer: Person | None = None) -> list[Markup]:
    """Git must parse these, so names are cleaned rather than escaped."""
    people: dict[str, Markup] = {}
    for commit in commits:
        # A merge commit's author is whoever pressed the button.
        author = proposer if proposer and len(commit.parents) > 1 else commit.author
        for name, email in [(author.name, author.email), *_CO_AUTHOR.findall(commit.message)]:
            if _EMAIL.fullmatch(email):
                plain = re.sub(r"[@`<>&*\\#]|(?<=\])[(\[]|://", "", one_line(name)).strip()[:100]
                line = Markup(f"Co-authored-by: {plain or email.partition('@')[0]} <{email}>")
                people.setdefault(email.lower(), line)
    return list(people.values())[:MAX_CO_AUTHORS]
