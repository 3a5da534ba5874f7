"""A pick's states, with every transition.

A command only adds a request or a cancellation, and can do so at any time. The pick's job makes
the other transitions, and removes only the requests that it has answered.
"""

from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from bot.domain.requests import AGAIN, LABEL_REPLY, PendingRequest, Request, deciding
from bot.github import markers
from bot.history.watch import Watch
from bot.store.kinds import Kind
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
    "rejected",  # by someone with write access, until it is approved
    "present",  # the branch has the change without this pick
    "reverted",  # the source was, before it could be picked
]
PullState = Literal["open", "merged", "closed"]


class Source(Struct, frozen=True, omit_defaults=True):
    """One landed commit that a pick PR holds."""

    commit: str
    number: int | None = None
    # The other PR by which it reached the trunk.
    through: int | None = None
    # If it is itself a pick, the trunk's commits that it was made from.
    originals: tuple["Source", ...] = ()

    @property
    def on_trunk(self) -> tuple["Source", ...]:
        return self.originals or (self,)


class Alteration(Struct, frozen=True, omit_defaults=True):
    """How a pick departs from its source on purpose."""

    adapted: bool = False
    # The release branch whose pick it reuses, and that pick.
    reused_from: str = ""
    reused_commit: str = ""
    reused_pull: int | None = None
    left_out: tuple[str, ...] = ()


class Contents(Struct, frozen=True):
    """What a pick's branch holds."""

    sources: list[Source]
    onto: str
    is_draft: bool
    unmarked: dict[str, str | None]
    inexact_paths: list[str]
    watch: Watch | None
    alteration: Alteration | None = None
    chosen: Request | None = None


