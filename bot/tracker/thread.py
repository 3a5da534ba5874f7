"""A tracker's comments: the bot's own, and the entries that people wrote."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bot.github import markers
from bot.github.comments import replaces
from bot.github.markers import Marker
from bot.github.models import Comment
from bot.github.roles import rights_of
from bot.history import references
from bot.runtime.context import Context
from bot.tracker.issues import entry_subject
from bot.tracker.ledger import BranchPull, HandEntry
from bot.tracker.saved import branch_of_subject

_HEADING = re.compile(
    r"^[\s#*_]{0,10}(?:link to (?:landed )?(?P<trunk>trunk|main|master) PR(?: \(if applicable\))?"
    r"|link to (?P<release>release) branch PR|criteria category)[*_:]*",
    re.IGNORECASE | re.MULTILINE,
)
_MAX_CATEGORY_CHARACTERS = 40


def has_headings(body: str | None) -> bool:
    return any(heading["release"] for heading in _HEADING.finditer(body or ""))


def read_entry(body: str, repository: str, categories: Sequence[str]) -> dict[int, HandEntry]:
    """By the release PRs that the comment names. A comment may hold several requests."""
    text = references.without_comments(body)
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings), len(text)][1:]
    requests: list[dict[str, str]] = []
    for heading, end in zip(headings, ends, strict=True):
        name = heading.lastgroup or "category"
        if not requests or name in requests[-1]:
            requests.append({})
        # Managers write their verdict below a rule.
        requests[-1][name] = re.split(r"(?m)^[-_]{3,}", text[heading.end() : end])[0]
    return {
        number: HandEntry(
            tuple(
                n for n in references.numbers(request.get("trunk", ""), repository) if n != number
            ),
            _category(request.get("category", ""), categories),
        )
        for request in requests
        for number in references.numbers(request.get("release", ""), repository)
    }


def _category(text: str, categories: Sequence[str]) -> str:
    """The configured category that the first line names, or else that line's start."""
    line = text.strip().partition("\n")[0].strip("*-_` \r")
    known = {name.casefold(): name for name in categories}
    words = (word.rstrip(".") for word in re.findall(r"\w[\w.-]*", line.casefold()))
    return next((known[word] for word in words if word in known), line[:_MAX_CATEGORY_CHARACTERS])


@dataclass
class TrackerComments:
    number: int
    # The newest of each subject: a copy that a person has edited is older than its successor.
    own: dict[str, tuple[Marker, Comment]] = field(default_factory=dict)
    others: list[Comment] = field(default_factory=list)

    def board(self, branch: str) -> dict[str, Marker]:
        return {s: marker for s, (marker, _) in self.own.items() if branch_of_subject(s) == branch}

    def is_intact(self, subject: str) -> bool:
        return subject in self.own and not markers.was_edited(self.own[subject][1].body)


async def read_thread(ctx: Context, number: int) -> TrackerComments:
    thread = TrackerComments(number)
    for comment in await ctx.github.all("issues/{n}/comments", Comment, n=number):
        if not ctx.me.is_me(comment.user):
            thread.others.append(comment)
        elif marker := markers.read(comment.body):
            earlier = thread.own.get(marker.subject)
            if replaces(ctx.me, earlier[1] if earlier else None):
                thread.own[marker.subject] = marker, comment
    return thread


async def adopt(
    ctx: Context, thread: TrackerComments, branch: str, pulls: Mapping[int, BranchPull]
) -> None:
    """Index the comments that are there already, so that none is posted again."""
    entries = (subject for subject in map(entry_subject, pulls) if subject in thread.own)
    for subject in [*filter(thread.is_intact, thread.board(branch)), *entries]:
        await ctx.comments.adopt(thread.number, *thread.own[subject])


async def hand_entries(
    ctx: Context,
    thread: TrackerComments,
    pulls: Mapping[int, BranchPull],
    categories: Sequence[str],
) -> dict[int, HandEntry]:
    """Anyone can comment, so only a PR's author, a triager or an installed App speaks for it."""
    found = {}
    may_triage: dict[str, bool] = {}
    for comment in thread.others:
        login = comment.author.login
        for number, entry in read_entry(comment.body or "", ctx.repo.full_name, categories).items():
            if number not in pulls:
                continue
            is_known = comment.author.is_bot or login == pulls[number].author
            if not is_known and login not in may_triage:
                may_triage[login] = (await rights_of(ctx.github, login)).at_least("triage")
            if is_known or may_triage[login]:
                found[number] = entry
    return found
