"""What replies and boards keep of a pick, and the records that a new database makes of it."""

from collections.abc import Iterable, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from bot.domain.picks import Pick, State
from bot.domain.requests import PendingRequest


class Note(Struct, frozen=True, omit_defaults=True):
    """How a reply left a pick. It is kept in that reply's marker, and is a stored format."""

    source: int
    target: str
    state: State
    # The time of the request that it answers, or of the cancellation.
    at: float
    requested_at: float = 0
    pull: int | None = None
    earlier_pull: int = 0
    wanted_by: tuple[str, ...] = ()
    waits_for: tuple[int, ...] = ()
    # Whose request it answers, and that request's digest.
    user: str = ""
    request: str = ""
    is_waiting: bool = False
    # The undone commits that `--allow-reverted` has kept, each with its revert.
    kept: tuple[tuple[str, str], ...] = ()
    knows_reuse: bool = False
    is_outdated: bool = False
    # As in its draft's marker, which a person may delete.
    unmarked: dict[str, str | None] = {}

    @classmethod
    def of(cls, pick: Pick, at: float, asked: PendingRequest | None = None) -> Self:
        return cls(
            pick.source,
            pick.target,
            pick.state,
            at,
            requested_at=pick.requested_at,
            pull=pick.pull,
            earlier_pull=pick.earlier_pull,
            wanted_by=tuple(pick.wanted_by),
            waits_for=tuple(pick.waits_for),
            user=asked.request.user if asked else "",
            request=asked.request.digest if asked else "",
            is_waiting=any(asked and r.at == asked.at and not r.failed for r in pick.pending),
            knows_reuse=pick.knows_reuse,
            is_outdated=pick.is_outdated,
            unmarked=pick.unmarked if pick.state == "open" else {},
        )

    def is_newer_than(self, pick: Pick) -> bool:
        known = max([pick.heard_at, *(each.at for each in pick.pending)])
        return self.at > known and self.at >= pick.requested_at

    def restore(
        self, pick: Pick, asked: PendingRequest, pending: Sequence[PendingRequest], title: str
    ) -> Pick:
        """For a pick's newest note. Where that has a PR, `pick` is what the PR says."""
        # A close is left for the pick's job to find, which tells the requester.
        is_merged = self.pull is not None and pick.state == "merged"
        return replace(
            pick,
            request=pick.request if self.pull else asked.request,
            asked_in=asked.first_reply,
            knows_reuse=self.knows_reuse,
            is_outdated=self.is_outdated,
            state="merged" if is_merged else self.state,
            title=title,
            requested_at=self.requested_at,
            pull=self.pull,
            earlier_pull=self.earlier_pull,
            wanted_by=list(self.wanted_by),
            waits_for=list(self.waits_for),
            pending=list(pending),
            heard_at=self.at,
        )


def from_board(saved: Iterable[Pick], of_pulls: Iterable[Pick]) -> list[Pick]:
    """The records of a lost database, from a board and from the pick PRs, oldest first.

    Requests that wait are left out: only their own threads can confirm them.
    """
    newest = {pick.key: pick for pick in of_pulls}
    picks = {key: pick for key, pick in newest.items() if pick.state == "open"}
    for pick in saved:
        own = newest.get(pick.key)
        if own and own.pull == pick.pull:
            # With nothing left to run, the PR knows better whether it is still open.
            is_ended = pick.state in ("cancelled", "rejected")
            state = pick.state if pick.pending or is_ended else own.state
            picks[pick.key] = replace(own, state=state, wanted_by=pick.wanted_by)
        # Otherwise it got its PR after the board was last written.
        elif pick.state not in ("waiting", "open") and (
            own is None or own.requested_at < pick.requested_at
        ):
            # Without its own marker, a PR could be anyone's, and must not be closed or cleared up.
            picks[pick.key] = replace(
                pick, pending=[], cancels=[], pull=None, opening=False, heard_at=0
            ).unconfirmed()
    return list(picks.values())