class Pick(Struct, frozen=True, omit_defaults=True):
    # The states that something can still come of.
    LIVE: ClassVar[tuple[State, ...]] = ("waiting", "conflict", "failed", "refused", "open")

    source: int
    target: str
    request: Request
    state: State = "waiting"
    title: str = ""
    requested_at: float = 0
    pending: list[PendingRequest] = field(default_factory=list, name="asks")
    wanted_by: list[str] = []
    # Replies that await a cancellation: its own, and those of the requests that it withdraws.
    cancels: list[ReplyTarget] = []
    pull: int | None = None
    branch: str = ""
    # Every head that we set out to push to the branch, stored before the push.
    pushed: list[str] = []
    # From before the push until the requester has been told of the PR.
    opening: bool = False
    # The PR of an earlier try, which had a branch of the same name.
    earlier_pull: int = 0
    # The target's tip that the branch starts from.
    onto: str = ""
    # Its PR cannot be merged: it conflicts, or a forced push took that commit off the target.
    is_outdated: bool = False
    # The files whose edits are not the sources'.
    inexact_paths: list[str] = []
    # Only for a pick that is exact, with no revert passed over: what could end that.
    watch: Watch | None = None
    # Other picks' source PRs, or hand-made PRs, whose end a waiting request awaits.
    waits_for: list[int] = []
    sources: list[Source] = []
    is_draft: bool = False
    # A draft's conflicts that have no markers: path to the blob that the draft left there.
    unmarked: dict[str, str | None] = {}
    # The time of the last request or cancellation that it knows of.
    heard_at: float = 0
    # The id of the reply to the request that its PR was opened for.
    opened_for: str = ""
    # Where `request` was first answered.
    asked_in: ReplyTarget | None = None
    alteration: Alteration | None = None
    # The request with the solution that `picks.on_conflict` chose for its draft.
    chosen: Request | None = None
    # Its requester has been offered another branch's pick to reuse.
    knows_reuse: bool = False
    # Only a marker says that it was requested.
    is_unconfirmed: bool = False

    @property
    def key(self) -> str:
        return pick_key(self.source, self.target)

    @property
    def is_awaited(self) -> bool:
        return any(not each.failed for each in self.pending)

    @property
    def requesters(self) -> list[str]:
        """Everyone who has asked since it last came to an end. Empty if it has."""
        is_live = self.pending or self.state in self.LIVE
        return (self.wanted_by or [self.request.user]) if is_live else []

    @property
    def numbers(self) -> list[int]:
        """The source PR, or its original, and those that came with it, in landing order."""
        carried = [
            number
            for source in self.sources
            for each in source.on_trunk
            if (number := each.number or source.number)
        ]
        is_listed = any(source.number == self.source for source in self.sources)
        return list(dict.fromkeys(carried if is_listed else [*carried, self.source]))

    @property
    def commits(self) -> list[str]:
        """Its sources' commits. For a source that is itself a pick, the trunk's."""
        return [each.commit for source in self.sources for each in source.on_trunk]

    @property
    def is_on_its_way(self) -> bool:
        return self.state == "open" or self.is_awaited

    @property
    def as_picked(self) -> Request:
        """Its request, with the solution that `picks.on_conflict` chose, if it did."""
        return self.chosen or self.request

    @property
    def is_unfinished(self) -> bool:
        """Its PR was opened as a draft, for a person to finish or to accept."""
        return self.is_draft or self.chosen is not None

    @property
    def may_retry(self) -> bool:
        """It was stopped by something that can pass."""
        is_stuck = self.state == "open" and (self.is_unfinished or self.is_outdated)
        is_stopped = self.state in ("conflict", "refused", "rejected")
        return (is_stuck or is_stopped) and not self.is_unconfirmed

    @property
    def is_by_label_alone(self) -> bool:
        """Whether all that can still come of it was asked for by a label."""
        if self.pending:
            return all(each.by_label for each in self.pending)
        is_stopped = self.state in ("conflict", "refused") and not self.wanted_by[1:]
        return bool(is_stopped and self.asked_in and self.asked_in.reply.startswith(LABEL_REPLY))

    def heard(self, at: float) -> Self:
        return replace(self, heard_at=max(self.heard_at, at))

    def requested(self, new: PendingRequest) -> Self:
        """It replaces an earlier version of its comment, and requests whose job gave up."""
        others = [old for old in self.pending if old.reply_to != new.reply_to and not old.failed]
        wanted_by = list(dict.fromkeys([*self.requesters, new.request.user]))
        return replace(self, pending=[*others, new], wanted_by=wanted_by).heard(new.at)

    def cancel_requested(self, reply_to: ReplyTarget) -> Self:
        replies = [*self.cancels, reply_to, *(each.reply_to for each in self.pending)]
        return replace(self, pending=[], cancels=list(dict.fromkeys(replies)))

    def cancelled(self, answered: Collection[ReplyTarget]) -> Self:
        return replace(
            self,
            state="merged" if self.state == "merged" else "cancelled",
            opening=False,
            cancels=[each for each in self.cancels if each not in answered],
        )

    def rejected(self, number: int, answered: Sequence[PendingRequest], at: float) -> Self:
        """`number` is its source, or a PR that it holds. An approval runs its request again."""
        pick = self._started_over(deciding(answered), self.title) if answered else self
        return replace(
            self if self.state == "open" else pick,
            state="rejected" if number == self.source else "refused",
            opening=False,
            pending=self._pending_without(answered),
            wanted_by=self.requesters or self.wanted_by,
            waits_for=[],
        ).heard(at)

    def pushing(
        self, asked: PendingRequest, title: str, branch: str, head: str, contents: Contents
    ) -> Self:
        """Stored before the push, so that a job that is interrupted knows the branch as its own."""
        return replace(
            self._started_over(asked, title),
            state="waiting",
            opening=True,
            opened_for=asked.reply_to.reply,
            branch=branch,
            pushed=list(dict.fromkeys([*(self.pushed if self.opening else ()), head])),
            sources=contents.sources,
            onto=contents.onto,
            is_outdated=False,
            inexact_paths=contents.inexact_paths,
            watch=contents.watch,
            is_draft=contents.is_draft,
            unmarked=contents.unmarked,
            alteration=contents.alteration,
            chosen=contents.chosen,
        )

    def opened(self, number: int) -> Self:
        return replace(self, state="open", pull=number)

    def found_pull(self, number: int, marked: "Pick | None") -> Self:
        """Its branch has a PR already. `marked` is the pick in that PR's marker."""
        if marked and set(marked.pushed) & set(self.pushed):
            return self.opened(number)
        # It is from before the database, or a person opened it: nothing is ours to announce.
        known = marked or self
        return replace(
            self.opened(number),
            opening=False,
            request=known.request,
            pushed=marked.pushed if marked else [],
            sources=known.sources,
            onto=marked.onto if marked else "",
            opened_for=marked.opened_for if marked else "",
            watch=None,
            is_draft=known.is_draft,
            unmarked=known.unmarked,
            alteration=known.alteration,
            chosen=known.chosen,
            is_unconfirmed=known.is_unconfirmed,
        )

    def pull_became(self, state: PullState) -> Self:
        """A merge always counts. A cancelled pick stays so when its PR is closed or reopened."""
        follows = state == "merged" or {self.state, state} == {"open", "closed"}
        return replace(self, state=state) if follows else self

    def answered(
        self,
        requests: Sequence[PendingRequest],
        state: State,
        title: str,
        waits_for: Sequence[int] = (),
    ) -> Self:
        """The job has told these requests their outcome. Those that must wait stay pending."""
        done = () if state == "waiting" else requests
        pending = [r.used() if r in requests else r for r in self._pending_without(done)]
        pick = replace(self, opening=False, pending=pending, waits_for=list(waits_for))
        pick = pick.heard(max(each.at for each in requests))
        if state == "open":
            return replace(pick, state="open")
        # A repeat that came to nothing leaves the earlier PR, and its requester, on the record.
        is_undone = self.state == "merged" and state in ("conflict", "refused", "rejected")
        if self._has_pull and not is_undone:
            return pick
        return replace(pick._started_over(deciding(requests), title), state=state)

    def dropped(self, requests: Collection[PendingRequest]) -> Self | None:
        """These requests made no sense. None if there is no more to the record."""
        pending = self._pending_without(requests)
        if not (pending or self.cancels or self.pull):
            return None
        state = "cancelled" if self.state == "waiting" and not pending else self.state
        return replace(self, state=state, pending=pending)

    def failed(self, requests: Collection[PendingRequest]) -> Self:
        """The job has given up, and told these requests so."""
        pending = [replace(r, failed=True) if r in requests else r for r in self.pending]
        return replace(self, state=self.state if self._has_pull else "failed", pending=pending)

    def unconfirmed(self) -> Self:
        """No comment or label stands behind its request any more, so that must not run again."""
        return replace(self, is_unconfirmed=True)

    def confirmed(self, request: Request) -> Self:
        """A comment or a label says what the marker of its PR did, and brings its rights."""
        is_same = self.is_unconfirmed and request.without_rights() == self.request
        return replace(self, request=request, is_unconfirmed=False) if is_same else self

    def offered_reuse(self) -> Self:
        return replace(self, knows_reuse=True)

    def outdated(self, number: int, at: float) -> Self:
        """Its PR can no longer be merged, so the request is made again."""
        if number != self.pull or self.state != "open" or self.is_outdated:
            return self
        return replace(self, is_outdated=True).retried(at)

    def retried(self, at: float, *, quietly: bool = False) -> Self:
        """The request is made again. Its outcome is a new comment, or else an edit of the first."""
        if not self.may_retry or self.is_awaited or self.cancels:
            return self
        first = self.asked_in or ReplyTarget(
            self.source, self.request.user, self.opened_for or self.key, f"pick:{self.target}"
        )
        again = replace(first, reply=f"{first.reply}{AGAIN}{markers.digest(f'{self.key} {at}')}")
        reply_to = first if quietly and self.asked_in else again
        return self.requested(PendingRequest(self.request, reply_to, at).used())

    def acknowledged(self, number: int, paths: Collection[str]) -> Self:
        unmarked = {path: blob for path, blob in self.unmarked.items() if path not in paths}
        return replace(self, unmarked=unmarked) if number == self.pull else self

    @property
    def _has_pull(self) -> bool:
        return self.pull is not None and self.state in ("open", "merged")

    def _pending_without(self, requests: Collection[PendingRequest]) -> list[PendingRequest]:
        return [each for each in self.pending if each not in requests]

    def _started_over(self, asked: PendingRequest, title: str) -> Self:
        return replace(
            self,
            request=asked.request,
            requested_at=asked.at,
            asked_in=asked.first_reply,
            title=title,
            pull=None,
            earlier_pull=self.pull or self.earlier_pull,
            sources=[],
            is_unconfirmed=False,
            alteration=None,
            chosen=None,
        )


def pick_key(source: int, target: str) -> str:
    return f"{source}:{target}"


PICKS = Kind("pick", Pick, bucket=lambda pick: pick.target)
