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
_CODE_OR_ADDRESS = re.compile(
    r"""(?<!`)(?P<ticks>`++) (?P<code>.+?) (?<!`)(?P=ticks)(?!`)
    | \b(?P<address>(?:https?://|www\.) (?:[^\s<>`()"] | \([^\s<>`()]*+\))+)""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER_SIGN = re.compile(r"(?:(?<!&)#|\bGH-)(?=[0-9])", re.IGNORECASE)
_THREAD_ADDRESS = re.compile(r"/(?:pull|issues|discussions)/[0-9]", re.IGNORECASE)
_REDIRECT = "https://redirect."
_NOTHING = "&#8203;"


def one_line(value: object) -> str:
    """Also for a terminal, which people's text could otherwise drive."""
    return _INVISIBLE.sub(" ", str(value))


def text(value: object) -> Markup:
    """The default for every value in a template. `Markup` is what is already Markdown."""
    if isinstance(value, Markup):
        return value
    escaped = _SPECIAL.sub(r"\\\g<0>", re.sub("^ +", " ", one_line(value))).translate(_HTML)
    escaped = re.sub(r"^( ?[0-9]+)([.)])(?=\s|$)", r"\1\\\2", escaped)
    return Markup(re.sub(r"@(?=\\?\w)", "@" + _NOTHING, escaped))


def title(value: str, *, in_table: bool = False, linked: bool = False) -> Markup:
    """Text that keeps its code and its addresses.

    Unless `linked`, it names no issue or PR in a way that would show on that one's timeline.
    """
    line, end = one_line(value), 0
    parts: list[str] = []
    for found in _CODE_OR_ADDRESS.finditer(line):
        # Two code spans that touch would be read as one.
        parts.append(_words(line[end : found.start()], linked) or _NOTHING * bool(parts))
        address = re.sub(r"(?<![.,:;!?'])(?!\.{3}\Z)[.,:;!?']+\Z", "", found["address"] or "")
        shown = _address(address, linked) if address else code(found["code"].strip())
        parts.append(str(shown).replace("|", "\\|") if in_table else shown)
        end = found.start() + len(address) if address else found.end()
    return Markup("".join([*parts, _words(line[end:], linked)]))


def _words(value: str, linked: bool) -> str:
    # A backtick, even with its escape, would lengthen the ones of a code span that it touches.
    escaped = str(text(value)).replace("\\`", "&#96;")
    return escaped if linked else _NUMBER_SIGN.sub(rf"\g<0>{_NOTHING}", escaped)


def _address(address: str, linked: bool) -> Markup:
    """One that was cut short leads nowhere, so it shows as code."""
    if not address.lower().startswith("http") or address.endswith(("…", "...")):
        return code(address)
    if not linked and _THREAD_ADDRESS.search(address):
        # https://docs.github.com/get-started/writing-on-github/working-with-advanced-formatting/autolinked-references-and-urls#avoiding-backlinks-to-linked-references
        quiet, count = re.subn(r"(?i)^https?://(?:www\.)?(?=github\.com/)", _REDIRECT, address)
        return Markup(f"<{url(quiet)}>") if count else code(address)
    return Markup(f"<{url(address)}>")


def bare_name(value: str) -> str:
    """A name for a line that git reads too, where an escape would show. It loses its markup."""
    name, bot, rest = one_line(value).partition("[bot]")
    plain = re.sub(r"[][@`<>&*\\#~$|:]", "", name + rest)
    plain = re.sub(r"(?<![^\W_])_|_(?![^\W_])", "", plain)
    return re.sub(r"(?i)(www)\.|(GH)-(?=[0-9])", r"\1\2 ", plain).strip() + bot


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
