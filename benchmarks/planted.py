"""A release of any size, made from the newest commits of a trunk, with known cases among them.

The commits keep their edits, messages and dates. Each becomes a squashed PR. Half of them come
before the cut, and the first of the rest are picked, with no origin line.
"""

import re
import shutil
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from benchmarks.histories import BRANCH
from benchmarks.processes import CACHE
from benchmarks.report import require
from bot.action.workflows import workflow_files
from bot.history import references

OLDER = "release/0.9"
FIRST_TAG = "v0.9.0"
COMMITS, PICKS, FIXES = 150, 30, 3

# The planted PRs. Each edits `path_of` its number, or of the first one in its row.
CHAIN = FIRST, SECOND, CHAINED = 900_001, 900_002, 900_003
NEIGHBOUR, ADAPTED = 900_004, 900_005
# Picked. The trunk reverts the first, and the benchmark may do something to the others.
REVERTED, REVERT = 900_006, 900_007
FOLLOWED, FOLLOW_UP = 900_008, 900_009
STANDING, ALSO_STANDING = 900_010, 900_011
# Fixes that apply cleanly. Those that are asked for together follow this one.
FIX = 900_100

_WORKFLOWS = ".github/workflows/"
_RAW = re.compile(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0")


def path_of(number: int) -> str:
    return f"planted/part{number}.py"


def text_of(number: int, edited: int | None = None, line: int = 5) -> str:
    """The file of a planted PR, before it or as the PR `edited` leaves it."""
    lines = [f"value_{number}_{n} = {n}" for n in range(12)]
    lines[line] = f"edited_by = {edited}" if edited else lines[line]
    return "".join(f"{each}\n" for each in lines)


@dataclass(frozen=True)
class _Change:
    number: int
    title: str
    body: str = ""
    # By path, what follows `M` for `git fast-import`. Empty for a file that is deleted.
    files: dict[str, str] = field(default_factory=dict)
    time: int = 0

    def stream(self, branch: str) -> str:
        message = f"{self.title} (#{self.number})\n\n{self.body}"
        edits = "".join(
            edit.replace("PATH", path, 1) if edit else f"D {path}\n"
            for path, edit in self.files.items()
        )
        committer = f"committer author <author@example.com> {self.time} +0000"
        return f"commit refs/heads/{branch}\n{committer}\n{_data(message)}{edits}"


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def _inline(text: str) -> str:
    return f"M 644 inline PATH\n{_data(text)}"


def _git(folder: Path, *args: str, stdin: str = "") -> str:
    output = subprocess.check_output(["git", "-C", folder, *args], input=stdin.encode())
    return output.decode(errors="replace")


def planted(source: Path, scale: int) -> Path:
    """A bare repository in the cache, which borrows the source's objects."""
    tip = _git(source, "rev-parse", "HEAD").strip()
    recipe = zlib.crc32(Path(__file__).read_bytes() + f"{source}{workflow_files()}".encode())
    folder = CACHE / f"planted-{tip[:10]}-{scale}-{recipe:08x}.git"
    if folder.exists():
        return folder
    shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
    draft.mkdir(parents=True)
    _git(draft, "init", "-q", "--bare", "-b", "main")
    objects = _git(source, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    (draft / "objects/info/alternates").write_text(objects)
    _git(draft, "fast-import", "--quiet", stdin="".join(_stream(draft, tip, scale)))
    return draft.rename(folder)


def _stream(folder: Path, tip: str, scale: int) -> Iterator[str]:
    size = COMMITS * scale
    line = _git(folder, "rev-list", "--first-parent", f"-{2 * size + 1}", tip).split()
    require(len(line) > 2 * size, f"the trunk needs more than {2 * size:,} commits")
    real = _read(folder, f"{line[-1]}..{tip}")
    start = _start(folder, line[-1], real[0].time, scale)
    yield f"reset refs/heads/main\nfrom {line[-1]}\n{start.stream('main')}"
    yield f"reset refs/tags/{FIRST_TAG}\nfrom refs/heads/main\n"
    yield f"reset refs/heads/{OLDER}\nfrom refs/heads/main\n"
    yield from (change.stream("main") for change in real[:-size])
    yield f"reset refs/heads/{BRANCH}\nfrom refs/heads/main\n"
    later, cases = real[-size:], list(_cases(scale))
    for index, case in reversed(list(enumerate(cases))):
        at = size * index // len(cases)
        later.insert(at, replace(case, time=later[at].time))
    numbers, left = count(800_000), PICKS * scale
    # The files that the trunk has edited since the cut, and the branch has not.
    differing: set[str] = set()
    for change in later:
        yield change.stream("main")
        pick = replace(change, number=next(numbers), time=change.time + 3600)
        is_copy = references.picked_numbers(change.title) or references.picked_commits(change.body)
        may_pick = left and change.number < FIRST and differing.isdisjoint(change.files)
        if change.number in (REVERTED, FOLLOWED, STANDING, ALSO_STANDING):
            yield pick.stream(BRANCH)
        elif may_pick and not is_copy:
            left -= 1
            yield pick.stream(BRANCH)
        else:
            differing.update(change.files)
        if change.number == CHAINED:
            yield replace(pick, number=next(numbers)).stream(OLDER)


def _read(folder: Path, span: str) -> list[_Change]:
    """Without the files that the clone lacks, and the workflows, which the sandbox would start."""
    options = ("--first-parent", "--reverse", "--raw", "--no-abbrev", "--no-renames", "-z")
    rows = _git(folder, "log", *options, "--format=%x01%ct %B", span).split("\1")[1:]
    absent = _absent(folder, (blob for row in rows for _, blob, _ in _RAW.findall(row)))
    changes, spare, taken = [], count(700_000), {0}
    for row in rows:
        time, _, message = row.partition("\0")[0].partition(" ")
        files = {
            path: f"M {mode} {blob} PATH\n" if int(mode) else ""
            for mode, blob, path in _RAW.findall(row)
            if not path.startswith(_WORKFLOWS) and not (mode[:3] in "100 120" and blob in absent)
        }
        if (number := references.own_number(message) or 0) in taken:
            number = next(spare)
        taken.add(number)
        title, body = references.title(message)[:200] or "Untitled", message.partition("\n")[2]
        files = files or {"planted/other.txt": _inline(f"{number}")}
        changes.append(_Change(number, title, body, files, int(time)))
    return changes


def _absent(folder: Path, blobs: Iterator[str]) -> set[str]:
    answer = _git(folder, "cat-file", "--batch-check", "--buffer", stdin="\n".join({*blobs, ""}))
    return set(re.findall(r"(\w+) missing", answer))


def _start(folder: Path, parent: str, time: int, scale: int) -> _Change:
    listed = re.findall(r"blob (\w+)\t([^\0]*)", _git(folder, "ls-tree", "-rz", parent))
    absent = _absent(folder, (blob for blob, _ in listed))
    files = {path: "" for blob, path in listed if blob in absent or path.startswith(_WORKFLOWS)}
    texts = {path_of(each.number): text_of(each.number) for each in _cases(scale)}
    files |= {path: _inline(text) for path, text in (texts | workflow_files()).items()}
    return _Change(699_999, "Add the planted files", "", files, time)


def _cases(scale: int) -> Iterator[_Change]:
    """In order. They are spread evenly over the commits since the cut."""

    def case(number: int, title: str, text: str = "", file: int = 0) -> _Change:
        text = text or text_of(file or number, number)
        return _Change(number, title, "", {path_of(file or number): _inline(text)})

    fixes = [case(n, f"Fix planted fault {n}") for n in range(FIX, FIX + FIXES * scale + 1)]
    for number in (FIRST, NEIGHBOUR, REVERTED, FOLLOWED, STANDING, ALSO_STANDING):
        yield case(number, f"Tune planted part {number}")
    yield from fixes[: len(fixes) // 2]
    yield case(SECOND, "Tune the first part again", file=FIRST)
    yield from fixes[len(fixes) // 2 :]
    yield case(REVERT, "Go back to the old value", text_of(REVERTED), REVERTED)
    yield case(FOLLOW_UP, f"Repair a regression from #{FOLLOWED}")
    beside = text_of(NEIGHBOUR, NEIGHBOUR).replace(
        f"value_{NEIGHBOUR}_6 = 6", f"edited_by = {ADAPTED}"
    )
    yield case(ADAPTED, "Tune the next line", beside, NEIGHBOUR)
    yield case(CHAINED, "Tune the first part once more", file=FIRST)
