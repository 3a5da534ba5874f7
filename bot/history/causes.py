"""Which earlier changes a text blames, as in "Fix a regression from #8" or `Fixes: 0a1b2c3d`."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import Struct

from bot.history import references
from bot.history.references import Name

# Only where a name stands. `references` says what it names, if anything.
_NAME = r"(?:[\w.:/-]{0,200}(?:[#]|GH-|/pull/|/commit/)\w{1,40}|(?-i:[0-9a-f]{7,40}|D\d{5,12}))\b"
_GAP = r"[\s:(\[`*]{1,4}"
_FILLER = rf"(?:{_GAP}(?:the|my|recent|PRs?|pull\s+request|commits?|diff|change)\b){{0,3}}"
# After an id, brackets often give the title and the number.
_ALIAS = rf"(?:(?<=\w{{7}})\s\([^()#]{{0,150}}{_NAME}\))?"
_NAMES = rf"{_FILLER}{_GAP}({_NAME}{_ALIAS}(?:(?:,|,?\s+and)\s+{_NAME}){{0,9}})"
_SUBJECT = rf"(?<![\w.:/-])({_NAME})[)`*]{{0,3}},?\s+(?:which\s+)?(?:accidentally\s+)?"
_FAULT = r"(?:regressions?|bugs?|breakages?|failures?|crash(?:es)?|fallout|mistake|typo|oversight)"


def _pattern(*ways: str) -> re.Pattern[str]:
    return re.compile("|".join(ways), re.IGNORECASE)


# Each way to say it, by the words of which it needs one. A search for those is much quicker.
_BLAMES = {
    "fix": rf"\b(?:hot|forward.?)?fix(?:es|ed|ing|.?up|.forward)?(?:\s+(?:for|of|to))?{_NAMES}",
    "regression bug breakage failure crash fallout mistake typo oversight": (
        rf"\b{_FAULT}\s+(?:(?:was\s+)?introduced\s+)?(?:from|in|of|by|since|after|with){_NAMES}"
    ),
    "caused broke regressed missed overlooked": (
        rf"\b(?:caused\s+by|(?:broken?|regressed|missed|overlooked)\s+(?:by|in|since|after)){_NAMES}"
    ),
    "broke regressed caused missed forgot introduced": (
        rf"{_SUBJECT}(?:broke|regressed|caused|missed|forgot|introduced\s+an?\s+(?:\w+\s+)?{_FAULT})\b"
    ),
}
# These blame only where the title speaks of a fix.
_TELLS_OF = {
    "introduced since after": rf"\b(?:introduced\s+(?:in|by)|since|after){_NAMES}",
    "added introduced changed moved rewrote switched": (
        rf"{_SUBJECT}(?:added|introduced|changed|moved|removed|rewrote|switched)\b"
    ),
}
_FOLLOWS = {
    "follow": rf"\bfollow[\s-]?(?:up|on)(?:\s+fix(?:es)?)?(?:\s+(?:to|of|for|on|from))?{_NAMES}"
}
_FIX = _pattern(
    r"\b(?:(?:bug|hot)?fix(?:es|ing|ups?)?|regressions?(?! test)|repair|(?:un)?broken?|unbreak)\b",
    r"^fixed\b|\bmissing\b",
)
_REPAIR = _pattern(_FIX.pattern, r"\b(?:missed|forgot|breaks|breaking|bug|crash(?:es)?|wrong)\b")
# How many characters around "follow-up to" tell whether it is a repair.
_NEAR = 150
# Most messages have no name but their own number, and the patterns above are slow.
_HINT = re.compile(r"(?:#|/pull/|GH-|gh-)[0-9]|[0-9a-f]{7}|D[0-9]{5}")
_OWN_NAMES = re.compile(
    r"\(#[0-9]+\)$|^(?:Pull.Request|Differential Revision|[\w-]+-[iI][dD]:).*", re.MULTILINE
)
_REVISION = re.compile(r"\bD[0-9]+\b")
# The rest of a longer text is mostly logs, or another project's changelog.
_READ_CHARACTERS = 4000
_FEW_NAMES = 100


class Causes(Struct, frozen=True, omit_defaults=True):
    """Only claims. It is a stored format."""

    blamed: frozenset[Name] = frozenset()
    # It calls itself a follow-up to these, and tells of no fault. So does much new work.
    followed: frozenset[Name] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.blamed or self.followed)

    def __or__(self, other: "Causes") -> "Causes":
        return Causes(self.blamed | other.blamed, self.followed | other.followed)


def says_fix(message: str) -> bool:
    return bool(_FIX.search(references.title(message)))


def causes(message: str, repository: str | None = None) -> Causes:
    """Of a commit's message, or of a pull request's title and description."""
    text = references.without_comments(message)
    if len(text) > _READ_CHARACTERS:
        text = "\n".join([text[:_READ_CHARACTERS], *re.findall(r"\n(Fixes: .{0,100})", text)[:10]])
    if not _HINT.search(_OWN_NAMES.sub("", text)):
        return Causes()

    is_fix = says_fix(message)
    blames = _search(_BLAMES, text) + (_search(_TELLS_OF, text) if is_fix else [])
    follows: list[re.Match[str]] = []
    for found in _search(_FOLLOWS, text):
        is_repair = is_fix or _REPAIR.search(text, found.start() - _NEAR, found.end() + _NEAR)
        (blames if is_repair else follows).append(found)
    return Causes(_names(blames, repository), _names(follows, repository))


def might_name(names: Collection[Name]) -> Callable[[str], bool]:
    """A much quicker test than `causes`, which rules out most texts if the names are few."""
    if len(names) > _FEW_NAMES:
        return bool
    words = [str(name if isinstance(name, int) else name[1]).lower() for name in names]

    def has_one(text: str) -> bool:
        lower = text.lower()
        return any(word in lower for word in words)

    return has_one


def _search(ways: Mapping[str, str], text: str) -> list[re.Match[str]]:
    lower = text.lower()
    possible = [way for words, way in ways.items() if any(w in lower for w in words.split())]
    return list(_pattern(*possible).finditer(text)) if possible else []


def _names(found: Iterable[re.Match[str]], repository: str | None) -> frozenset[Name]:
    text = " ".join(part for match in found for part in match.groups() if part)
    ids = map(references.commit_name, references.commit_ids(_REVISION.sub("", text)))
    revisions = (("revision", name) for name in _REVISION.findall(text))
    return frozenset([*references.numbers(text, repository), *ids, *revisions])
