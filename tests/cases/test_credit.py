"""Which PRs a text names, and whose name and words a pick carries."""

import re

import pytest

from tests.cases.acts import (
    RELEASE,
    RUNTIME,
    TITLE,
    backport,
    credited,
    edit,
    fidelity,
    fix,
    land,
    pick,
    undo,
)
from tests.support import open_tracker
from tests.tracker.boards import ref, rows

SKIPS_CI = re.compile(r"(?im)\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|^skip-checks:")


def log(pull, form):
    return pull.repo.git("log", "--reverse", f"--format={form}", f"{RELEASE}..{pull.head_sha}")


@pytest.mark.parametrize("name", ["GH-1", "gh-1", "acme/widgets#1", "{url}"])
async def test_every_reference_that_github_links_is_read(bot, repo, name):
    source, tracker = fix(repo), open_tracker(repo)
    title = f"[1.0] Crash fix ({name.format(url=source.html_url)})"
    pull = backport(source, title=title, body=None)
    await bot.settle()
    assert fidelity(pull).conclusion == "success"
    assert [row.source for row in rows(tracker)] == [ref(source)]
    pull.merge()
    assert await credited(repo) == [(source.number, "author")]


@pytest.mark.parametrize("name", ["other/widgets#1", "`#1`", "PROJ-1"])
async def test_what_github_does_not_link_here_is_no_source(bot, repo, name):
    source = fix(repo)
    undo(repo)
    pull = backport(source, title=f"Backport {name}", body=None, files={"other.py": "1\n"})
    await bot.settle()
    assert (fidelity(pull).conclusion, fidelity(pull).title) == ("neutral", "Not a cherry-pick")


@pytest.mark.parametrize(
    "title", ["[1.0] Two fixes (#1, #2)", "[1.0] Two fixes (GH-2) (GH-1)", "Backport #1 and GH-2"]
)
async def test_every_source_in_a_title_counts(bot, repo, title):
    first, second = fix(repo), land(repo, "Another fix", edit(repo, l15="another"), by="second")
    tracker = open_tracker(repo)
    files = edit(repo, RELEASE, l2="fixed", l15="another")
    pull = backport(first, title=title, body=None, files=files)
    await bot.settle()
    assert fidelity(pull).conclusion == "success"
    assert sorted(re.findall(r"#\d+", rows(tracker)[0].source)) == ["#1", "#2"]
    second.revert().merge()
    await bot.settle()
    assert fidelity(pull).conclusion == "failure"
    pull.merge()
    assert await credited(repo) == [(1, "author"), (2, "second")]


@pytest.mark.parametrize("history", ["plain", "merged the trunk", "changed in a merge"])
async def test_a_merge_commits_pick_keeps_every_author(bot, repo, history):
    first = ("First half\n\nCo-authored-by: Cy <cy@example.org>", edit(repo, l2="fixed"))
    source = repo.open_pull(TITLE, commits=[first], by="ann", labels=RUNTIME)
    if history != "plain":
        repo.commit("main", {"trunk.py": "1\n"}, "Trunk only")
        merge = source.update_branch()
    if history == "changed in a merge":
        tree = repo.make_commit(merge, {"extra.py": "1\n"}, "Amend", "ann") + "^{tree}"
        parents = ("-p", f"{merge}^1", "-p", f"{merge}^2")
        repo.branch(source.head, repo.git("commit-tree", tree, *parents, "-m", "Merge main"))
    source.push({"second.py": "1\n"}, "Second half", by="bob")
    source.merge("merge")

    opened = await pick(bot, source)
    assert fidelity(opened).conclusion == "success"
    assert repo.git("diff", "--name-only", "main", opened.head) in ("", "trunk.py")
    people = set(log(opened, "%an%n%(trailers:key=Co-authored-by,valueonly)").split())
    assert {"ann", "bob", "Cy"} <= people
    assert "maintainer" not in people
    own = [TITLE] if history == "changed in a merge" else ["First half", "Second half"]
    assert [each.split(" (#")[0] for each in log(opened, "%s").splitlines()] == own
    assert all(f"Co-authored-by: {name} <" in opened.body for name in ("ann", "bob", "Cy"))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("squash", "Tidy [skip ci]"),
        ("rebase", "[CI SKIP] Tidy"),
        ("merge", "Tidy\n\n[no ci] [skip actions] [actions skip]"),
        ("rebase", "Tidy\n\n\nskip-checks: true"),
    ],
)
async def test_no_copied_directive_stops_ci(bot, repo, method, message):
    commits = [edit(repo, l2="fixed"), (message, {"tidy.py": "1\n"})]
    opened = await pick(bot, land(repo, TITLE, None, commits=commits, method=method))
    assert "Tidy" in log(opened, "%B")
    assert not SKIPS_CI.search(log(opened, "%B"))
    assert fidelity(opened).conclusion == "success"


async def test_a_directive_in_the_title_does_not_stop_ci_on_the_release(bot, repo):
    opened = await pick(bot, land(repo, f"{TITLE} [skip ci]", edit(repo, l2="fixed")))
    assert not SKIPS_CI.search("\n".join([opened.title, opened.body, log(opened, "%B")]))


def push_raw(repo, files, author, header, message):
    """Push a commit with exactly these bytes."""
    tree = repo.git("rev-parse", repo.make_commit(repo.tip("main"), files, "", "x") + "^{tree}")
    person = author + b" <rene@example.org> %d +0000\n" % repo.gh.now()
    start = f"tree {tree}\nparent {repo.tip('main')}\n".encode()
    raw = start + b"author " + person + b"committer " + person + header + b"\n" + message
    return repo.branch("main", repo.store.write("commit", raw))


@pytest.mark.parametrize("encoding", [b"UTF-16", b"no-such-encoding"])
async def test_an_odd_encoding_on_the_trunk_breaks_no_later_pick(bot, repo, encoding):
    push_raw(repo, edit(repo, l10="odd"), b"Rene", b"encoding %s\n" % encoding, b"Odd one\n")
    tracker, source = open_tracker(repo), fix(repo)
    push_raw(repo, edit(repo, l15="odd"), b"Rene", b"encoding %s\n" % encoding, b"Odd again\n")
    opened = await pick(bot, source)
    assert fidelity(opened).conclusion == "success"
    opened.merge()
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")


@pytest.mark.parametrize("header", [b"", b"encoding ISO-8859-1\n"])
async def test_a_name_in_latin_1_survives(bot, repo, header):
    name, message = "René".encode("latin-1"), "Fix the café\n".encode("latin-1")
    landed = push_raw(repo, edit(repo, l2="fixed"), name, header, message)
    opened = await pick(bot, repo.record_merged_pull(1, TITLE, landed, labels=RUNTIME))
    assert log(opened, "%an: %s") == "René: Fix the café"
    assert "Co-authored-by: René <" in opened.body
