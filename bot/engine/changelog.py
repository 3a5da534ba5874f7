"""Put an entry into the section of a changelog that it belongs in, or nowhere."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from bot.engine.fit import Fitter, Lines
from bot.git.diff import Hunk

_MARKDOWN = re.compile(rb"(#{1,6})[ \t]+(.+)")
_UNDERLINE = re.compile(rb"([=~^*+#-])\1{2,}\s*")
_NUMBERS = rb"\d++(?:\.\d++)++[\w.+-]*+"
# In plain text: `1.2.0 (2024-05-01)`, `Changes in 1.2:`, `Unreleased`, `Bug fixes:`.
_PLAIN_RELEASE = re.compile(
    rb"(?:(?:\w+ ){0,3}\[?v?%s\]?(?:\s*[(:,-].*)?|\[?unreleased\]?:?|\s+:version: .+)\s*"
    % _NUMBERS,
    re.IGNORECASE,
)
_PLAIN_TOPIC = re.compile(rb"(?:\*\*)?\w+(?: \w+){0,2}(?::|:?\*\*:?)\s*")
_IS_UNRELEASED = re.compile(
    rb"unreleased|not (?:yet )?released|upcoming|in development|in progress|\btb[ad]\b|xx-xx"
    rb"|[\d.-]dev\b|^\W*v?next (?:release|version)\W*$"
)
# Under a release, these are topics.
_IS_BRANCH = re.compile(rb"\W*(?:next|main|master|dev|development|head)\W*")
_UNRELEASED = b"unreleased"
# Deeper than any level that has a mark.
_PLAIN = 100
_LONGEST_HEADING = 300


class _Section(NamedTuple):
    """A heading's own lines, up to the next heading of any level."""

    heading: int
    start: int
    # From its release down, so without the document's title: (b"1.2.0", b"fixed").
    names: tuple[bytes, ...]


@dataclass
class ChangelogFitter(Fitter):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._there, self._here = _sections(self.base), _sections(self.target)

    def place(self, hunk: Hunk) -> int | None:
        start = super().place(hunk)
        source = _at(self._there, hunk.old_start)
        wanted = self._on_target(source.names)
        there = None if start is None else _at(self._here, start)
        if hunk.removed:
            # An entry is corrected wherever it is, but none is added to another section.
            is_correction = len(hunk.added) <= len(hunk.removed)
            return start if is_correction or (there and there.names == wanted) else None
        if new := _sections(hunk.added)[1:]:
            return self._new_section(hunk, new[0], source, start)
        if there and there.names == wanted:
            return None if self._has(there, hunk) else start
        # A release that has no topics yet takes any entry.
        has_topics = any(each.names[:1] == wanted[:1] and each.names[1:] for each in self._here)
        wanted = wanted if has_topics else wanted[:1]
        section = next((each for each in self._here if wanted and each.names == wanted), None)
        if not section:
            return None
        first, last = self._entries(section)
        is_first = not any(map(bytes.strip, self.base[source.start : hunk.old_start]))
        start = first if is_first else last
        return start if self.takes(hunk, start) and not self._has(section, hunk) else None

    def _has(self, section: _Section, hunk: Hunk) -> bool:
        first, last = self._entries(section)
        added = set(filter(bytes.strip, hunk.added))
        return bool(added) and added <= set(self.target[first:last])

    def _new_section(
        self, hunk: Hunk, new: _Section, after: _Section, start: int | None
    ) -> int | None:
        """It must not repeat a heading of the target's, nor take over any of its entries."""
        is_release = bool(new.names) and _is_release(new.names[0])
        if is_release and not after.names:
            # The newest release comes first.
            start = next((each.heading for each in self._here if each.names), start)
        if start is None or any(map(bytes.strip, hunk.added[: new.heading])):
            return None
        here = _at(self._here, start)
        release = () if is_release else self._on_target(after.names)[:1]
        is_known = any(each.names == (*release, *new.names) for each in self._here)
        is_inside = not is_release and here.names[:1] != release
        return None if is_known or is_inside or start < self._entries(here)[1] else start

    def _on_target(self, names: tuple[bytes, ...]) -> tuple[bytes, ...]:
        """The trunk's coming release may have a number. The target has its own coming one."""
        newest = next((each.names[:1] for each in self._there if each.names), ())
        is_known = any(each.names[:1] == newest for each in self._here)
        is_coming = bool(names) and names[:1] == newest and _is_release(names[0]) and not is_known
        return (_UNRELEASED, *names[1:]) if is_coming else names

    def _entries(self, section: _Section) -> tuple[int, int]:
        """Its lines, less the blank ones around them."""
        later = (each.heading for each in self._here if each.start > section.start)
        end = next(later, len(self.target))
        filled = [n for n in range(section.start, end) if self.target[n].strip()]
        return (filled[0], filled[-1] + 1) if filled else (section.start, section.start)


def _at(sections: list[_Section], line: int) -> _Section:
    """The section that lines put before this one would be in."""
    return sections[bisect_right(sections, line - 1, key=lambda each: each.heading) - 1]


def _is_release(name: bytes) -> bool:
    return name == _UNRELEASED or name[:1].isdigit()


def _sections(lines: Lines) -> list[_Section]:
    sections = [_Section(-1, 0, ())]
    above: list[tuple[int, bytes]] = []
    underlines: dict[bytes, int] = {}
    for index, (line, following) in enumerate(zip(lines, [*lines[1:], b""], strict=False)):
        start = index + 1
        if len(line) > _LONGEST_HEADING:
            continue
        if found := _MARKDOWN.match(line):
            level, title = len(found[1]), found[2]
        elif line[:1].strip() and (found := _UNDERLINE.fullmatch(following)):
            level, title = underlines.setdefault(found[1], len(underlines) + 1), line
            start += 1
        elif _PLAIN_RELEASE.fullmatch(line):
            level, title = _PLAIN, line
        elif _PLAIN_TOPIC.fullmatch(line):
            level, title = _PLAIN + 1, line
        else:
            continue
        above = [each for each in above if each[0] < level]
        name = _name(title, is_in_release=any(_is_release(each) for _, each in above))
        if len(sections) > 1 or not re.search(rb"change|news|history|notes", name):
            above.append((level, name))
        names = [name for _, name in above]
        release = max((at for at, name in enumerate(names) if _is_release(name)), default=0)
        sections.append(_Section(index, start, tuple(names[release:])))
    return sections


def _name(title: bytes, *, is_in_release: bool) -> bytes:
    """Without what differs between two branches' copies: dates, links and marks."""
    title = title.lower().strip()
    if _IS_UNRELEASED.search(title) or (_IS_BRANCH.fullmatch(title) and not is_in_release):
        return _UNRELEASED
    version = re.search(_NUMBERS, title)
    # A release may have one number, or only a date.
    words = rb"[a-z\x80-\xff]+" if is_in_release else rb"[a-z\d\x80-\xff]+"
    return version[0] if version else b" ".join(re.findall(words, title))
