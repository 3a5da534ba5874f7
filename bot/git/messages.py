"""The parts of a commit message that git and CI services give a meaning to."""

import re
from collections.abc import Iterable

ORIGIN = re.compile(r"\(cherry[ -]picked\s+from\s+commit\s+([0-9a-f]{7,40})\b", re.IGNORECASE)
_CO_AUTHOR = re.compile(r"^co-authored-by:([^<\n]*)<([^>\n]*)>", re.IGNORECASE | re.MULTILINE)
ALTERED = "Altered-pick:"
_TRAILER = re.compile(r"[A-Za-z0-9-]+[ \t]*:")
_GIT_TRAILERS = ("Signed-off-by: ", "(cherry picked from commit ")
# https://docs.github.com/actions/managing-workflow-runs/skipping-workflow-runs, and other services.
_SKIP_TAG = re.compile(r"\[((?:skip|no)[ _-]?[a-z]{2,20}|[a-z]{2,20}[ _-]skip)\]", re.IGNORECASE)
_SKIP_LINE = re.compile(r"^(skip|request)-checks[ \t]*:|\*\*\*NO_CI\*\*\*", re.I | re.MULTILINE)


def subject(message: str) -> str:
    return message.lstrip().partition("\n")[0].strip()


def origins(message: str) -> list[str]:
    """The ids, perhaps abbreviated, in `(cherry picked from commit …)` lines."""
    return [found.lower() for found in ORIGIN.findall(message)]


def is_altered(message: str) -> bool:
    """Whether it says that it was adapted, reuses another pick, or leaves files out."""
    return f"\n{ALTERED} " in message


def alterations(message: str) -> list[str]:
    """How, in its own words."""
    return re.findall(rf"\n{ALTERED} (.*)", message)


def co_authors(message: str) -> list[tuple[str, str]]:
    return [(name.strip(), email) for name, email in _CO_AUTHOR.findall(message)]


def without_directives(text: str) -> str:
    """In a copy, `[skip ci]` would stop the release's checks. `(skip ci)` only says that it did."""
    text = _SKIP_TAG.sub(r"(\1)", text)
    return _SKIP_LINE.sub(lambda found: f"Original-{found[0]}" if found[1] else "(no CI)", text)


def with_trailers(message: str, trailers: Iterable[str]) -> str:
    """As `git cherry-pick -x` adds its line, so that the trailers before it stay trailers."""
    body = message.rstrip()
    gap = "\n" if _ends_in_trailers(body) else "\n\n"
    return (body + gap if body else "") + "\n".join(trailers) + "\n"


def _ends_in_trailers(body: str) -> bool:
    """Git's rule: all of the last paragraph, or a quarter of it if git wrote one of them."""
    paragraphs = re.split(r"\n\s*\n", body.lstrip())
    rows = [row for row in paragraphs[-1].split("\n") if not row.startswith((" ", "\t", "#"))]
    if len(paragraphs) < 2 or not rows:
        return False
    trailers = sum(row.startswith(_GIT_TRAILERS) or bool(_TRAILER.match(row)) for row in rows)
    by_git = any(row.startswith(_GIT_TRAILERS) for row in rows)
    return trailers == len(rows) or (by_git and trailers * 4 >= len(rows))
