"""Whether a pick adds and removes the lines that its sources did. A clean merge need not."""

from collections import Counter
from collections.abc import Iterable, Sequence

from bot.engine.results import Mismatch
from bot.git.commit import Span
from bot.git.diff import Patch, edits, net_lines, patches, readable
from bot.git.repo import Repo

_SHOWN_LINES = 60
_SHOWN_WIDTH = 200


async def mismatch(repo: Repo, pick: Span, sources: Sequence[Span]) -> Mismatch | None:
    """Files can have other names on the target, so lines are counted across all of them."""
    changed, *expected = await edits(repo, [pick, *sources])
    if expected == [changed]:
        return None
    made, *wanted = await patches(repo, [pick, *sources])
    ours, theirs = net_lines(made), net_lines(*wanted)
    if ours == theirs:
        return None
    missing, extra = (
        _by_file(theirs - ours, wanted, [made]),
        _by_file(ours - theirs, [made], wanted),
    )
    rows = []
    # What the target has gained that the sources did not start from.
    paths = {path for patch in wanted for path in patch if readable(path) in missing}
    (drift,) = await patches(repo, [Span(sources[0].old, pick.old)], paths) if paths else [{}]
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
    shown = [readable(row)[:_SHOWN_WIDTH] for row in rows[:_SHOWN_LINES]]
    if len(rows) > _SHOWN_LINES:
        shown.append(f"… and {len(rows) - _SHOWN_LINES:,} more lines")
    return "\n".join(shown)


def _by_file(
    lines: Counter[bytes], side: Sequence[Patch], other: Sequence[Patch]
) -> dict[str, list[bytes]]:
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
