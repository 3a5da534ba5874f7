"""Which release has my fix?"""

import asyncio
import json
import re
import subprocess

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from tests.cases.acts import merge_branch
from tests.history.referee import run_json
from tests.support import NONE, merged, picks_of


def table(reply):
    rows = re.findall(r"(?m)^\| `(.+?)` \| (.*) \| (.*) \|$", reply)
    return {name: (state, first.replace("`", "")) for name, state, first in rows}


async def test_status_on_a_pull_its_pick_its_issue_and_in_a_clone(bot, gh, repo, tmp_path):
    with gh.silent():
        bug, other = repo.open_issue("Crash"), repo.open_issue("Also a crash")
        for name in ("0.7", "0.8", "0.9"):
            repo.branch(f"release/{name}")
        repo.tag("v1.0.0", "release/1.0")
        source = merged(repo, body=f"Fixes #{bug.number}")
        repo.open_pull("Another try", body=f"Fixes #{bug.number}").close()
        repo.branch("release/1.1")
        repo.tag("v1.1.0rc1", "release/1.1")
    line = "@bot cherry-pick --onto release/0.8 release/0.9 release/1.0 -c critical"
    await bot.ask(source, f"{line} --fixes {other.number}")
    picks = {pull.base: pull for pull in picks_of(repo)}
    landed = picks["release/1.0"].merge()
    picks["release/0.8"].merge()
    with gh.silent():
        for name in ("v1.0.1-rc1", "v1.0.1", "v1.0.2"):
            repo.tag(name, "release/1.0")
        undone = picks["release/0.8"].revert().merge()

    reply = await bot.ask(source, "@bot status", by="stranger")
    assert reply.startswith("**This PR has shipped in `v1.0.1`.**")
    assert list(table(reply).items()) == [
        ("release/1.1", ("has it from before its cut", "v1.1.0rc1, a candidate")),
        ("release/1.0", (f"has it as {landed[:10]}", "v1.0.1 (since v1.0.1-rc1)")),
        ("release/0.9", (f"does not have it: #{picks['release/0.9'].number} is open", "")),
        ("release/0.8", (f"had it, and reverted it by {undone[:10]}", "")),
        ("release/0.7", ("does not have it", "")),
    ]
    for thread in (bug, other, picks["release/0.9"]):
        said = await bot.ask(thread, "@bot status", by="stranger")
        assert said == reply.replace("This PR", f"#{source.number}")

    with gh.silent():
        revert = source.revert().merge()
    clone = ["git", "clone", "-q", repo.path, tmp_path / "clone"]
    await asyncio.to_thread(subprocess.run, clone, check=True)

    async def status(*words):
        arguments = ["status", *words, "-C", str(tmp_path / "clone")]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments)

    text = (await status(f"#{source.number}")).output
    assert f"It landed on main. It was reverted by {revert[:10]}." in text
    assert re.search(rf"release/1.0 +picked +{landed[:10]} +v1.0.1-rc1, v1.0.1\n", text)
    assert (await status(source.html_url)).output == (await status(landed[:8])).output == text
    found = json.loads((await status(str(source.number), "--json")).output)
    assert [(each["state"], each["release"]) for each in found["branches"]] == [
        ("inherited", None),
        ("picked", "v1.0.1"),
        ("missing", None),
        ("reverted", None),
        ("missing", None),
    ]
    for typed, cause in (("999", "no commit says that it landed as #999"), ("nope", "not name")):
        result = await status(typed)
        assert (result.exit_code, cause in result.output) == (2, True)


async def test_status_of_what_has_not_landed_or_has_no_pull(bot, repo):
    bug, pull = repo.open_issue("Crash"), repo.open_pull("Fix", labels=[NONE])
    assert "no fix for this issue" in await bot.ask(bug, "@bot status")
    await bot.ask(pull, "@bot cherry-pick --onto release/1.0 -c docs")
    reply = await bot.ask(pull, "@bot status")
    assert reply.startswith("**This PR has not landed on `main`.**")
    assert "`waiting`" in table(reply)["release/1.0"][0]

    pushed = repo.commit("main", {"hot.py": "x\n"}, f"Hot fix\n\nFixes #{bug.number}")
    repo.commit("release/1.0", {"hot.py": "x\n", "more.py": "y\n" * 9}, "Several things")
    repo.tag("v1.0.0", "release/1.0")
    assert f"**{pushed[:10]} has shipped in `v1.0.0`.**" in await bot.ask(bug, "@bot status")


