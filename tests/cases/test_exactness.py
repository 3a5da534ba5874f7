"""Is it exact, and was it reviewed?"""

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    TITLE,
    allow_auto_merge,
    backport,
    edit,
    fidelity,
    fix,
    land,
    line,
    pick,
    said,
)
from tests.support import NONE, PICK, open_tracker, picks_of
from tests.tracker.boards import ref, states

HOTFIX = "release/1.0-hotfix"


def union_fix(repo):
    repo.commit("main", {".gitattributes": "CHANGES.md merge=union\n", "CHANGES.md": "- Old\n"})
    repo.branch(RELEASE, "main")
    land(repo, "A feature", {"CHANGES.md": "- Old\n- Feature\n"})
    return land(repo, TITLE, {"CHANGES.md": "- Old\n- Feature\n- Fix\n"})


async def test_a_union_merge_brings_no_other_line_unseen(bot, repo):
    allow_auto_merge(repo)
    source = union_fix(repo)
    dry_run = await bot.ask(source, f"{PICK} --dry-run")
    opened = await pick(bot, source)
    if repo.read(opened.head, "CHANGES.md") != "- Old\n- Fix\n":
        assert (fidelity(opened).conclusion, opened.auto_merge) == ("neutral", None)
        assert "- Feature" in fidelity(opened).summary
        assert "applies cleanly" not in dry_run


@pytest.mark.parametrize(
    ("entries", "conclusion"), [("- Fix\n", "success"), ("- Feature\n- Fix\n", "neutral")]
)
async def test_a_hand_made_pick_is_exact_only_with_the_sources_lines(
    bot, repo, entries, conclusion
):
    pull = backport(union_fix(repo), files={"CHANGES.md": f"- Old\n{entries}"})
    await bot.settle()
    assert fidelity(pull).conclusion == conclusion, fidelity(pull).summary


async def test_the_same_lines_in_another_place_are_not_exact(bot, repo):
    source = land(repo, TITLE, edit(repo, l2="line 2\ncheck_access()"))
    pull = backport(source, files=edit(repo, RELEASE, l20="line 20\ncheck_access()"))
    await bot.settle()
    assert fidelity(pull).conclusion == "neutral"


@pytest.mark.parametrize("origin", ["its own head", "a pushed commit", "an open pull"])
async def test_a_branchs_name_is_no_proof_of_review(bot, repo, origin):
    repo.branch(HOTFIX, RELEASE)
    files = edit(repo, RELEASE, l2="unreviewed")
    if origin == "an open pull":
        sha = repo.open_pull("Not merged", files=files, base=HOTFIX).head_sha
    else:
        sha = repo.commit(HOTFIX, files, "Hotfix")
    change = {"head": HOTFIX} if origin == "its own head" else {"files": files}
    body = f"(cherry picked from commit {sha})"
    pull = repo.open_pull("Hotfix", base=RELEASE, body=body, **change)
    await bot.settle()
    assert fidelity(pull).conclusion == "neutral"


@pytest.mark.parametrize("method", ["squash", "rebase", "merge"])
async def test_a_pull_that_merged_into_a_release_is_a_source(bot, repo, method):
    repo.branch(NEWER, RELEASE)
    source = land(repo, TITLE, edit(repo, NEWER, l2="fixed"), base=NEWER, method=method)
    pulls = [await pick(bot, source), backport(source)]
    await bot.settle()
    assert [fidelity(pull).conclusion for pull in pulls] == ["success", "success"]


@pytest.mark.parametrize(
    ("option", "branch", "is_merged"),
    [
        ("--commit", "support/experiment", False),
        ("--commit", "support/experiment", True),
        ("--commit", "main", False),
        ("--commit", "main", True),
        ("--with", "support/experiment", True),
    ],
)
async def test_another_commit_cannot_pass_as_this_pull(bot, repo, option, branch, is_merged):
    repo.grant("triager", "triage")
    other = repo.commit(branch, edit(repo, l2="experiment"), "Try something")
    typo = repo.open_pull("Fix a typo", by="triager", labels=[NONE])
    if is_merged:
        typo.merge()
    reply = await bot.ask(typo, f"{PICK} {option} {other}", by="triager")
    assert picks_of(repo) == []
    assert "Not picked" in reply


@pytest.mark.parametrize("where", ["title", "body", "origin line"])
async def test_an_unverified_claim_replaces_nothing(bot, repo, where):
    repo.commit(RELEASE, edit(repo, RELEASE, l2="pinned"), "Pin")
    tracker, source = open_tracker(repo), fix(repo)
    await bot.ask(source, PICK)
    claim = f"Backport #{source.number}"
    origin = f"Junk\n\n(cherry picked from commit {source.merge_commit_sha})"
    junk = repo.open_pull(
        claim if where == "title" else "Junk",
        body=claim if where == "body" else None,
        commits=[(origin if where == "origin line" else "Junk", {"junk": "1\n"})],
        base=RELEASE,
        by="stranger",
        fork=True,
    )
    reply = await bot.ask(tracker, "@bot audit")
    assert ("conflict", ref(source)) in states(tracker)
    assert f"({ref(source)}) conflicts" in reply
    assert f"gh pr merge {junk.html_url}" not in reply


async def test_an_unverified_claim_holds_no_request_back(bot, repo):
    first = fix(repo)
    second = land(repo, "Fix it better", edit(repo, l2="fixed better"))
    backport(first, files={"junk": "1\n"}, by="stranger", fork=True)
    await bot.ask(second, PICK)
    assert "it conflicts" in said(second)
    assert line(repo, (await pick(bot, first)).head, 2) == "fixed"


async def test_a_verified_pick_by_hand_replaces_the_conflict(bot, repo):
    repo.commit(RELEASE, edit(repo, RELEASE, l3="pinned"), "Pin")
    tracker, source = open_tracker(repo), fix(repo)
    assert "it conflicts" in await bot.ask(source, PICK)
    backport(source, fork=True)
    await bot.settle()
    assert [state for state, name in states(tracker) if name == ref(source)] == ["open"]
