"""Whether a pick adds and removes the lines that its sources did. A clean merge need not."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence

from bot.engine.results import Mismatch
from bot.git.commit import Span
from bot.git.diff import Patch, edits, net_lines, patches, readable
from bot.git.repo import Repo

SHOWN_LINES = 60
_SHOWN_WIDTH = 200

# By path.
_Lines = dict[str, list[bytes]]


async def mismatch(repo: Repo, pick: Span, sources: Sequence[Span]) -> Mismatch | None:
    """Files can have other names on the target, so lines are counted across all of them."""
    changed, *expected = await edits(repo, [pick, *sources])
    if expected == [changed]:
        return None
    # What is the same on both sides cancels out, however large it is.
    paths = {
        path
        for each in (changed, *expected)
        for path in each
        if [edit[path] for edit in expected if path in edit] != [changed.get(path)]
    }
    made, *wanted = await patches(repo, [pick, *sources], paths)
    if not (unequal := await asyncio.to_thread(_unequal, made, wanted)):
        return None
    missing, extra = unequal
    # What the target has gained that the sources did not start from.
    paths = {path for patch in wanted for path in patch if readable(path) in missing}
    (drift,) = await patches(repo, [Span(sources[0].old, pick.old)], paths) if paths else [{}]
    return await asyncio.to_thread(_described, missing, extra, drift)


def _unequal(made: Patch, wanted: Sequence[Patch]) -> tuple[_Lines, _Lines] | None:
    ours, theirs = net_lines(made), net_lines(*wanted)
    if ours == theirs:
        return None
    return _by_file(theirs - ours, wanted, [made]), _by_file(ours - theirs, [made], wanted)


def _described(missing: _Lines, extra: _Lines, drift: Patch) -> Mismatch:
    rows = []
    gained = {readable(path): net_lines({path: file}) for path, file in drift.items()}
    for path, lines in missing.items():
        is_there = Counter(lines) <= gained.get(path, Counter())
        heading = "the branch has this already" if is_there else "in the source, but not here"
        rows += [f"@@ {path}: {heading} @@", *as_text(lines)]
    for path, lines in extra.items():
        rows += [f"@@ {path}: only here @@", *as_text(lines)]
    return Mismatch(tuple(missing), tuple(extra), shorten(rows))


def as_text(lines: Iterable[bytes]) -> list[str]:
    return [line.decode(errors="replace").replace("\r", "␍") for line in lines]


def shorten(rows: Sequence[str]) -> str:
    shown = [readable(row)[:_SHOWN_WIDTH] for row in rows[:SHOWN_LINES]]
    if len(rows) > SHOWN_LINES:
        shown.append(f"… and {len(rows) - SHOWN_LINES:,} more lines")
    return "\n".join(shown)


def _by_file(lines: Counter[bytes], side: Sequence[Patch], other: Sequence[Patch]) -> _Lines:
    """The files in which one side has these lines and the other has not."""
    found = {}
    for path in sorted({path for patch in side for path in patch}):
        own, others = (
            net_lines(*({path: patch[path]} for patch in each if path in patch))
            for each in (side, other)
        )
        if shown := (own - others) & lines:
            found[readable(path)] = list(shown.elements())
    return found
