"""How a pick's PR is recognised: by its branch's name, and by the marker in its description."""

import re

import msgspec
from msgspec.structs import replace

from bot.domain.picks import Pick, PullState
from bot.github import markers
from bot.github.credentials import Identity
from bot.github.markers import Marker
from bot.github.models import Pull
from bot.history import references
from bot.history.references import Claim

_SUBJECT = "pick"
_OWN_BRANCH = re.compile(r"pickwick/([0-9]+)(?:\.[0-9]+)?/(.+)")


def branch_name(source: int, target: str, attempt: int) -> str:
    """Later attempts are for when the first name is taken by a branch that we must not touch."""
    return f"pickwick/{source}{f'.{attempt}' if attempt > 1 else ''}/{target}"


def branch_address(branch: str) -> tuple[int, str] | None:
    """The source and target in a name of ours. Anyone can use such a name: check the author."""
    found = _OWN_BRANCH.fullmatch(branch)
    return (int(found[1]), found[2]) if found else None


def is_own_pick(pull: Pull, me: Identity | None) -> bool:
    """The author alone does not tell: a token's owner, and other workflows, open PRs too."""
    return me is not None and me.is_me(pull.user) and branch_address(pull.head.ref) is not None


def marker_line(pick: Pick) -> str:
    """The first line of a pick PR's body. The last paragraph is for trailers."""
    lasting = Pick(
        pick.source,
        pick.target,
        pick.request,
        requested_at=pick.requested_at,
        pushed=pick.pushed,
        onto=pick.onto,
        sources=pick.sources,
        is_draft=pick.is_draft,
        unmarked=pick.unmarked,
        opened_for=pick.opened_for,
        alteration=pick.alteration,
        chosen=pick.chosen,
    )
    return Marker(_SUBJECT, data=lasting).line(for_commit=True)


def state_of(pull: Pull) -> PullState:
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


def claim_of(pull: Pull, me: Identity, repository: str) -> Claim:
    """What a PR says that it is a pick of. Only ours have a marker."""
    if pick := recover(pull, me):
        return Claim(tuple(pick.numbers), tuple(pick.commits))
    return references.pick_claim(pull.number, pull.title, pull.body, repository)
