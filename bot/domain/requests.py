"""A request for a pick: what was asked for, and the reply that awaits its outcome."""

import re
from collections.abc import Sequence
from typing import Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from bot.github import markers
from bot.history import references
from bot.store.refs import ReplyTarget

# How the id of a reply starts where a label made the request.
LABEL_REPLY = "label:"
# Added to the id of a request's first reply, when the bot makes that request again.
AGAIN = "+again:"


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
    # A writer wants it even if the trunk has undone it.
    allow_reverted: bool = False
    # The solution to take if it conflicts. `reuse` is a release branch.
    adapt: bool = False
    reuse: str = ""
    without: tuple[str, ...] = ()

    @property
    def names_issue(self) -> bool:
        """By a number, an address, or a key such as `CVE-2026-1`."""
        return bool(re.search(r"#[0-9]|https?://|\b[A-Z]{2}\w*-[0-9]", self._fixes_linked))

    @property
    def contents(self) -> tuple[object, ...]:
        """The options that decide what its PR holds."""
        return (self.prerequisites, self.commit, self.adapt, self.reuse, self.without)

    @property
    def digest(self) -> str:
        """Of what was typed and lasts. Rights are checked again."""
        typed = replace(self, trusted=True, allow_reverted=False)
        return markers.digest(msgspec.json.encode(typed, order="deterministic").decode())

    def without_rights(self) -> Self:
        """All that anyone who may ask at all could have asked for."""
        return replace(self, trusted=False, exception=False, allow_reverted=False)

    def issues(self, repository: str) -> list[int]:
        """Those of this repository that `--fixes` names."""
        return references.numbers(self._fixes_linked, repository)

    @property
    def _fixes_linked(self) -> str:
        """Numbers need no `#` if it has nothing else."""
        is_bare = re.fullmatch(r"[#0-9,\s]+", self.fixes)
        return re.sub(r"#?([0-9]+)", r" #\1", self.fixes) if is_bare else self.fixes


class PendingRequest(Struct, frozen=True):
    """A request that has no outcome yet, and the reply that awaits one."""

    request: Request
    reply_to: ReplyTarget = field(name="slot")
    at: float
    # Its job has given up and said so. It is kept only for `pickwick jobs retry`.
    failed: bool = False

    @property
    def by_label(self) -> bool:
        return self.reply_to.reply.startswith(LABEL_REPLY)

    @property
    def is_again(self) -> bool:
        return AGAIN in self.reply_to.reply

    @property
    def first_reply(self) -> ReplyTarget | None:
        """Where it was answered before the bot made it again."""
        first = replace(self.reply_to, reply=self.reply_to.reply.partition(AGAIN)[0])
        return first if first.reply else None

    def used(self) -> Self:
        """For another try. `--allow-reverted` was no leave for a revert that has come since."""
        return replace(self, request=replace(self.request, allow_reverted=False))


def deciding(requests: Sequence[PendingRequest]) -> PendingRequest:
    """The newest corrects the others, unless it has less to say: an author's, or a label's."""
    return max(reversed(requests), key=lambda each: (each.request.trusted, not each.by_label))
