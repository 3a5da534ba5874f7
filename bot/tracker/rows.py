"""The board's rows, from the PRs, the requests and the branch's history."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.domain.checks import InheritedRevert
from bot.domain.decisions import Decision
from bot.domain.picks import Pick, State
from bot.domain.requests import Request
from bot.git.commit import Commit
from bot.history import references
from bot.history.changes import Change
from bot.history.reverts import is_kept
from bot.tracker.history import BoardHistory
from bot.tracker.ledger import BranchPull, HandEntry, Ledger


@dataclass
class Row:
    state: State
    title: str
    requester: str
    # When it ended, or was asked for.
    at: float
    sources: list[int] = field(default_factory=list)
    # Those that its PR only claims: it has nothing of them, or they have not landed.
    unverified: list[int] = field(default_factory=list)
    # The sources as commits.
    origins: Sequence[str] = ()
    category: str = ""
    pull: int | None = None
    # For a direct push, or a change from before the cut.
    commit: str = ""
    ci: str = ""
    # The release has this change, or will once its PR is merged.
    delivers: bool = False
    # A macro that says why it is `reverted` or has come to conflict, and the commit that did it.
    why: str = ""
    revert: str = ""
    rejection: Decision | None = None
    is_past: bool = False
    is_open: bool = False
    # If the bot made its PR, what that says.
    pick: Pick | None = None
    # Whether it has commits on the branch, and the release's first tag that has them.
    is_landed: bool = False
    tag: str = ""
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

    @property
    def is_left(self) -> bool:
        """No tag of the release has it, and it has not been given up."""
        return not self.tag and (self.is_landed or not self.is_finished)


def rows_of(ledger: Ledger, history: BoardHistory, kept: Collection[tuple[str, str]]) -> list[Row]:
    """The rows of a branch's PRs and direct pushes."""
    rows: dict[int | str, Row] = {n: _of_pull(p, ledger, history) for n, p in ledger.pulls.items()}
    for owner, changes in history.changes.items():
        if isinstance(owner, str):
            rows[owner] = _of_push(changes[-1].commit)
    for owner, row in rows.items():
        changes, pull = history.changes.get(owner, []), ledger.pulls.get(row.pull or 0)
        _add_sources(
            row, ledger.claimed_by(pull) if pull else (), history.sources(changes), history
        )
        if pull and pull.pick and (pull.state != "merged" or not row.origins):
            # The marker is our own word, and a draft's conflicts can hide every line.
            row.sources, row.unverified = pull.pick.numbers, []
        elif pull and pull.pick and not row.sources:
            # It was asked for on another pick, and the original's commit has no number.
            row.unverified = []
        if row.state == "merged":
            row.is_landed, row.tag = (
                True,
                history.first_tags.get(pull.sha if pull else row.commit, ""),
            )
        _mark_reverted(row, changes, history, kept)
    return list(rows.values())


def inherited_rows(
    undone: Iterable[InheritedRevert], kept: Collection[tuple[str, str]]
) -> list[Row]:
    return [
        Row(
            state="reverted",
            title=each.title,
            requester=each.author,
            at=each.reverted_at,
            sources=[each.number] if each.number else [],
            origins=each.commits,
            commit=each.commits[-1],
            delivers=True,
            why="inherited",
            revert=each.revert,
        )
        for each in undone
        if not any((commit, each.revert) in kept for commit in each.commits)
    ]


def _of_pull(pull: BranchPull, ledger: Ledger, history: BoardHistory) -> Row:
    pick, entry = pull.pick, ledger.hand_entries.get(pull.number, HandEntry())
    row = Row(
        state=pull.state,
        title=pull.title,
        requester=pick.request.user if pick else pull.author,
        at=pull.ended_at,
        category=(pick.request.category if pick else "") or entry.category or pull.category,
        pull=pull.number,
        delivers=pull.state != "closed",
        is_open=pull.state == "open",
        pick=pick,
        is_past=pull.state != "open" and history.is_past(pull.ended_at),
    )
    if pull.state == "open" and pull.draft and pick and pick.is_draft:
        row.state = "conflict"
    elif pull.number in history.conflicting:
        row.state, row.why = "conflict", "conflicts"
    elif pull.state == "merged" and pull.sha in history.lost:
        row.state, row.why, row.delivers = "reverted", "lost", False
    elif pull.state == "merged":
        row.is_past = bool(history.since) and pull.sha not in history.unreleased
    return row