async def test_status_of_an_adapted_pick_and_of_a_branch_that_ended_long_before(bot, gh, repo):
    with gh.silent():
        repo.branch("rel_0_9")
        gh.clock.skip(200 * 24 * 3600)
        source = merged(repo, "Quote names", {"app.py": "x = 'quoted'\n", "new.py": "y = 2\n"})
        message = f"Quote names\n\n(cherry picked from commit {source.merge_commit_sha})"
        repo.commit("release/1.0", {"app.py": "x = 'quoted'\n"}, message)
        repo.tag("v1.0.0", "release/1.0")
    reply = await bot.ask(source, "@bot status")
    assert reply.startswith("**This PR has shipped in part or adapted in `v1.0.0`.**")
    assert table(reply)["rel_0_9"] == ("does not have it", "")


async def test_a_release_whose_branch_is_gone_or_never_was_is_found_by_its_tags(bot, gh, repo):
    with gh.silent():
        repo.tag("v0.8.0", "main")
        repo.branch("release/prepare-1.0.1")
        repo.branch("release/0.9")
        repo.tag("v0.9.0", "release/0.9")
        source = merged(repo)
        for name in ("v1.1.0", "v1.1.1", "v2"):
            repo.tag(name, "main")
    await bot.ask(source, "@bot cherry-pick --onto release/0.9 -c critical")
    landed = picks_of(repo)[0].merge()
    with gh.silent():
        repo.tag("v0.9.1", "release/0.9")
        repo.delete_branch("release/0.9")

    reply = await bot.ask(source, "@bot status")
    assert reply.startswith("**This PR has shipped in `v1.1.0` and `v0.9.1`.**")
    assert [row for row in reply.splitlines() if row.startswith("| None")] == [
        "| None, for `1.1.x` | has it from before its cut | `v1.1.0` |",
        f"| None, for `0.9.x` | has it as {landed[:10]} | `v0.9.1` |",
    ]


async def test_older_series_with_no_branch_are_counted_and_a_revert_there_is_told(bot, gh, repo):
    with gh.silent():
        source = merged(repo)
        for minor in range(1, 10):
            repo.tag(f"v1.{minor}.0", "main")
        source.revert().merge()
        repo.tag("v1.9.1", "main")
    reply = await bot.ask(source, "@bot status")
    assert "| None, for `1.9.x` | had it, and reverted it" in reply
    assert "`1.2.x`" in reply
    assert "`1.1.x`" not in reply
    assert "Older releases are left out" in reply


@pytest.mark.parametrize("branch", ["release/prepare-1.1", "release/fix-123", "release/123"])
async def test_a_work_branch_with_a_number_hides_no_release(bot, gh, repo, branch):
    with gh.silent():
        repo.branch(branch)
        repo.branch("gone")
        repo.tag("v0.9.0", "main")
        source = merged(repo)
        repo.tag("v1.1.0", "main")
        repo.commit("gone", {"app.py": repo.read("main", "app.py")}, source.title)
        repo.tag("v0.8.1", "gone")
    reply = await bot.ask(source, "@bot status")
    assert reply.startswith("**This PR has shipped in `v1.1.0` and `v0.8.1`.**")


