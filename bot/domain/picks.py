"""A pick: what was asked for, its state, and how its PR is recognised."""

import re
from dataclasses import dataclass
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bot.git import messages
from bot.github import markers
from bot.github.app import Identity
from bot.github.markers import Marker
from bot.github.models import Pull
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

State = Literal[
    "waiting",  # for the source to land, or for the job to run
    "conflict",
    "failed",  # for a reason other than a conflict; a person must act
    "refused",  # by the release's phase
    "open",
    "merged",
    "closed",
    "cancelled",
    "present",  # the branch has the change without this pick
    "reverted",  # the source was, before it could be picked
]

_SUBJECT = "pick"
_OWN_BRANCH = re.compile(r"pickwick/([0-9]+)(?:\.[0-9]+)?/(.+)")

_REFERENCE = r"(?:https?://[^\s/]{1,100}/)?([\w.-]{1,39}/[\w.-]{1,100})?(?:#|/pull/)([0-9]{1,9})\b"
_NAMING = re.compile(
    rf"""
    (?: \b(?:cherry[- ]?pick(?:ed|ing|s)?|back[- ]?port(?:ed|ing|s)?)\b
        (?:[\s:\]]{{1,4}}(?:of|from|for|PRs?)\b){{0,2}}
      | \boriginal\ PRs?
      | Link\ to\ landed\ trunk\ PR\ \(if\ applicable\)
    )
    (?P<list>(?:[\s:,*&(\]-]{{0,8}}(?:and\s)?{_REFERENCE.replace("#", "[#]")})+)
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Request(Struct, frozen=True, omit_defaults=True):
    """What a person asked for."""

    user: str
    category: str = ""
    fixes: str = ""
    # From `--with`: `#12` for a PR, or a commit id.
    prerequisites: tuple[str, ...] = ()
    commit: str = ""
    draft: bool = False
    # False for an author who lacks the role: a plain pick, with no auto-merge.
    trusted: bool = True
    # A writer asked to pass over the release's phase.
    exception: bool = False


class PendingRequest(Struct, frozen=True):
    """A request that has no outcome yet, and the reply that awaits one."""

    request: Request
    slot: ReplyTarget
    at: float
    # Its job has given up and said so. It is kept only for `pickwick jobs retry`.
    failed: bool = False


class Source(Struct, frozen=True, omit_defaults=True):
    """One landed commit that a pick PR holds."""

    commit: str
    number: int | None = None
    # The other PR by which it reached the trunk.
    through: int | None = None


class Pick(Struct, omit_defaults=True):
    # The states that something can still come of.
    LIVE: ClassVar[tuple[State, ...]] = ("waiting", "conflict", "failed", "refused", "open")

    source: int
    target: str
    request: Request
    state: State = "waiting"
    title: str = ""
    requested_at: float = 0
    asks: list[PendingRequest] = []
    wanted_by: list[str] = []
    # Replies that await a cancellation: its own, and those of the asks that it withdraws.
    cancels: list[ReplyTarget] = []
    pull: int | None = None
    branch: str = ""
    # Every head that we set out to push to the branch, stored before the push.
    pushed: list[str] = []
    # From before the push until the requester has been told of the PR.
    opening: bool = False
    # The PR of an earlier try, which had a branch of the same name.
    earlier_pull: int = 0
    planned_at: float = 0
    sources: list[Source] = []
    is_draft: bool = False
    # A draft's conflicts that have no markers: path to the blob that the draft left there.
    unmarked: dict[str, str | None] = {}

    @property
    def key(self) -> str:
        return pick_key(self.source, self.target)

    @property
    def is_awaited(self) -> bool:
        return any(not ask.failed for ask in self.asks)

    @property
    def requesters(self) -> list[str]:
        """Everyone who has asked since it last came to an end. Empty if it has."""
        is_live = self.asks or self.state in self.LIVE
        return (self.wanted_by or [self.request.user]) if is_live else []

    @property
    def numbers(self) -> list[int]:
        """The source PR and those that came with it, in landing order."""
        carried = [source.number for source in self.sources if source.number]
        return list(dict.fromkeys([*carried, self.source]))


def pick_key(source: int, target: str) -> str:
    return f"{source}:{target}"


PICKS = Kind("pick", Pick, bucket=lambda pick: pick.target)


@dataclass(frozen=True)
class Named:
    """What a hand-made PR's title and body claim as its source."""

    numbers: tuple[int, ...]
    commits: tuple[str, ...]


def branch_name(source: int, target: str, attempt: int) -> str:
    """Later attempts are for when the first name is taken by a branch that we must not touch."""
    return f"pickwick/{source}{f'.{attempt}' if attempt > 1 else ''}/{target}"


def branch_address(branch: str) -> tuple[int, str] | None:
    """The source and target in a name of ours. Anyone can use such a name: check the author."""
    found = _OWN_BRANCH.fullmatch(branch)
    return (int(found[1]), found[2]) if found else None


def marker_line(pick: Pick) -> str:
    """The first line of a pick PR's body. The last paragraph is for trailers."""
    lasting = Pick(
        pick.source,
        pick.target,
        pick.request,
        requested_at=pick.requested_at,
        pushed=pick.pushed,
        sources=pick.sources,
        is_draft=pick.is_draft,
        unmarked=pick.unmarked,
    )
    return Marker(_SUBJECT, data=lasting).line()


def state_of(pull: Pull) -> State:
    return "open" if pull.is_open else "merged" if pull.merged_at else "closed"


def recover(pull: Pull, me: Identity) -> Pick | None:
    """The record of one of our pick PRs, from GitHub alone."""
    marker = markers.read(pull.body) if me.is_me(pull.user) else None
    if marker is None or marker.subject != _SUBJECT:
        return None
    try:
        pick = msgspec.convert(marker.data, Pick)
    except msgspec.ValidationError:
        return None
    if branch_address(pull.head.ref) != (pick.source, pick.target):
        return None
    title = pull.title.removeprefix(f"[{pick.target}] ")
    return replace(pick, state=state_of(pull), title=title, pull=pull.number, branch=pull.head.ref)


def named_sources(pull: Pull, repository: str) -> Named:
    # Templates keep their examples in comments.
    text = pull.title + "\n" + re.sub(r"<!--.*?(?:-->|\Z)", "", pull.body or "", flags=re.DOTALL)
    numbers = [
        int(number)
        for naming in _NAMING.finditer(text)
        for named, number in re.findall(_REFERENCE, naming["list"])
        if named.lower() in ("", repository.lower())
    ]
    # Git puts the source's subject, which ends in its number, in the title.
    numbers = numbers or messages.subject_numbers(pull.title)[:1]
    others = dict.fromkeys(number for number in numbers if number != pull.number)
    return Named(tuple(others), tuple(dict.fromkeys(messages.origins(text))))
