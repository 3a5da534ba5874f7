"""Mergify's backport rules."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from bot.init.draft import Draft
from bot.init.importers.handlers import (
    ASKS,
    ASSIGNS,
    NO_CONDITION,
    OWN_REPLY,
    Handler,
    TextLoader,
    apply,
    as_list,
    as_mapping,
    as_names,
    as_text,
    cannot,
    is_on,
    listed,
    template,
    with_defaults,
)

_FIELDS = {
    "title": "{title}",
    "number": "{number}",
    "author": "{author}",
    "destination_branch": "{branch}",
}
_OPTIONS: dict[str, Handler] = {
    "title": template("title", _FIELDS),
    "body": template("body", _FIELDS),
    "labels": listed("add_labels"),
    "ignore_conflicts": lambda draft, name, value: draft.carry(
        name, "on_conflict", value="draft" if is_on(value) else "stop"
    ),
    "assignees": cannot(ASSIGNS),
    "label_conflicts": cannot("see picks.status_labels.needs_person, which labels the source"),
    "regexes": cannot("name the branches in picks.label_branches"),
    "report_mode": OWN_REPLY,
}


def read_mergify(draft: Draft, text: str) -> None:
    file = as_mapping(yaml.load(text, TextLoader))
    shared = as_mapping(as_mapping(as_mapping(file.get("defaults")).get("actions")).get("backport"))
    if "extends" in file:
        draft.drop("extends", "the rules in that repository were not read")
    if "backport" in as_mapping(file.get("commands_restrictions")):
        draft.drop("commands_restrictions.backport", "picks.role says who may ask")
    carried, others = [], 0
    for index, rule in enumerate(map(as_mapping, as_list(file.get("pull_request_rules"))), 1):
        actions = as_mapping(rule.get("actions"))
        name = f"the rule {as_text(rule.get('name') or index)!r}"
        if "backport" not in actions:
            others += 1
            continue
        options = shared | as_mapping(actions["backport"])
        if _rule(draft, name, rule, as_names(options.pop("branches", []))):
            carried.append(options)
            apply(draft, {key: 1 for key in actions if key != "backport"}, {}, "the action ")
    # With no rule, they are for `@mergifyio backport`.
    for options in carried or [shared] * bool(shared):
        title = "{{ title }} (backport #{{ number }})"
        with_defaults(draft, options, _OPTIONS, title=title, ignore_conflicts="true")
    if len({str(options.get("labels")) for options in carried}) > 1:
        draft.drop("labels that differ between rules", "every pick gets all of picks.add_labels")
    if others and (carried or shared):
        draft.note("Not needed", "the rules that do not backport", "leave those to Mergify")


def _rule(draft: Draft, name: str, rule: dict[str, Any], branches: list[str]) -> bool:
    """Gives whether its options count. Without its conditions, a label would ask for more picks."""
    labels: list[list[str]] = []
    bases, others = [], ["disabled"] * bool(rule.get("disabled"))
    for condition in _all_of(rule.get("conditions")):
        either = as_list(condition.get("or")) if isinstance(condition, dict) else [condition]
        found = [re.fullmatch(r"label\s*[=:]\s*(.+)", str(each)) for each in either]
        if found and all(found):
            labels.append([each[1].strip("\"'") for each in found if each])
        elif isinstance(condition, str) and re.match(r"base\s*~?=", condition):
            bases.append(condition)
        elif condition not in ("merged", "closed"):
            others.append(condition if isinstance(condition, str) else "or, or not")
    unmet = ", ".join([*others, *bases])
    draft.hindrance = unmet and NO_CONDITION.format(unmet)
    if len(labels) != 1:
        draft.drop(name, "it needs several labels at once" if labels else ASKS)
    elif not branches or any("{" in each for each in (*branches, *labels[0])):
        draft.drop(name, "it names no fixed branches. Name them in picks.label_branches")
    else:
        for label in labels[0]:
            draft.carry_label(name, label, branches)
        return not others
    draft.targets += [each for each in branches if "{" not in each]
    return False


def _all_of(conditions: Any) -> Iterator[Any]:
    for each in as_list(conditions):
        if isinstance(each, dict) and each.keys() == {"and"}:
            yield from _all_of(each["and"])
        else:
            yield each
