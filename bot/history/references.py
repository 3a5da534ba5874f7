"""Which pull requests and commits a text names. Anyone can write anything: these are claims."""

import re
from dataclasses import dataclass

from bot.git.messages import ORIGIN, origins, subject, without_directives

# What a text can call a change by: a PR's number, or a kind and a text.
Name = int | tuple[str, str]

# What a sentence, or a placeholder in the help, leaves around a word.
AROUND_A_WORD = "{}<>[]().:; "

_ID = r"[0-9a-f]{7,40}\b"
_SHORTEST_ID = 7
_REPOSITORY = r"[\w.-]{1,39}/[\w.-]{1,100}"
# Every form that GitHub links:
# https://docs.github.com/get-started/writing-on-github/working-with-advanced-formatting/autolinked-references-and-urls
_REFERENCE = (
    rf"(?:https?://[^\s/]{{1,100}}/{_REPOSITORY}/(?:pull|issues)/|(?<![\w.-]){_REPOSITORY}[#]"
    r"|(?<![\w&])[#]|(?<![\w-])GH-)[0-9]{1,9}\b"
)
_PARTS = re.compile(rf"(?:https?://[^/]+/)?({_REPOSITORY})?(?:/\w+/|#|GH-)([0-9]+)", re.IGNORECASE)
# GitHub wraps squash messages, so any space may be a line break.
_AND = r"(?:(?:,?\s+(?:and|&)\s|,)\s*| +)"
_LIST = rf"(?:{_REFERENCE}{_AND}?)+"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.MULTILINE)


_ANY = _pattern(_REFERENCE)
_NAMED = _pattern(rf"{_REFERENCE}|\b{_ID}")
_IN_BRACKETS = _pattern(rf" ?\(({_LIST})\)")
_MERGE = r"(?:Merge(?: pull request| PR)?|Auto merge of|Rollup merge of) "
_OWN_NUMBER = _pattern(rf"\(((?:[#]|GH-)[0-9]{{1,9}})\)$|^{_MERGE}({_REFERENCE})")
# A text gets a line break before it for these, since that is much quicker to find than `^`.
_RESOLVED = _pattern(rf"\n(?:Pull[ -]Request(?:[ -]resolved)?|PR-URL):\s*({_REFERENCE})")
_GHSTACK = _pattern(rf"\nghstack PR number:\s*({_REFERENCE})")
_CLOSES = _pattern(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*|\s+)({_REFERENCE})")
_PICK_OF = _pattern(
    r"(?:\b(?:cherry[- ]?pick(?:ed|ing|s)?|back[- ]?port(?:ed|ing|s)?)\b"
    r"(?:[\s:\]]{1,4}(?:of|from|for|PRs?)\b){0,2}|\boriginal PRs?"
    r"|Link to landed trunk PR \(if applicable\))"
    rf"((?:[\s:,*&(\]-]{{0,8}}(?:and\s)?{_REFERENCE})+)"
    rf"|^\[PR ({_REFERENCE})(?:/{_ID})? backport\]"
)
_PATCHBACK = _pattern(rf"\A\[PR {_REFERENCE}/({_ID}) backport\]")
_RELEASE_TAGS = _pattern(r"\A(?:\[(?:release|cherry|backport|PR [#]|v?\d+\.[\dx])[^\]]*\]\s*)+")

_UNDO = _pattern(r"\b(?:revert|undo\b|back(?:ed|s)?[ -]?out\b|roll(?:ed|s)?[ -]?back\b|unland)")
# Not where wrapped prose happens to start a line with the word.
_SENTENCE = r"^(?:(?<![^\n]\n)|(?=(?-i:[A-Z])))(?:[-*] )?"
_REVERTED = rf"(?:commits?\s+|PR\s+|(?:\w+ )?PRs\s+)?((?:(?:{_REFERENCE}|{_ID}){_AND}?)+)"
_REVERTS = _pattern(rf"(?:\bThis\s+reverts\s+|{_SENTENCE}Revert(?:s|ed)?\s+){_REVERTED}")
# Much quicker than that on a long text, since the search can skip to the first letter.
_MAY_REVERT = re.compile(rf"[Rr](?i:evert(?:s|ed)?\s+{_REVERTED})")
_QUOTED_REVERT = _pattern(r'(?:Revert|Back out):? "(.+)"')
_RELAND = _pattern(r'\[?Re-?(?:land|apply)\b[\]:]*\s*(?:"(.+)"|(.+))')
# Phabricator's name for a change, by which PyTorch's projects revert what they landed from it.
_REVISION = re.compile(r"\nDifferential Revision:\s*(?:\[|\S+/)?(D\d+)\b")


