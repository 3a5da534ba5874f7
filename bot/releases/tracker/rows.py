"""Deciding the board's rows, from the PRs, the branch's history and the requests."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.git import Commit, messages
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
    # Shown where the source is a commit that no PR is known for.
    origin: str = ""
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
        self._ledger, self._history = ledger, history
        merges = {pull.sha: n for n, pull in ledger.pulls.items() if pull.state == "merged"}
        owners = ledger.owners | merges
        # By PR; a direct push is under its own id.
        self._commits: dict[int | str, list[Commit]] = defaultdict(list)
        for sha, commits in history.landings.items():
            self._commits[owners.get(sha) or sha] += commits
        self._undone_here = reverts_in(history.branch, repository, merges)

        picks = (pull.pick for pull in ledger.pulls.values() if pull.pick)
        picked = {s.commit: s.number for pick in picks for s in pick.sources if s.number}
        self._trunk_numbers = {
            commit.id[:_SHORT]: number
            for commit in history.trunk
            if (number := picked.get(commit.id) or commit.number)
        }
        self._landed = set(self._trunk_numbers.values())
        titles = Counter(commit.title for commit in history.trunk)
        self._by_title = {c.title: c.id for c in history.trunk if titles[c.title] == 1}
        reverts = reverts_in(history.trunk, repository, picked)
        undone = [commit for commit in history.trunk if commit.id in reverts]
        # By short id, and by PR.
        self._undone_there: dict[int | str, Commit] = {}
        for commit in undone:
            names: list[int | str] = [commit.id[:_SHORT], *self._numbers([commit.id])]
            self._undone_there |= dict.fromkeys(names, reverts[commit.id])
        self.reverted_titles = tuple(dict.fromkeys(commit.title for commit in undone))

    def rows(self) -> list[Row]:
        pushes = (commits for owner, commits in self._commits.items() if isinstance(owner, str))
        return [*map(self._of_pull, self._ledger.pulls.values()), *map(self._of_push, pushes)]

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
            origin=next(iter(origins), ""),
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
        return self._with_reverts(row, commits, origins)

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
            origin=next(iter(origins), ""),
            commit=commit.id,
            delivers=True,
            is_past=self._history.has_shipped(commit.id),
        )
        return self._with_reverts(row, commits, origins)

    def _with_reverts(self, row: Row, commits: Sequence[Commit], origins: Sequence[str]) -> Row:
        if not row.delivers:
            return row
        here = (self._undone_here.get(commit.id) for commit in commits)
        names: list[int | str] = [*row.sources, *(sha[:_SHORT] for sha in origins)]
        # A PR that undoes one of its own commits is no less merged.
        if revert := next((each for each in here if each and each not in commits), None):
            row.state, row.why, row.revert, row.delivers = "reverted", "here", revert.id, False
        elif revert := next(filter(None, map(self._undone_there.get, names)), None):
            is_carried = revert.id[:_SHORT] in names or revert.number in row.sources
            if not is_carried:
                row.state, row.why, row.revert = "reverted", "there", revert.id
        return row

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
