"""Deciding the board's rows, from the PRs, the branch's history and the requests."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.git import Commit, messages
from bot.git.commit import by_id
from bot.releases.tracker.history import History, reverts_in
from bot.releases.tracker.ledger import BranchPull, HandEntry, Ledger
from bot.store.picks import Pick, State

# Enough of a commit id to look it up by.
_SHORT = 7


@dataclass
class Row:
    state: State
    title: str
    requester: str
    # When it ended, or was asked for.
    at: float
    sources: list[int] = field(default_factory=list)
    # The sources as commits, whose ids may be abbreviated.
    origins: Sequence[str] = ()
    category: str = ""
    pull: int | None = None
    # For a direct push.
    commit: str = ""
    ci: str = ""
    # The release has this change, or will once its PR is merged.
    delivers: bool = False
    # A macro that says why it is `reverted`, and the commit that did it.
    why: str = ""
    revert: str = ""
    is_past: bool = False
    # The requests that only the board's marker could bring back if the database were lost.
    saved: list[Pick] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"#{self.pull}" if self.pull else self.commit or f"request {self.sources[-1]}"

    @property
    def needs_person(self) -> bool:
        if self.state == "reverted":
            return self.delivers
        return self.state in ("conflict", "failed", "refused") or self.ci == "failing"

    @property
    def is_finished(self) -> bool:
        return not self.needs_person and self.state not in ("open", "waiting")


class Changes:
    """The rows of a branch's PRs and direct pushes."""

    def __init__(self, ledger: Ledger, history: History, repository: str) -> None:
        self._ledger, self._history, self._repository = ledger, history, repository
        merges = {pull.sha: n for n, pull in ledger.pulls.items() if pull.state == "merged"}
        owners = ledger.owners | merges
        # By PR; a direct push is under its own id.
        self._commits: dict[int | str, list[Commit]] = defaultdict(list)
        for sha, commits in history.landings.items():
            self._commits[owners.get(sha) or sha] += commits
        self._undone = reverts_in(history.branch, by_id(history.branch), repository, merges)

        picks = (pull.pick for pull in ledger.pulls.values() if pull.pick)
        self._picked = {s.commit: s.number for pick in picks for s in pick.sources if s.number}
        self._trunk_numbers = {
            commit.id[:_SHORT]: number
            for commit in history.trunk
            if (number := self._picked.get(commit.id) or commit.number)
        }
        self._landed = set(self._trunk_numbers.values())
        titles = Counter(commit.title for commit in history.trunk)
        self._by_title = {c.title: c.id for c in history.trunk if titles[c.title] == 1}

    def rows(self) -> tuple[list[Row], list[str]]:
        """With the titles of their sources that the trunk has reverted."""
        pushes = (commits for owner, commits in self._commits.items() if isinstance(owner, str))
        rows = [*map(self._of_pull, self._ledger.pulls.values()), *map(self._of_push, pushes)]
        return rows, self._mark_reverted_sources(rows)

    def _of_pull(self, pull: BranchPull) -> Row:
        history, pick = self._history, pull.pick
        entry = self._ledger.hand_entries.get(pull.number, HandEntry())
        commits = self._commits.get(pull.number, [])
        origins = [*pull.origins, *_origins(commits)]
        named = pull.sources if pick else entry.sources or pull.sources
        if not named and not origins:
            origins = self._same_title(messages.title(pull.title))
        row = Row(
            state=pull.state,
            title=pull.title,
            requester=pick.request.user if pick else pull.author,
            at=pull.ended_at,
            sources=list(dict.fromkeys([*named, *self._numbers(origins)])),
            origins=origins,
            category=(pick.request.category if pick else "") or entry.category,
            pull=pull.number,
            delivers=pull.state != "closed",
            is_past=pull.state != "open" and history.is_past(pull.ended_at),
        )
        if pull.state == "open" and pull.draft and pick and pick.is_draft:
            row.state = "conflict"
        elif pull.state == "merged" and pull.sha in history.lost:
            row.state, row.why, row.delivers = "reverted", "lost", False
        elif pull.state == "merged":
            row.is_past = history.has_shipped(pull.sha)
        return self._with_own_revert(row, commits)

    def _of_push(self, commits: Sequence[Commit]) -> Row:
        commit = commits[-1]
        origins = _origins(commits) or self._same_title(commit.title)
        in_subject = [commit.number] if commit.number in self._landed and commit.number else []
        row = Row(
            state="merged",
            title=commit.title,
            requester=commit.author.name,
            at=commit.committed_at.timestamp(),
            sources=self._numbers(origins) or in_subject,
            origins=origins,
            commit=commit.id,
            delivers=True,
            is_past=self._history.has_shipped(commit.id),
        )
        return self._with_own_revert(row, commits)

    def _with_own_revert(self, row: Row, commits: Sequence[Commit]) -> Row:
        reverts = (self._undone.get(commit.id) for commit in commits)
        # A PR that undoes one of its own commits is no less merged.
        if revert := next((each for each in reverts if each and each not in commits), None):
            row.state, row.why, row.revert, row.delivers = "reverted", "here", revert.id, False
        return row

    def _mark_reverted_sources(self, rows: Sequence[Row]) -> list[str]:
        """Gives the titles of those sources."""
        carriers: dict[int | str, list[Row]] = defaultdict(list)
        for row in (row for row in rows if row.delivers):
            for number in row.sources:
                carriers[number].append(row)
            for sha in row.origins:
                carriers[sha[:_SHORT]].append(row)

        def carrying(commit: Commit) -> list[Row]:
            short = commit.id[:_SHORT]
            return carriers.get(short, []) + carriers.get(self._trunk_numbers.get(short, 0), [])

        trunk = self._history.trunk
        sources = by_id(filter(carrying, trunk))
        reverts = reverts_in(trunk, sources, self._repository, self._picked)
        for sha, revert in reverts.items():
            for row in carrying(sources[sha]):
                if row not in carrying(revert):
                    row.state, row.why, row.revert = "reverted", "there", revert.id
        return [sources[sha].title for sha in reverts]

    def _same_title(self, title: str) -> list[str]:
        """Most picks made by hand name no source, but keep its title."""
        return [self._by_title[title]] if title in self._by_title else []

    def _numbers(self, origins: Iterable[str]) -> list[int]:
        found = (self._trunk_numbers.get(sha[:_SHORT]) for sha in origins)
        return list(dict.fromkeys(filter(None, found)))


