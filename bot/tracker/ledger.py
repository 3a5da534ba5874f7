"""What the board remembers between refreshes, so that each one reads only what changed."""

import re
from typing import Literal

from msgspec import Struct

from bot.domain.pick_pulls import claim_of, recover
from bot.domain.picks import Pick
from bot.github.changes import changed_pulls
from bot.github.models import Pull, seconds
from bot.history.origin import Evidence
from bot.history.references import without_comments
from bot.runtime.context import Context
from bot.store.records import Kind

# Few PRs change between two refreshes.
_FIRST_LOOK = 25
_CATEGORY = re.compile(r"(?m)^Category: (?!uncategorised\b)(\w[\w.-]{0,39})(?:,|\r?$)")


class BranchPull(Struct, frozen=True, omit_defaults=True):
    """A PR to the release branch."""

    number: int
    title: str
    author: str
    state: Literal["open", "merged", "closed"]
    # Its head, or once merged the commit that it landed as.
    sha: str
    ended_at: float = 0
    draft: bool = False
    # The PRs and commits on the trunk that it says it carries.
    sources: tuple[int, ...] = ()
    origins: tuple[str, ...] = ()
    # Only for the bot's own.
    pick: Pick | None = None
    # From a `Category:` line in its description, such as `pickwick pick` writes.
    category: str = ""


class HandEntry(Struct, frozen=True, omit_defaults=True):
    """What a person's three-heading comment on the tracker says about a PR."""

    sources: tuple[int, ...] = ()
    category: str = ""


class Match(Struct, frozen=True, omit_defaults=True):
    """The commits on the trunk that one on the branch was picked from."""

    sources: tuple[str, ...] = ()
    evidence: Evidence | None = None
    # Of what its PR claimed when they were looked for.
    digest: str = ""


class Ledger(Struct, omit_defaults=True):
    tracker: int = 0
    pulls: dict[int, BranchPull] = {}
    # The newest `updated_at` among them.
    read_until: str = ""
    hand_entries: dict[int, HandEntry] = {}
    # Those on the tracker of the release before.
    carried_entries: dict[int, HandEntry] = {}
    # The PR that brought each commit which is no PR's merge commit; 0 for a direct push.
    owners: dict[str, int] = {}
    # By commit, and the trunk's tip when they were last looked for.
    matches: dict[str, Match] = {}
    matched_until: str = ""
    # The PR that each of the trunk's commits landed through, where only GitHub could tell.
    numbers: dict[str, int] = {}
    # By the head of each open PR, whether it conflicts with this tip of the branch.
    conflicts: dict[str, bool] = {}
    conflicts_with: str = ""
    # The keys of the rows in each comment of finished rows.
    archive: list[list[str]] = []
    # Every comment of the board's that may be on the tracker.
    subjects: list[str] = []
    # The pick PRs whose entry has been seen to.
    entered: set[int] = set()

    def claimed_by(self, pull: BranchPull) -> tuple[int, ...]:
        """The PRs that it says it is a pick of. An entry on the tracker corrects a person's."""
        entry = None if pull.pick else self.hand_entries.get(pull.number)
        return (entry and entry.sources) or pull.sources


class BoardWatch(Struct, frozen=True, omit_defaults=True):
    """The little that routes need in order to drop the events that change no board."""

    branch: str
    # 0 while the branch has no board.
    tracker: int = 0


class Frozen(Struct, frozen=True):
    """A tracker's release has ended, at this commit."""

    branch: str
    commit: str


# By `BRANCH:TRACKER`.
FROZEN = Kind("board-frozen", Frozen, bucket=lambda frozen: frozen.branch)
# Both by branch.
LEDGERS = Kind("board", Ledger)
WATCHES = Kind("board-watch", BoardWatch)


async def read_pulls(ctx: Context, branch: str, ledger: Ledger) -> None:
    """Bring the ledger up to date with the PRs that changed since it was last read."""
    pages = changed_pulls(ctx.github, ledger.read_until, first_look=_FIRST_LOOK, base=branch)
    async for page in pages:
        for pull in page:
            ledger.pulls[pull.number] = _summary(ctx, pull)
            ledger.read_until = max(ledger.read_until, pull.updated_at)


def _summary(ctx: Context, pull: Pull) -> BranchPull:
    claim, pick = claim_of(pull, ctx.me, ctx.repo.full_name), recover(pull, ctx.me)
    category = _CATEGORY.search(without_comments(pull.body or "").replace("\\_", "_"))
    ended = None if pull.is_open else pull.merged_at or pull.closed_at
    return BranchPull(
        number=pull.number,
        title=pick.title if pick else pull.title.removeprefix(f"[{pull.base.ref}] "),
        author=pull.author.login,
        state="open" if pull.is_open else "merged" if pull.merged_at else "closed",
        sha=(pull.merged_at and pull.merge_commit_sha) or pull.head.sha,
        ended_at=seconds(ended),
        draft=pull.draft,
        sources=claim.numbers,
        origins=claim.commits,
        pick=pick,
        category=category[1] if category else "",
    )
