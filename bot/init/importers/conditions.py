"""Whether a workflow runs for every request. If it may not, Pickwick would pick more than it."""

import re
from typing import Any

from bot.init.importers.handlers import as_mapping, as_names, as_text

PULL_EVENTS = ("pull_request", "pull_request_target")

# What is true for every PR that is merged, and for every `/backport` comment on a PR.
_AT_A_MERGE = (
    r"github\.event\.pull_request\.merged(?: == true)?",
    r"github\.event\.action (?:== 'closed'|!= 'labeled')",
)
_AT_A_COMMENT = (
    r"github\.event\.issue\.pull_request(?: != null)?",
    r"(?:startsWith|contains)\(github\.event\.comment\.body, ?'/backport ?'\)",
    # backport-action's own example keeps a bot from answering itself. Pickwick ignores bots.
    r"github\.event\.comment\.user\.id != \d+",
)


def limit(event: str, filters: Any, guarded: list[dict[str, Any]], owner: str) -> str:
    """What may keep the job and steps in `guarded` from running for a request, if anything."""
    filters = as_mapping(filters)
    if keys := [key for key in filters if key != "types"]:
        return f"on.{event}.{keys[0]}"
    if event in PULL_EVENTS and "closed" not in as_names(filters.get("types")):
        return f"on.{event}.types"
    truths = [
        *(_AT_A_MERGE if event in PULL_EVENTS else _AT_A_COMMENT),
        rf"github\.event_name (?:== '{event}'|!= '(?!{event}')\w+')",
        rf"github\.repository(?:_owner)? == '{re.escape(owner)}(?:/[^']+)?'",
    ]
    for each in guarded:
        if each.get("needs"):
            return "needs"
        condition = " ".join(as_text(each.get("if")).split())
        if condition and not _is_sure(condition, truths):
            return f"if: {condition}"
    return ""


def _is_sure(condition: str, truths: list[str]) -> bool:
    """Whatever is unknown or negated counts as false."""

    def value(group: re.Match[str]) -> str:
        choices = ({term.strip() for term in each.split("&&")} for each in group[1].split("||"))
        return "true" if {"true"} in choices else "false"

    text = re.sub(r"^\$\{\{(.*)\}\}$", r"\1", condition)
    text = re.sub("|".join(truths), "true", text, flags=re.IGNORECASE)
    text, groups = re.sub("'[^']*'", "text", f"({text})"), 1
    while groups:
        text, groups = re.subn(r"\(([^()]*)\)", value, text)
    return text == "true"
