"""The parts of the docs that are made from the code. `make docs` writes them."""

import asyncio
import json
import logging
import re
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import inspect

from bot.commands.run import with_help
from bot.config.model import Config
from bot.logs import configure_logs
from bot.runtime.wiring import COMMANDS
from tests.docs import picture

ROOT = Path(__file__).parents[2]


def _cell(text):
    return text.replace("|", "\\|")


def command_tables():
    config, commands = Config(), with_help(COMMANDS)
    rows = ["| Command | What it does | Who may, by default |", "|---|---|---|"]
    for command in commands:
        also = f" Also {', '.join(f'`{name}`' for name in command.aliases)}." * bool(
            command.aliases
        )
        usage = " ".join(filter(None, [command.name, command.operands]))
        rows.append(f"| `{usage}` | {command.about}{also} | {command.who(config)} |")
    rows += ["", "| Command | Option | Meaning |", "|---|---|---|"]
    for command in commands:
        for option in command.options:
            spellings = ", ".join(f"`{flag}`" for flag in [option.usage, *option.flags[1:]])
            about = option.about + " Required." * option.required(config)
            rows.append(f"| `{command.name}` | {spellings} | {about} |")
    return "\n".join(rows)


def _key_rows(fields, path):
    for field in fields:
        inner, name = field.type.type, path + field.name
        about = field.type.extra_json_schema["description"]
        if isinstance(inner, inspect.LiteralType):
            about += " One of " + ", ".join(f"`{value}`" for value in inner.values) + "."
        default = field.default_factory() if callable(field.default_factory) else field.default
        if isinstance(inner, inspect.StructType):
            yield from _key_rows(inner.fields, f"{name}.")
            continue
        if isinstance(default, dict):
            default = list(default) or {}
        shown = "required" if field.required else f"`{json.dumps(msgspec.to_builtins(default))}`"
        yield f"| `{name}` | {_cell(shown)} | {_cell(about)} |"
        if isinstance(item := getattr(inner, "item_type", None), inspect.StructType):
            yield from _key_rows(item.fields, f"{name}[].")
        if isinstance(item := getattr(inner, "value_type", None), inspect.StructType):
            yield from _key_rows(item.fields, f"{name}.NAME.")


def config_tables():
    fields = inspect.type_info(Config).fields
    sections = [field for field in fields if isinstance(field.type.type, inspect.StructType)]
    head = ["| Key | Default | Meaning |", "|---|---|---|"]
    rows = [*head, *_key_rows([field for field in fields if field not in sections], ""), ""]
    for section in sections:
        rows += [f"### `{section.name}`", "", *head, *_key_rows(section.type.type.fields, ""), ""]
    return "\n".join(rows).strip()


def _with_block(path, block):
    start, end = "<!-- made by `make docs` -->", "<!-- end -->"
    text = (ROOT / path).read_text()
    assert start in text
    return re.sub(f"{start}.*{end}", lambda _: f"{start}\n{block}\n{end}", text, flags=re.DOTALL)


def wanted():
    schema = [sys.executable, "-m", "bot", "config", "--schema"]
    return {
        "docs/contributors/commands.md": _with_block(
            "docs/contributors/commands.md", command_tables()
        ),
        "docs/release-managers/configuration.md": _with_block(
            "docs/release-managers/configuration.md", config_tables()
        ),
        "docs/pickwick.schema.json": subprocess.check_output(schema, text=True),
    }


if __name__ == "__main__":
    configure_logs(logging.WARNING)
    for path, text in wanted().items():
        (ROOT / path).write_text(text)
    (ROOT / picture.PATH).write_text(asyncio.run(picture.draw()))
