"""How a pick's PR is recognised: by its branch's name, and by the marker in its description."""

import re

import msgspec
from msgspec.structs import replace

from bot.config.picks import USUAL_BRANCH_NAME
from bot.config.templates import fill
from bot.domain.picks import PICKS, Pick, PullState
from bot.github import markers
from bot.github.credentials import Identity
from bot.github.markers import Marker
from bot.github.models import Pull
from bot.history import references
from bot.history.references import Claim
from bot.store.records import Records

_SUBJECT = "pick"
_OWN_BRANCH = re.compile(r"pickwick/([0-9]+)(?:\.[0-9]+)?/(.+)")


def branch_name(source: int, target: str, attempt: int, template: str = USUAL_BRANCH_NAME) -> str:
    """Later attempts are for when the first name is taken by a branch that we must not touch."""
    number = f"{source}.{attempt}" if attempt > 1 else source
    return fill(template, {"number": number, "branch": target})


def branch_address(branch: str) -> tuple[int, str] | None:
    """The source and target in a name of the usual form. Anyone can use one: check the author."""
    found = _OWN_BRANCH.fullmatch(branch)
    return (int(found[1]), found[2]) if found else None


def may_be_branch_of(pull: Pull, source: int, target: str) -> bool:
    """Under any template, the name of a pick's branch has both. A fork's can have any name."""
    is_named = target in pull.head.ref and str(source) in pull.head.ref.replace(target, "", 1)
    return is_named and pull.head.repo == pull.base.repo


def pull_address(pull: Pull) -> tuple[int, str] | None:
    """The same for a PR, under whatever template named its branch. Check the author."""
    pick = _marked(pull)
    return (pick.source, pick.target) if pick else branch_address(pull.head.ref)


async def known_address(records: Records, pull: Pull) -> tuple[int, str] | None:
    """Also where someone has deleted the marker, as long as the database knows the PR."""
    if address := pull_address(pull):
        return address
    picks = await records.all(PICKS, bucket=pull.base.ref)
    own = (p for p in picks if p.pull == pull.number and p.branch == pull.head.ref and p.pushed)
    return next(((pick.source, pick.target) for pick in own), None)


def is_own_pick(pull: Pull, me: Identity | None) -> bool:
    """The author alone does not tell: a token's owner, and other workflows, open PRs too."""
    return me is not None and me.is_me(pull.user) and pull_address(pull) is not None


def marker_line(pick: Pick, title: str = "") -> str:
    """The first line of a pick PR's body. The last paragraph is for trailers.

    It has the branch and the source's `title` only where a template hides what they stand for.
    """
    is_usual = branch_address(pick.branch) == (pick.source, pick.target)
    lasting = Pick(
        pick.source,
        pick.target,
        pick.request,
        requested_at=pick.requested_at,
        title=title,
        branch="" if is_usual else pick.branch,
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
    if (pick := _marked(pull) if me.is_me(pull.user) else None) is None:
        return None
    if me.is_shared:
        request = pick.request.without_rights()
        pick = replace(pick, request=request, pending=[], cancels=[], heard_at=0).unconfirmed()
    title = pick.title or pull.title.removeprefix(f"[{pick.target}] ")
    return replace(pick, state=state_of(pull), title=title, pull=pull.number, branch=pull.head.ref)


def _marked(pull: Pull) -> Pick | None:
    """A marker counts only in the PR of its own branch, so a copy of it does not."""
    marker = markers.read(pull.body)
    if marker is None or marker.subject != _SUBJECT:
        return None
    try:
        pick = msgspec.convert(marker.data, Pick)
    except msgspec.ValidationError:
        return None
    is_usual = branch_address(pull.head.ref) == (pick.source, pick.target)
    # Another workflow with our login can put a stranger's text in its PR, but below its own.
    is_first = markers.read((pull.body or "").strip().partition("\n")[0]) == marker
    is_named = pick.branch == pull.head.ref and may_be_branch_of(pull, pick.source, pick.target)
    return pick if is_usual or (is_first and is_named) else None


def claim_of(pull: Pull, me: Identity, repository: str) -> Claim:
    """What a PR says that it is a pick of. Only ours have a marker."""
    if pick := recover(pull, me):
        return Claim(tuple(pick.numbers), tuple(pick.commits))
    return references.pick_claim(pull.number, pull.title, pull.body, repository)
