"""What is true of a generated history. Nothing here reads a diff or a message.

Every line that a file ever has keeps its place in one list. A change hides some of those lines and
shows others, so a branch's files follow from the set of changes that are in effect on it.
"""

from dataclasses import dataclass, field

TRUNK = "main"
RELEASES = ("release/1.0", "release/1.1")
REPEATED = ("", "", "    return None", "    pass", "    log(state)")
SHAPES = ("replace", "insert", "delete", "two places", "repeated line", "neighbour", "shift")
REWORKS = ("rewrite", "move", "rename")


@dataclass(eq=False)
class Line:
    text: str
    added_by: "Edit | None" = None
    removed_by: "Edit | None" = None

    def shows(self, edits):
        return (not self.added_by or self.added_by in edits) and self.removed_by not in edits


@dataclass(eq=False)
class Edit:
    path: str
    renames: bool = False


@dataclass(eq=False)
class Change:
    title: str
    edits: list[Edit]
    home: str
    needs: "Change | None" = None
    # It landed in one commit with a revert, so nobody picks or reverts it alone.
    is_bundled: bool = False

    def __repr__(self):
        return f"<{self.title}>"


@dataclass(eq=False)
class Landing:
    """One move of a branch. `role` is original, pick, revert, reland or merge."""

    role: str
    branch: str
    before: str
    after: str
    commits: list[str]
    pull: int | None
    adds: tuple[Change, ...] = ()
    removes: tuple[Change, ...] = ()
    how: str = "merge"


@dataclass(frozen=True)
class State:
    """The changes in effect at a commit, and every landing that it descends from."""

    has: frozenset[Change] = frozenset()
    landings: tuple[Landing, ...] = ()

    def adding(self, change):
        return [each for each in self.landings if change in each.adds]

    def removing(self, change):
        return [each for each in self.landings if change in each.removes]

    def has_undone(self, change):
        return change not in self.has and bool(self.adding(change))


def is_whole(changes):
    return all(not change.needs or change.needs in changes for change in changes)


def edits_of(changes):
    return {edit for change in changes for edit in change.edits}


@dataclass
class Text:
    """The files, and the making of changes to them."""

    random: object
    files: dict[str, list[Line]] = field(default_factory=dict)
    renames: dict[str, Edit] = field(default_factory=dict)
    serial: int = 0

    def __post_init__(self):
        for path, length in (("core.py", 110), ("util.py", 50)):
            self.files[path] = [Line(self._any_line()) for _ in range(length)]

    def render(self, edits):
        found = {}
        for path, lines in self.files.items():
            name = f"lib/{path}" if self.renames.get(path) in edits else path
            found[name] = "".join(f"{line.text}\n" for line in lines if line.shows(edits))
        return found

    def difference(self, before, after):
        old, new = self.render(before), self.render(after)
        return {path: new.get(path) for path in old | new if old.get(path) != new.get(path)}

    def make(self, shape, changes, other=None):
        """The edits of a new change on top of `changes`, or None if there is no room for it."""
        edits = edits_of(changes)
        path = self.random.choice(["core.py", "core.py", "core.py", "util.py"])
        if shape == "two places":
            first = self.make("replace", changes)
            return first and first + self.make("insert", changes)
        if shape == "rename":
            if path in self.renames:
                return None
            self.renames[path] = Edit(path, renames=True)
            return [self.renames[path]]
        if other:
            path = other.edits[0].path
        shown = [line for line in self.files[path] if line.shows(edits)]
        if other:
            own = [line for line in shown if line.added_by is other.edits[0]]
            return self._rework(shape, path, shown, own) if own else None
        if shape == "shift":
            return [self._edit(path, shown[0], [], self._block(8))]
        if shape == "insert":
            return [self._edit(path, self.random.choice(shown), [], self._block())]
        return self._replace(shape, path, shown)

    def _replace(self, shape, path, shown):
        for start in self.random.sample(range(1, len(shown) - 3), 30):
            old = shown[start : start + self.random.randint(1, 3)]
            is_repeated = [line.text in REPEATED for line in shown[start - 1 : start + 2]]
            if shape == "repeated line":
                # Another change may make the same edit, or its inverse, in another place.
                old, new = old[:1], [text for text in REPEATED[2:] if text != old[0].text][:1]
                fits = is_repeated == [False, True, False]
            else:
                new, fits = [] if shape == "delete" else self._block(), not is_repeated[1]
            if fits and all(map(_is_untouched, old)):
                return [self._edit(path, old[-1], old, new)]
        return None

    def _rework(self, shape, path, shown, own):
        if shape == "neighbour":
            first, last = shown.index(own[0]), shown.index(own[-1])
            beside = self.random.choice([shown[max(first - 1, 0)], *shown[last + 1 : last + 2]])
            if _is_untouched(beside):
                return [self._edit(path, beside, [beside], [self._unique()])]
            return [self._edit(path, own[-1], [], [self._unique()])]
        if any(line.removed_by for line in own) or all(line.text in REPEATED for line in own):
            return None
        if shape == "rewrite":
            return [self._edit(path, own[-1], own, self._block())]
        # Far enough that a diff shows these lines as moved, and not those between.
        far = [line for at, line in enumerate(shown) if abs(at - shown.index(own[0])) > 20]
        return [self._edit(path, self.random.choice(far), own, [line.text for line in own])]

    def _edit(self, path, after, old, new):
        edit, lines = Edit(path), self.files[path]
        for line in old:
            line.removed_by = edit
        at = lines.index(after) + 1
        lines[at:at] = [Line(text, edit) for text in new]
        return edit

    def _block(self, most=3):
        lines = [self._unique(), *(self._any_line() for _ in range(self.random.randrange(most)))]
        self.random.shuffle(lines)
        return lines

    def _any_line(self):
        return self.random.choice(REPEATED) if self.random.random() < 0.35 else self._unique()

    def _unique(self):
        self.serial += 1
        return f"    value_{self.serial} = compute({self.serial})"


def _is_untouched(line):
    """No two changes remove one line, or they could be the same change by accident."""
    return not line.added_by and not line.removed_by
