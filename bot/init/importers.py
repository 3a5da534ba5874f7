"""Other bots' settings. Each is carried over, or is listed with the reason why it is not."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from bot.init.draft import Draft
from bot.init.patterns import as_globs, as_template, label_rules

_MERGIFY_FILES = (".mergify.yml", ".mergify/config.yml", ".github/mergify.yml")
_ACTION = re.compile(r"(?:korthout|zeebe-io)/backport-action@", re.IGNORECASE)
# The Action that runs the tool of `.backportrc.json`.
_RC_ACTION = re.compile(r"(?:sorenlouv|sqren)/backport-github-action@", re.IGNORECASE)
_JSON_EXTRAS = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])', re.DOTALL)

_ASSIGNS = "Pickwick assigns the person who asked for the pick"
_ASKS = "Pickwick picks only what a label or a comment asks for"
_OWN_COMMITS = "Pickwick finds what a PR landed as, and commits as the bot"
_OWN_REPLY = "Pickwick keeps one reply for each request"
_HERE = "Pickwick works in the repository that it runs in"
_NO_FORM = "Pickwick has no form for this regular expression"

# What a table does with a setting. A text is the reason why Pickwick does not need it.
Handler = Callable[[Draft, str, Any], None] | str


class _Loader(yaml.SafeLoader):
    """Every value is text, so `1.10` stays a version. `<<` still merges."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def import_settings(root: Path, draft: Draft) -> list[str]:
    """Gives the files that had any."""
    workflows = sorted((root / ".github/workflows").glob("*.y*ml"))
    found: list[tuple[Path, str, Callable[[Draft, str], None]]] = [
        *((file, "/backport-(?:github-)?action@", _workflow) for file in workflows),
        (root / ".backportrc.json", "", _backportrc),
        *((root / name, "backport|extends", _mergify) for name in _MERGIFY_FILES),
    ]
    for file, sign, read in found:
        draft.file = file.relative_to(root).as_posix()
        try:
            text = file.read_text("utf-8-sig", "replace") if file.is_file() else None
            if text is not None and re.search(sign, text, re.IGNORECASE):
                read(draft, text)
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            draft.drop("the file", f"it cannot be read: {' '.join(str(error).split())}")
    return list(dict.fromkeys(file for file, _ in draft.notes))


def _apply(draft: Draft, settings: Any, table: Mapping[str, Handler], prefix: str = "") -> None:
    for key, value in _mapping(settings).items():
        name, handler = f"{prefix}{key}", table.get(key)
        if isinstance(handler, str):
            draft.note("Not needed", name, handler)
        elif handler is None:
            draft.drop(name)
        elif isinstance(value, str) and "${{" in value and handler is not _token:
            draft.drop(name, "its value is an expression, which only a workflow can work out")
        else:
            try:
                handler(draft, name, value)
            except ValueError as error:
                draft.drop(name, f"it cannot be read: {error}")


