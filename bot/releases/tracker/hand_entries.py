"""People's own three-heading comments on a tracker."""

import re
from collections.abc import Sequence

from bot.releases.tracker.ledger import HandEntry

_HEADING = re.compile(
    r"^[\s#*_]{0,10}(?:link to (?:landed )?(?P<trunk>trunk|main|master) PR(?: \(if applicable\))?"
    r"|link to (?P<release>release) branch PR|criteria category)[*_:]*",
    re.IGNORECASE | re.MULTILINE,
)
_REFERENCE = re.compile(
    r"(?:https?://[^\s/]{1,100}/)?\b([\w.-]{1,40}/[\w.-]{1,100})(?:#|/pull/)([0-9]{1,9})\b"
    r"|(?<![\w&])#([0-9]{1,9})\b"
)
_MOST_CATEGORY_CHARACTERS = 40


def has_headings(body: str | None) -> bool:
    return any(heading["release"] for heading in _HEADING.finditer(body or ""))


def read_entry(body: str, repository: str, categories: Sequence[str]) -> dict[int, HandEntry]:
    """By the release PRs that the comment names. A comment may hold several requests."""
    # Templates keep their examples in comments.
    text = re.sub(r"<!--.*?(?:-->|\Z)", "", body, flags=re.DOTALL)
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings), len(text)][1:]
    requests: list[dict[str, str]] = []
    for heading, end in zip(headings, ends, strict=True):
        name = heading.lastgroup or "category"
        if not requests or name in requests[-1]:
            requests.append({})
        # Managers write their verdict below a rule.
        requests[-1][name] = re.split(r"(?m)^[-_]{3,}", text[heading.end() : end])[0]
    return {
        number: HandEntry(
            tuple(n for n in _numbers(request.get("trunk", ""), repository) if n != number),
            _category(request.get("category", ""), categories),
        )
        for request in requests
        for number in _numbers(request.get("release", ""), repository)
    }


def _numbers(text: str, repository: str) -> list[int]:
    found = (
        int(far or near)
        for named, far, near in _REFERENCE.findall(text)
        if named.lower() in ("", repository.lower())
    )
    return list(dict.fromkeys(found))


def _category(text: str, categories: Sequence[str]) -> str:
    """The configured category that the first line names, or else that line's start."""
    line = text.strip().partition("\n")[0].strip("*-_` \r")
    known = {name.casefold(): name for name in categories}
    words = (word.rstrip(".") for word in re.findall(r"\w[\w.-]*", line.casefold()))
    return next((known[word] for word in words if word in known), line[:_MOST_CATEGORY_CHARACTERS])
