import asyncio
import json

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.sandbox.model.accounts import Token
from tests.support import CONFIG, merged

RUNTIME = ["release notes: runtime"]


@pytest.fixture
def notes(gh, repo):
    repo.tag("v0.9.0", "main")

    async def run(*words, repository="acme/widgets", **variables):
        given = {"GH_TOKEN": None, "GITHUB_TOKEN": gh.user_token("maintainer")}
        env = given | variables | {"GH_API_URL": gh.api_url}
        return await asyncio.to_thread(
            CliRunner().invoke, app, ["notes", repository, *words], env=env
        )

    return run


@pytest.fixture
def read(notes, repo):
    """The listed PRs by heading, and the reasons for the rest. Every commit must be in one."""

    async def run(span="v0.9.0..main"):
        result = await notes(span, "--json")
        assert result.exit_code == 0, result.stderr
        found = json.loads(result.stdout)
        groups = {section["title"]: section["entries"] for section in found["sections"]}
        groups |= {name: found[name] for name in ("unlabelled", "without_pull") if found[name]}
        listed = {sha for group in groups.values() for entry in group for sha in entry["commits"]}
        accounted = [*listed, *(each["commit"] for each in found["left_out"])]
        assert sorted(accounted) == sorted(repo.git("rev-list", span).split())
        titles = {heading: [entry["title"] for entry in group] for heading, group in groups.items()}
        return titles, [each["reason"] for each in found["left_out"]]

    return run


def change(repo, title, labels=RUNTIME, **options):
    return merged(repo, title, {title: "1\n"}, labels=labels, **options)


def two(name):
    return [(f"Start {name}", {f"{name}1": "1\n"}), (f"Finish {name} (#999)", {f"{name}2": "1\n"})]


async def test_each_way_of_merging_gives_one_entry_under_its_label(repo, read):
    change(repo, "Squashed")
    change(repo, "Rebased", commits=two("r"), method="rebase")
    change(repo, "Merged", ["release notes: docs"], commits=two("m"), method="merge")
    change(repo, "Hidden", ["release notes: none"])
    change(repo, "Forgotten", ["bug"])
    repo.commit("main", {"pushed": "1"}, "Pushed")
    stacked = repo.open_pull("Stacked", labels=RUNTIME)
    stacked.close()
    stand_in = repo.open_pull("Land the stack", by="lander[bot]")
    stand_in.merge(message=f"Land (#{stand_in.number})\n\nghstack PR number: {stacked.html_url}")
    assert await read() == (
        {
            "docs": ["Merged"],
            "runtime": ["Squashed", "Rebased", "Stacked"],
            "unlabelled": ["Forgotten"],
            "without_pull": ["Pushed"],
        },
        ["merge", "none"],
    )


async def test_picks_are_credited_to_their_originals_and_announced_once(repo, notes, read):
    fix = change(repo, "Fix", by="contributor")
    rebased = change(repo, "Rebased", commits=two("r"), method="rebase")
    change(repo, "Feature")
    pick = merged(repo, "Take it", {"Fix": "1\n"}, base="release/1.0", by="maintainer")
    both, body = {"r1": "1\n", "r2": "1\n"}, f"Backport of #{rebased.number}"
    merged(repo, "Take both", both, base="release/1.0", body=body)
    repo.tag("v1.0.0", "release/1.0", message="The release")

    assert await read("v0.9.0..refs/tags/v1.0.0") == ({"runtime": ["Fix", "Rebased"]}, [])
    found = json.loads((await notes("v0.9.0..v1.0.0", "--json")).stdout)
    entry = found["sections"][0]["entries"][0]
    assert (entry["number"], entry["picks"]) == (fix.number, [pick.number])
    assert f"- Fix by @contributor in #{fix.number}\n" in (await notes("v0.9.0...v1.0.0")).stdout
    assert await read("v1.0.0..main") == ({"runtime": ["Feature"]}, ["shipped"] * 3)

    undo = fix.revert()
    undo.label(*RUNTIME)
    undo.merge("squash")
    assert (await read("v1.0.0..main"))[0] == {"runtime": ["Feature", 'Revert "Fix"']}


@pytest.mark.parametrize("method", ["squash", "rebase", "merge"])
async def test_a_change_and_its_revert_cancel_out_until_it_lands_again(repo, read, method):
    undo = change(repo, "Risky", commits=two("r"), method=method).revert()
    undo.merge(method)
    titles, reasons = await read()
    assert (titles, {*reasons} - {"merge"}) == ({}, {"reverted", "revert"})

    undo.revert().merge(method)
    assert (await read())[0] == {"runtime": ["Risky"]}


async def test_a_pick_and_the_pick_of_its_revert_cancel_out(repo, read):
    source = change(repo, "Risky", method="merge")
    undo = source.revert()
    undo.merge("merge")
    for pull, content in ((source, "1\n"), (undo, None)):
        sha = pull.merge_commit_sha
        repo.commit("release/1.0", {"Risky": content}, f"Pick\n\n(cherry picked from commit {sha})")
    assert await read("v0.9.0..release/1.0") == ({}, ["reverted", "revert"])


async def test_an_old_change_that_is_reverted_and_lands_again_is_no_news(repo, read):
    old = change(repo, "Old")
    start = repo.tip("main")
    old.revert().merge("squash")
    change(repo, "Old")
    assert await read(f"{start[:10]}..main") == ({}, ["reverted", "revert"])


