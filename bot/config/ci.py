"""The `ci` section: the summary of a PR's checks."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from bot.config.section import NO_COMMA, Name, Section, shaped
from bot.config.templates import with_fields

_PR_FIELDS = ("number", "sha", "repo", "base")

Address = Annotated[str, Meta(max_length=500)]


def _check_address(address: str, fields: tuple[str, ...]) -> None:
    if not re.fullmatch(r"https?://[^\s/{}]+(/\S*)?", address):
        raise ValueError("url must start with https:// and a fixed host, and hold no spaces")
    for field in re.findall(r"\{([^{}]*)\}", address):
        if field not in fields:
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise ValueError(f"url has {{{field}}}, and the choices are {known}")


class Link(Section, frozen=True):
    title: Annotated[Name, Meta(description="The link's text.")]
    url: Annotated[
        Address,
        Meta(
            description="The link's URL. The bot fills in `{number}`, `{sha}`, `{repo}` and"
            " `{base}`."
        ),
    ]

    def __post_init__(self) -> None:
        _check_address(self.url, _PR_FIELDS)


class Reference(Section, frozen=True):
    pattern: Annotated[
        Name,
        Meta(
            description="Plain text that ends in `{id}`, which stands for letters, digits, "
            "`-` and `_`. It is not a regular expression."
        ),
    ]
    url: Annotated[
        Address,
        Meta(
            description="The link's URL. The bot fills in `{id}`, `{number}`, `{sha}`, `{repo}`"
            " and `{base}`."
        ),
    ]
    notice: Annotated[
        str,
        with_fields("id", "url"),
        Meta(
            max_length=5000,
            description="A comment to post once on a PR that has the pattern, whatever `ci.mode` "
            "is. It is Markdown, with `{id}` and `{url}` filled in.",
        ),
    ] = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?!\^)(?=.*\w.*\{|\s*[#!])[^{}\\]+\{id\}\s*", self.pattern):
            raise ValueError(
                'pattern is plain text that ends in {id}, such as "Ticket: T{id}", '
                "and not a regular expression"
            )
        _check_address(self.url, ("id", *_PR_FIELDS))


class CI(Section, frozen=True):
    mode: Annotated[
        Literal["picks", "all", "asked", "off"],
        Meta(
            description="Where the bot posts a summary without being asked: on every PR"
            " (`all`), on its picks when a job fails (`picks`), or nowhere"
            " (`asked`). `off` also turns off the command and the board's column."
        ),
    ] = "picks"
    links: Annotated[
        tuple[Link, ...], Meta(max_length=20, description="Links that every summary shows.")
    ] = ()
    references: Annotated[
        tuple[Reference, ...],
        Meta(
            max_length=20,
            description="Text in a PR's description that the summary turns into a link.",
        ),
    ] = ()
    error_patterns: Annotated[
        tuple[
            Annotated[Name, shaped(r"^.*[^*\s].*$", "the start of a line, such as `Lint: *`")], ...
        ],
        Meta(
            max_length=20,
            description="More patterns for the start of an error line in a job's log. `*`"
            " matches any text. They are not regular expressions.",
        ),
    ] = ()
    incident_label: Annotated[
        str,
        NO_COMMA,
        Meta(
            max_length=50,
            description="The summary lists open issues with this label as incidents. If empty,"
            " it lists none.",
        ),
    ] = "ci: sev"
    stable_branch: Annotated[
        str,
        Meta(
            max_length=200,
            description="The branch onto which the summary advises PRs to the trunk to rebase,"
            " such as `viable/strict`. If empty, it is their base branch.",
        ),
    ] = ""
