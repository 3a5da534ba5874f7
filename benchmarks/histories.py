"""Seeded repositories of any size, made with `git fast-import` and kept in the cache."""

import random
import shutil
import string
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import CACHE

BRANCH = "release/1.0"
# Three commits after the cut rewrite this file's only line, so the last needs the other two.
CHAINED_FILE = "chained.txt"

Edit = tuple[int, int, str]  # A file, a line in it, and the line's new text.


@dataclass(frozen=True)
class Shape:
    """Commit N of `main` is titled `Change N (#N)`. Picks have the numbers after the last."""

    files: int
    lines: int
    commits: int
    since_cut: int
    picks: int

    @property
    def cut(self) -> int:
        return self.commits - self.since_cut

    @property
    def chain(self) -> list[int]:
        return [self.cut + self.since_cut * third // 3 for third in (1, 2, 3)]


SMALL = Shape(files=200, lines=150, commits=500, since_cut=100, picks=5)
# As pytorch/executorch in August 2026, with its release/1.4.
MEDIUM = Shape(files=9_300, lines=260, commits=13_300, since_cut=430, picks=13)
LARGE = Shape(files=100_000, lines=25, commits=100_000, since_cut=3_000, picks=100)


def generated(shape: Shape) -> Path:
    recipe = zlib.crc32(Path(__file__).read_bytes() + repr(shape).encode())
    folder = CACHE / f"history-{shape.commits}-{recipe:08x}.git"
    if folder.exists():
        return folder
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", draft], check=True)
    command = ["git", "-C", str(draft), "fast-import", "--quiet", "--done"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as importer:
        assert importer.stdin
        importer.stdin.writelines(_stream(shape))
    if importer.returncode:
        raise subprocess.CalledProcessError(importer.returncode, command)
    return draft.rename(folder)


def _stream(shape: Shape) -> Iterator[str]:
    chance = random.Random(shape.commits)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 12))) for _ in range(300)
    ]
    pool = [" ".join(chance.choices(words, k=5)) for _ in range(50_000)]
    width = round(shape.files ** (1 / 3) / 1.5)

    def path(file: int) -> str:
        return f"part{file % width}/unit{file // width % width}/file{file}.py"

    def edited(files: list[list[str]], edits: list[Edit]) -> dict[str, str]:
        for file, line, text in edits:
            files[file] = [*files[file][:line], text, *files[file][line + 1 :]]
        return {path(file): "\n".join(files[file]) for file, _, _ in edits}

    trunk = [chance.choices(pool, k=shape.lines) for _ in range(shape.files)]
    everything = {path(file): "\n".join(lines) for file, lines in enumerate(trunk)}
    yield from _commit("main", 1, "Change 1 (#1)", everything | {CHAINED_FILE: "start"})
    later = [n for n in range(shape.cut + 1, shape.commits) if n not in shape.chain]
    picked = set(chance.sample(later, shape.picks))
    serial = shape.commits
    for number in range(2, shape.commits + 1):
        edits = [
            (chance.randrange(shape.files), chance.randrange(shape.lines), f"change {number}")
            for _ in range(chance.choice((1, 1, 1, 2, 4)))
        ]
        change = {CHAINED_FILE: str(number)} if number in shape.chain else edited(trunk, edits)
        yield from _commit("main", number, f"Change {number} (#{number})", change)
        if number == shape.cut:
            release = trunk.copy()
            yield f"reset refs/heads/{BRANCH}\nfrom refs/heads/main\n"
        if number in picked:
            serial += 1
            yield from _commit(
                BRANCH, serial, f"Change {number} (#{serial})", edited(release, edits)
            )
    yield "done\n"


def _commit(branch: str, number: int, message: str, files: dict[str, str]) -> Iterator[str]:
    when = 1_600_000_000 + number * 600
    yield f"commit refs/heads/{branch}\ncommitter author <author@example.com> {when} +0000\n"
    yield f"data {len(message)}\n{message}\n"
    for path, text in files.items():
        yield f"M 644 inline {path}\ndata {len(text) + 1}\n{text}\n\n"