def _of_push(commit: Commit) -> Row:
    title, at = references.title(commit.message), commit.committed_at.timestamp()
    return Row("merged", title, commit.author.name, at, commit=commit.id, delivers=True)


def _add_sources(
    row: Row, claimed: Sequence[int], sources: Sequence[Change], history: BoardHistory
) -> None:
    confirmed: dict[int, None] = {}
    for source in sources:
        number = history.branch.number(source)
        names = source.names(history.branch.repository) | {number}
        # A stacked PR lands through another, whose number says less than the one named.
        confirmed |= dict.fromkeys([n for n in claimed if n in names] or filter(None, [number]))
    row.origins = [source.id for source in sources]
    row.sources = list(confirmed)
    row.unverified = [number for number in claimed if number not in confirmed]


def _mark_reverted(
    row: Row, changes: Sequence[Change], history: BoardHistory, kept: Collection[tuple[str, str]]
) -> None:
    own = {commit.id for change in changes for commit in change.landing}
    for change in changes:
        # A PR that undoes one of its own commits is no less merged.
        if (revert := history.reverted_here.get(change)) and revert.id not in own:
            row.state, row.why, row.revert, row.delivers = "reverted", "here", revert.id, False
    sources = history.as_on_trunk(changes)
    carried = {commit.id for source in sources for commit in source.landing}
    for source in sources if row.delivers else ():
        status = history.on_trunk[source]
        if (
            not status.is_intact
            and status.reverts[-1].id not in carried
            and not is_kept(source, status, kept)
        ):
            row.state, row.why, row.revert = "reverted", "there", status.reverts[-1].id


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
    for pick in picks:
        _hand_on_category(pick, carriers.get(pick.source))
    return [row for row in rows if not row.is_past]


def with_rejections(
    rows: Sequence[Row], rejected: Mapping[int, Decision], history: BoardHistory
) -> list[Row]:
    """What has landed stays as it is. A change that nobody had asked for gets a row."""
    for row in rows:
        if row.is_landed:
            continue
        asked = [pick.source for pick in (row.pick, *row.saved) if pick]
        # A person's open PR is still there, whatever was decided about its source.
        names = [row.pull or 0, *asked, *([] if row.is_open and not row.pick else row.sources[-1:])]
        if decision := next((rejected[name] for name in names if name in rejected), None):
            row.state, row.why, row.rejection = "rejected", "rejected", decision
            row.delivers, row.is_open, row.ci = False, False, ""
        elif row.state == "rejected":
            row.state = "cancelled"
    shown = {row.rejection.number for row in rows if row.rejection}
    shown |= {
        number for row in rows if row.is_landed for number in (row.pull, *row.sources) if number
    }
    rows = [*rows, *(_of_rejection(each) for n, each in rejected.items() if n not in shown)]
    for row in rows:
        if (decision := row.rejection) and not any(p.state == "rejected" for p in row.saved):
            # It only tells a new database which thread to read.
            row.saved.append(Pick(decision.number, decision.branch, Request(""), "rejected"))
    return [row for row in rows if not (row.rejection and history.is_past(row.rejection.at))]


def _of_rejection(decision: Decision) -> Row:
    sources, why = [decision.number], "rejected"
    return Row("rejected", decision.title, "", decision.at, sources, why=why, rejection=decision)


def _hand_on_category(pick: Pick, carrier: Row | None) -> None:
    """To the PR with which a person has answered the request."""
    if carrier and not carrier.category and pick.request.category:
        carrier.category = pick.request.category
        if pick not in carrier.saved:
            carrier.saved.append(pick)


def _by_source(rows: Iterable[Row]) -> dict[int, Row]:
    return {source: row for row in rows for source in row.sources}


def _knows_more_than_its_pull(pick: Pick) -> bool:
    is_shared = bool(set(pick.requesters) - {pick.request.user})
    return is_shared or bool(pick.pending) or pick.state in ("cancelled", "rejected")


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