@dataclass(frozen=True)
class Claim:
    """What a pull request says that it is a pick of."""

    numbers: tuple[int, ...] = ()
    commits: tuple[str, ...] = ()
    # Others that its title has, which may be there for any reason.
    mentioned: tuple[int, ...] = ()
    # What it says that it reverts.
    reverts: tuple[int, ...] = ()
    # A commit's origin lines before its last: other sources of a squash, or a source's own origin.
    earlier_commits: tuple[str, ...] = ()


def numbers(text: str, repository: str | None = None) -> list[int]:
    """Every issue or pull request of this repository that the text links, in order."""
    parts = (_PARTS.findall(reference)[0] for reference in _ANY.findall(text))
    found = (
        int(number)
        for named, number in parts
        if not named or not repository or named.lower() == repository.lower()
    )
    return list(dict.fromkeys(found))


def number_typed(word: str, repository: str | None = None) -> int | None:
    """The one PR or issue that a person means by a command's word: `12`, `#12` or an address."""
    # More digits, with no sign that they are a number, can be a commit's id.
    if re.fullmatch("[0-9]{1,6}", bare := word.strip(AROUND_A_WORD)):
        return int(bare) or None
    linked = numbers(word, repository)
    return linked[0] if len(linked) == 1 else None


def commit_ids(text: str) -> list[str]:
    return re.findall(rf"\b{_ID}", text.lower())


def picked_commits(message: str) -> list[str]:
    """The ids in its origin lines, and in a title such as `[PR #12/0a1b2c3d backport]`."""
    titled = [found[1].lower()] if (found := _PATCHBACK.match(message)) else []
    return list(dict.fromkeys([*origins(message), *titled]))


def picked_numbers(message: str, repository: str | None = None) -> list[int]:
    """The pull requests of which its subject says that it is a backport."""
    named = _after(_PICK_OF, subject(message), repository)
    if not named or says_revert(message):
        return []
    return [number for number in named if number != own_number(message, repository)]


def without_comments(markdown: str) -> str:
    """Templates keep their examples in comments."""
    return re.sub(r"<!--.*?(?:-->|\Z)", "", markdown, flags=re.DOTALL)


def without_claims(text: str) -> str:
    """For a person's words in what may become a commit message. `closes "#1"` closes nothing."""
    for claim in (_CLOSES, ORIGIN, _PICK_OF, _REVERTS):
        text = claim.sub(lambda found: _NAMED.sub(r'"\g<0>"', found[0]), text)
    return without_directives(text)


def copied_title(heading: str, message: str) -> str:
    """A PR's title, for a pick of the commit that has this message.

    Its author can edit it after the merge, so it may claim only what the commit did.
    """
    return without_directives(heading) if heading in message else without_claims(heading)


def title(message: str) -> str:
    """The subject without what picking and merging add to it: `[release/1.0]` and `(#12)`."""
    first, _, rest = message.lstrip().partition("\n")
    # In GitHub's merge commits, the pull request's title follows.
    line = (first.startswith("Merge pull request #") and subject(rest)) or first
    return " ".join(_IN_BRACKETS.sub("", _RELEASE_TAGS.sub("", line)).split())


def own_number(message: str, repository: str | None = None) -> int | None:
    """The pull request that a commit says it landed through."""
    found = _after(_OWN_NUMBER, subject(message), repository)
    return next(reversed(found or _after(_RESOLVED, "\n" + message, repository)), None)


def stacked_numbers(message: str, repository: str | None = None) -> list[int]:
    """The stacked pull requests for which this commit's own pull request stood in."""
    return _after(_GHSTACK, "\n" + message, repository)


