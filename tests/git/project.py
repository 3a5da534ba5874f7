"""A real repository in which tests act out a project's history."""

import os
import subprocess
from datetime import UTC, datetime

from bot.engine.results import PickRequest
from bot.git.commit import Person
from bot.git.remote import Remote
from bot.history import sources
from bot.history.landing import PullRequestInfo

RELEASE = "release/1.0"
URL = "https://github.com/acme/widgets/pull"
BOT = Person("pickwick[bot]", "bot@example.com")


def text(**changes):
    """Thirty numbered lines; `l5="five"` replaces the fifth."""
    return "".join(changes.get(f"l{number}", f"line {number}") + "\n" for number in range(1, 31))


def is_release(name):
    return name.startswith("release/")


async def was_merged(commit, branch):
    """Only the forge can tell. Tests through HTTP cover the commits that were not."""
    return True


WIDGETS = sources.Project("acme/widgets", "main", is_release, was_merged)


def request(source, **options):
    defaults = {"onto": RELEASE, "committer": BOT, "when": datetime(2030, 1, 1, tzinfo=UTC)}
    return PickRequest(source=source, project=WIDGETS, **defaults | options)


class Project:
    def __init__(self, path, files=None):
        self.path = path
        self.clock = 1_700_000_000
        self.remote = Remote(path.as_uri(), None, 1, 2)
        path.mkdir(parents=True)
        self.git("init", "-q", "--template=", "-b", "main")
        with (path / ".git/config").open("a") as config:
            config.write("[uploadpack]\nallowFilter = true\n[core]\nfsync = none\n")
            config.write("[maintenance]\nauto = false\n")
        self.root = self.commit("Start", files or {"a": text(), "b": text(), "c": text()})
        self.git("branch", RELEASE)

    def run(self, *args, author="maintainer", stdin=None):
        self.clock += 60
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
        for role, name in (("AUTHOR", author), ("COMMITTER", "maintainer")):
            env[f"GIT_{role}_NAME"], env[f"GIT_{role}_EMAIL"] = name, f"{name}@example.com"
            env[f"GIT_{role}_DATE"] = f"{self.clock} +0530"
        return subprocess.run(
            ["git", *args], cwd=self.path, env=env, input=stdin, capture_output=True, text=True
        )

    def git(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def id(self, revision="HEAD"):
        return self.git("rev-parse", revision)

    def switch(self, branch, start=None):
        self.git("checkout", "-q", *(["-B", branch, start] if start else [branch]))

    def commit(self, message, files=(), on=None, author="author"):
        """A file is text, bytes, None to delete it, or a (mode, text) pair."""
        if on:
            self.switch(on)
        submodules = []
        for name, value in dict(files).items():
            mode, content = value if isinstance(value, tuple) else ("644", value)
            file = self.path / name
            if file.is_symlink() or file.is_file():
                file.unlink()
            if content is None:
                continue
            file.parent.mkdir(parents=True, exist_ok=True)
            if mode == "link":
                file.symlink_to(content)
            elif mode == "submodule":
                file.mkdir(exist_ok=True)
                submodules.append(f"160000,{content},{name}")
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
                file.chmod(int(mode, 8))
        self.git("add", "-A")
        for entry in submodules:
            self.git("update-index", "--add", "--cacheinfo", entry)
        options = ("-q", "--allow-empty", "--cleanup=whitespace", "-F", "-")
        self.git("commit", *options, stdin=message, author=author)
        return self.id()

    def propose(self, number, *changes, base="main"):
        """Open a pull request with a commit for each set of files."""
        self.switch(f"pr{number}", base)
        for index, files in enumerate(changes, 1):
            self.commit(f"Part {index} of {number}", files)
        return self.proposal(number, base)

    def proposal(self, number, base="main", **fields):
        facts = {
            "head": self.id(f"pr{number}"),
            "base_sha": self.id(base),
            "commit_count": int(self.git("rev-list", "--count", f"{base}..pr{number}")),
        }
        return PullRequestInfo(
            number=number,
            repository="acme/widgets",
            title=f"Change {number}",
            base_branch=base,
            **facts | fields,
        )

    def land(self, number, method="squash", message=None, base="main"):
        """Merge a pull request as GitHub would."""
        before = self.proposal(number, base)
        self.switch(base)
        if method == "squash":
            self.git("merge", "--squash", f"pr{number}")
            self.commit(message or f"Change {number} (#{number})")
        elif method == "merge":
            subject = f"Merge pull request #{number} from acme/pr{number}"
            self.git("merge", "--no-ff", "-m", subject, "-m", before.title, f"pr{number}")
        elif method == "rebase":
            self.switch("rebased", f"pr{number}")
            self.git("rebase", "--no-ff", "--empty=drop", base)
            self.switch(base, "rebased")
        else:
            self.git("merge", "--ff-only", f"pr{number}")
        return PullRequestInfo(**vars(before) | {"merge_commit": self.id()})

    def merged(self, number, files, **options):
        self.propose(number, files, base=options.get("base", "main"))
        return self.land(number, **options)

    def revert(self, sha, message=None, on="main"):
        self.switch(on)
        self.git("revert", *(["--no-commit"] if message else []), sha)
        return self.commit(message) if message else self.id()

    def release_with(self, files):
        """The tree that the release branch would have with these files."""
        self.switch("expected", RELEASE)
        return self.id(self.commit("Expected", files) + "^{tree}")
