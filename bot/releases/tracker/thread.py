"""One reading of a tracker's comments: the bot's own, and the requests that people wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bot.core.context import Context
from bot.core.trackers import entry_subject
from bot.github import markers
from bot.github.markers import Marker
from bot.github.models import Comment
from bot.github.roles import rights_of
from bot.releases.tracker.hand_entries import read_entry
from bot.releases.tracker.ledger import BranchPull, HandEntry
from bot.releases.tracker.saved import branch_of_subject


@dataclass
class Thread:
    number: int
    # The newest of each subject: a copy that a person has edited is older than its successor.
    own: dict[str, tuple[Marker, Comment]] = field(default_factory=dict)
    others: list[Comment] = field(default_factory=list)

    def board(self, branch: str) -> dict[str, Marker]:
        return {s: marker for s, (marker, _) in self.own.items() if branch_of_subject(s) == branch}

    def is_intact(self, subject: str) -> bool:
        return subject in self.own and not markers.was_edited(self.own[subject][1].body)


async def read_thread(ctx: Context, number: int) -> Thread:
    thread = Thread(number)
    for comment in await ctx.github.all("issues/{n}/comments", Comment, n=number):
        if not ctx.me.is_me(comment.user):
            thread.others.append(comment)
        elif marker := markers.read(comment.body):
            thread.own[marker.subject] = marker, comment
    return thread


async def adopt(ctx: Context, thread: Thread, branch: str, pulls: Mapping[int, BranchPull]) -> None:
    """Index the comments that are there already, so that none is posted again."""
    entries = (subject for subject in map(entry_subject, pulls) if subject in thread.own)
    for subject in [*filter(thread.is_intact, thread.board(branch)), *entries]:
        await ctx.comments.adopt(thread.number, *thread.own[subject])


async def hand_entries(
    ctx: Context, thread: Thread, pulls: Mapping[int, BranchPull], categories: Sequence[str]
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
