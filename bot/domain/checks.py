"""What is known of the changes that a release branch has, or is about to get."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from bot.github.checks import CheckResult
from bot.github.credentials import Identity
from bot.history.watch import Watch
from bot.store.records import Kind, Records

GATE_CHECK = "Release notes label"
FIDELITY_CHECK = "Cherry-pick fidelity"
APPROVAL_CHECK = "Release approval"
DECISION_CHECK = "Backport decision"
CONFIG_CHECK = "Pickwick config"
REPLY_CHECK = "Pickwick reply"
CLA_CHECK = "CLA"
_OWN_CHECKS = (
    CLA_CHECK,
    GATE_CHECK,
    DECISION_CHECK,
    FIDELITY_CHECK,
    APPROVAL_CHECK,
    CONFIG_CHECK,
    REPLY_CHECK,
)


def is_own_check(me: Identity, name: str | None, app_id: int | None) -> bool:
    """A token has no App of its own. A workflow's shares one with every CI job of Actions."""
    return app_id == me.id if me.id else name in _OWN_CHECKS


class CheckedPull(Struct, frozen=True, omit_defaults=True):
    """An open PR to a release branch, and its fidelity check."""

    number: int
    sha: str
    verdict: CheckResult | None = None
    base: str = ""
    # The commit of the base that it starts from.
    built_on: str | None = None
    # The sources' commits of which it has some lines.
    carries: tuple[str, ...] = ()
    # None if no push can change the result.
    watch: Watch | None = None
    is_checking: bool = False
    is_pick: bool = True
    # It has commits that a forced push took off its base.
    is_base_rewritten: bool = False
    # It cannot be merged into its base as that is now.
    has_conflict: bool = False
    # Its source PRs, if it is one of ours or makes exactly their change.
    numbers: tuple[int, ...] = ()
    # Its approval check, where a phase uses that.
    approval: CheckResult | None = None


class Released(Struct, frozen=True):
    """The sources of the picks on a branch's board."""

    key: str
    branch: str
    watch: Watch


class InheritedRevert(Struct, frozen=True):
    """A change that a release has from the trunk without a pick, and that the trunk has undone."""

    # Its commit, and the merge that brought that.
    commits: tuple[str, ...]
    number: int | None
    title: str
    author: str
    revert: str
    reverted_at: float


class RevertWatch(Struct, frozen=True):
    """What the audit last found of a branch's changes from the trunk."""

    branch: str
    watch: Watch
    inherited: tuple[InheritedRevert, ...]


class Kept(Struct, frozen=True):
    """Someone with write access wants a commit in a release, though it has been undone."""

    branch: str
    commit: str
    revert: str
    user: str


# By PR number.
CHECKED = Kind("fidelity", CheckedPull, bucket=lambda checked: checked.sha, keep_days=400)
RELEASED = Kind("released", Released, keep_days=180)
# By branch.
REVERT_WATCHES = Kind("revert-watch", RevertWatch, keep_days=180)
_KEPT = Kind("kept", Kept, bucket=lambda kept: kept.branch)


async def keep(records: Records, branch: str, pairs: Iterable[tuple[str, str]], user: str) -> None:
    for commit, revert in pairs:
        await records.put(_KEPT, f"{branch}:{commit}:{revert}", Kept(branch, commit, revert, user))


async def kept_on(records: Records, branch: str) -> set[tuple[str, str]]:
    """Each kept commit with its revert."""
    return {(each.commit, each.revert) for each in await records.all(_KEPT, bucket=branch)}


async def kept_despite(
    records: Records, branch: str, commits: Collection[str]
) -> tuple[tuple[str, str], ...]:
    """All that is kept of the same reverts as one of these commits, or of these reverts."""
    kept = await kept_on(records, branch)
    reverts = {revert for commit, revert in kept if commit in commits or revert in commits}
    return tuple(sorted(pair for pair in kept if pair[1] in reverts))
