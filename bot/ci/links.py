"""A PR's links: those that the config gives to all, and those that its body refers to."""

import re
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote

from bot.config.ci import CI, Reference
from bot.config.templates import fill
from bot.github.models import Pull

MAX_REFERENCES = 10


class Referred(NamedTuple):
    text: str
    id: str
    url: str


def helpful_links(config: CI, pull: Pull, repository: str) -> list[tuple[str, str]]:
    """Each as its text and its address."""
    found = {
        each.url: each.text
        for reference in config.references
        for each in referred(reference, pull, repository)
    }
    return [(link.title, _address(link.url, pull, repository)) for link in config.links] + [
        (text, address) for address, text in islice(found.items(), MAX_REFERENCES)
    ]


def referred(reference: Reference, pull: Pull, repository: str) -> list[Referred]:
    # Templates keep their examples in comments.
    body = _plain(re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", pull.body or ""))
    return [
        Referred(found[0], found[1], _address(reference.url, pull, repository, id=found[1]))
        for found in islice(_finder(reference).finditer(body), MAX_REFERENCES)
    ]


def _plain(text: str) -> str:
    """Without line breaks, or the Markdown that makes a reference bold, code or a link."""
    return " ".join(re.sub(r"[*`\[]", "", text).split())


def _finder(reference: Reference) -> re.Pattern[str]:
    """Fixed text and one bounded run: no body can make it backtrack for long."""
    lead = _plain(reference.pattern).removesuffix("{id}")
    return re.compile(rf"(?<!\w){re.escape(lead)}([\w-]{{1,64}}+)(?![\w-])", re.I | re.ASCII)


def _address(template: str, pull: Pull, repository: str, **values: str) -> str:
    values.update(number=str(pull.number), sha=pull.head.sha, repo=repository, base=pull.base.ref)
    return fill(template, {name: quote(value) for name, value in values.items()})
