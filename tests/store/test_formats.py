"""What an earlier release stored still opens, and its jobs run to their end."""

import json
import sqlite3
import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path
from string import Template

import msgspec
import pytest
import sqlalchemy as sa

from bot.clock import Clock
from bot.store import tables
from bot.store.database import Database
from bot.store.records import Kind
from tests.jobs.fixtures import eventually, skip
from tests.store import saved_release
from tests.support import FIDELITY, GATE, NONE, PICK, Bot, merged, open_tracker, picks_of

DUMP = Template(Path(__file__).with_name("format_1.sql").read_text())
DUMPED_AT = 1798879369

# Record kinds that only served a mechanism that is gone, each with the reason why nothing is lost.
# Their rows must do no harm, and need not decode.
RETIRED_KINDS: dict[str, str] = {
    "ci-incidents": "A cache that expires in a day. Each summary lists the incidents anew.",
    "gate-queued": "A PR's merge group is found by its ref.",
    "last-revert": "A fresh pick asks git whether its source has been undone since its plan.",
}
# Likewise for fields.
RETIRED_FIELDS = {
    "planned_at": "It was compared with `last-revert`.",
    "reverted_titles": "A board watches its sources' files.",
}

# In the saved release, whose phase is `blockers`.
TRACKER = 2
BLOCKER = f"{PICK} --fixes 1"


@pytest.fixture
async def old_database(gh, repo, tmp_path):
    """The dump, and GitHub as it was at that moment."""
    with gh.silent():
        open_tracker(repo)
        landed, bare = merged(repo), repo.open_pull("Add a feature")
        script = DUMP.substitute(
            url=gh.web_url,
            repo=repo.id,
            installation=repo.installation.id,
            head=bare.head_sha,
            pick_command=landed.comment(PICK).id,
            label_command=bare.comment(f'@bot label "{NONE}"', by="author").id,
        )
    with closing(sqlite3.connect(tmp_path / "pickwick.db")) as connection:
        connection.executescript(script)
    database = await Database.open(f"sqlite:///{tmp_path}/pickwick.db", Clock())
    yield database
    await database.close()


async def copy(source, url):
    """Procrastinate gets no word of these jobs: the ledger alone must do."""
    target = await Database.open(url, Clock())
    for table in tables.metadata.sorted_tables:
        if rows := await source.fetch(sa.select(table)):
            await target.execute(table.insert().values([row._asdict() for row in rows]))
    for name in ("jobs", "spending"):
        await target.execute(sa.text(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}"))
    await target.close()


@asynccontextmanager
async def upgraded(bot, database_url):
    """Run the bot on a stored database. The block starts once the stored jobs have ended."""
    await bot.start({"DATABASE_URL": database_url})

    async def is_quiet():
        await bot.github.delivered()
        await skip(bot.server.services.database, 1)
        return all(job.run_at > bot.clock.now() + 60 for job in await bot.jobs(state="queued"))

    try:
        await eventually(is_quiet, 120)
        yield bot
    finally:
        await bot.stop()


def declared_kinds():
    # Each feature declares its own kinds, and nothing lists them.
    modules = [module for name, module in sys.modules.items() if name.startswith("bot.")]
    values = (value for module in modules for value in vars(module).values())
    return {each.name: each for each in values if type(each) is Kind}


async def test_its_jobs_run_whole(gh, repo, old_database, database_url, tmp_path):
    if not database_url.startswith("sqlite"):
        await copy(old_database, database_url)
    bot = Bot(gh, tmp_path / "data")
    bot.clock.skip(DUMPED_AT + 60 - bot.clock.now())
    async with upgraded(bot, database_url):
        assert await bot.failed_jobs() == []
    (pick,), landed, bare = picks_of(repo), repo.pull(2), repo.pull(3)
    assert repo.read(pick.head, "app.py") == "x = 2\n"
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert [pick.html_url in reply.body for reply in landed.bot_comments] == [True]
    assert landed.comments[0].reactions == ["eyes"]
    assert sum(c.body.startswith("Link to landed") for c in repo.issue(1).bot_comments) == 1
    assert (bare.labels, repo.check(bare.head_sha, GATE).conclusion) == ([NONE], "success")


async def test_its_records_decode(old_database):
    kinds = declared_kinds()
    rows = await old_database.fetch(sa.select(tables.records))
    rows = [row for row in rows if row.kind not in RETIRED_KINDS]
    decoded = {(row.repo_id, row.kind): kinds[row.kind].decode(row.value) for row in rows}
    pick = decoded[22, "pick"]
    assert (pick.state, pick.pull, pick.request.fixes, pick.numbers) == ("open", 3, "7", [2])
    assert decoded[22, "reply"].parts["pick:release/1.0"].shown


@pytest.fixture
def release(gh, tmp_path):
    """The repository of the saved release. Its database is not migrated yet."""
    return saved_release.restore(gh, tmp_path / "pickwick.db")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/pickwick.db"


def stored(tmp_path, query):
    with closing(sqlite3.connect(tmp_path / "pickwick.db")) as connection:
        return connection.execute(query).fetchall()


def without_retired_fields(record):
    return {name: value for name, value in record.items() if name not in RETIRED_FIELDS}


def without_new_fields(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_fields(new[key], old[key]) for key in old.keys() & new.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_fields, new, old))
    return new


def marked(thread, subject):
    return [c for c in thread.bot_comments if f'"subject":"{subject}' in c.body.split("\n")[-1]]


def picks_from(repo, source, target="release/1.0"):
    return [p for p in picks_of(repo) if p.base == target and f"/{source}/" in p.head]


def replies(thread):
    return "\n".join(comment.body for comment in thread.bot_comments)


