"""Putting people's text into Markdown so that it stays text: no markup, no pings, no markers."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from markupsafe import Markup

_SPECIAL = re.compile(
    r"""[\\`*\[\]|~$]
    | (?<![^\W_])_ | _(?![^\W_])       # inside a word, an underscore is no emphasis
    | (?:^|(?<=^\ ))(?:[-+=]|\#(?![0-9]))  # what could start a list, a rule or a heading
    """,
    re.VERBOSE,
)
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Line breaks, controls, and the marks that reorder what a reader sees.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(value: object) -> str:
    """Also for a terminal, which people's text could otherwise drive."""
    return _INVISIBLE.sub(" ", str(value))


def text(value: object) -> Markup:
    """The default for every value in a template. `Markup` is what is already Markdown."""
    if isinstance(value, Markup):
        return value
    escaped = _SPECIAL.sub(r"\\\g<0>", re.sub("^ +", " ", one_line(value))).translate(_HTML)
    escaped = re.sub(r"^( ?[0-9]+)([.)])(?=\s|$)", r"\1\\\2", escaped)
    return Markup(re.sub(r"@(?=\\?\w)", "@&#8203;", escaped))


def code(value: object) -> Markup:
    content = one_line(value) or " "
    ticks = _backticks(content, 1)
    pad = " " if "`" in content else ""
    return Markup(f"{ticks}{pad}{content}{pad}{ticks}")


def cell(value: object) -> Markup:
    """Code in a table, where a pipe ends the cell even between backticks."""
    return Markup(str(code(value)).replace("|", "\\|"))


def fence(value: object, language: str = "") -> Markup:
    """A code block, which GitHub gives a copy button. It must start its line."""
    lines = [_INVISIBLE.sub(_keep_tab, line) for line in str(value).strip("\n").split("\n")]
    content = "\n".join(" " + line if line.startswith("<!--") else line for line in lines)
    ticks = _backticks(content, 3)
    return Markup(f"{ticks}{language}\n{content}\n{ticks}")


def mention(login: str) -> Markup:
    """The one way to ping someone."""
    return Markup(f"@{login}") if re.fullmatch(r"\w[\w-]*", login) else code(login)


def url(address: str) -> Markup:
    """An http(s) address that is safe bare, or as a link's target. Any other shows as code."""
    if not address.lower().startswith(("http://", "https://")):
        return code(address)
    return Markup(quote(address, safe="/:?#&=%+,;!-_.", errors="replace"))


def link(label: object, address: str | None) -> Markup:
    if not address or not address.lower().startswith(("http://", "https://")):
        return text(label)
    return Markup(f"[{text(label)}]({url(address)})")


def references(value: str) -> Markup:
    """Free text as typed, in which issue numbers and addresses become links."""
    words = one_line(value).split()
    if all(re.fullmatch(r"#?[0-9]+,?", word) for word in words):
        words = ["#" + word.lstrip("#") for word in words]
    return join((url(word) if re.match(r"https?://", word) else word for word in words), " ")


def join(values: Iterable[object], separator: str = ", ") -> Markup:
    return Markup(separator.join(map(text, values)))


def series(values: Iterable[object], conjunction: str = "and") -> Markup:
    """`a`, `a and b`, `a, b and c`."""
    *first, last = list(values) or [""]
    return join([join(first), last], f" {conjunction} ") if first else text(last)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _backticks(content: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", content)), default=0)
    return "`" * max(longest + 1, least)


def _keep_tab(found: re.Match[str]) -> str:
    return "\t" if found[0] == "\t" else " "
