"""The summary's links: the config's own, and those for references in the PR's body."""

import re
from itertools import islice
from urllib.parse import quote

from bot.config.ci import CI, Reference
from bot.github.models import Pull

MOST_REFERENCES = 10


def helpful_links(config: CI, pull: Pull, repository: str) -> list[tuple[str, str]]:
    """Each as its text and its address."""
    values = {
        "number": str(pull.number),
        "sha": pull.head.sha,
        "repo": repository,
        "base": pull.base.ref,
    }
    # Templates keep their examples in comments.
    body = _plain(re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", pull.body or ""))
    referred = {
        _fill(reference.url, values | {"id": found[1]}): found[0]
        for reference in config.references
        for found in islice(_finder(reference).finditer(body), MOST_REFERENCES)
    }
    return [(link.title, _fill(link.url, values)) for link in config.links] + [
        (text, address) for address, text in islice(referred.items(), MOST_REFERENCES)
    ]


def _plain(text: str) -> str:
    """Without line breaks, or the Markdown that makes a reference bold, code or a link."""
    return " ".join(re.sub(r"[*`\[]", "", text).split())


def _finder(reference: Reference) -> re.Pattern[str]:
    """Fixed text and one bounded run: no body can make it backtrack for long."""
    lead = _plain(reference.pattern).removesuffix("{id}")
    return re.compile(rf"(?<!\w){re.escape(lead)}([\w-]{{1,64}}+)(?![\w-])", re.I | re.ASCII)


def _fill(template: str, values: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda field: quote(values[field[1]]), template)
