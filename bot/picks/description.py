"""What a pick PR holds, and its title and description. `pickwick pick` writes the same ones."""

import re
from collections.abc import Iterable, Sequence
from typing import Self

from markupsafe import Markup
from msgspec import Struct

from bot import markdown
from bot.config.picks import USUAL_TITLE, Picks
from bot.config.templates import fill, read
from bot.domain.picks import Alteration, Contents, Pick, Source
from bot.domain.requests import Request
from bot.engine.results import Altered, Clean, Conflict, ConflictPath, Mismatch
from bot.git.commit import Person
from bot.github.models import Pull
from bot.history import references
from bot.history.sources import SourceCommit
from bot.history.watch import Watch
from bot.markdown import bare_name, one_line
from bot.runtime import messages

MAX_TITLE_CHARACTERS = 256
MAX_CO_AUTHORS = 100
MAX_LISTED_PATHS = 30
# Their blob ids must fit in the PR's marker.
MAX_UNMARKED_CONFLICTS = 100

_EMAIL = re.compile(r"[\w.+'-]{0,100}(?:\w|\[bot\])@[\w.-]{1,100}")


class Publication(Struct, frozen=True):
    """What is to be published: a clean pick, or a draft with its conflicts."""

    head: str
    onto: str
    sources: Sequence[SourceCommit]
    conflicts: Sequence[ConflictPath] = ()
    unmarked: dict[str, str | None] = {}
    mismatch: Mismatch | None = None
    watch: Watch | None = None
    altered: Altered | None = None
    # The solution that the bot chose, where nobody did.
    chosen: Request | None = None

    @classmethod
    def of(cls, plan: object, chosen: Request | None = None) -> Self | None:
        """None for a plan that gives no PR."""
        if isinstance(plan, Clean):
            is_plain = not (plan.mismatch or plan.passed_over or plan.altered)
            return cls(
                plan.head,
                plan.onto,
                plan.sources,
                mismatch=plan.mismatch,
                watch=plan.watch if is_plain else None,
                altered=plan.altered,
                chosen=chosen,
            )
        if not isinstance(plan, Conflict) or len(plan.unmarked) > MAX_UNMARKED_CONFLICTS:
            return None
        head = plan.draft_head
        return cls(head, plan.onto, plan.sources, plan.paths, plan.unmarked) if head else None

    @property
    def contents(self) -> Contents:
        wrong = self.mismatch
        return Contents(
            stored(self.sources),
            self.onto,
            bool(self.conflicts),
            self.unmarked,
            sorted({*wrong.missing, *wrong.extra})[:MAX_LISTED_PATHS] if wrong else [],
            self.watch,
            alteration_of(self.altered),
            self.chosen,
        )


def stored(sources: Iterable[SourceCommit]) -> list[Source]:
    return [
        Source(
            each.commit.id,
            each.number,
            each.through,
            tuple(dict.fromkeys(Source(c.landing[-1].id, c.number) for c in each.originals)),
        )
        for each in sources
    ]


def numbers_of(sources: Iterable[SourceCommit]) -> list[int | None]:
    """Their PRs, and for a pick its original's too."""
    return [each.number for source in stored(sources) for each in (source, *source.originals)]


def alteration_of(altered: Altered | None) -> Alteration | None:
    if altered is None:
        return None
    left_out = altered.left_out[:MAX_LISTED_PATHS]
    if (reused := altered.reused) is None:
        return Alteration(altered.adapted, left_out=left_out)
    commit = reused.commits[-1].id
    return Alteration(altered.adapted, reused.branch, commit, reused.number, left_out)


class Wording(Struct, frozen=True):
    """A pick PR's title and the project's own text for it, from `picks.title` and `picks.body`."""

    title: str
    # The source's, without what a template has added.
    plain_title: str
    extra: str

    @classmethod
    def of(
        cls,
        rules: Picks,
        target: str,
        sources: Sequence[SourceCommit],
        source: Pull | SourceCommit,
    ) -> Self:
        """`source` is a commit where its PR is not known."""
        title_form, body_form = rules.title, rules.body
        number: object
        if isinstance(source, Pull):
            title, base, number = source.title, source.base.ref, source.number
            author = source.author.login
        else:
            commit = source.commit
            title, base, number = references.title(commit.message), "", source.number
            author = references.without_claims(bare_name(commit.author.name[:100]))
            # A name is no login, and an id is no number.
            signs = r"@(?=\{author\})" + ("" if number else r"|#(?=\{number\})")
            title_form, body_form = (re.sub(signs, "", each) for each in (title_form, body_form))
            number = number or commit.id[:10]
        landed = "\n".join(each.commit.message for each in sources)
        plain = _undecorated(references.copied_title(one_line(title), landed), rules.title, base)
        values = {"number": number, "branch": target, "author": author}
        room = MAX_TITLE_CHARACTERS - len(fill(title_form, values | {"title": ""}))
        whole = fill(title_form, values | {"title": _cut(plain, max(room, 1))})
        quoted = markdown.title(references.without_claims(plain))
        extra = fill(body_form, values | {"title": quoted, "author": markdown.text(author)})
        return cls(_cut(one_line(whole).strip(), MAX_TITLE_CHARACTERS), plain, extra.strip())


def _undecorated(title: str, template: str, base: str) -> str:
    """A source that is itself a pick has its own target in its title."""
    patterns = {"title": ".+?", "branch": re.escape(base), "number": r"\d++", "author": r"[\w-]++"}
    is_telling = template != USUAL_TITLE and "{branch}" in template and base
    found = read(template, title, patterns) if is_telling else None
    return (found["title"] if found else title.removeprefix(f"[{base}] ")).strip()


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def pull_body(pick: Pick, change: Publication, wording: Wording) -> str:
    """A squash merge takes this as its message, so it has all that the commits' own would lose."""
    people = [p for each in change.sources for commit in each.authored for p in commit.people]
    if change.altered and change.altered.reused:
        people += change.altered.reused.people
    return messages.render(
        "picks/description:body",
        "",
        pick=pick,
        conflicts=change.conflicts,
        difference=change.altered.difference if change.altered else "",
        extra=Markup(wording.extra),
        credits=co_author_lines(people),
    )


def co_author_lines(credited: Iterable[Person]) -> list[Markup]:
    """Git must parse these, so names are cleaned rather than escaped."""
    people: dict[str, Markup] = {}
    for person in credited:
        if _EMAIL.fullmatch(email := person.email):
            plain = references.without_claims(bare_name(person.name[:100]))
            line = Markup(f"Co-authored-by: {plain or email.partition('@')[0]} <{email}>")
            people.setdefault(email.lower(), line)
    return list(people.values())[:MAX_CO_AUTHORS]
