"""What an importer's table can do with a setting."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from bot.init.draft import Draft
from bot.init.patterns import as_globs, as_template, label_rules

ASSIGNS = "Pickwick assigns the person who asked for the pick"
ASKS = "Pickwick picks only what a label or a comment asks for"
OWN_COMMITS = "Pickwick finds what a PR landed as, and commits as the bot"
OWN_REPLY = "Pickwick keeps one reply for each request"
HERE = "Pickwick works in the repository that it runs in"
NO_CONDITION = "Pickwick has no condition like `{}`"
_NO_FORM = "this regular expression cannot be converted"

# What a table does with a setting. A text is the reason why Pickwick does not need it.
Handler = Callable[[Draft, str, Any], None] | str


class TextLoader(yaml.SafeLoader):
    """Every value is text, so `1.10` stays a version. `<<` still merges."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def apply(draft: Draft, settings: Any, table: Mapping[str, Handler], prefix: str = "") -> None:
    for key, value in as_mapping(settings).items():
        name, handler = f"{prefix}{key}", table.get(key)
        if isinstance(handler, str):
            draft.note("Not needed", name, handler)
        elif handler is None:
            draft.drop(name)
        elif isinstance(value, str) and "${{" in value and handler is not token:
            draft.drop(name, "its value is an expression, which only a workflow can work out")
        else:
            try:
                handler(draft, name, value)
            except ValueError as error:
                draft.drop(name, f"it cannot be read: {error}")


def as_mapping(value: Any) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise ValueError("expected keys with values")
    return value or {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("expected one value")
    return "" if value is None else str(value)


def as_names(value: Any) -> list[str]:
    """A list, or a text with commas."""
    parts = value.split(",") if isinstance(value, str) else map(as_text, as_list(value))
    return [name for part in parts if (name := part.strip())]


def is_on(value: Any) -> bool:
    if (word := as_text(value).lower()) not in ("true", "yes", "on", "false", "no", "off", ""):
        raise ValueError("expected true or false")
    return word in ("true", "yes", "on")


def switch(key: str, value: object = True) -> Handler:
    def carry(draft: Draft, name: str, typed: Any) -> None:
        if is_on(typed):
            return draft.carry(name, key, value=value)
        draft.note("Not needed", name, "it is off")

    return carry


def cannot(why: str) -> Handler:
    def drop(draft: Draft, name: str, value: Any) -> None:
        if not value or value == "false":
            return draft.note("Not needed", name, "it is off")
        draft.drop(name, why)

    return drop


def listed(key: str, form: str = "{}") -> Handler:
    def carry(draft: Draft, name: str, value: Any) -> None:
        names = as_names(value)
        if varying := [each for each in names if "{" in each or "$" in each]:
            draft.drop(name, f"picks.{key} takes fixed names, and not {varying[0]}")
        if fixed := [form.format(each) for each in names if each not in varying]:
            draft.carry(name, key, value=fixed)
        elif not names:
            draft.note("Not needed", name, "it is empty")

    return carry


def template(key: str, fields: Mapping[str, str]) -> Handler:
    def carry(draft: Draft, name: str, value: Any) -> None:
        found, unknown = as_template(as_text(value), fields)
        has_logic = any(re.match(r"\{%|\{\{\s*[#/]", each) for each in unknown)
        is_kept = key == "body" and not has_logic
        if unknown:
            what = "its lines that have" if is_kept else "it has"
            draft.drop(name, f"{what} {', '.join(dict.fromkeys(unknown))}: there is no such field")
        if found and (is_kept or not unknown):
            draft.carry(name, key, value=found)
        elif not unknown:
            draft.note("Not needed", name, "it has nothing of its own")

    return carry


def auto_merge(switch_keys: tuple[str, ...], method_key: str, given: Any) -> dict[str, Handler]:
    method = as_mapping(given).get(method_key) or "merge"
    handler = switch("auto_merge", method if isinstance(method, str) else "")
    return {**dict.fromkeys(switch_keys, handler), method_key: f"it goes with {switch_keys[0]}"}


def label_pattern(draft: Draft, name: str, pattern: Any, branch: str = "$1") -> None:
    if not pattern:
        draft.carry(name, "request_label", value="")
    elif rules := label_rules(as_text(pattern), branch):
        for label, target in rules.items():
            draft.carry_label(name, label, [target])
    else:
        draft.drop(name, f"{_NO_FORM}. Write the labels in picks.label_branches")


def copied_labels(draft: Draft, name: str, value: Any) -> None:
    patterns = [".*"] if value is True else as_list(value)
    if not patterns:
        draft.note("Not needed", name, "it is off")
    for pattern in patterns:
        if globs := as_globs(as_text(pattern)):
            draft.carry(name, "copy_labels", value=globs)
        else:
            draft.drop(name, f"{_NO_FORM}. Write globs in picks.copy_labels")


def with_defaults(draft: Draft, given: Any, table: Mapping[str, Handler], **defaults: str) -> None:
    """A tool's defaults are a project's habits too."""
    apply(draft, given, table)
    unset = {key: value for key, value in defaults.items() if key not in as_mapping(given)}
    apply(draft, unset, table, "the default of ")


def token(draft: Draft, name: str, value: Any) -> None:
    if re.fullmatch(r"(?i)[${\s]*(secrets\.GITHUB_TOKEN|github\.token)[}\s]*", as_text(value)):
        return draft.note("Not needed", name, "the workflow's own token is the default")
    draft.drop(name, "to act with another token, give it to Pickwick's step in the new workflow")
