"""What commit messages say by convention. Any author can write any of it: these are claims."""

import re
from dataclasses import dataclass

_ID = r"([0-9a-f]{7,40})\b"
# `#12`, `owner/name#12` or a URL. GitHub wraps squash messages, so any space may be a line break.
_REFERENCE = (
    r"(?:https?://[^\s/]+/(?=[\w.-]+/[\w.-]+/pull/))?([\w.-]+/[\w.-]+)?(?:#|/pull/)(\d{1,9})\b"
)
_LINE = re.IGNORECASE | re.MULTILINE

_ORIGIN = re.compile(rf"\(cherry[ -]picked\s+from\s+commit\s+{_ID}", _LINE)
_SUBJECT_NUMBER = re.compile(r"\(#(\d{1,9})\)$|^Merge pull request #(\d{1,9})\b")
_RESOLVED = re.compile(rf"^Pull[ -]Request(?:[ -]resolved)?:\s*{_REFERENCE}", _LINE)
_GHSTACK = re.compile(rf"^ghstack PR number:\s*{_REFERENCE}", _LINE)
_CLOSES = re.compile(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+{_REFERENCE}", _LINE)
_AND = r"(?:(?:,?\s+(?:and|&)\s|,)\s*| +)"
_REVERTS_COMMITS = re.compile(
    rf"(?:\bThis\s+reverts\s+commits?|^(?:[-*] )?Reverts?(?: commits?)?)\s+((?:{_ID}{_AND}?)+)",
    _LINE,
)
# Not where wrapped prose happens to start a line with the word.
_SENTENCE = r"^(?:(?<![^\n]\n)|(?=(?-i:[A-Z])))"
_REVERTS_PULLS = re.compile(
    rf"{_SENTENCE}(?:This\s+)?Revert(?:s|ed)?\s+(?:PR\s+|(?:\w+ )?PRs\s+)?"
    rf"((?:{_REFERENCE}{_AND}?)+)",
    _LINE,
)
# Phabricator's name for a change, by which PyTorch's projects revert what they landed from it.
_REVISION = re.compile(r"^Differential Revision:\s*(?:\[|\S+/)?(D\d+)\b", re.MULTILINE)
_REVERTS_REVISIONS = re.compile(rf"(?i:Revert|Back out) ((?:D\d+\b{_AND}?)+)")
_BACKED_OUT = re.compile(r"^Original Phabricator Diff: (D\d+)\b", re.MULTILINE)
_REVERT_SUBJECT = re.compile(r'(?:Revert|Back out):? "(.+)"', re.IGNORECASE)
_RELAND_SUBJECT = re.compile(r'\[?Re-?(?:land|apply)\b[\]:]*\s*(?:"(.+)"|(.+))', re.IGNORECASE)
_RELEASE_TAGS = re.compile(
    r"^(?:\[(?:release|cherry|backport|v?\d+\.\d)[^\]]*\]\s*)+", re.IGNORECASE
)
_NUMBER = re.compile(r"\(#(\d{1,9})\)")
_TRAILER = re.compile(r"[A-Za-z0-9-]+[ \t]*:")
_GIT_TRAILERS = ("Signed-off-by: ", "(cherry picked from commit ")


@dataclass(frozen=True)
class RevertClaim:
    commits: tuple[str, ...]
    numbers: tuple[int, ...]
    title: str | None
    revisions: tuple[str, ...] = ()


def subject(message: str) -> str:
    return message.lstrip().partition("\n")[0].strip()


def headline(message: str) -> str:
    """The subject, or for GitHub's merge commits the pull request's title, which follows it."""
    first, _, rest = message.lstrip().partition("\n")
    return (first.startswith("Merge pull request #") and subject(rest)) or first.strip()


def title(subject_line: str) -> str:
    """A subject without what picking and merging add to it: `[release/1.0]` and `(#12)`."""
    return " ".join(_NUMBER.sub("", _RELEASE_TAGS.sub("", subject_line)).split())


def origins(message: str) -> list[str]:
    """The ids, perhaps abbreviated, in `(cherry picked from commit …)` lines."""
    return [found.lower() for found in _ORIGIN.findall(message)]


def subject_numbers(message: str) -> list[int]:
    """Every `(#12)` in the subject. A squashed pick has its source's, then its own."""
    return [int(number) for number in _NUMBER.findall(subject(message))]


def pull_number(message: str) -> int | None:
    """The pull request that a commit says it landed through."""
    if found := _SUBJECT_NUMBER.search(subject(message)):
        return int(found[1] or found[2])
    return next(reversed(resolved_numbers(message)), None)


def resolved_numbers(message: str, repository: str | None = None) -> list[int]:
    return _numbers(_RESOLVED, message, repository)


def ghstack_numbers(message: str, repository: str | None = None) -> list[int]:
    """The stacked pull requests for which this commit's own pull request stood in."""
    return _numbers(_GHSTACK, message, repository)


def closed_numbers(message: str, repository: str | None = None) -> list[int]:
    return _numbers(_CLOSES, message, repository)


def landed_numbers(message: str, repository: str | None = None) -> set[int]:
    """Every pull request of which the commit claims to be the landing."""
    found = _SUBJECT_NUMBER.search(subject(message))
    own = [int(found[1] or found[2])] if found else []
    return {*own, *resolved_numbers(message, repository), *ghstack_numbers(message, repository)}


def revert_claim(message: str, repository: str | None = None) -> RevertClaim | None:
    """What a commit says it reverts, in git's wording or GitHub's."""
    lowered = message.lower()
    if "revert" not in lowered and "back out" not in lowered:
        return None
    commits = tuple(re.findall(_ID, _listed(_REVERTS_COMMITS, message).lower()))
    numbers = _numbers(re.compile(_REFERENCE), _listed(_REVERTS_PULLS, message), repository)
    plain = _RELEASE_TAGS.sub("", subject(message))
    quoted = _REVERT_SUBJECT.match(plain)
    if quoted:
        numbers += filter(None, map(pull_number, re.split(rf'"{_AND}"', quoted[1])))
    listed = _REVERTS_REVISIONS.match(plain)
    named = tuple(re.findall(r"D\d+", listed[1])) if listed else ()
    if quoted:
        named += tuple(_BACKED_OUT.findall(message))
    if not (commits or numbers or quoted or named):
        return None
    return RevertClaim(commits, tuple(numbers), title(quoted[1]) if quoted else None, named)


def revisions(message: str) -> list[str]:
    """The `D123` of each `Differential Revision:` line."""
    return _REVISION.findall(message)


def relanded_title(message: str) -> str | None:
    found = _RELAND_SUBJECT.match(subject(message))
    return title(found[1] or found[2]) if found else None


def with_origin(message: str, commit_id: str, sign_off: str | None = None) -> str:
    """The message that `git cherry-pick -x` writes, under which trailers stay trailers."""
    body = message.rstrip()
    added = [f"(cherry picked from commit {commit_id})"]
    if sign_off:
        added.append(f"Signed-off-by: {sign_off}")
    gap = "\n" if _ends_in_trailers(body) else "\n\n"
    return (body + gap if body else "") + "\n".join(added) + "\n"


def _ends_in_trailers(body: str) -> bool:
    """Git's rule: all of the last paragraph, or a quarter of it if git wrote one of them."""
    paragraphs = re.split(r"\n\s*\n", body.lstrip())
    rows = [row for row in paragraphs[-1].split("\n") if not row.startswith((" ", "\t", "#"))]
    if len(paragraphs) < 2 or not rows:
        return False
    trailers = sum(row.startswith(_GIT_TRAILERS) or bool(_TRAILER.match(row)) for row in rows)
    by_git = any(row.startswith(_GIT_TRAILERS) for row in rows)
    return trailers == len(rows) or (by_git and trailers * 4 >= len(rows))


def _listed(pattern: re.Pattern[str], message: str) -> str:
    return " ".join(found[1] for found in pattern.finditer(message))


def _numbers(pattern: re.Pattern[str], message: str, repository: str | None) -> list[int]:
    return [
        int(number)
        for named, number in pattern.findall(message)
        if not named or not repository or named.lower() == repository.lower()
    ]
