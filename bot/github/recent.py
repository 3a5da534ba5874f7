"""What has just changed on issues and PRs, so that a reply which lacks it is not believed.

Events and the replies to our own writes tell of a change before every read shows it. They never
replace a read. They say when to read again, and when a change of labels must wait for the last.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec import Struct
from yarl import URL

from bot.clock import Clock
from bot.github import markers
from bot.github.errors import Unreachable, decode
from bot.github.events import Event
from bot.github.lag import LAG_SECONDS
from bot.github.models import Created, Issue, Label, Pull, Thread, seconds, timestamp
from bot.github.writes import PendingWrite
from bot.store.grouped import GroupedChanges
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef

# By name: `state`, `head`, `labels:NAME` and so on. A label that is not set has "", or no entry.
Facts = dict[str, str]

_LABEL = "labels:"
_CHANGED_BY = {
    "synchronize": ["head"],
    "ready_for_review": ["draft"],
    "converted_to_draft": ["draft"],
    "edited": ["title", "body", "base"],
}
_PATH = re.compile(
    r"/(?:repos/[^/]+/[^/]+|repositories/\d+)(?P<of_commit>/commits/\w+)?"
    r"/(?P<kind>pulls|issues)(?:/(?P<number>\d+)(?:/(?P<part>\w+)(?:/(?P<name>.+))?)?)?$"
)
# The parameters of a list for which we can tell what it should hold. A later page has others.
_UNDERSTOOD = {"state", "base", "head", "labels", "since", "sort", "direction", "per_page"}


class Change(Struct, frozen=True):
    number: int
    # By our clock.
    heard_at: float
    # The thread's, by GitHub's clock and in whole seconds.
    updated_at: str
    facts: Facts
    # Only these facts are held against a reply. In the others, it may be ahead of us.
    changed: frozenset[str]

    def then(self, other: "Change") -> "Change":
        """Events come in any order, and several can have one `updated_at`."""
        first, last = (other, self) if other.updated_at < self.updated_at else (self, other)
        facts = first.facts | last.facts
        if first.updated_at == last.updated_at:
            facts |= {name: first.facts.get(name, "") for name in first.changed - last.changed}
        elif "state" in last.facts:
            facts |= {n: "" for n in facts.keys() - last.facts.keys() if n.startswith(_LABEL)}
        return Change(
            self.number, other.heard_at, last.updated_at, facts, first.changed | last.changed
        )

    def is_missing_from(self, thread: Thread) -> bool:
        shown = {name: "" for name in self.changed if name.startswith(_LABEL)} | _facts(thread)
        return thread.updated_at <= self.updated_at and any(
            shown[name] != self.facts[name] for name in self.changed & shown.keys()
        )

    def fits(self, kind: str, url: URL) -> bool:
        """Whether a list of issues or PRs should have this thread."""
        facts, query = self.facts, url.query
        wanted = {_label(name): "set" for name in query.get("labels", "").split(",") if name}
        wanted |= {"state": query.get("state", "open"), "base": query.get("base", "")}
        wanted |= {"branch": query.get("head", "").partition(":")[2]}
        if wanted["state"] == "all":
            del wanted["state"]
        return (
            ("head" if kind == "pulls" else "state") in facts
            and self.updated_at >= query.get("since", "")
            and all(facts.get(name) == value for name, value in wanted.items() if value)
        )


CHANGES = Kind("recent-change", Change, keep_days=1 / 24)


class NewComment(Struct, frozen=True):
    id: int
    heard_at: float


# The newest of each thread.
NEW_COMMENTS = Kind("recent-comment", NewComment, keep_days=1 / 24)


@dataclass(frozen=True)
class RecentChanges:
    """One repository's. They are stored, because another process may run an event's job."""

    grouped: GroupedChanges
    repo: RepoRef

    @property
    def records(self) -> Records:
        return Records(self.grouped.database, self.repo)

    @property
    def clock(self) -> Clock:
        return self.grouped.database.clock

    async def note_event(self, event: Event) -> None:
        thread = event.pull_request or event.issue
        if thread and event.comment and event.action == "deleted":
            await self._forget_comment(thread.number, event.comment.id)
        if thread is None or event.action in ("deleted", "transferred"):
            return
        changed = _CHANGED_BY.get(event.action, [])
        facts = _facts(thread, text=event.action == "edited")
        if event.comment or event.review:
            # It tells only that the thread exists, and may have overtaken the event that said so.
            if not _is_new(thread):
                return
            changed = []
        elif event.action in ("closed", "reopened"):
            facts["state"], changed = "closed" if event.action == "closed" else "open", ["state"]
        elif event.label:
            changed = [_label(event.label.name)]
            facts[changed[0]] = "set" if event.action == "labeled" else ""
        await self._note(thread.number, thread.updated_at, facts, frozenset(changed & facts.keys()))

    async def note_comment(self, event: Event) -> None:
        """Apart from `note_event`, because most comments start no job and are worth no write."""
        if event.issue and event.comment and event.action == "created":
            await self._note_comment(event.issue.number, event.comment.id)

    @asynccontextmanager
    async def writing(self, method: str, url: URL, sent: object) -> AsyncIterator[None]:
        """A change of labels that gets no answer could land later, and undo the next one."""
        path = _PATH.search(url.path)
        is_edit = method == "PATCH" and isinstance(sent, dict) and "labels" in sent
        if not (path and (is_edit or path["part"] == "labels")):
            yield
            return
        pending = await PendingWrite.load(self.records, self.clock, f"labels:{path['number']}")
        pending.wait_out(unless=(digest := markers.digest(f"{method} {url} {sent}")))
        # Not stored beforehand: two jobs may change a thread's labels at once, and must not wait.
        try:
            yield
        except Unreachable:
            await pending.doubt(digest)
            raise

    async def note_write(
        self, method: str, url: URL, sent: object, reply: bytes, at: float
    ) -> None:
        """`at` is when GitHub answered, by its own clock."""
        path, date = _PATH.search(url.path), timestamp(at)
        if path and path["part"] is None:
            thread = decode(reply, Pull if path["kind"] == "pulls" else Issue)
            facts = _facts(thread)
            fields = sent if method == "PATCH" and isinstance(sent, dict) else {}
            changed = frozenset(n for n in facts if n.partition(":")[0] in fields)
            await self._note(thread.number, thread.updated_at, facts, changed)
        elif path and path["part"] == "comments":
            await self._note_comment(int(path["number"]), decode(reply, Created).id)
        elif path and path["part"] == "labels" and method == "DELETE":
            facts = {_label(path["name"]): ""}
            await self._note(int(path["number"]), date, facts, frozenset(facts))
        elif path and path["part"] == "labels":
            labels = decode(reply, list[Label])
            facts = {_label(label.name): "set" for label in labels}
            await self._note(int(path["number"]), date, facts, frozenset(facts))

    async def is_about(self, url: URL) -> bool:
        path = _PATH.search(url.path)
        return bool(path and path["number"] and await self._get(int(path["number"])))

    async def missing_from(self, url: URL, reply: bytes, *, is_last_page: bool) -> set[int]:
        """The threads that a read shows as they were, and the threads or comments that it lacks."""
        path = _PATH.search(url.path)
        if path and (path["kind"], path["part"]) == ("issues", "comments") and is_last_page:
            new = await self.records.get(NEW_COMMENTS, path["number"])
            if new and self._is_recent(new):
                is_there = any(each.id >= new.id for each in decode(reply, list[Created]))
                return set() if is_there else {new.id}
        if path is None or path["part"]:
            return set()
        shape: type[Thread] = Pull if path["kind"] == "pulls" else Issue
        if path["number"]:
            change = await self._get(int(path["number"]))
            is_old = change and change.is_missing_from(decode(reply, shape))
            return {int(path["number"])} if is_old else set()
        if path["of_commit"]:
            threads = _decode_list(reply, shape)
            changes = [found for each in threads if (found := await self._get(each.number))]
        else:
            written = await self.records.written_since(CHANGES, self.clock.now() - LAG_SECONDS)
            changes = list(filter(self._is_recent, written))
            threads = _decode_list(reply, shape) if changes else []
        shown = {thread.number: thread for thread in threads}
        return {
            change.number
            for change in changes
            if (
                change.is_missing_from(shown[change.number])
                if change.number in shown
                else change.fits(path["kind"], url)
                and _is_on_page(change, url, threads, is_last_page)
            )
        }

    async def _get(self, number: int) -> Change | None:
        change = await self.records.get(CHANGES, number)
        return change if change and self._is_recent(change) else None

    def _is_recent(self, change: Change | NewComment) -> bool:
        return self.clock.now() < change.heard_at + LAG_SECONDS

    async def _note_comment(self, number: int, comment: int) -> None:
        new = NewComment(comment, self.clock.now())
        await self.grouped.change(
            self.repo, NEW_COMMENTS, number, lambda old: old if old and old.id > comment else new
        )

    async def _forget_comment(self, number: int, comment: int) -> None:
        if (new := await self.records.get(NEW_COMMENTS, number)) and new.id == comment:
            await self.records.put(NEW_COMMENTS, number, None)

    async def _note(
        self, number: int, updated_at: str, facts: Facts, changed: frozenset[str]
    ) -> None:
        new = Change(number, self.clock.now(), updated_at, facts, changed)
        await self.grouped.change(
            self.repo,
            CHANGES,
            number,
            lambda old: old.then(new) if old and self._is_recent(old) else new,
        )


def _facts(thread: Thread, *, text: bool = True) -> Facts:
    facts = {_label(name): "set" for name in thread.label_names}
    facts["state"] = thread.state
    if text:
        facts |= {"title": markers.digest(thread.title), "body": markers.digest(thread.body or "")}
    if isinstance(thread, Pull):
        facts |= {"head": thread.head.sha, "base": thread.base.ref, "draft": str(thread.draft)}
        # A list's `head` finds only the repository's own branches.
        facts["branch"] = thread.head.ref if thread.head.repo == thread.base.repo else ""
    return facts


def _label(name: str) -> str:
    return _LABEL + name.casefold()


def _is_new(thread: Thread) -> bool:
    if not (thread.created_at and thread.updated_at):
        return False
    return seconds(thread.updated_at) - seconds(thread.created_at) < LAG_SECONDS


def _decode_list(reply: bytes, shape: type[Thread]) -> list[Thread]:
    return decode(reply, list[shape])  # type: ignore[valid-type]


def _is_on_page(change: Change, url: URL, page: list[Thread], is_last_page: bool) -> bool:
    """Of a list with several pages, only the first can be judged, and only if it is the newest."""
    if not _UNDERSTOOD.issuperset(url.query):
        return False
    if is_last_page or not page:
        return is_last_page
    order = url.query.get("sort", "created"), url.query.get("direction", "")
    if order == ("updated", "desc"):
        return change.updated_at > page[-1].updated_at
    return order in (("created", "desc"), ("created", "")) and change.number > page[-1].number