def _origins(commits: Iterable[Commit]) -> list[str]:
    return [sha for commit in commits for sha in messages.origins(commit.message)]


def with_requests(changes: Sequence[Row], picks: Iterable[Pick], history: History) -> list[Row]:
    """Add the requests that no PR answers, and leave out what came before the board's start."""
    by_pull = {row.pull: row for row in changes if row.pull}
    finished_last = sorted(changes, key=lambda row: row.is_finished)
    carriers: Mapping[int, Row] = {
        source: row for row in finished_last if row.delivers for source in row.sources
    }
    rows = list(changes)
    for pick in picks:
        if own := by_pull.get(pick.pull or 0):
            if own.state == "closed" and pick.state == "cancelled":
                own.state = "cancelled"
            if pick.asks or pick.state == "cancelled":
                own.saved.append(pick)
        elif pick.state != "waiting" and (carrier := carriers.get(pick.source)):
            # If that PR is closed unmerged, the request is back on the board.
            if not carrier.is_finished:
                carrier.saved.append(pick)
        else:
            rows.append(_of_request(pick, history))
    return [row for row in rows if not row.is_past]


def _of_request(pick: Pick, history: History) -> Row:
    return Row(
        state=pick.state,
        title=pick.title,
        requester=pick.request.user,
        at=pick.requested_at,
        sources=pick.numbers,
        category=pick.request.category,
        pull=pick.pull,
        is_past=pick.state not in Pick.LIVE and history.is_past(pick.requested_at),
        saved=[pick],
    )
