"""What an earlier release stored still opens, and its jobs run to their end."""

import gc
import sqlite3
from contextlib import closing
from pathlib import Path
from string import Template

import pytest
import sqlalchemy as sa

from bot.clock import Clock
from bot.store import tables
from bot.store.database import Database
from bot.store.records import Kind
from tests.jobs.fixtures import eventually
from tests.support import FIDELITY, GATE, NONE, PICK, Bot, merged, open_tracker, picks_of

DUMP = Template(Path(__file__).with_name("format_1.sql").read_text())
DUMPED_AT = 1798879369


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


async def test_its_jobs_run_whole(gh, repo, old_database, database_url, tmp_path):
    if not database_url.startswith("sqlite"):
        await copy(old_database, database_url)
    bot = Bot(gh, tmp_path / "data")
    bot.clock.skip(DUMPED_AT + 60 - bot.clock.now())
    await bot.start({"DATABASE_URL": database_url})

    async def is_quiet():
        await gh.delivered()
        bot.clock.skip(1)
        return all(job.run_at > bot.clock.now() + 60 for job in await bot.jobs(state="queued"))

    try:
        await eventually(is_quiet, 60)
        assert await bot.failed_jobs() == []
    finally:
        await bot.stop()
    (pick,), landed, bare = picks_of(repo), repo.pull(2), repo.pull(3)
    assert repo.read(pick.head, "app.py") == "x = 2\n"
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert [pick.html_url in reply.body for reply in landed.bot_comments] == [True]
    assert landed.comments[0].reactions == ["eyes"]
    assert sum(c.body.startswith("Link to landed") for c in repo.issue(1).bot_comments) == 1
    assert (bare.labels, repo.check(bare.head_sha, GATE).conclusion) == ([NONE], "success")


async def test_its_records_decode(old_database):
    # Each feature declares its own kinds, and nothing lists them.
    kinds = {each.name: each for each in gc.get_objects() if type(each) is Kind}
    rows = await old_database.fetch(sa.select(tables.records))
    decoded = {(row.repo_id, row.kind): kinds[row.kind].decode(row.value) for row in rows}
    pick = decoded[22, "pick"]
    assert (pick.state, pick.pull, pick.request.fixes, pick.numbers) == ("open", 3, "7", [2])
    assert decoded[22, "reply"].parts["pick:release/1.0"].shown
