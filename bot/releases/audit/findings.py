"""What an audit finds, and the commands that mend it."""

from dataclasses import dataclass
from typing import Literal

from bot.commands.pick_line import written
from bot.config.picks import Picks
from bot.releases.changes import Change
from bot.store.picks import Request


@dataclass(frozen=True)
class Reverted:
    """The branch has a change that the trunk has undone."""

    branch: str
    change: Change
    revert: Change
    reland: Change | None
    # It came back as it was, so the branch and the trunk agree again.
    is_settled: bool

    @property
    def to_pick(self) -> list[Change]:
        return [] if self.is_settled else list(filter(None, [self.revert, self.reland]))


@dataclass(frozen=True)
class Lacking:
    """An older release has a fix that the newer `branch` has not."""

    branch: str
    change: Change
    older: str

    @property
    def to_pick(self) -> list[Change]:
        return [self.change.original]


@dataclass(frozen=True)
class Mend:
    """A command. With a `pull`, it is for the bot, in a comment there. Else it is for a shell."""

    line: str
    pull: int | None = None


@dataclass(frozen=True)
class Unfinished:
    """A pull request that was meant for the branch and is not on it."""

    number: int
    title: str
    state: Literal[
        "waiting", "conflict", "failed", "refused", "open", "closed", "undone", "missed", "unmerged"
    ]
    mend: Mend
    pick_pull: int | None = None


def git_mend(finding: Reverted | Lacking) -> Mend | None:
    if not finding.to_pick:
        return None
    mainline = " -m 1" if any(change.is_merge for change in finding.to_pick) else ""
    ids = " ".join(change.commit.id[:12] for change in finding.to_pick)
    return Mend(f"git cherry-pick -x{mainline} {ids}")


def bot_mend(finding: Reverted | Lacking, numbers: dict[str, int], rules: Picks) -> Mend | None:
    """None if there is no PR to ask on. `numbers` has those that GitHub gives for commits."""
    if not finding.to_pick:
        return None
    *first, last = (change.commit.id for change in finding.to_pick)
    number = numbers.get(last, finding.to_pick[-1].number)
    # To lose a fix by upgrading is a regression.
    category = category_or_first(
        "regression" if isinstance(finding, Lacking) else "critical", rules
    )
    request = Request("", category, prerequisites=tuple(sha[:12] for sha in first))
    return Mend(written(request, finding.branch), number) if number else None


def category_or_first(wanted: str, rules: Picks) -> str:
    return wanted if wanted in rules.categories else rules.categories[0]
