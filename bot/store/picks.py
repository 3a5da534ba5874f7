"""The record of a pick, which the picks feature writes and the release board reads."""

from typing import ClassVar, Literal

from msgspec import Struct

from bot.store.records import Kind
from bot.store.refs import Slot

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


class Ask(Struct, frozen=True):
    """A request that has no outcome yet, and the reply that awaits one."""

    request: Request
    slot: Slot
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
    asks: list[Ask] = []
    wanted_by: list[str] = []
    # Replies that await a cancellation: its own, and those of the asks that it withdraws.
    cancels: list[Slot] = []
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
