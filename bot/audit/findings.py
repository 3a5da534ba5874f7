"""What an audit finds in git, and the command that fixes each finding."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.commands.pick_line import SuggestedFix, git_command, pick_of
from bot.config.picks import Picks
from bot.domain.findings import Name
from bot.domain.suggestions import Suggestion
from bot.git.commit import Commit
from bot.history.changes import Change
from bot.history.fixes import Fix
from bot.history.reverts import RevertStatus


@dataclass(frozen=True)
class Undone:
    """The branch has a change that the trunk has undone."""

    branch: str
    change: Change
    # None if the change landed before the cut.
    source: Change | None
    status: RevertStatus
    # The release that has it. People may rely on it, so no fix is advised.
    shipped_in: str | None = None
    # If the revert cannot be picked, the commits whose inverse takes only this change away, newest
    # first. There are none if the trunk has kept a part of it.
    to_revert: tuple[Commit, ...] = ()
    kind = "reverted"

    @property
    def is_cleanup(self) -> bool:
        """That excuses only a change from before the cut. A pick was chosen for the release."""
        return self.status.is_cleanup and self.source is None

    @property
    def needs_fix(self) -> bool:
        return not (self.status.is_restored or self.shipped_in or self.is_cleanup)

    @property
    def to_pick(self) -> list[Commit]:
        is_wanted = self.needs_fix and self.status.is_plain
        return [*self.status.reverts, *self.status.relands] if is_wanted else []


@dataclass(frozen=True)
class Missing:
    """An older release has a fix that the newer `branch` has not."""

    branch: str
    change: Change
    source: Change | None
    older: str
    kind = "lacking"
    needs_fix = True

    @property
    def to_pick(self) -> list[Commit]:
        return [(self.source or self.change).commit]


@dataclass(frozen=True)
class FollowUp:
    """A later change of the trunk fixes one that the branch has."""

    branch: str
    fix: Fix
    suggestion: Suggestion
    kind = "follow-up"
    source = None
    needs_fix = True

    @property
    def change(self) -> Change:
        return self.fix.change

    @property
    def to_pick(self) -> list[Commit]:
        return [self.change.commit]


Finding = Undone | Missing | FollowUp


def names_of(finding: Finding) -> set[Name]:
    changes = filter(None, (finding.change, finding.source))
    return {name for change in changes for name in (change.id, change.number) if name}


def git_fix(finding: Finding) -> SuggestedFix | None:
    if finding.to_pick:
        return git_command("cherry-pick -x", finding.to_pick)
    if not (isinstance(finding, Undone) and finding.needs_fix):
        return None
    if finding.to_revert:
        return git_command("revert", finding.to_revert)
    return SuggestedFix(f"git show {' '.join(each.id[:12] for each in finding.status.reverts)}")


def bot_fix(finding: Finding, numbers: Mapping[str, int], rules: Picks) -> SuggestedFix | None:
    """None if there is no PR to ask on. `numbers` has those that GitHub gives for commits."""
    if not finding.to_pick:
        return None
    is_missing = isinstance(finding, Missing)
    last = (finding.source or finding.change) if is_missing else Change(finding.to_pick[-1])
    # To lose a fix by upgrading is a regression.
    category = category_or_first("regression" if is_missing else "critical", rules)
    number = numbers.get(last.id, last.number)
    return pick_of(finding.to_pick, number, finding.branch, category) if number else None


def category_or_first(wanted: str, rules: Picks) -> str:
    return wanted if wanted in rules.categories else rules.categories[0]
