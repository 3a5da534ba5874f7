"""Where the config comes from, and what an installation leaves behind."""

import pytest
import sqlalchemy as sa

from bot.store.tables import records
from tests.support import CONFIG, GATE, PICK, configure, merged, picks_of


@pytest.mark.parametrize(
    ("options", "applies"),
    [
        ({"private": True}, True),
        ({"installed": False}, True),
        ({"private": True, "installed": False}, False),
    ],
)
async def test_the_owners_config_serves_where_there_is_none(bot, gh, repo, options, applies):
    gh.create_repo("acme/.github", {CONFIG: "picks: {categories: [shared]}"}, **options)
    pull = merged(repo)
    assert ("`shared`" in await bot.ask(pull, "@bot help")) == applies
    configure(repo, "# Nothing is set here, and that counts.\n")
    assert "`shared`" not in await bot.ask(pull, "@bot help")


async def test_a_change_of_the_owners_config_reaches_open_pulls(bot, gh, repo):
    shared = gh.create_repo("acme/.github")
    pull = repo.open_pull("Fix")
    await bot.settle()
    configure(shared, "labels: {mode: advise}")
    await bot.settle()
    assert repo.check(pull.head_sha, GATE).conclusion == "neutral"


async def test_tokens_reach_one_repository_and_the_owners_is_read_only(bot, gh, repo):
    with gh.silent():
        gh.create_repo("acme/.github", private=True)
        gh.create_repo("acme/other", private=True)
    for index in range(2):
        await bot.ask(merged(repo, files={f"{index}.py": "1\n"}), PICK)
    minted = [call.body for call in gh.api_calls if call.path.endswith("/access_tokens")]
    assert minted == [
        {"repository_ids": [repo.id]},
        {"repositories": [".github"], "permissions": {"contents": "read"}},
    ]


async def test_an_invalid_config_runs_nothing_and_says_why(bot, repo):
    commit = configure(repo, "picks:\n  role: writer\n")
    reply = await bot.ask(merged(repo), PICK)
    assert "line 2: picks.role: unknown value. Did you mean write?" in reply
    assert picks_of(repo) == []
    assert "picks.role" in repo.check(commit, "Pickwick config").summary


async def test_a_config_that_cannot_be_read_is_not_taken_for_none(bot, gh, repo):
    configure(repo, "picks: {role: admin}")
    pull = merged(repo)
    await bot.settle()
    gh.fail("GET", "/contents/", times=6)
    assert "needs admin access" in await bot.ask(pull, PICK)


async def test_a_new_config_counts_though_the_owners_cannot_be_read(bot, gh, repo):
    pull = merged(repo)
    await bot.ask(pull, "@bot help")
    gh.fail("GET", "/.github/contents/", 403, times=None)
    configure(repo, "picks: {role: admin}")
    assert "needs admin access" in await bot.ask(pull, PICK)


async def test_a_huge_config_is_not_taken_for_an_empty_one(bot, repo):
    configure(repo, "picks: {role: admin}\n" + "#\n" * 2**20)
    assert "larger than 64 KB" in await bot.ask(merged(repo), PICK)


async def test_the_other_spelling_of_the_file_is_pointed_out(bot, repo):
    commit = repo.commit("main", {".github/pickwick.yaml": "picks: {role: admin}"}, "Configure")
    await bot.settle()
    assert "git mv" in repo.check(commit, "Pickwick config").summary


async def test_uninstalling_deletes_clones_and_rows(bot, gh, repo):
    other = gh.create_repo("other/kept", files={"app.py": "x = 1\n"})
    other.branch("release/1.0")
    for each in (repo, other):
        await bot.ask(merged(each), PICK)
    gone = repo.installation.id
    repo.uninstall()
    await bot.settle()
    database = bot.server.services.database
    assert set(await database.fetch(sa.select(records.c.repo_id))) == {(other.id,)}
    assert await bot.jobs(installation=gone) == []
    assert {path.parts[-4] for path in bot.data_dir.rglob("*.pack")} == {f"_{other.id}"}


@pytest.mark.parametrize("is_back", [False, True])
async def test_a_removed_repository_is_forgotten_unless_it_is_back(bot, gh, repo, is_back):
    gh.create_repo("acme/other")
    pull = repo.open_pull("Fix")
    await bot.ask(pull, PICK)
    gh.webhooks.hold()
    repo.uninstall()
    if is_back:
        repo.install()
    gh.webhooks.release()
    await bot.settle()
    rows = await bot.server.services.database.fetch(sa.select(records).filter_by(kind="pick"))
    assert len(rows) == is_back
