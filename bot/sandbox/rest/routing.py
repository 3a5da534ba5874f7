"""The table of routes, and the request as a handler sees it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.model.accounts import Token
from bot.sandbox.model.repo import Repo
from bot.sandbox.traffic import Call
from bot.sandbox.world import World

T = TypeVar("T")
REPO = "/repos/{owner}/{repo}"
NUMBERS = ("number", "id")


@dataclass
class Request:
    gh: World
    call: Call
    accept: str
    params: dict[str, str] = field(default_factory=dict)
    token: Token | None = None
    served: bool = False  # Whether a route matched.
    # A handler may change these two, which describe its reply.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def query(self) -> dict[str, str]:
        return self.call.query

    @cached_property
    def repo(self) -> Repo:
        name = f"{self.params['owner']}/{self.params['repo']}".lower()
        if name not in self.gh.repo_names:
            raise not_found()
        return self.gh.repo_names[name]

    @property
    def login(self) -> str:
        if not self.token:
            raise ApiError(401, "Requires authentication")
        return self.token.login

    @property
    def payer(self) -> str:
        """Whose rate limit the request counts against."""
        if self.token and self.token.installation:
            return f"installation ID {self.token.installation.id}"
        return f"user {self.token.login}" if self.token else "127.0.0.1"

    @property
    def body(self) -> Json:
        if not isinstance(self.call.body, dict | None):
            raise ApiError(422, "Invalid request.\n\nThe body is not an object.")
        return self.call.body or {}

    def need(self, name: str, kind: type[T]) -> T:
        if (value := self.get(name, kind)) is None:
            raise ApiError(422, f'Invalid request.\n\n"{name}" wasn\'t supplied.')
        return value

    def get(self, name: str, kind: type[T]) -> T | None:
        value = self.body.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise ApiError(
            422, f"Invalid request.\n\nFor 'properties/{name}', {value!r} has the wrong type."
        )

    def pick(self, *names: str) -> Json:
        return {name: self.body[name] for name in names if name in self.body}

    def count(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return (int(text) if text.isdecimal() else 0) or default

    def link(self, **pages: Json) -> None:
        """Set the Link header. GitHub's links name a repository by its id."""
        path = self.call.path
        if "repo" in self.params:
            path = re.sub(r"^/repos/[^/]+/[^/]+", f"/repositories/{self.repo.id}", path)
        links = [
            f'<{self.gh.api_url}{path}?{urlencode(self.query | change)}>; rel="{name}"'
            for name, change in pages.items()
        ]
        if links:
            self.headers["Link"] = ", ".join(links)

    def page(self, items: Sequence[T], default: int = 30) -> Sequence[T]:
        size = min(self.count("per_page", default), max(default, 100))
        page, last = self.count("page", 1), -(-len(items) // size)
        pages = {"next": page + 1, "last": last} if page < last else {}
        pages |= {"prev": page - 1, "first": 1} if page > 1 else {}
        self.link(**{name: {"page": number} for name, number in pages.items()})
        return items[(page - 1) * size : page * size]


Handler = Callable[[Request], Any]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Route:
    pattern: re.Pattern[str]
    handler: Handler
    needs: str
    status: int
    role: str


ROUTES: dict[str, list[Route]] = {}


def route(
    method: str, path: str, needs: str = "", *, status: int = 200, role: str = "write"
) -> Callable[[H], H]:
    """Register a handler, which returns JSON, bytes or None.

    `{name+}` in the path may span slashes. `needs` is `jwt`, or a repository permission such as
    `issues|pull_requests=write`; `role` is what a person's token needs for a write.
    """

    def group(match: re.Match[str]) -> str:
        pattern = ".*" if match[2] else r"\d+" if match[1] in NUMBERS else "[^/]+"
        return f"(?P<{match[1]}>{pattern})"

    def register(handler: H) -> H:
        pattern = re.compile(re.sub(r"\{(\w+)(\+?)\}", group, path))
        routes = ROUTES.setdefault(method, [])
        routes.append(Route(pattern, handler, needs, status, role))
        # A path that ends in `{name+}` would swallow its longer neighbours.
        routes.sort(key=lambda each: each.pattern.pattern.endswith(".*)"))
        return handler

    return register


def find(method: str, path: str) -> tuple[Route, dict[str, str]]:
    for each in ROUTES.get(method, []):
        if match := each.pattern.fullmatch(path):
            return each, {name: unquote(value) for name, value in match.groupdict().items()}
    raise not_found()