async def test_records_of_every_kind_keep_their_values(release, sqlite_url, tmp_path):
    query = "SELECT kind, repo_id, key, value FROM records"
    before = stored(tmp_path, query)
    await (await Database.open(sqlite_url, Clock())).close()
    after = {(kind, repo, key): value for kind, repo, key, value in stored(tmp_path, query)}
    kinds = declared_kinds()
    assert {kind for kind, *_ in before} - kinds.keys() == RETIRED_KINDS.keys()
    for kind, repo, key, value in before:
        if kind not in RETIRED_KINDS:
            old = json.loads(value, object_hook=without_retired_fields)
            new = json.loads(msgspec.json.encode(kinds[kind].decode(after[kind, repo, key])))
            assert without_new_fields(new, old) == old, (kind, key)


@pytest.mark.slow
async def test_jobs_of_every_kind_run(gh, release, sqlite_url, database_url, tmp_path):
    repo, tracker = release, release.issue(TRACKER)
    (board,) = marked(tracker, "board:")
    queued = {job for (job,) in stored(tmp_path, "SELECT id FROM jobs WHERE state = 'queued'")}
    failed = stored(tmp_path, "SELECT id FROM jobs WHERE state = 'failed'")
    if database_url != sqlite_url:
        database = await Database.open(sqlite_url, Clock())
        await copy(database, database_url)
        await database.close()

    async with upgraded(Bot(gh, tmp_path / "data"), database_url) as bot:
        assert [(job.id,) for job in await bot.jobs(state="failed")] == failed
        assert [job.kind for job in await bot.jobs(state="queued") if job.id in queued] == []

    # Picks that were stored as a request, as a label and as a comment.
    for source, target in ((36, "release/1.0"), (41, "release/1.1"), (42, "release/1.0")):
        (pick,) = picks_from(repo, source, target)
        assert [pick.html_url in c.body for c in repo.pull(source).bot_comments] == [True]
        assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert repo.pull(36).comments[0].reactions == ["eyes"]
    assert (picks_from(repo, 37), len(repo.pull(37).bot_comments)) == ([], 1)
    assert "dry run" in replies(repo.pull(37)).lower()

    assert marked(tracker, "board:") == [board]
    assert "Queued pick" in board.body
    assert len(marked(tracker, 'entry:4"')) == len(marked(repo.issue(35), 'entry:28"')) == 1
    assert len(marked(tracker, "reverted:")) == 2
    assert "[v1.1.0] Release Tracker" in [issue.title for issue in repo.issues]
    for text, finding in (("@bot audit", "Reverted just now"), ("@bot notes", "`v0.8.0`")):
        (command,) = [comment for comment in tracker.comments if comment.body == text]
        (reply,) = marked(tracker, f'reply:comment:{command.id}"')
        assert finding in reply.body

    assert repo.pull(31).bot_comments == []
    assert "needs a `release notes:` label" in replies(repo.pull(38))
    assert repo.check(repo.pull(40).head_sha, GATE).conclusion == "success"
    assert repo.pull(45).labels == ["release notes: docs"]
    assert repo.check(repo.pull(46).head_sha, FIDELITY).conclusion == "neutral"
    (merge_group,) = repo.refs("refs/heads/gh-readonly-queue/release/1.0/").values()
    assert repo.check(merge_group, GATE).conclusion == "success"
    assert repo.check(merge_group, FIDELITY).conclusion == "neutral"

    (summary,) = marked(repo.pull(4), 'ci"')
    assert "Pending" not in summary.body
    assert "The cache is down" in summary.body
    assert len(marked(repo.pull(33), 'ci"')) == 1


async def check_the_release_goes_on(bot, repo, board):
    tracker = repo.issue(TRACKER)
    late = merged(repo, "Not a blocker", {"late.py": "1\n"})
    assert "`blockers`" in await bot.ask(late, PICK)
    assert picks_from(repo, late.number) == []

    repo.pull(24).merge()
    await bot.settle()
    (pick,) = picks_from(repo, 24)
    assert pick.html_url in replies(repo.pull(24))

    assert repo.pull(4).html_url in await bot.ask(repo.pull(3), BLOCKER)
    assert picks_from(repo, 3) == [repo.pull(4)]
    await bot.ask(repo.pull(22), "@bot cancel")
    assert repo.pull(23).state == "closed"

    assert marked(tracker, "board:") == [board]
    assert f"#{pick.number}" in board.body
    assert "Conflicting pick" in board.body
    assert len(marked(tracker, 'entry:4"')) == 1


@pytest.mark.slow
async def test_its_records_stay_in_force(gh, release, sqlite_url, tmp_path):
    (board,) = marked(release.issue(TRACKER), "board:")
    # Or the bot could read the phase from this comment, and pass with the record lost.
    with gh.silent():
        marked(release.issue(TRACKER), "phase")[0].delete()
    async with upgraded(Bot(gh, tmp_path / "data"), sqlite_url) as bot:
        await check_the_release_goes_on(bot, release, board)

        assert picks_from(release, 25) == []
        stack = release.open_pull("Land", files={"stacked_pick.py": "# Stacked pick\n"})
        landed = stack.merge(message=f"Land\n\nghstack PR number: {release.pull(25).html_url}")
        await bot.settle()
        (pick,) = picks_from(release, 25)
        assert landed in pick.body


@pytest.mark.slow
async def test_its_markers_are_read_without_the_database(bot, release):
    tracker = release.issue(TRACKER)
    (board,) = marked(tracker, "board:")
    await bot.ask(tracker, "@bot refresh")
    await check_the_release_goes_on(bot, release, board)

    assert tracker.html_url in await bot.ask(release.issue(1), "@bot track release/1.0")
    assert [issue.title for issue in release.issues].count(tracker.title) == 1