RELEASE_YML = """
changelog:
  exclude: {labels: [Skip], authors: [dependabot]}
  categories:
    - title: Zeal
      labels: [breaking, "release notes: runtime"]
      exclude: {labels: [minor]}
    - title: Fixes
      labels: [bug]
"""


async def test_release_yml_takes_the_first_category_that_fits(repo, read):
    start = repo.commit("main", {".github/release.yml": RELEASE_YML}, "Configure")
    change(repo, "Fixed", ["bug"])
    change(repo, "Both", ["bug", "breaking"])
    change(repo, "Minor", ["bug", "breaking", "minor"])
    change(repo, "Documented", ["release notes: docs"])
    change(repo, "Bare", [])
    change(repo, "Skipped", ["bug", "skip"])
    change(repo, "Bumped", ["bug"], by="dependabot[bot]")
    change(repo, "Hidden", ["bug", "release notes: none"])
    span = f"{start}..{repo.tip('main')}"
    titles, reasons = await read(span)
    assert list(titles.items()) == [
        ("Zeal", ["Both"]),
        ("Fixes", ["Fixed", "Minor"]),
        ("Other changes", ["Documented"]),
        ("unlabelled", ["Bare"]),
    ]
    assert reasons == ["excluded", "excluded", "none"]

    catch_all = RELEASE_YML + "    - {title: Rest, labels: ['*']}\n"
    repo.commit("main", {".github/release.yml": catch_all}, "Catch the rest")
    assert (await read(span))[0]["Rest"] == ["Documented", "Bare"]


async def test_the_configured_prefix_and_exempt_labels_count(repo, read):
    config = "labels:\n  prefix: notes/\n  exempt: [internal]\n"
    start = repo.commit("main", {CONFIG: config}, "Configure")
    change(repo, "Shown", ["notes/api", "notes/none"])
    change(repo, "Hidden", ["internal"])
    assert await read(f"{start}..main") == ({"api": ["Shown"]}, ["none"])


async def test_a_draft_is_written_but_a_published_release_is_not(repo, notes):
    change(repo, "Fix")
    words = ("v0.9.0..main", "--draft-release", "--tag", "v1.0.0")
    assert (await notes(*words)).stdout.startswith("The notes are in the draft v1.0.0")
    (draft,) = repo.releases.all
    assert (draft.draft, draft.target_commitish) == (True, "main")
    repo.releases.edit(draft, draft=False)
    result = await notes(*words)
    assert (result.exit_code, len(repo.releases.all)) == (1, 1)
    assert "already published" in result.stderr


async def test_bad_input_names_its_cause(repo, notes):
    async def error(*words, **options):
        result = await notes(*words, **options)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    assert "FROM..TO" in await error("v0.9.0")
    assert "OWNER/REPO" in await error("a..b", repository="widgets")
    assert "no repository acme/gone" in await error("a..b", repository="acme/gone")
    assert "Did you mean v0.9.0?" in await error("v0.9..main")
    repo.commit("main", {"later.py": "1\n"}, "Later")
    assert "Did you mean v0.9.0..main?" in await error("main..v0.9.0")
    assert "--tag" in await error("v0.9.0..release/1.0", "--draft-release")
    assert "set GH_TOKEN" in await error("a..b", GITHUB_TOKEN=None)
    assert "token is wrong" in await error("a..b", GH_TOKEN="ghp_expired")
    repo.commit("main", {".github/release.yml": "changelog: [\n"}, "Break it")
    assert "release.yml in acme/widgets is invalid: line" in await error("v0.9.0..main")


async def test_every_step_of_a_revert_is_left_out(repo, read):
    risky = change(repo, "Risky", commits=two("r"))
    for name in ("r1", "r2"):
        repo.commit("main", {name: None}, f"Drop {name}\n\nReverts #{risky.number}")
    assert await read() == ({}, ["reverted", "revert", "revert"])


async def test_picks_are_traced_to_the_configured_trunk(repo, notes):
    repo.commit("main", {CONFIG: "trunk: next\n"}, "Configure")
    repo.tag("v1.0.0", "main")
    missing = await notes("v1.0.0..main")
    assert (missing.exit_code, "there is no branch next" in missing.stderr) == (2, True)
    repo.branch("next")
    source = merged(repo, "Fix the leak", labels=RUNTIME, base="next")
    origin = f"Take it\n\n(cherry picked from commit {source.merge_commit_sha})"
    repo.commit("main", {"app.py": "x = 2\n"}, origin)
    assert f"Fix the leak by @author in #{source.number}" in (await notes("v1.0.0..main")).stdout


async def test_a_token_that_a_workflow_has_just_made_is_waited_for(gh, repo, notes):
    change(repo, "Squashed")
    gh.tokens["ghs_new"] = Token(gh.bot_login, repo.installation, gh.permissions)
    refusal = gh.fail("POST", "git-upload-pack$", 404, body="Repository not found.")
    result = await notes("v0.9.0..main", GITHUB_TOKEN="ghs_new")
    assert (result.exit_code, "Squashed" in result.stdout, refusal.hits) == (0, True, 1)
    # A person's token is never new.
    gh.fail("POST", "git-upload-pack$", 404, body="Repository not found.")
    assert (await notes("v0.9.0..main")).exit_code != 0