def landed_numbers(message: str, repository: str | None = None) -> set[int]:
    """Every pull request of which the commit claims to be the landing."""
    return {
        *_after(_OWN_NUMBER, subject(message), repository),
        *_after(_RESOLVED, "\n" + message, repository),
        *stacked_numbers(message, repository),
    }


def closed_numbers(message: str, repository: str | None = None) -> list[int]:
    return _after(_CLOSES, message, repository)


def issues_closed(description: str | None) -> list[int]:
    return closed_numbers(without_comments(description or ""))


def pick_claim(number: int, heading: str, body: str | None, repository: str) -> Claim:
    """From a pull request's number, title and description."""
    text = f"{heading}\n{without_comments(body or '')}"
    undone = [name for name in reverted_names(text, repository) if isinstance(name, int)]
    # A revert quotes the title of what it takes away.
    own_words = _QUOTED_REVERT.sub("", heading)
    # Git puts the source's subject, which ends in its number, in the title.
    named = _after(_PICK_OF, text, repository) or _after(_IN_BRACKETS, own_words, repository)
    named = [each for each in named if each != number]
    taken = {number, *named, *undone}
    return Claim(
        tuple(named),
        tuple(picked_commits(text)),
        tuple(each for each in numbers(heading, repository) if each not in taken),
        tuple(sorted(set(undone) - {number, *named})),
    )


def commit_name(sha: str) -> Name:
    return "commit", sha[:_SHORTEST_ID]


def title_name(message: str) -> Name:
    return "title", title(message).casefold()


def own_names(message: str, repository: str | None = None) -> set[Name]:
    """What a revert could call the commit that has this message, beside its id."""
    return {
        title_name(message),
        *landed_numbers(message, repository),
        *map(commit_name, picked_commits(message)),
        *(("revision", name) for name in _REVISION.findall("\n" + message)),
    }


def says_undo(message: str) -> bool:
    """Whether the title speaks of undoing something."""
    return bool(_UNDO.search(title(message)))


def reverted_names(message: str, repository: str | None = None) -> set[Name]:
    """What a commit says it reverts."""
    text = " ".join(_REVERTS.findall(message)) if _MAY_REVERT.search(message) else ""
    names: set[Name] = set()
    if says_undo(message):
        line = _RELEASE_TAGS.sub("", subject(message))
        text += " " + line
        revisions = re.findall(r"\bD\d+\b", line)
        revisions += re.findall(r"(?m)^Original Phabricator Diff: (D\d+)\b", message)
        names |= {("revision", name) for name in revisions}
        if quoted := _QUOTED_REVERT.match(line):
            names |= {title_name(each) for each in re.split(rf'"{_AND}"', quoted[1])}
    if text:
        names |= {*numbers(text, repository), *map(commit_name, commit_ids(text))}
        names -= {own_number(message, repository)}
    return names


def relanded_name(message: str) -> Name | None:
    found = _RELAND.match(subject(message))
    return title_name(found[1] or found[2]) if found else None


def speaks_of_reverts(message: str) -> bool:
    """Whether it says that it reverts something, or lands something again."""
    starts_so = _UNDO.match(title(message))
    return bool(starts_so or relanded_name(message) or reverted_names(message))


def says_revert(message: str) -> bool:
    """Beyond doubt, unlike "Undo button" or git's message for landing a change again."""
    quoted = _QUOTED_REVERT.match(title(message))
    if relanded_name(message) or (quoted and _QUOTED_REVERT.match(quoted[1])):
        return False
    if not _MAY_REVERT.search(message):
        return bool(quoted)
    # A squash lists its commits, of which one may have taken back another.
    own_words = re.split(r"(?m)^\* Revert \"", message)[0]
    return bool(quoted or _REVERTS.search(own_words))


def _after(pattern: re.Pattern[str], text: str, repository: str | None) -> list[int]:
    """The references in what the pattern's groups match."""
    parts = [part for found in pattern.finditer(text) for part in found.groups() if part]
    return numbers(" ".join(parts), repository) if parts else []
