"""Recognising pick PRs: ours by their marker, and people's by what they say."""

import re
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from bot.git import messages
from bot.github import markers
from bot.github.app import Identity
from bot.github.markers import Marker
from bot.github.models import Pull
from bot.store.picks import Pick, State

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
