"""The docs say what the code does, and their examples work."""

import json
import re

import jsonschema
import pytest
import yaml
from typer.main import get_command

from bot.cli.app import app
from bot.commands.grammar import parse
from bot.commands.run import with_help
from bot.config.model import Config
from bot.config.parse import parse_yaml
from bot.runtime.wiring import COMMANDS
from tests.docs import picture
from tests.docs.references import ROOT, wanted

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)
SECTIONS = "|".join(Config.__struct_fields__)
CONFIGS = [
    *re.findall(rf"(?ms)^```yaml\n((?:#[^\n]*\n)*(?:{SECTIONS}):.*?)^```", TEXT),
    *(path.read_text() for path in (ROOT / "examples").glob("*.yml")),
]


def test_the_references_match_the_code():
    for path, text in wanted().items():
        assert (ROOT / path).read_text() == text, "run `make docs`"


def test_example_configs_are_valid_by_the_parser_and_by_the_schema():
    schema = json.loads((ROOT / "docs/pickwick.schema.json").read_text())
    assert len(CONFIGS) >= 3
    for text in CONFIGS:
        assert parse_yaml(text.encode(), Config) != Config()
        jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"picks": {"rol": "write"}}, schema)


def test_example_comments_are_commands():
    examples = re.findall(r"(?m)^(?:> )?@(?:bot|pickwick) ([^\n\[]+)$", TEXT)
    assert len(examples) > 8
    for text in examples:
        assert parse(text, with_help(COMMANDS)).problems == [], text


def test_example_command_lines_have_real_commands_and_options():
    root = get_command(app)
    examples = re.findall(r"(?m)(?:^|`|bin/)pickwick ([a-z][^\n`#|>]*)", TEXT)
    assert len(examples) > 8
    for text in examples:
        command, words = root, text.split()
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert set(re.findall(r"(?<![\w-])--?[A-Za-z][a-z-]*", " ".join(words))) <= known, text


def test_links_between_pages_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = [page.relative_to(ROOT / "docs") for page in (ROOT / "docs").glob("*/*.md")]
    assert [page for page in pages if f"]({page})" not in index] == []


async def test_the_readme_shows_what_the_bot_says():
    shown = picture.words((ROOT / picture.PATH).read_text())
    assert "--with" in shown
    assert shown == picture.words(await picture.draw()), "run `make docs`"
