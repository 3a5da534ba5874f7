"""What someone with write access has decided about a change and a release branch."""

from collections.abc import Mapping

from msgspec import Struct

from bot.domain.requests import Request
from bot.github.models import comment_order
from bot.store.records import Kind, Records


class Decision(Struct, frozen=True, omit_defaults=True):
    """It is also kept in the marker of its reply, and is a stored format."""

    # A source PR, or a PR to the branch that a person made.
    number: int
    branch: str
    is_approved: bool
    user: str
    at: float
    # The thread and the comment that it was made in.
    thread: int
    comment: str
    title: str = ""
    reason: str = ""
    # An approval counts in the phase that it was given in: `PhaseInForce.key`.
    phase: str = ""
    is_by_hand: bool = False
    # If it was about a PR to the branch: that PR's head then. Later commits need a new approval.
    head: str = ""
    # The prerequisites of the request that it was given for, as `Request` names them.
    covers: tuple[str, ...] = ()

    @property
    def order(self) -> tuple[float, int, str]:
        return comment_order(self.at, self.comment)

    @property
    def key(self) -> str:
        return f"{self.number}:{self.branch}"


_DECISIONS = Kind("decision", Decision, bucket=lambda decision: decision.branch)


async def decide(records: Records, new: Decision) -> bool:
    """False if a later decision is known. One that was missed must not undo it."""
    held = await records.change(
        _DECISIONS, new.key, lambda old: old if old and old.order > new.order else new
    )
    return held == new


async def decisions_on(records: Records, branch: str) -> dict[int, Decision]:
    return {each.number: each for each in await records.all(_DECISIONS, bucket=branch)}


async def decisions_about(records: Records, number: int) -> list[Decision]:
    return await records.all(_DECISIONS, prefix=f"{number}:")


async def rejected_on(records: Records, branch: str) -> dict[int, Decision]:
    decisions = await decisions_on(records, branch)
    return {number: each for number, each in decisions.items() if not each.is_approved}


def approvals_in(decisions: Mapping[int, Decision], phase: str) -> dict[int, Decision]:
    return {n: each for n, each in decisions.items() if each.is_approved and each.phase == phase}


def approval_of(
    source: int, request: Request, approvals: Mapping[int, Decision]
) -> Decision | None:
    """The source's, if the request brings nothing with it that is not approved too."""
    if (approval := approvals.get(source)) is None:
        return None
    approved = {*approval.covers, *(f"#{number}" for number in approvals)}
    return approval if approved.issuperset(request.prerequisites) else None
