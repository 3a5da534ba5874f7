"""Git objects and refs on disk, in git's own format."""

import hashlib
import os
import re
import subprocess
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

ZERO = "0" * 40
CONFIG = """\
[core]
bare = true
repositoryformatversion = 0
[gc]
auto = 0
[uploadpack]
allowFilter = true
allowAnySHA1InWant = true
"""
Entry = tuple[str, str]  # mode, object id
Tree = dict[str, Entry]
TREE_MODE = "40000"
TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


@dataclass(frozen=True)
class Signature:
    name: str
    email: str
    time: int
    zone: str = "+0000"

    @classmethod
    def parse(cls, line: str) -> "Signature":
        name, _, rest = line.partition("<")
        email, _, when = rest.rpartition(">")
        time, zone = when.split()
        return cls(name.strip(), email, int(time), zone)

    @property
    def local_time(self) -> str:
        offset = timedelta(hours=int(self.zone[:3]), minutes=int(self.zone[0] + self.zone[3:]))
        return datetime.fromtimestamp(self.time, timezone(offset)).isoformat()

    def __str__(self) -> str:
        return f"{self.name} <{self.email}> {self.time} {self.zone}"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: list[str]
    author: Signature
    committer: Signature
    message: str


def git_environment() -> dict[str, str]:
    """Keep the user's git settings, and any enclosing repository, out of the sandbox."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k == "GIT_EXEC_PATH"}
    identity = {
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "GitHub"), ("EMAIL", "noreply@github.com"))
    }
    return kept | identity | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def run_git(path: Path, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
    command = ["git", "-C", str(path), *args]
    done = subprocess.run(command, input=stdin, capture_output=True, env=git_environment())
    if done.returncode not in ok:
        raise RuntimeError(f"git {' '.join(args)}: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.refs: dict[str, str] = {}
        self._commits: dict[str, Commit] = {}
        self._peeled: dict[str, str] = {}
        self._reader: subprocess.Popen[bytes] | None = None
        (path / "objects/info").mkdir(parents=True)
        (path / "refs").mkdir()
        (path / "config").write_text(CONFIG)
        self.set_head("main")

    def close(self) -> None:
        if self._reader:
            self._reader.communicate()
            self._reader = None

    def borrow(self, source: Path) -> str:
        """Serve a clone's branches and tags from its own objects. Returns its default branch."""
        common = run_git(source, "rev-parse", "--path-format=absolute", "--git-common-dir")
        git_dir = Path(common.strip())
        (self.path / "objects/info/alternates").write_text(f"{git_dir / 'objects'}\n")
        if (git_dir / "shallow").exists():
            (self.path / "shallow").write_bytes((git_dir / "shallow").read_bytes())
        for ref, sha in _list_refs(source, "refs/heads", "refs/remotes/origin", "refs/tags"):
            if ref != "refs/remotes/origin/HEAD":
                self.refs.setdefault(ref.replace("refs/remotes/origin/", "refs/heads/"), sha)
        lines = [f"{sha} {ref}\n" for ref, sha in sorted(self.refs.items())]
        (self.path / "packed-refs").write_text("".join(["# pack-refs with: sorted \n", *lines]))
        return run_git(source, "symbolic-ref", "--short", "-q", "HEAD", ok=(0, 1)).strip() or "main"

    def set_head(self, branch: str) -> None:
        self.head = f"refs/heads/{branch}"
        (self.path / "HEAD").write_text(f"ref: {self.head}\n")

    def reload_refs(self) -> None:
        self.refs = dict(_list_refs(self.path))

    def set_ref(self, ref: str, sha: str) -> None:
        if sha == ZERO:
            run_git(self.path, "update-ref", "-d", ref)
            del self.refs[ref]
            return
        self._replace(self.path / ref, f"{sha}\n".encode())
        self.refs[ref] = sha

    def _replace(self, file: Path, data: bytes) -> None:
        # A running upload-pack must never see half a file.
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "draft"
        draft.write_bytes(data)
        draft.replace(file)

    def write(self, kind: str, data: bytes) -> str:
        raw = f"{kind} {len(data)}\0".encode() + data
        sha = hashlib.sha1(raw).hexdigest()
        self._replace(self.path / f"objects/{sha[:2]}/{sha[2:]}", zlib.compress(raw, 1))
        return sha

    def read(self, sha: str) -> tuple[str, bytes]:
        """An object's kind and content; KeyError if there is none."""
        if not re.fullmatch("[0-9a-f]{40}", sha):
            raise KeyError(sha)
        try:
            raw = zlib.decompress((self.path / f"objects/{sha[:2]}/{sha[2:]}").read_bytes())
        except FileNotFoundError:
            return self._read_packed(sha)
        header, _, data = raw.partition(b"\0")
        return header.split()[0].decode(), data

    def _read_packed(self, sha: str) -> tuple[str, bytes]:
        self._reader = self._reader or subprocess.Popen(
            ["git", "-C", str(self.path), "cat-file", "--batch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=git_environment(),
        )
        assert self._reader.stdin
        assert self._reader.stdout
        self._reader.stdin.write(f"{sha}\n".encode())
        self._reader.stdin.flush()
        _, kind, *size = self._reader.stdout.readline().decode().split()
        if not size:
            raise KeyError(sha)
        return kind, self._reader.stdout.read(int(size[0]) + 1)[:-1]

    def kind(self, sha: str) -> str | None:
        try:
            return "commit" if sha in self._commits else self.read(sha)[0]
        except KeyError:
            return None

    def peel(self, sha: str) -> str:
        if sha not in self._peeled and (kind := self.kind(sha)):
            is_tag = kind == "tag"
            self._peeled[sha] = self.peel(self.read(sha)[1][7:47].decode()) if is_tag else sha
        return self._peeled.get(sha, sha)

    def commit(self, sha: str) -> Commit:
        if sha not in self._commits:
            head, _, message = self.read(sha)[1].decode(errors="replace").partition("\n\n")
            pairs = [line.partition(" ")[::2] for line in head.split("\n")]
            fields = dict(pairs)
            parents = [value for key, value in pairs if key == "parent"]
            author, committer = (Signature.parse(fields[key]) for key in ("author", "committer"))
            self._commits[sha] = Commit(
                sha, fields["tree"], parents, author, committer, message.rstrip("\n")
            )
        return self._commits[sha]

    def write_commit(
        self, tree: str, parents: list[str], message: str, author: Signature, committer: Signature
    ) -> str:
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        lines += [f"author {author}", f"committer {committer}", "", message.rstrip("\n"), ""]
        return self.write("commit", "\n".join(lines).encode())

    def tree(self, sha: str | None) -> Tree:
        entries = TREE_ENTRY.findall(self.read(sha)[1]) if sha else []
        return {os.fsdecode(name): (mode.decode(), raw.hex()) for mode, name, raw in entries}

    def write_tree(self, tree: Tree) -> str:
        names = sorted(
            tree, key=lambda name: os.fsencode(name + "/" * (tree[name][0] == TREE_MODE))
        )
        rows = (os.fsencode(f"{tree[n][0]} {n}\0") + bytes.fromhex(tree[n][1]) for n in names)
        return self.write("tree", b"".join(rows))


def _list_refs(path: Path, *patterns: str) -> list[tuple[str, str]]:
    listing = run_git(path, "for-each-ref", "--format=%(objectname) %(refname)", *patterns)
    return [(line[41:], line[:40]) for line in listing.splitlines()]
