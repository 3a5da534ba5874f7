"""Which parts of a source its picks have."""

from collections import Counter
from collections.abc import Iterable

from bot.git.compare import text_lines
from bot.git.diff import Patch, opposite


def missing_from(
    source: Patch, picks: Iterable[Patch], beside: Iterable[Patch] = (), *, whole: bool = True
) -> list[str]:
    """The source's files whose edits the picks do not make: all of them or, unless `whole`, any.

    The other sources `beside` it may have rewritten its lines, which their sum then hides.
    """
    made = list(picks)
    rewritten: Counter[bytes] = Counter()
    for other in beside:
        if other is not source and not missing_from(other, made):
            rewritten += Counter(n for n in opposite(text_lines(other)).elements() if n[:1] == b"+")
    missing = []
    elsewhere: Counter[bytes] | None = None
    for path, file in source.items():
        if same := [{path: pick[path]} for pick in made if path in pick]:
            found = _all_lines(same)
        else:
            # If the picks have no file of that name, it may have another on the branch.
            others = ({p: pick[p]} for pick in made for p in pick if p not in source)
            found = elsewhere = _all_lines(others) if elsewhere is None else elsewhere
        # A rename or a mode counts though the picks edit the file's lines too.
        found.update(note for each in same for note in each[path].notes if each[path].hunks)
        wanted = _wanted({path: file})
        has = Counter({line: found[line] + rewritten[line] for line in wanted})
        if not (wanted <= has if whole else wanted & has):
            missing.append(path)
    return missing


def _all_lines(patches: Iterable[Patch]) -> Counter[bytes]:
    found: Counter[bytes] = Counter()
    for patch in patches:
        found.update(text_lines(patch))
    return found


def _wanted(patch: Patch) -> Counter[bytes]:
    """What a pick must have. The lines that it replaces are often others on an older branch."""
    lines = text_lines(patch)
    removed = (hunk for file in patch.values() for hunk in file.hunks if not hunk.added)
    gone = {b"-" + line.strip() for hunk in removed for line in hunk.removed}
    # Diffs of one edit can line up in several ways, which changes only what is on both sides.
    net = lines - opposite(lines)
    wanted = Counter({line: n for line, n in net.items() if line[:1] == b"+" or line in gone})
    return wanted or net or lines
