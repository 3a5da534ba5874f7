"""A person's work tree. Git runs as it does for them: with their config, hooks and prompts."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from bot.git.commit import Commit, Person
from bot.git.errors import NotARepository
from bot.git.process import Finished, Git
from bot.git.repo import HEADS

# They would send git to another repository than the one that the engine reads.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")
# By the file that git keeps while it lasts.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}
_PATHS_AT_ONCE = 200


class Stop(Exception):
    """The command goes no further. The text is for the person."""


class Checkout:
    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise NotARepository(f"{directory} is not a folder")
        inherited = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
        self.git = Git(directory, inherited | {"GIT_EDITOR": "true"})
        places = ("--show-toplevel", "--git-dir", "--git-common-dir")
        found = self.attempt("rev-parse", "--path-format=absolute", *places)
        if found.code:
            raise NotARepository(f"{directory} is not a git clone with a work tree: {found.errors}")
        self.root, self.git_dir, self.common = map(Path, os.fsdecode(found.output).splitlines())
        self.git = Git(self.root, self.git.env)

    def attempt(self, *args: str, stdin: bytes = b"", git: Git | None = None) -> Finished:
        """Unlike `Git.attempt`, it keeps the terminal, where a key's passphrase is asked for."""
        git = git or self.git
        done = subprocess.run(
            ["git", *args], cwd=git.cwd, env=git.env, input=stdin, capture_output=True
        )
        return Finished(done.returncode, done.stdout, git.scrub(done.stderr))

    def run(self, *args: str, stdin: bytes = b"", git: Git | None = None) -> str:
        done = self.attempt(*args, stdin=stdin, git=git)
        if done.code:
            raise Stop(f"git {args[0]} failed:\n{done.errors or os.fsdecode(done.output)}")
        return os.fsdecode(done.output).removesuffix("\n")

    def ask(self, *args: str) -> str:
        """Empty if git has no answer."""
        done = self.attempt(*args)
        return "" if done.code else os.fsdecode(done.output).strip()

    def id(self, revision: str) -> str:
        found = self.ask("rev-parse", "--verify", "-q", "--end-of-options", revision)
        # In two steps, since a suffix would become part of a `:/text` search.
        return found and self.ask("rev-parse", "--verify", "-q", f"{found}^0").partition("^")[0]

    def refs(self, namespace: str) -> dict[str, str]:
        rows = self.run("for-each-ref", "--format=%(refname) %(objectname)", namespace)
        found = dict(row.removeprefix(namespace).split(" ") for row in rows.splitlines())
        return {name: sha for name, sha in found.items() if name != "HEAD"}

    @property
    def branch(self) -> str:
        return self.ask("symbolic-ref", "-q", "HEAD").removeprefix(HEADS)

    @property
    def operation(self) -> str:
        return next((v for file, v in _OPERATIONS.items() if (self.git_dir / file).exists()), "")

    def still_to_pick(self) -> list[str]:
        """Abbreviated ids of the commits after the one that a cherry-pick has stopped at."""
        todo = self.git_dir / "sequencer/todo"
        rows = todo.read_bytes().splitlines()[1:] if todo.exists() else []
        return [row.split()[1].decode() for row in rows if row.startswith(b"pick ")]

    def committer(self) -> Person:
        name, _, rest = self.run("var", "GIT_COMMITTER_IDENT").partition(" <")
        return Person(name, rest.partition(">")[0])

    def staged(self) -> list[str]:
        return self.differing("--cached")

    def unstaged(self) -> list[str]:
        """A switch leaves submodules where they were, and that is nobody's work."""
        return self.differing("--ignore-submodules=all")

    def unmerged(self) -> list[str]:
        return self.differing("--diff-filter=U")

    def differing(self, *options: str) -> list[str]:
        return _names(self.run("diff", "--name-only", "--no-renames", "-z", *options))

    def on_paths(self, *args: str, paths: Iterable[str]) -> None:
        if listed := "".join(f":(literal){path}\0" for path in paths):
            self.run(
                *args, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=os.fsencode(listed)
            )

    def in_the_way(self, onto: str, written: Iterable[str]) -> list[str]:
        """Untracked files that a switch, and then these writes, would destroy.

        Git protects them itself, but not those that are ignored.
        """
        suspects: set[str] = set()
        for path in {*self.differing("--diff-filter=AT", "HEAD", onto, "--"), *written}:
            for each in (path, *map(str, PurePosixPath(path).parents[:-1])):
                file = self.root / each
                is_folder = file.is_dir() and not file.is_symlink()
                if os.path.lexists(file) and (each == path or not is_folder):
                    suspects.add(each)
        # On some file systems, a name in another case is the same file.
        specs = [f":(literal,icase){path}" for path in sorted(suspects)]
        batches = (specs[at : at + _PATHS_AT_ONCE] for at in range(0, len(specs), _PATHS_AT_ONCE))
        return [p for each in batches for p in _names(self.run("ls-files", "-oz", "--", *each))]

    def write_commit(self, like: Commit, parents: Iterable[str]) -> str:
        """With its tree, author and message, and signed if the person's commits are."""
        date = like.author_line.rpartition("> ")[2]
        author: Mapping[str, str] = {
            "GIT_AUTHOR_NAME": like.author.name,
            "GIT_AUTHOR_EMAIL": like.author.email,
            "GIT_AUTHOR_DATE": f"@{date}",
        }
        options = [word for parent in parents for word in ("-p", parent)]
        options += ["-S"] if self.ask("config", "--type=bool", "commit.gpgSign") == "true" else []
        git = self.git.using(**author).configured({"i18n.commitEncoding": "UTF-8"})
        return self.run("commit-tree", *options, like.tree, stdin=like.message.encode(), git=git)

    def snapshot(self) -> str:
        """A commit of the tracked files as they are now. No branch or index changes."""
        index = self.git_dir / "pickwick-index"
        # With its time, by which git knows which files may have changed since.
        shutil.copy2(self.git_dir / "index", index)
        try:
            git = self.git.using(GIT_INDEX_FILE=index)
            self.run("add", "-u", git=git)
            tree = self.run("write-tree", git=git)
        finally:
            index.unlink()
        if tree == self.run("rev-parse", "HEAD^{tree}"):
            return self.id("HEAD")
        return self.run("commit-tree", "-p", "HEAD", "-m", "An unfinished pick", tree)


def _names(output: str) -> list[str]:
    return list(dict.fromkeys(filter(None, output.split("\0"))))
