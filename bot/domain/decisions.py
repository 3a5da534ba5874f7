"""What someone with write access has decided about a change and a release branch."""

from msgspec import Struct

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
    # An approval lets the change through the phase that it was given in.
    phase: str = ""
    # For a PR that a person made: its head then. Later commits need a new approval.
    head: str = ""
    # For a pick that was open: its sources' commits, prerequisites included.
    covers: tuple[str, ...] = ()

    @property
    def order(self) -> tuple[float, int, str]:
        """Times are in whole seconds, and comments' ids count up."""
        return self.at, len(self.comment), self.comment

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
