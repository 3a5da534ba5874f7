"""A change of the trunk that a release branch may want, and what is kept about such changes."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from bot.domain.picks import Pick
from bot.history.branch import BranchHistory
from bot.history.causes import Causes
from bot.history.changes import Change
from bot.history.fixes import Fix, ReasonKind
from bot.store.kinds import Kind

_MAX_TITLE_CHARACTERS = 120


class Named(Struct, frozen=True):
    commit: str
    number: int | None
    title: str

    @classmethod
    def of(cls, change: Change, history: BranchHistory) -> "Named":
        title = Change(change.landing[-1]).title[:_MAX_TITLE_CHARACTERS]
        return cls(change.id, history.number(change), title)

    @property
    def ref(self) -> str:
        return f"#{self.number}" if self.number else self.commit[:10]


class Suggestion(Struct, frozen=True):
    """A `Fix` as it is shown and stored."""

    change: Named
    reason: ReasonKind
    # What it fixes, for a follow-up. For others, the label or the entry of `titles`.
    cause: Named | None
    matched: str
    applies: bool
    landed_at: float
    # Its cause came to the branch by a pick.
    is_to_a_pick: bool

    @classmethod
    def of(cls, fix: Fix, history: BranchHistory) -> "Suggestion":
        why, at = fix.reason, fix.change.commit.committed_at.timestamp()
        cause = Named.of(why.cause, history) if why.cause else None
        change = Named.of(fix.change, history)
        return cls(change, why.kind, cause, why.text, fix.applies, at, why.is_picked)

    @property
    def facts(self) -> dict[str, object]:
        """For `--json`."""
        cause = self.cause and self.cause.commit
        return {"reason": self.reason, "cause": cause, "applies": self.applies}

    @property
    def in_words(self) -> str:
        if self.cause:
            blames = "names {} as a cause" if self.reason == "names" else "undoes a part of {}"
            why = blames.format(self.cause.ref)
        else:
            has = "has the label `{}`" if self.reason == "label" else "has `{}` in its title"
            why = has.format(self.matched) + ", and the branch has the lines that it fixes"
        return f"It {why}. It {'applies cleanly' if self.applies else 'conflicts'}."

    def is_decided(self, picks: Iterable[Pick]) -> bool:
        """Someone has asked for it, or has rejected it. `picks` are those of one branch."""
        number, commit = self.change.number, self.change.commit
        return any(
            (number in (pick.source, *pick.numbers) or commit in pick.commits)
            and (pick.is_awaited or pick.state not in ("closed", "cancelled", "reverted"))
            for pick in picks
        )


class Landed(Struct, frozen=True):
    """What GitHub has told of a commit on the trunk, which its message may not."""

    # None for a direct push.
    number: int | None
    # Those that the pull request's description names.
    causes: Causes = Causes()


# By the commit that a pull request was merged as.
LANDED = Kind("landed", Landed, keep_days=400)
# By branch, as last found. Some may have been decided on since.
FOLLOW_UPS = Kind("follow-ups", list[Suggestion], keep_days=180)
# By branch and commit: people have been told of this follow-up.
FOLLOW_UPS_TOLD = Kind("follow-up-notice", bool, keep_days=400)


def ready(suggestions: Sequence[Suggestion]) -> list[int]:
    """The pull requests that one command can pick, in landing order."""
    numbers = (each.change.number for each in suggestions if each.applies)
    return list(dict.fromkeys(filter(None, numbers)))