def _mapping(value: Any) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise ValueError("expected keys with values")
    return value or {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("expected one value")
    return "" if value is None else str(value)


def _names(value: Any) -> list[str]:
    """A list, or a text with commas."""
    parts = value.split(",") if isinstance(value, str) else map(_text, _items(value))
    return [name for part in parts if (name := part.strip())]


def _is_on(value: Any) -> bool:
    if (word := _text(value).lower()) not in ("true", "yes", "on", "false", "no", "off", ""):
        raise ValueError("expected true or false")
    return word in ("true", "yes", "on")


def _switch(key: str, value: object = True) -> Handler:
    def carry(draft: Draft, name: str, typed: Any) -> None:
        if _is_on(typed):
            return draft.carry(name, key, value=value)
        draft.note("Not needed", name, "it is off")

    return carry


def _cannot(why: str) -> Handler:
    def drop(draft: Draft, name: str, value: Any) -> None:
        if not value or value == "false":
            return draft.note("Not needed", name, "it is off")
        draft.drop(name, why)

    return drop


def _list(key: str, form: str = "{}") -> Handler:
    def carry(draft: Draft, name: str, value: Any) -> None:
        names = _names(value)
        if varying := [each for each in names if "{" in each or "$" in each]:
            draft.drop(name, f"picks.{key} takes fixed names, and not {varying[0]}")
        if fixed := [form.format(each) for each in names if each not in varying]:
            draft.carry(name, key, value=fixed)
        elif not names:
            draft.note("Not needed", name, "it is empty")

    return carry


def _template(key: str, fields: Mapping[str, str]) -> Handler:
    def carry(draft: Draft, name: str, value: Any) -> None:
        template, unknown = as_template(_text(value), fields)
        has_logic = any(re.match(r"\{%|\{\{\s*[#/]", each) for each in unknown)
        is_kept = key == "body" and not has_logic
        if unknown:
            what = "its lines that have" if is_kept else "it has"
            draft.drop(name, f"{what} {', '.join(dict.fromkeys(unknown))}: there is no such field")
        if template and (is_kept or not unknown):
            draft.carry(name, key, value=template)
        elif not unknown:
            draft.note("Not needed", name, "it has nothing of its own")

    return carry


def _auto_merge(switch_keys: tuple[str, ...], method_key: str, given: Any) -> dict[str, Handler]:
    method = _mapping(given).get(method_key) or "merge"
    switch = _switch("auto_merge", method if isinstance(method, str) else "")
    return {**dict.fromkeys(switch_keys, switch), method_key: f"it goes with {switch_keys[0]}"}


def _label_pattern(draft: Draft, name: str, pattern: Any, branch: str = "$1") -> None:
    if not pattern:
        draft.carry(name, "request_label", value="")
    elif rules := label_rules(_text(pattern), branch):
        for label, target in rules.items():
            draft.carry_label(name, label, [target])
    else:
        draft.drop(name, f"{_NO_FORM}. Write the labels in picks.label_branches")


def _copied_labels(draft: Draft, name: str, value: Any) -> None:
    patterns = [".*"] if value is True else _items(value)
    if not patterns:
        draft.note("Not needed", name, "it is off")
    for pattern in patterns:
        if globs := as_globs(_text(pattern)):
            draft.carry(name, "copy_labels", value=globs)
        else:
            draft.drop(name, f"{_NO_FORM}. Write globs in picks.copy_labels")


def _with_defaults(draft: Draft, given: Any, table: Mapping[str, Handler], **defaults: str) -> None:
    """A tool's defaults are a project's habits too."""
    _apply(draft, given, table)
    unset = {key: value for key, value in defaults.items() if key not in _mapping(given)}
    _apply(draft, unset, table, "the default of ")


# backport-action

_ACTION_FIELDS = {
    "pull_number": "{number}",
    "pull_title": "{title}",
    "pull_author": "{author}",
    "target_branch": "{branch}",
}


def _workflow(draft: Draft, text: str) -> None:
    workflow = _mapping(yaml.load(text, _Loader))
    for job in map(_mapping, _mapping(workflow.get("jobs")).values()):
        steps = list(map(_mapping, _items(job.get("steps"))))
        own = []
        for step in steps:
            for action, read in ((_ACTION, _action_inputs), (_RC_ACTION, _rc_action_inputs)):
                if action.match(_text(step.get("uses"))):
                    own.append(step)
                    read(draft, step.get("with"))
        if own:
            _around_the_action(draft, workflow.get("on"), [job, *own])
        for step in steps if own else ():
            name = _text(step.get("name") or step.get("uses") or step.get("id") or "run")
            if step not in own and not _text(step.get("uses")).startswith("actions/checkout@"):
                draft.drop(f"the step {name!r}", "Pickwick runs no steps of yours")


def _action_inputs(draft: Draft, inputs: Any) -> None:
    table: dict[str, Handler] = {
        "label_pattern": _label_pattern,
        "pull_title": _template("title", _ACTION_FIELDS),
        "pull_description": _template("body", _ACTION_FIELDS),
        "branch_name": _template("branch_name", _ACTION_FIELDS),
        "add_labels": _list("add_labels"),
        "add_reviewers": _list("reviewers"),
        "add_team_reviewers": _list("reviewers", f"{draft.owner}/{{}}"),
        "copy_labels_pattern": _copied_labels,
        "copy_milestone": _switch("copy_milestone"),
        "copy_requested_reviewers": _switch("copy_reviewers"),
        "copy_all_reviewers": _switch("copy_reviewers"),
        **_auto_merge(("auto_merge_enabled", "enable_auto_merge"), "auto_merge_method", inputs),
        "conflict_resolution": _conflict_resolution,
        "experimental": _experimental,
        "github_token": _token,
        "target_branches": _cannot(_ASKS),
        **dict.fromkeys(("add_author_as_assignee", "copy_assignees"), _cannot(_ASSIGNS)),
        **dict.fromkeys(("cherry_picking", "merge_commits"), _OWN_COMMITS),
        **dict.fromkeys(("git_committer_name", "git_committer_email"), _cannot(_OWN_COMMITS)),
        **dict.fromkeys(("github_workspace", "version"), "it is about running that action"),
        "source_pr_number": "Pickwick takes the PR from the request",
        "comment_style": _OWN_REPLY,
    }
    _with_defaults(
        draft,
        inputs,
        table,
        label_pattern="^backport ([^ ]+)$",
        pull_title="[Backport ${target_branch}] ${pull_title}",
        branch_name="backport-${pull_number}-to-${target_branch}",
    )


def _experimental(draft: Draft, name: str, value: Any) -> None:
    table: dict[str, Handler] = {
        "conflict_resolution": _conflict_resolution,
        "detect_merge_method": _OWN_COMMITS,
        **dict.fromkeys(("downstream_repo", "downstream_owner"), _cannot(_HERE)),
    }
    if not (settings := json.loads(_text(value) or "{}")):
        draft.note("Not needed", name, "it is empty")
    _apply(draft, settings, table, f"{name}.")


def _conflict_resolution(draft: Draft, name: str, value: Any) -> None:
    meanings = {"fail": "stop", "draft_commit_conflicts": "draft"}
    draft.carry(name, "on_conflict", value=meanings.get(_text(value), value))


def _token(draft: Draft, name: str, value: Any) -> None:
    if re.fullmatch(r"(?i)[${\s]*(secrets\.GITHUB_TOKEN|github\.token)[}\s]*", _text(value)):
        return draft.note("Not needed", name, "the workflow's own token is the default")
    draft.drop(name, "to act with another token, give it to Pickwick's step in the new workflow")


def _around_the_action(draft: Draft, triggers: Any, guarded: list[dict[str, Any]]) -> None:
    events = triggers if isinstance(triggers, dict) else dict.fromkeys(_names(triggers))
    for event, filters in events.items():
        if event == "issue_comment":
            draft.carry("on.issue_comment", "slash_commands", value=True)
        elif event not in ("pull_request", "pull_request_target"):
            draft.drop(f"on.{event}", _ASKS)
        for key in filters if isinstance(filters, dict) else ():
            if key != "types":
                draft.drop(f"on.{event}.{key}", "Pickwick takes requests on every PR")
    for condition in filter(None, (_text(each.get("if")) for each in guarded)):
        if re.fullmatch(r"[${\s]*github\.event\.pull_request\.merged( == true)?[}\s]*", condition):
            draft.note("Not needed", "if", "a request waits for the merge")
        else:
            draft.drop("if", "check whether it limits who may ask. picks.role does that")


# .backportrc.json

_RC_FIELDS = {
    "targetBranch": "{branch}",
    "commitMessages": "{title}",
    "sourcePullRequest.title": "{title}",
    "sourcePullRequest.number": "{number}",
    "refValues": "pr-{number}",
    "defaultPrDescription": "",
}
_RC_TOOL_KEYS = (
    *("//", "$schema", "backportBinary", "editor", "dir", "maxNumber", "all", "author"),
    *("multipleCommits", "multipleBranches", "prFilter"),
)


def _backportrc(draft: Draft, text: str) -> None:
    settings = json.loads(_JSON_EXTRAS.sub(lambda found: found[1] or "", text), parse_float=str)
    fields = _RC_FIELDS | {"sourceBranch": draft.trunk}
    table: dict[str, Handler] = {
        **dict.fromkeys(("targetBranchChoices", "branches"), _choices),
        "targetBranches": _cannot(_ASKS),
        "branchLabelMapping": _label_mapping,
        "prTitle": _template("title", fields),
        "prDescription": _template("body", fields),
        "backportBranchName": _template("branch_name", fields),
        **dict.fromkeys(("targetPRLabels", "labels"), _list("add_labels")),
        "sourcePRLabels": _source_labels,
        "copySourcePRLabels": _copied_labels,
        "copySourcePRReviewers": _switch("copy_reviewers"),
        "reviewers": _list("reviewers"),
        **_auto_merge(("autoMerge",), "autoMergeMethod", settings),
        "commitConflicts": _switch("on_conflict", "draft"),
        "autoResolveConflictsWithTheirs": _cannot("Pickwick never takes one side of a conflict"),
        "signoff": _switch("sign_off"),
        "assignees": _cannot(_ASSIGNS),
        "autoAssign": _ASSIGNS,
        "mainline": _OWN_COMMITS,
        **dict.fromkeys(("upstream", "repoOwner", "repoName", "fork"), _HERE),
        **{f"publishStatusCommentOn{end}": _OWN_REPLY for end in ("Abort", "Success", "Failure")},
        **dict.fromkeys(
            _RC_TOOL_KEYS,
            "it is about running that tool",
        ),
    }
    _with_defaults(
        draft, settings, table, backportBranchName="backport/{{targetBranch}}/{{refValues}}"
    )


def _rc_action_inputs(draft: Draft, inputs: Any) -> None:
    table: dict[str, Handler] = {
        "auto_backport_label_prefix": lambda draft, name, prefix: _label_pattern(
            draft, name, prefix and f"^{re.escape(_text(prefix))}(.+)$"
        ),
        "add_original_reviewers": _switch("copy_reviewers"),
        "github_token": _token,
    }
    _apply(draft, inputs, table)


def _choices(draft: Draft, name: str, value: Any) -> None:
    names = (each.get("name") if isinstance(each, dict) else each for each in _items(value))
    draft.targets += filter(None, map(_text, names))
    draft.note("Carried over", name, "picks.branches covers them, except the trunk")


def _label_mapping(draft: Draft, name: str, value: Any) -> None:
    if not value:
        draft.note("Not needed", name, "it is empty")
    for pattern, branch in _mapping(value).items():
        _label_pattern(draft, f"{name} {pattern}", pattern, _text(branch))


def _source_labels(draft: Draft, name: str, value: Any) -> None:
    """That tool adds them with the PR, and leaves them."""
    labels = _names(value)
    if not labels:
        draft.note("Not needed", name, "it is empty")
    for label in labels:
        for state in ("open", "merged"):
            draft.carry(f"{name} {label}", "status_labels", state, value=label)


# Mergify

_MERGIFY_FIELDS = {
    "title": "{title}",
    "number": "{number}",
    "author": "{author}",
    "destination_branch": "{branch}",
}
_MERGIFY_OPTIONS: dict[str, Handler] = {
    "title": _template("title", _MERGIFY_FIELDS),
    "body": _template("body", _MERGIFY_FIELDS),
    "labels": _list("add_labels"),
    "ignore_conflicts": lambda draft, name, value: draft.carry(
        name, "on_conflict", value="draft" if _is_on(value) else "stop"
    ),
    "assignees": _cannot(_ASSIGNS),
    "label_conflicts": _cannot("see picks.status_labels.needs_person, which labels the source"),
    "regexes": _cannot("name the branches in picks.label_branches"),
    "report_mode": _OWN_REPLY,
}


def _mergify(draft: Draft, text: str) -> None:
    file = _mapping(yaml.load(text, _Loader))
    shared = _mapping(_mapping(_mapping(file.get("defaults")).get("actions")).get("backport"))
    if "extends" in file:
        draft.drop("extends", "the rules in that repository were not read")
    if "backport" in _mapping(file.get("commands_restrictions")):
        draft.drop("commands_restrictions.backport", "picks.role says who may ask")
    carried, others = [], 0
    for index, rule in enumerate(map(_mapping, _items(file.get("pull_request_rules"))), 1):
        actions = _mapping(rule.get("actions"))
        name = f"the rule {_text(rule.get('name') or index)!r}"
        if "backport" not in actions:
            others += 1
            continue
        options = shared | _mapping(actions["backport"])
        if _mergify_rule(draft, name, rule, _names(options.pop("branches", []))):
            carried.append(options)
            _apply(draft, {key: 1 for key in actions if key != "backport"}, {}, "the action ")
    # With no rule, they are for `@mergifyio backport`.
    for options in carried or [shared] * bool(shared):
        title = "{{ title }} (backport #{{ number }})"
        _with_defaults(draft, options, _MERGIFY_OPTIONS, title=title, ignore_conflicts="true")
    if len({str(options.get("labels")) for options in carried}) > 1:
        draft.drop("labels that differ between rules", "every pick gets all of picks.add_labels")
    if others and (carried or shared):
        draft.note("Not needed", "the rules that do not backport", "leave those to Mergify")


def _mergify_rule(draft: Draft, name: str, rule: dict[str, Any], branches: list[str]) -> bool:
    """A rule with any other condition is left whole: its label alone would ask for more picks."""
    labels: list[list[str]] = []
    bases, others = [], ["disabled"] * bool(rule.get("disabled"))
    for condition in _all_of(rule.get("conditions")):
        either = _items(condition.get("or")) if isinstance(condition, dict) else [condition]
        found = [re.fullmatch(r"label\s*[=:]\s*(.+)", str(each)) for each in either]
        if found and all(found):
            labels.append([each[1].strip("\"'") for each in found if each])
        elif isinstance(condition, str) and re.match(r"base\s*~?=", condition):
            bases.append(condition)
        elif condition not in ("merged", "closed"):
            others.append(condition if isinstance(condition, str) else "or, or not")
    if others:
        draft.drop(name, f"Pickwick has no such condition: {', '.join(others)}")
    elif len(labels) != 1:
        draft.drop(name, "it needs several labels at once" if labels else _ASKS)
    elif not branches or any("{" in each for each in (*branches, *labels[0])):
        draft.drop(name, "it names no fixed branches. Name them in picks.label_branches")
    else:
        for label in labels[0]:
            draft.carry_label(name, label, branches)
        for base in bases:
            draft.drop(f"the condition {base}", "the label counts on a PR to any branch")
        return True
    draft.targets += [each for each in branches if "{" not in each]
    return False


def _all_of(conditions: Any) -> Iterator[Any]:
    for each in _items(conditions):
        if isinstance(each, dict) and each.keys() == {"and"}:
            yield from _all_of(each["and"])
        else:
            yield each