@pytest.mark.parametrize(
    ("steps", "headline", "rest"),
    [
        ("fix v1.1.0 revert v1.1.1", "has shipped in `v1.1.0`, and was then reverted", "`v1.1.1`"),
        ("fix revert v1.1.0", "has been reverted, and none of these releases has it", "`1.1.x`"),
        ("fix revert v1.1.0 revert v1.1.1", "has shipped in `v1.1.1`", "| `v1.1.1` |"),
        ("fix v1.1.0 revert v1.1.1 revert v1.1.2", "has shipped in `v1.1.0`", "| `v1.1.0` |"),
        ("fix v1.1.0-rc1", "is in no release yet", "`v1.1.0-rc1`, a candidate"),
        ("fix v1.1.0 release/next", "has shipped in `v1.1.0`", "`release/next`"),
        ("fix cli-v1.1.0 core-v2.1.0", "has shipped in `core-v2.1.0` and `cli-v1.1.0`", "`cli/"),
        ("fix v1.1.0 docs-v2.1.0", "has shipped in `v1.1.0`", "`1.1.x`"),
    ],
)
async def test_status_in_a_project_that_tags_its_trunk(bot, gh, repo, steps, headline, rest):
    with gh.silent():
        repo.delete_branch("release/1.0")
        source = last = merged(repo)
        for step in steps.split()[1:]:
            if step == "revert":
                last = last.revert()
                last.merge()
            else:
                (repo.branch if "/" in step else repo.tag)(step, "main")
    reply = await bot.ask(source, "@bot status")
    assert reply.startswith(f"**This PR {headline}.**")
    assert rest in reply


@pytest.mark.slow
async def test_one_products_old_series_do_not_hide_that_anothers_are_left_out(bot, gh, repo):
    with gh.silent():
        repo.tag("cli-v0.1.0", "main")
        repo.branch("release/cli/0.2")
        source = merged(repo)
        for minor in range(1, 10):
            repo.tag(f"v1.{minor}.0", "main")
    assert "Older releases are left out" in await bot.ask(source, "@bot status")


@pytest.mark.parametrize("is_pick", [True, False])
async def test_a_release_that_clears_its_news_still_has_the_whole_change(bot, gh, repo, is_pick):
    files = {"app.py": "x = 'quoted'\n", "CHANGES/12.bugfix.rst": "Quote names.\n"}
    with gh.silent():
        source = merged(repo, "Quote names", files)
        if is_pick:
            repo.commit("release/1.0", files, "Quote names")
        else:
            repo.branch("release/1.0", "main")
        notes = {"CHANGES/12.bugfix.rst": None, "CHANGES.rst": "- Names have quotes now.\n"}
        repo.commit("release/1.0", notes, "Release 1.0.0")
        repo.tag("v1.0.0", "release/1.0")
    assert (await bot.ask(source, "@bot status")).startswith("**This PR has shipped in `v1.0.0`.**")


@pytest.mark.slow
async def test_a_pick_that_the_trunk_has_merged_is_found_through_its_original(bot, gh, repo):
    with gh.silent():
        repo.branch("gone")
        source = merged(repo, "Quote names", {"app.py": "x = 'quoted'\n"})
        message = f"Quote names\n\n(cherry picked from commit {source.merge_commit_sha})"
        repo.commit("release/1.0", {"app.py": "x = 'quoted'\n"}, message)
        repo.tag("v1.0.0", "release/1.0")
        adapted = repo.commit("gone", {"app.py": "x = u'quoted'\n"}, message)
        merge_branch(repo, "gone", "main", ours=True)
    found = await run_json(gh, "status", adapted, "-C", str(repo.path))
    assert [(each["state"], each["release"]) for each in found["branches"]] == [
        ("picked", "v1.0.0")
    ]


async def test_a_revert_on_one_branch_is_not_told_as_a_revert_everywhere(bot, gh, repo):
    with gh.silent():
        source = merged(repo)
        repo.branch("release/1.1", "main")
        merged(repo, base="release/1.0").revert().merge()
    reply = await bot.ask(source, "@bot status")
    assert reply.startswith("**This PR has been reverted on a release branch, and no other branch")


async def test_a_change_of_notes_alone_is_there_only_in_part_if_some_are_gone(bot, gh, repo):
    with gh.silent():
        source = merged(repo, "Warn", {"CHANGES.rst": "Back up first.\n", "NEWS": "Mind it.\n"})
        repo.branch("release/1.0", "main")
        repo.commit("release/1.0", {"NEWS": None}, "Tidy up")
    assert "has a part of it" in await bot.ask(source, "@bot status")
