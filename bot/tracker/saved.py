"""The board's markers, which list the requests that no PR stands for.

A board's comments have the subjects `board:BRANCH`, `board:BRANCH:more-N` and
`board:BRANCH:done-N`. Their data is a stored format: `picks`, a list of pick records, and on the
first `pages`, the subjects of the others, and `final`, the tagged commit at which it was frozen.
Readers skip what they do not understand.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from bot.commands import reconcile
from bot.domain.pick_notes import from_board
from bot.domain.picks import PICKS, Pick
from bot.github.markers import Marker
from bot.runtime.context import Context
from bot.tracker.ledger import BranchPull

MAX_SAVED_REQUESTS = 3
MAX_TITLE_CHARACTERS = 60
# Something can still come of these without another request.
_ONLY_THREADS_CONFIRM = ("waiting", "refused", "rejected")


class Saved(Struct, omit_defaults=True):
    picks: list[Any] = []
    pages: list[str] = []
    final: str = ""


def board_subject(branch: str, page: str = "") -> str:
    return f"board:{branch}:{page}".removesuffix(":")


def branch_of_subject(subject: str) -> str:
    """Empty for a comment that is no part of a board. A branch's name has no colon."""
    kind, _, rest = subject.partition(":")
    return rest.partition(":")[0] if kind == "board" else ""


def lasting(pick: Pick) -> Pick:
    """Only what it takes to show the request."""
    return Pick(
        pick.source,
        pick.target,
        pick.request,
        state=pick.state,
        title=pick.title[: MAX_TITLE_CHARACTERS + 1],
        requested_at=pick.requested_at,
        # The one that counts is the newest, a maintainer's before an author's.
        pending=sorted(pick.pending, key=lambda each: each.request.trusted)[-MAX_SAVED_REQUESTS:],
        # Whoever asked alone may cancel, so two names say enough.
        wanted_by=pick.wanted_by[:2] if pick.wanted_by != [pick.request.user] else [],
        pull=pick.pull,
        earlier_pull=pick.earlier_pull,
    )


def saved_picks(branch: str, newest: Mapping[str, Marker]) -> list[Pick]:
    """From the newest marker of each subject. A page that the board does not list is stale."""
    first = board_subject(branch)
    picks = []
    for subject in [first, *_read(newest.get(first)).pages]:
        for each in _read(newest.get(subject)).picks:
            with suppress(msgspec.ValidationError):
                picks.append(msgspec.convert(each, Pick))
    return [pick for pick in picks if pick.target == branch]


def frozen_at(branch: str, newest: Mapping[str, Marker]) -> str:
    return _read(newest.get(board_subject(branch))).final


def _read(marker: Marker | None) -> Saved:
    try:
        return msgspec.convert(marker and marker.data, Saved)
    except msgspec.ValidationError:
        return Saved()


async def restore(ctx: Context, saved: Sequence[Pick], pulls: Iterable[BranchPull]) -> None:
    """Put back the records that a lost database had. Waiting requests come from their threads."""
    requests = (pick for pick in saved if pick.request.user)
    picks = from_board(requests, (p.pick for p in sorted(pulls, key=lambda p: p.number) if p.pick))
    for pick in picks:
        await ctx.records.add(PICKS, pick.key, pick)
    unsure = (p.source for p in saved if p.pending or p.state in _ONLY_THREADS_CONFIRM)
    await reconcile.restore(ctx, *unsure)
    for pick in saved:
        if pick.pending and await ctx.records.get(PICKS, pick.key) is None:
            for each in pick.pending:
                await reconcile.repeat_if_deleted(ctx, each.reply_to)
