"""Which existing labels a command's words mean."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from bot.commands.words import Word, plain_dashes, sentence

# A label has 50 characters at most. The rest is room for stray spaces.
_MOST_CHARACTERS = 60


@dataclass
class Meant:
    found: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def resolve(words: Sequence[Word], labels: Iterable[str]) -> Meant:
    """Quotes are optional. A phrase counts only if labels account for all of its words."""
    names = list(labels)
    # An exact name comes first, where two differ only in their spaces.
    known = {_fold(name): name for name in reversed(names)} | {n.casefold(): n for n in names}
    meant = Meant()
    for run in _runs(words):
        whole = _cover(run, known)
        for phrase in [run] if whole else _phrases(run):
            if covered := whole or _cover(phrase, known):
                meant.found += [name for name in covered if name not in meant.found]
            else:
                meant.unknown.append(sentence(list(phrase)))
    return meant


def _fold(name: str) -> str:
    plain = plain_dashes(name).replace("’", "'").casefold()
    return re.sub(r"\s*([:,])\s*", r"\1", " ".join(plain.split()))


def _runs(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Each quoted word alone, and the bare words between them together."""
    bare: list[Word] = []
    for word in [*words, None]:
        if word and not word.is_quoted:
            bare.append(word)
            continue
        if not all(each.is_filler for each in bare):
            yield bare
        bare = []
        if word:
            yield [word]


def _phrases(run: Sequence[Word]) -> list[list[Word]]:
    phrases: list[list[Word]] = []
    for word in run:
        if word.after_comma or not phrases:
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def _cover(words: Sequence[Word], known: dict[str, str]) -> list[str] | None:
    """The labels that the words spell from end to end, preferring longer names."""
    covers: dict[int, list[str]] = {len(words): []}
    for start in reversed(range(len(words))):
        lengths = accumulate(len(word.text) + 1 for word in words[start:])
        most = sum(1 for _ in takewhile(lambda length: length <= _MOST_CHARACTERS, lengths))
        for end in range(start + most, start, -1):
            if end in covers and (name := _lookup(sentence(list(words[start:end])), known)):
                covers[start] = [name, *covers[end]]
                break
        else:
            if words[start].is_filler and start + 1 in covers:
                covers[start] = covers[start + 1]
    return covers.get(0) or None


def _lookup(text: str, known: dict[str, str]) -> str | None:
    return (
        known.get(text.casefold()) or known.get(_fold(text)) or known.get(_fold(text.rstrip(".!")))
    )
