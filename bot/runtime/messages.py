"""Every message is a Jinja macro in a `.md.j2` file beside its feature.

Values are escaped for Markdown unless a filter has made them Markdown. Join text with the `join`
and `series` filters, never with `~`, which escapes for HTML.
"""

import re
from functools import cache
from pathlib import Path

import jinja2
from jinja2.environment import TemplateModule

from bot import markdown
from bot.history import references

_ROOT = Path(__file__).parents[1]

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_ROOT),
    autoescape=True,
    finalize=markdown.text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    # `{#` opens a Jinja comment by default, and `#12` is everywhere in these messages.
    comment_start_string="{##",
    comment_end_string="##}",
)
_environment.filters.update(
    cell=markdown.cell,
    code=markdown.code,
    fence=markdown.fence,
    join=markdown.join,
    link=markdown.link,
    mention=markdown.mention,
    plural=markdown.plural,
    references=markdown.references,
    series=markdown.series,
    title=markdown.title,
    url=markdown.url,
    without_claims=lambda text: type(text)(references.without_claims(str(text))),
    ref=lambda number: f"#{number}",
    short=lambda sha: sha[:10],
)


@cache
def _module(file: str, bot: str) -> TemplateModule:
    return _environment.get_template(f"{file}.md.j2").make_module({"bot": f"@{bot}"})


def prepare(file: str) -> None:
    """Compile it now, so that the first person to ask does not wait for that."""
    _module(file, "")


def render(message: str, bot: str, /, **values: object) -> str:
    """`message` is `picks/replies:conflict`: a file below `bot/`, and a macro in it."""
    file, _, macro = message.partition(":")
    rendered = str(getattr(_module(file, bot), macro)(**values))
    return re.sub(r"\n{3,}", "\n\n", rendered).strip()
