"""`pickwick pick` in real clones of the sandbox's repositories."""

import asyncio
import os
import re
import shlex
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.clone.remotes import Site
from bot.git.remote import basic_credentials
from tests.git.project import RELEASE, Project, text
from tests.support import CONFIG, FIDELITY, PICK, merged, open_tracker, picks_of, visible
from tests.tracker.boards import rows

RUNTIME = "release notes: runtime"
ONTO = ("--onto", RELEASE)


class Clone:
    """A person at a terminal. The sandbox shares the loop, so git runs in a thread."""

    def __init__(self, path, api_url, token=None):
        self.path, self.token = path, token
        home = path.with_name(f"{path.name}-home")
        home.mkdir()
        (home / ".gitconfig").write_text(
            "[user]\nname = Pat\nemail = pat@example.com\n[maintenance]\nauto = false\n"
            "[credential]\nhelper = store\n[core]\nfsync = none\n"
        )
        self.home = home
        self.env = {name: None for name in os.environ if name.startswith(("GIT", "GH_", "XDG_"))}
        self.env |= {"HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        self.env |= {"GH_API_URL": api_url, "GIT_EDITOR": "true", "no_proxy": "127.0.0.1"}

    async def git(self, *args):
        env = {name: value for name, value in (os.environ | self.env).items() if value}
        self.path.mkdir(exist_ok=True)
        done = await asyncio.to_thread(
            subprocess.run, ["git", *args], cwd=self.path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    async def pick(self, *words, code=0):
        words = ["pick", *map(str, words), "-C", str(self.path)]
        env = self.env | {"GH_TOKEN": self.token}
        result = await asyncio.to_thread(
            CliRunner().invoke, app, words, env=env, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result.output

    async def resolve(self, files):
        for name, content in files.items():
            (self.path / name).write_text(content)
        await self.git("add", *files)

    def read(self, name):
        return (self.path / name).read_text()

    async def log(self, layout):
        return (await self.git("log", "--reverse", "-z", layout, "HEAD", "--not", "--remotes"))[
            :-1
        ].split("\0")

    async def seen(self):
        """All that a refusal must leave as it was."""
        files = {p: p.read_bytes() for p in self.path.rglob("*") if p.is_file()}
        files = {p: content for p, content in files.items() if ".git" not in p.parts}
        return files, await self.git("status", "-s"), await self.git("branch")


@pytest.fixture
def clone(gh, tmp_path):
    async def make(of, *options, login=None, name="clone"):
        person = Clone(tmp_path / name, gh.api_url, login and gh.user_token(login))
        await person.git("clone", "-q", *options, of.clone_url, ".")
        return person

    return make


@pytest.fixture
def repo(gh, repo):
    with gh.silent():
        repo.commit("main", {"a": text(), "b": text(), "c": text(), ".gitignore": "*.gen\n"})
        repo.branch(RELEASE)
    return repo


def pin(repo, **files):
    with repo.gh.silent():
        return repo.commit(RELEASE, files, "Pin it")


async def test_it_follows_the_projects_templates(gh, repo, clone):
    rules = """picks:
      title: "{title} (#{number}, {branch})"
      branch_name: bp/{number}/{branch}
      body: "Thanks, @{author}."
      add_labels: [backport]
      copy_milestone: true"""
    repo.commit("main", {CONFIG: rules}, "Configure")
    source = merged(repo, "Fix it", {"a": text(l5="fixed")})
    source.set_milestone("1.0.1")
    person = await clone(repo, login="maintainer")
    await person.pick(source.number, *ONTO)
    await person.pick("--continue")
    (pull,) = repo.open_pulls
    assert (pull.title, pull.head) == (
        f"Fix it (#{source.number}, {RELEASE})",
        f"bp/{source.number}/{RELEASE}",
    )
    assert f"Thanks, @{source.author}." in pull.body
    assert ("backport" in pull.labels, pull.milestone.title) == (True, "1.0.1")


async def test_a_contributor_finishes_a_conflict_from_a_fork(gh, bot, repo, clone):
    tracker, fork = open_tracker(repo), gh.fork(repo, "pat")
    pat = await clone(fork, login="pat")
    pin(repo, a=text(l5="pinned"))
    source = repo.open_pull("Fix it", files={"a": text(l5="fixed"), "b": "new\n"}, labels=[RUNTIME])
    landed = source.merge(message=f"Fix it (#{source.number})\n\n# Why\nIt crashed.")
    (line,) = re.findall(r"(?m)^pickwick pick (\d.*)", await bot.ask(source, PICK))
    command = (*shlex.split(line), "--fixes", "a crash")

    assert "git remote add upstream" in await pat.pick(*command, code=2)
    await pat.git("remote", "add", "upstream", repo.clone_url)
    output = await pat.pick(*command, code=1)
    assert "Pin it" in output
    assert await pat.git("status", "-s") == "UU a\nM  b"
    assert "in progress" in await pat.pick(*command, code=2)
    assert "  a\n" in await pat.pick("--continue", code=1)
    await pat.git("add", "a")
    assert "markers are left" in await pat.pick("--continue", code=1)
    (pat.path / "a").write_text(text(l5="pinned and fixed"))
    assert "git add" in await pat.pick("--continue", code=2)
    await pat.git("add", "a")

    fork.protect("pick-*")
    refused = await pat.pick("--continue", code=2)
    assert "GH013" in refused
    fork.rules.clear()
    branch = f"pick-{source.number}-release-1.0"
    theirs = fork.commit(branch, {"other": "work\n"}, by="pat")
    output += refused + await pat.pick("--continue")
    await bot.settle()

    pull = repo.pulls[-1]
    assert pull.html_url in output
    assert (pull.head_label, pull.base, fork.tip(branch)) == (f"pat:{branch}-2", RELEASE, theirs)
    assert repo.git("log", "--format=%an %cn%n%B", f"{RELEASE}..{pull.head_sha}").strip() == (
        f"author Pat\nFix it (#{source.number})\n\n# Why\nIt crashed.\n\n"
        f"(cherry picked from commit {landed})"
    )
    assert pull.title == f"[{RELEASE}] Fix it"
    assert "Category: critical, for a crash" in pull.body
    assert "not exact.** In `a`," in pull.body
    assert list(pull.labels) == [RUNTIME]
    assert repo.check(pull.head_sha, FIDELITY).conclusion == "neutral"
    (row,) = (row for row in rows(tracker) if row.pick == f"#{pull.number}")
    assert (row.source, row.category, row.requester) == (f"#{source.number}", "critical", "pat")

    stored = b"".join(
        p.read_bytes() for f in (pat.path, pat.home) for p in f.rglob("*") if p.is_file()
    )
    for secret in (pat.token, basic_credentials(pat.token)):
        assert secret not in output
        assert secret.encode() not in stored
    assert "no pick is in progress" in await pat.pick("--continue", code=2)


@pytest.mark.slow
async def test_a_clean_pick_is_the_bots_own_and_bare_commits_work_too(gh, bot, repo, clone):
    repo.commit("main", {CONFIG: "picks: {reviewers: [maintainer, rev]}"})
    repo.grant("rev", "write")
    me = await clone(repo, "--filter=blob:none", "--single-branch", login="maintainer")
    tracker = open_tracker(repo)
    source = merged(repo, files={"a": text(l5="fixed")}, labels=[RUNTIME, "bug"])
    await bot.ask(source, PICK)
    (bots,) = picks_of(repo)

    before = repo.branches
    await me.pick(source.html_url, "--onto", f"origin/{RELEASE}")
    assert repo.branches == before
    gh.fail("POST", "/pulls$", 502, when="after")
    assert "again" in await me.pick("--continue", "-c", "critical", code=2)
    assert f"{bots.html_url} is a pick of" in await me.pick("--continue")
    await bot.settle()
    (mine,) = (pull for pull in repo.open_pulls if pull is not bots)
    assert (mine.title, mine.body) == (bots.title, visible(bots.body))
    assert (mine.labels, mine.assignees) == (bots.labels, bots.assignees)
    assert mine.requested_reviewers == ["rev"]
    shown = ("show", "-s", "--format=%T %P %an %ae %ad %B")
    assert repo.git(*shown, mine.head_sha) == repo.git(*shown, bots.head_sha)
    assert repo.check(mine.head_sha, FIDELITY).conclusion == "success"

    pushed = repo.commit("main", {"b": text(l5="pushed")}, "Pushed straight")
    await me.pick(pushed[:9], *ONTO, "-c", "docs")
    await me.pick("--continue")
    await bot.settle()
    pull = repo.pulls[-1]
    assert pull.title == f"[{RELEASE}] Pushed straight"
    assert pull.body.startswith(f"Cherry-pick of {pushed[:10]} onto")
    assert repo.check(pull.head_sha, FIDELITY).conclusion == "success"
    assert {row.pick: row.category for row in rows(tracker)}[f"#{pull.number}"] == "docs"


@pytest.mark.slow
async def test_several_commits_and_git_alone_with_no_token(repo, clone):
    pin(repo, b=text(l5="pinned"), c=text(l5="pinned"), a=text(l20="pinned"))
    steps = [("a", 5), ("b", 5), ("c", 5), ("app.py", 0), ("a", 20), ("late.gen", 0)]
    commits = [
        (f"Step {n}", {name: text(**{f"l{at}": "fixed"})}) for n, (name, at) in enumerate(steps)
    ]
    commits[4] = ("Step 4", {"a": text(l5="fixed", l20="fixed")})
    source = merged(repo, "Six steps", commits=commits, method="rebase")
    landed = repo.git("rev-list", "--reverse", "-6", "main").split()
    pat = await clone(repo, "--filter=blob:none")

    assert '"Step 1"' in await pat.pick(source.number, *ONTO, "-c", "critical", code=1)
    await pat.resolve({"b": text(l5="both")})
    await pat.git("commit", "-m", "My own words")
    assert '"Step 2"' in await pat.pick("--continue", code=1)
    # Taking the branch's side leaves nothing of that commit.
    await pat.resolve({"c": text(l5="pinned")})
    assert '"Step 4"' in await pat.pick("--continue", code=1)
    await pat.resolve({"a": text(l5="fixed", l20="both")})
    (pat.path / "late.gen").write_text("built meanwhile\n")
    assert "  late.gen\n" in await pat.pick("--continue", code=2)
    (pat.path / "late.gen").unlink()
    await pat.git("cherry-pick", "--continue")
    await pat.resolve({"extra": "test\n"})
    await pat.git("commit", "-m", "Add a test")
    output = await pat.pick("--continue")

    assert '"Step 2" is left out' in output
    subjects = {0: "Step 0", 1: "My own words", 3: "Step 3", 4: "Step 4", 5: "Step 5"}
    assert await pat.log("--format=%an: %B") == [
        *(f"author: {s}\n\n(cherry picked from commit {landed[n]})\n" for n, s in subjects.items()),
        "Pat: Add a test\n",
    ]
    assert await pat.git("status", "-s") == ""
    branch = f"pick-{source.number}-release-1.0"
    assert f"  git push -u origin {branch}\n" in output
    (page,) = (urlsplit(word) for word in output.split() if word.startswith(repo.html_url))
    assert page.path == f"/acme/widgets/compare/{RELEASE}...{branch}"
    body = parse_qs(page.query)["body"][0]
    assert body.startswith(
        f"Cherry-pick of #{source.number} onto `{RELEASE}`.\n\nCategory: critical"
    )
    assert [sha in body for sha in landed] == [True, True, False, True, True, True]

    # With a token after all, and on a target that has moved.
    pin(repo, later="1\n")
    await pat.git("pull", "-q", "--rebase", "origin", RELEASE)
    pat.token = repo.gh.user_token("maintainer")
    await pat.pick("--continue")
    pull = repo.pulls[-1]
    assert (pull.title, len(pull.commits)) == (f"[{RELEASE}] Six steps", 6)
    assert "later" not in pull.body


@pytest.mark.slow
async def test_solutions_are_offered_and_applied(repo, clone):
    repo.branch("release/1.1")
    pin(repo, a=text(l4="neighbour"), b=text(l5="pinned"))
    near = merged(repo, "Near", {"a": text(l5="fixed")})
    mixed = merged(repo, "Mixed", {"a": text(l3="x", l5="fixed"), "b": text(l5="x"), "d": "x\n"})
    first = merged(repo, "First", {"c": text(l5="first")}, method="merge")
    second = merged(repo, "Second", {"c": text(l5="second")})
    pat = await clone(repo)

    async def offered(source, flag):
        output = await pat.pick(source.number, *ONTO, code=1)
        await pat.pick("--abort")
        line = next(row for row in output.split("\n") if "pickwick pick" in row and flag in row)
        return shlex.split(line, comments=True)[2:]

    assert "adapted" in await pat.pick(*await offered(near, "--adapt"))
    assert pat.read("a") == text(l4="neighbour", l5="fixed")
    assert "Altered-pick: adapted" in (await pat.log("--format=%B"))[0]
    assert "differs+from+its+source" in await pat.pick("--continue")

    await pat.pick(*await offered(second, "--with"))
    assert await pat.log("--format=%s") == ["First", f"Second (#{second.number})"]
    await pat.pick("--abort")
    await pat.pick(second.number, "--with", first.number, f"#{near.number}", *ONTO, "--adapt")
    assert len(await pat.log("--format=%s")) == 3
    await pat.git("reset", "--soft", "HEAD~2")
    await pat.git("commit", "-m", "Squashed")
    assert "left out" not in await pat.pick("--continue")
    assert (await pat.log("--format=%B"))[1].count("(cherry picked from") == 2
    await pat.pick("--abort")

    # What fits is fitted, and the rest is a conflict.
    await pat.pick(mixed.number, *ONTO, "--adapt", "--without", "d", code=1)
    assert await pat.git("status", "-s") == "M  a\nUU b"
    assert pat.read("a") == text(l3="x", l4="neighbour")
    await pat.resolve({"b": text(l5="pinned x")})
    await pat.git("reset", "-q")
    await pat.git("commit", "-qam", "Done without git's help")
    await pat.pick("--continue")
    assert await pat.log("--format=%an %B") == [
        f"author Done without git's help\n\n(cherry picked from commit {mixed.landed_sha})\n"
        "Altered-pick: adapted to this branch; leaves out d\n"
    ]
    await pat.pick("--abort")

    with repo.gh.silent():
        repo.commit("release/1.1", {"b": text(l5="pinned")}, "Pin there too")
        message = f"Mixed\n\n(cherry picked from commit {mixed.landed_sha})"
        repo.commit("release/1.1", {"b": text(l5="pinned x"), "d": "x\n"}, message, by="sam")
    await pat.pick(*await offered(mixed, "--reuse"))
    assert pat.read("b") == text(l5="pinned x")
    assert "Co-authored-by: sam" in (await pat.log("--format=%B"))[0]


async def test_adapt_keeps_the_bots_rules_where_it_leaves_a_conflict(tmp_path):
    notes = "## {}\n- a\n- b\n{}".format
    project = Project(tmp_path / "project", {"a": text(), "NEWS.md": notes("Unreleased", "")})
    project.commit("Release", {"a": text(l5="pinned"), "NEWS.md": notes("1.0.0", "")}, on=RELEASE)
    project.commit("Feature (#11)", {"new.py": "wrong\n"}, on="main")
    project.commit("Mend it (#12)", {"new.py": "right\n"})
    project.commit("Fix (#13)", {"a": text(l5="fixed"), "NEWS.md": notes("Unreleased", "- fix\n")})
    pat = Clone(project.path, "http://127.0.0.1:1")

    assert "does not resolve" in await pat.pick(12, *ONTO, "--adapt", code=1)
    assert await pat.git("status", "-s") == "DU new.py"
    await pat.pick("--abort")
    await pat.pick(13, *ONTO, "--adapt", code=1)
    assert await pat.git("status", "-s") == "UU a"
    await pat.resolve({"a": text(l5="both")})
    assert "It leaves out:\n  NEWS.md" in await pat.pick("--continue")


@pytest.mark.slow
async def test_it_refuses_what_the_bot_would_and_loses_no_work(repo, clone):
    old = repo.tip("main")
    pin(repo, a=text(l5="pinned"), **{"old.gen": "release\n"})
    fix = merged(repo, files={"a": text(l5="fixed"), "new/x.gen": "trunk\n"})
    repo.commit("main", {"new/x.gen": None}, "Stop tracking it")
    pat = await clone(repo)
    undone = merged(repo, "Undone", {"b": text(l5="bad")})
    repo.commit("main", {"b": text()}, f"Revert it\n\nThis reverts commit {undone.landed_sha}.")
    unmerged = repo.open_pull("Open")

    async def refused(*words):
        before = await pat.seen()
        output = await pat.pick(*words, code=2)
        assert await pat.seen() == before
        return output

    # The fetch moves and prunes nothing of the person's, whatever their config says.
    await pat.git("tag", "mine")
    await pat.git("config", "--add", "remote.origin.fetch", "+refs/heads/*:refs/heads/copy/*")
    for key in ("fetch.prune", "fetch.pruneTags"):
        await pat.git("config", key, "true")
    assert "was reverted on main" in await refused(undone.number, *ONTO)
    assert await pat.git("tag") == "mine"
    assert "not on the trunk" in await refused(unmerged.number, *ONTO)
    assert "not what this PR" in await refused(undone.number, *ONTO, "--commit", fix.landed_sha)
    assert "no commit says" in await refused(999, *ONTO)
    assert "Did you mean release/1.0?" in await refused(fix.number, "--onto", "release/1.O")
    assert "is the trunk" in await refused(fix.number, "--onto", "main")
    assert "regression, critical" in await refused(fix.number, *ONTO, "-c", "CATEGORY")
    assert "no changed file" in await refused(
        fix.number, *ONTO, "--without", "z", "--allow-reverted"
    )
    assert "takes no other arguments" in await refused("--continue", fix.number)
    assert "--onto release/1.0" in await refused(fix.number)
    assert "already has" in await pat.pick(old, *ONTO)
    shallow = await clone(repo, "--depth=1", name="shallow")
    assert "git fetch --unshallow" in await shallow.pick(fix.number, *ONTO, code=2)

    command = (fix.number, *ONTO, "--allow-reverted")
    for name in ("old.gen", "new", "new/x.gen"):
        file = pat.path / name
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine\n")
        assert f"  {name}\n" in await refused(*command)
        file.unlink()
    (pat.path / "c").write_text("mine\n")
    assert "not committed" in await refused(*command)
    await pat.git("commit", "-qam", "Mine")
    assert "only what has landed" in await refused("HEAD", *ONTO)
    await pat.git("bisect", "start")
    assert "git bisect reset" in await refused(*command)
    await pat.git("bisect", "reset")

    # An abort keeps changes to other files, and says where the resolution is.
    await pat.pick(*command, code=1)
    await pat.resolve({"a": "half done\n", "notes": "mine\n"})
    (pat.path / "a").write_text("more done\n")
    (pat.path / "README.md").write_text("mine\n")
    (pat.path / "c").write_text("mine too\n")
    assert "cannot be taken to main" in await refused("--abort")
    await pat.git("restore", "c")
    (saved,) = re.findall(r"--detach (\w+)", await pat.pick("--abort"))
    assert await pat.git("show", f"{saved}:a") == "more done"
    assert await pat.git("branch") == "* main"
    assert await pat.git("status", "-s") == "M README.md\n?? notes"
    await pat.git("restore", ".")

    await pat.pick(*command, code=1)
    await pat.git("cherry-pick", "--abort")
    assert "no commit of the change" in await refused("--continue")
    await pat.git("switch", "-q", "main")
    assert f"git switch pick-{fix.number}-" in await refused("--continue")
    assert "unfinished" in await refused(*command)


async def test_a_repository_with_no_remote_and_a_hook_that_says_no(tmp_path):
    project = Project(tmp_path / "project")
    project.commit("Pin", {"a": text(l5="pinned")}, on=RELEASE)
    project.commit("Fix (#12)", {"a": text(l5="fixed")}, on="main")
    pat = Clone(project.path, "http://127.0.0.1:1")
    await pat.git("worktree", "add", "-q", "--detach", "../linked")
    pat.path = tmp_path / "linked"
    await pat.git("commit", "--allow-empty", "-qm", "On no branch")
    loose = await pat.git("rev-parse", "HEAD")
    hook = project.path / ".git/hooks/pre-commit"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho Lint failed; exit 1\n")
    hook.chmod(0o755)

    assert f"git branch NAME {loose[:12]}" in await pat.pick(12, *ONTO, code=1)
    await pat.resolve({"a": text(l5="both")})
    assert "Lint failed" in await pat.pick("--continue", code=2)
    hook.unlink()
    output = await pat.pick("--continue")
    assert f"  [{RELEASE}] Fix\n\n  Cherry-pick of #12 " in output
    assert await pat.git("show", "HEAD:a") == text(l5="both").strip()
    await pat.pick("--abort")
    assert await pat.git("rev-parse", "HEAD") == loose


def test_only_an_address_on_the_tokens_site_names_a_repository():
    site = Site("https://github.com", None)
    for url in (
        "https://github.com/acme/widgets",
        "https://me:secret@GitHub.com/acme/widgets.git/",
        "git@github.com:acme/widgets.git",
        "git@github-work:acme/widgets.git",
        "ssh://git@ssh.github.com:443/acme/widgets.git",
    ):
        assert site.repository_at(url) == "acme/widgets", url
    for url in ("git@gitlab.com:acme/widgets", "https://github.com.example/a/b", "../a/b", "/a/b"):
        assert site.repository_at(url) == "", url
