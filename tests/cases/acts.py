"""What people do to a history, and the ways in which they ask about it."""

import asyncio
import json
import re
import subprocess
import tempfile

from typer.testing import CliRunner

from bot.cli.app import app
from bot.sandbox.gitstore.objects import git_environment
from tests.support import FIDELITY, PICK, configure, merged, picks_of

RELEASE, NEWER = "release/1.0", "release/1.1"
METHODS = ["squash", "rebase", "merge"]
RUNTIME = ["release notes: runtime"]
TITLE = "Fix the crash"


def edit(repo, branch="main", path="a.py", **changes):
    """The file as the branch has it; `l5="five"` replaces its fifth line."""
    lines = repo.read(branch, path).splitlines()
    return {path: "".join(changes.get(f"l{n}", old) + "\n" for n, old in enumerate(lines, 1))}


def line(repo, branch, number, path="a.py"):
    return repo.read(branch, path).splitlines()[number - 1]


def land(repo, title, files, **options):
    return merged(repo, title, files, **{"labels": RUNTIME, **options})


def fix(repo, method="squash", **options):
    """A PR that edits line 2, and then a commit that edits line 25 of the same file."""
    pull = land(repo, TITLE, edit(repo, l2="fixed"), method=method, **options)
    repo.commit("main", edit(repo, l25=f"busy {pull.number}"), "Other work")
    return pull


def undo(repo, branch="main", message="Go back to the slow path"):
    """Push the inverse of `fix`, with nothing that names it."""
    return repo.commit(branch, edit(repo, branch, l2="line 2"), message)


def merge_branch(repo, branch, into, *, ours=False):
    """Push a merge commit. `ours` keeps the files of `into`, as `git merge -s ours` does."""
    tree = f"{into}^{{tree}}" if ours else repo.git("merge-tree", "--write-tree", into, branch)
    message = f"Merge branch '{branch}' into {into}"
    return repo.branch(into, repo.git("commit-tree", tree, "-p", into, "-p", branch, "-m", message))


def allow_auto_merge(repo):
    configure(repo, "picks: {auto_merge: squash}")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]


def onto(branch):
    return PICK.replace(RELEASE, branch)


async def pick(bot, source, branch=RELEASE, options="", by="maintainer"):
    """The PR that the bot opens on request."""
    before = picks_of(source.repo)
    reply = await bot.ask(source, f"{onto(branch)} {options}".strip(), by=by)
    opened = [pull for pull in picks_of(source.repo) if pull not in before]
    assert len(opened) == 1, reply
    return opened[0]


def backport(source, branch=RELEASE, **options):
    """A person's PR with the change of `fix`."""
    defaults = {
        "title": f"[{branch}] {source.title}",
        "body": f"Backport of #{source.number}",
        "files": edit(source.repo, branch, l2="fixed"),
        "labels": RUNTIME,
        "by": "porter",
    }
    return source.repo.open_pull(base=branch, **defaults | options)


def fidelity(pull):
    return pull.repo.check(pull.head_sha, FIDELITY)


def said(thread):
    return "\n".join(comment.body for comment in thread.bot_comments)


def notices(*threads):
    return [c.body for each in threads for c in each.bot_comments if "has reverted.**" in c.body]


async def follow(bot, repo, advice, branch=RELEASE):
    """Do what a message first advises, and merge the pick if that opens one."""
    found = re.search(r"(?:on #(\d+)|on `[^`]+`):\n\n```(?:sh)?\n(.*?)\n```", advice, re.S)
    assert found, advice
    number, command = found.groups()
    if number:
        before = picks_of(repo)
        reply = await bot.ask(repo.pull(int(number)), command)
        opened = [pull for pull in picks_of(repo) if pull not in before]
        assert len(opened) == 1, reply
        assert fidelity(opened[0]).conclusion == "success", fidelity(opened[0]).summary
        opened[0].merge()
    else:
        run_and_push(repo, command, branch)
    await bot.settle()


def run_and_push(repo, script, branch=RELEASE):
    with tempfile.TemporaryDirectory() as clone:
        repo.git("clone", "-q", "-b", branch, ".", clone)
        env = git_environment() | {"GIT_EDITOR": "true"}
        done = subprocess.run(["sh", "-ec", script], cwd=clone, env=env, capture_output=True)
        assert done.returncode == 0, (script, done.stderr)
        repo.git("fetch", "-q", clone, "HEAD")
    repo.branch(branch, repo.git("rev-parse", "FETCH_HEAD"))


async def cli(*words, **env):
    result = await asyncio.to_thread(CliRunner().invoke, app, words, env=env)
    assert result.exit_code in (0, 1), result.stderr
    assert result.stdout, result.exception
    return result


async def audit(repo, branch=RELEASE):
    """The JSON of `pickwick audit`, with the commands that it advises as `advice`."""
    result = await cli("audit", branch, "-C", str(repo.path), "--json")
    found = json.loads(result.stdout)
    advice = [each["command"] for each in found["findings"] if each["command"]]
    assert result.exit_code == (1 if advice else 0)
    return found | {"advice": advice}


async def check(repo, commit, branch=RELEASE):
    result = await cli("check", commit, "--onto", branch, "-C", str(repo.path), "--json")
    return json.loads(result.stdout)["status"]


async def credited(repo, span=f"v0.9.0..{RELEASE}"):
    """The number and author of each PR that `pickwick notes` lists."""
    env = {"GH_TOKEN": repo.gh.user_token("maintainer"), "GH_API_URL": repo.gh.api_url}
    found = json.loads((await cli("notes", repo.full_name, span, "--json", **env)).stdout)
    entries = [entry for section in found["sections"] for entry in section["entries"]]
    return sorted((entry["number"], entry["author"]) for entry in entries + found["unlabelled"])
