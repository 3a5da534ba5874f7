"""What the board remembers between refreshes, so that each one reads only what changed."""

from typing import Literal

from msgspec import Struct

from bot.releases.changes import Evidence
from bot.store.picks import Pick
from bot.store.records import Kind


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


class HandEntry(Struct, frozen=True, omit_defaults=True):
    """What a person's three-heading comment on the tracker says about a PR."""

    sources: tuple[int, ...] = ()
    category: str = ""


class Match(Struct, frozen=True, omit_defaults=True):
    """The commits on the trunk that one on the branch was picked from."""

    sources: tuple[str, ...] = ()
    evidence: Evidence | None = None


class Ledger(Struct, omit_defaults=True):
    tracker: int = 0
    pulls: dict[int, BranchPull] = {}
    # The newest `updated_at` among them.
    read_until: str = ""
    hand_entries: dict[int, HandEntry] = {}
    # The PR that brought each commit which is no PR's merge commit; 0 for a direct push.
    owners: dict[str, int] = {}
    # By commit, and the trunk's tip when they were last looked for.
    matches: dict[str, Match] = {}
    matched_until: str = ""
    # The keys of the rows in each comment of finished rows.
    archive: list[list[str]] = []
    # Every comment of the board's that may be on the tracker.
    subjects: list[str] = []
    # The pick PRs whose entry has been seen to.
    entered: set[int] = set()


class Watch(Struct, frozen=True, omit_defaults=True):
    """The little that routes need in order to drop the events that change no board."""

    branch: str
    # 0 while the branch has no board.
    tracker: int = 0
    # Of the sources that the trunk has reverted, which may land again under the same titles.
    reverted_titles: tuple[str, ...] = ()


# Both by branch.
LEDGERS = Kind("board", Ledger)
WATCHES = Kind("board-watch", Watch)
