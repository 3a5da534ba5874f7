"""Hidden markers in what the bot posts, from which its index can be rebuilt.

Format 1 is one line: `<!-- pickwick:1 {"subject": …, "digest": …, "data": …} -->`. It is the
first or the last line of a text that the bot wrote, where no user's words ever stand.
"""

import hashlib
import re
from typing import Any

import msgspec

_OPEN, _CLOSE = "<!-- pickwick:1 ", " -->"
# What could end the HTML comment, or ping someone from a plain-text e-mail.
_UNSAFE = re.compile(r"[<>@\x85\u2028\u2029]|-(?=-)")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
# Without these, no text can close an issue, name an origin or stop CI.
_MEANINGFUL = re.compile(r"[\s#:(\[*]")


class Marker(msgspec.Struct, frozen=True, omit_defaults=True):
    subject: str
    # Of the visible text as the bot wrote it. A person's edit shows as a mismatch.
    digest: str = ""
    data: Any = None

    def line(self, *, for_commit: bool = False) -> str:
        """`for_commit` is for a PR's body, which a squash makes a commit message."""
        text = msgspec.json.encode(self, order="deterministic").decode()
        if for_commit:
            text = _STRING.sub(lambda string: _MEANINGFUL.sub(_escape, string[0]), text)
        return _OPEN + _UNSAFE.sub(_escape, text) + _CLOSE


def digest(text: str) -> str:
    # GitHub's editor saves CRLF, and trims the ends.
    plain = text.replace("\r\n", "\n").strip()
    return hashlib.sha256(plain.encode()).hexdigest()[:12]


def mark(text: str, subject: str, data: object = None) -> str:
    return f"{text.strip()}\n\n{Marker(subject, digest(text), data).line()}"


def read(body: str | None) -> Marker | None:
    """The marker of a text, which the caller has checked that the bot wrote."""
    lines = (body or "").strip().split("\n")
    # People add notes below the marker. Going upward meets it before any text that we quote.
    return next(filter(None, map(_parse, [lines[0], *reversed(lines)])), None)


def was_edited(body: str | None) -> bool:
    """Whether someone has changed a text that `mark` made."""
    text, _, last = (body or "").strip().rpartition("\n")
    marker = _parse(last)
    has_note = not last.endswith(_CLOSE)
    return marker is None or has_note or marker.digest != digest(text)


def _escape(sign: re.Match[str]) -> str:
    return f"\\u{ord(sign[0]):04x}"


def _parse(line: str) -> Marker | None:
    if not line.startswith(_OPEN):
        return None
    try:
        return msgspec.json.decode(line.removeprefix(_OPEN).partition(_CLOSE)[0], type=Marker)
    except msgspec.DecodeError:
        return None
