"""The board's rows, from the PRs, the requests and the branch's history."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bot.domain.picks import Pick, State
from bot.git import messages
from bot.history.origin import Change, Timeline
from bot.tracker.history import BoardHistory
from bot.tracker.ledger import BranchPull, HandEntry, Ledger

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

    def __init__(self, ledger: Ledger, history: BoardHistory, repository: str) -> None:
        self._ledger, self._history, self._repository = ledger, history, repository
        merges = {pull.sha: n for n, pull in ledger.pulls.items() if pull.state == "merged"}
        owners = ledger.owners | merges
        # By PR; a direct push is under its own id.
        owner_of = {
            c.id: owners.get(sha) or sha for sha in history.landings for c in history.landings[sha]
        }
        self._changes: dict[int | str, list[Change]] = defaultdict(list)
        branch = []
        for change in history.branch:
            owner = owner_of[change.commit.id]
            branch.append(_landed_by(change, owner))
            self._changes[owner].append(branch[-1])
        self._branch_line = Timeline(branch, repository)

        picks = (pull.pick for pull in ledger.pulls.values() if pull.pick)
        picked = {s.commit: s.number for pick in picks for s in pick.sources}
        self._trunk = [_landed_by(each, picked.get(each.commit.id)) for each in history.trunk]
        self._trunk_numbers = {
            change.commit.id[:_SHORT]: number
            for change in self._trunk
            if (number := picked.get(change.commit.id) or change.number)
        }
        titles = {change.commit.id: change.commit.title for change in self._trunk}
        counts = Counter(titles.values())
        self._by_title = {title: sha for sha, title in titles.items() if counts[title] == 1}

    def rows(self) -> tuple[list[Row], list[str]]:
        """With the titles of their sources that the trunk has reverted."""
        pushes = (changes for owner, changes in self._changes.items() if isinstance(owner, str))
        rows = [*map(self._of_pull, self._ledger.pulls.values()), *map(self._of_push, pushes)]
        return rows, self._mark_reverted_sources(rows)

    def _of_pull(self, pull: BranchPull) -> Row:
        history, pick = self._history, pull.pick
        entry = self._ledger.hand_entries.get(pull.number, HandEntry())
        changes = self._changes.get(pull.number, [])
        named = pull.sources if pick else entry.sources or pull.sources
        origins = [*pull.origins, *_origins(changes)]
        if not (named or origins or changes):
            origins = self._same_title(messages.title(pull.title))
        # A stacked PR lands through another, so what was traced adds no number to those named.
        stated = [*pull.origins, *_origins(c for c in changes if c.evidence == "origin")]
        row = Row(
            state=pull.state,
            title=pull.title,
            requester=pick.request.user if pick else pull.author,
            at=pull.ended_at,
            sources=list(dict.fromkeys([*named, *self._numbers(stated if named else origins)])),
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
        return self._with_own_revert(row, changes)

    def _of_push(self, changes: Sequence[Change]) -> Row:
        commit, origins = changes[-1].commit, _origins(changes)
        row = Row(
            state="merged",
            title=commit.title,
            requester=commit.author.name,
            at=commit.committed_at.timestamp(),
            sources=self._numbers(origins),
            origins=origins,
            commit=commit.id,
            delivers=True,
            is_past=self._history.has_shipped(commit.id),
        )
        return self._with_own_revert(row, changes)

    def _with_own_revert(self, row: Row, changes: Sequence[Change]) -> Row:
        reverts = map(self._branch_line.undone_by, changes)
        # A PR that undoes one of its own commits is no less merged.
        if revert := next((each for each in reverts if each and each not in changes), None):
            row.state, row.why, row.revert = "reverted", "here", revert.commit.id
            row.delivers = False
        return row

    def _mark_reverted_sources(self, rows: Sequence[Row]) -> list[str]:
        """Gives the titles of those sources."""
        carriers: dict[int | str, list[Row]] = defaultdict(list)
        for row in (row for row in rows if row.delivers):
            for number in row.sources:
                carriers[number].append(row)
            for sha in row.origins:
                carriers[sha[:_SHORT]].append(row)

        def carrying(change: Change) -> list[Row]:
            short = change.commit.id[:_SHORT]
            return carriers.get(short, []) + carriers.get(self._trunk_numbers.get(short, 0), [])

        line, titles = Timeline(self._trunk, self._repository), []
        for source in filter(carrying, self._trunk):
            # That a change has landed again is no reason to undo the pick of its revert.
            if (revert := line.undone_by(source)) and not source.is_revert:
                titles.append(source.commit.title)
                for row in carrying(source):
                    if row not in carrying(revert):
                        row.state, row.why, row.revert = "reverted", "there", revert.commit.id
        return titles

    def _same_title(self, title: str) -> list[str]:
        """Until a PR is merged there is no commit to trace, but most keep their source's title."""
        return [self._by_title[title]] if title in self._by_title else []

    def _numbers(self, origins: Iterable[str]) -> list[int]:
        found = (self._trunk_numbers.get(sha[:_SHORT]) for sha in origins)
        return list(dict.fromkeys(filter(None, found)))


def _landed_by(change: Change, pull: int | str | None) -> Change:
    """A revert may name a PR that the commit's message does not."""
    return replace(change, pulls=(pull,)) if isinstance(pull, int) else change


def _origins(changes: Iterable[Change]) -> list[str]:
    """An origin line may name a commit that is not on the trunk."""
    return [
        sha
        for change in changes
        for sha in (
            [change.source.commit.id] if change.source else messages.origins(change.commit.message)
        )
    ]


def with_requests(
    changes: Sequence[Row], picks: Sequence[Pick], history: BoardHistory
) -> list[Row]:
    """Add the requests that no PR answers, and leave out what came before the board's start."""
    by_pull = {row.pull: row for row in changes if row.pull}
    finished_last = sorted(changes, key=lambda row: row.is_finished)
    carriers = _by_source(row for row in finished_last if row.delivers)
    # A request that waits is still to run, unless it waits for one of the bot's own open PRs.
    open_picks = {pick.pull for pick in picks if pick.pull and pick.state == "open"}
    awaited = _by_source(row for row in changes if row.pull in open_picks and not row.is_finished)
    rows = list(changes)
    for pick in picks:
        own = by_pull.get(pick.pull or 0)
        if own and not (own.state == "closed" and pick.state == "failed"):
            if own.state == "closed" and pick.state == "cancelled":
                own.state = "cancelled"
            if _knows_more_than_its_pull(pick):
                own.saved.append(pick)
        elif carrier := (awaited if pick.state == "waiting" else carriers).get(pick.source):
            # If that PR is closed unmerged, the request is back on the board.
            if not carrier.is_finished:
                carrier.saved.append(pick)
        else:
            rows.append(_of_request(pick, None if own else pick.pull, history))
    return [row for row in rows if not row.is_past]


def _by_source(rows: Iterable[Row]) -> dict[int, Row]:
    return {source: row for row in rows for source in row.sources}


def _knows_more_than_its_pull(pick: Pick) -> bool:
    is_shared = bool(set(pick.requesters) - {pick.request.user})
    return is_shared or bool(pick.pending) or pick.state == "cancelled"


def _of_request(pick: Pick, pull: int | None, history: BoardHistory) -> Row:
    return Row(
        state=pick.state,
        title=pick.title,
        requester=pick.request.user,
        at=pick.requested_at,
        sources=pick.numbers,
        category=pick.request.category,
        pull=pull,
        is_past=pick.state not in Pick.LIVE and history.is_past(pick.requested_at),
        saved=[pick],
    )
