"""Read the traffic that PyGithub's tests have recorded from the real GitHub."""

import ast
import json
import re
from dataclasses import dataclass

_METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")
_LINES = 10
# A milestone is cut down to its number in one, and a list is made a 204 in the other.
_EDITED = ("PullRequest.setUp.txt", "PaginatedList.testNoFirstPage.txt")


@dataclass(frozen=True)
class Exchange:
    file: str
    method: str
    path: str
    sent: object
    status: int
    headers: dict[str, str]
    body: bytes


def read(folder):
    """An exchange is ten lines: seven for the request, and three for the reply."""
    for file in sorted(folder.glob("*.txt")):
        lines = file.read_text(errors="replace").split("\n")
        for start in range(len(lines) - _LINES + 1):
            scheme, method, host, _, path, _, sent, status, headers, body = lines[
                start : start + _LINES
            ]
            if scheme == "https" and method in _METHODS and host == "api.github.com":
                yield Exchange(
                    file.name,
                    method,
                    re.sub(r"^/repositories/\d+", "/repos/owner/name", path.partition("?")[0]),
                    as_json(sent),
                    int(status),
                    {
                        name.lower(): value
                        for name, value in dict(ast.literal_eval(headers)).items()
                    },
                    body.encode(),
                )


def flaw(exchange):
    """Why a reply says nothing of today's GitHub, if so. PyGithub shortens some for its tests."""
    length = int(exchange.headers.get("content-length", 0))
    is_emptied = exchange.status in (200, 201) and not exchange.body
    if length > 2 * len(exchange.body) > 0 or is_emptied or exchange.file in _EDITED:
        return "edited"
    is_repository = re.fullmatch(r"/repos/[^/]+/[^/]+", exchange.path)
    return "old" if is_repository and " May 2012 " in exchange.headers.get("date", "") else None


def as_json(text):
    try:
        return json.loads(text)
    except ValueError:
        return None
